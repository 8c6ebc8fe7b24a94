//go:build !race

package command

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// addKerberos gives the brokers a listener for GSSAPI, on which a client has to log in again every four seconds.
func (e *estate) addKerberos(t *testing.T, o *kafkatest.Options) {
	e.kdc = kafkatest.NewKDC(t, "MIRROR.TEST")
	t.Setenv("KRB5_CONFIG", e.kdc.Conf)
	const prefix = "listener.name.kerberos."
	o.Listeners[kerberosListener] = kafkatest.Listener{Protocol: kafkatest.SASLPlaintext}
	o.JVMFlags = append(o.JVMFlags, e.kdc.JVMFlag())
	o.Properties["sasl.kerberos.service.name"] = "kafka"
	o.Properties[prefix+"sasl.enabled.mechanisms"] = "GSSAPI"
	o.Properties[prefix+"gssapi.connections.max.reauth.ms"] = "4000"
	o.Properties[prefix+"gssapi.sasl.jaas.config"] = fmt.Sprintf(
		`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true isInitiator=false keyTab=%q principal="kafka/localhost";`, e.kdc.Keytab("kafka/localhost"))
}

func keytabLogin(keytab, principal string) []string {
	return setting("sasl.jaas.config", fmt.Sprintf("com.sun.security.auth.module.Krb5LoginModule required\nuseKeyTab=true\nstoreKey=true\nkeyTab=%q\nprincipal=%q;", keytab, principal))
}

// overKerberos leaves the mechanism to its default.
func (e *estate) overKerberos(parts ...[]string) access {
	return via(kerberosListener, kafkatest.SASLPlaintext, setting("sasl.kerberos.service.name", "kafka"), slices.Concat(parts...))
}

func (e *estate) testKerberos(t *testing.T) {
	keytab := e.kdc.Keytab("keytab")
	withHost := e.kdc.Keytab("keytab/host")
	for name, row := range map[string]access{
		"Java's file": e.overKerberos(keytabLogin(keytab, "keytab@"+e.kdc.Realm)),
		"serviceName in JAAS": via(kerberosListener, kafkatest.SASLPlaintext, setting("sasl.mechanism", "GSSAPI"), setting("sasl.jaas.config",
			fmt.Sprintf(`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab=%q principal="keytab/host" serviceName=kafka;`, withHost))),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := e.newLink(t, row, row)
			l.expectJavaAccepts()
			l.host().stop(os.Interrupt)
			l.start("--check").wait(exitDone)
		})
	}

	t.Run("kcat's file", func(t *testing.T) {
		t.Parallel()
		kafkatest.Require(t, "kcat", "install kcat (Debian: kcat)")
		row := access{kerberosListener, []string{"security.protocol=sasl_plaintext", "sasl.kerberos.keytab=" + keytab, "sasl.kerberos.principal=keytab"}}
		l := e.newLink(t, row, row)
		// This kcat looks no address up, so it needs the name that the broker's principal has.
		broker := strings.Replace(e.west.ListenerAddrs(row.listener)[0], "127.0.0.1", "localhost", 1)
		l.destinationFile = writeFile(t, append([]string{"metadata.broker.list=" + broker, "broker.address.family=v4"}, row.lines...)...)
		kcat := exec.CommandContext(t.Context(), "kcat", "-F", l.destinationFile, "-L", "-m", "60")
		kcat.Env = e.kdc.Env()
		if output, err := kcat.CombinedOutput(); err != nil {
			t.Fatalf("kcat should log in, and ends with %v: %s", err, output)
		}
		l.host().stop(os.Interrupt)
	})

	brief := e.kdc.Keytab("brief", "-maxlife", "4 seconds")
	t.Run("renewal", func(t *testing.T) {
		t.Parallel()
		row := e.overKerberos(keytabLogin(brief, "brief"))
		l := e.newLink(t, row, row)
		host := l.host()
		// With a new key the old keytab gets no ticket, so each later one shows that the host has read the new file.
		e.kdc.Admin("ktadd", "-k", brief+".new", "brief")
		mirrortest.Must(t, "replacing the keytab", os.Rename(brief+".new", brief))
		issued := func() int { return strings.Count(e.kdc.Log(), "}, brief@"+e.kdc.Realm+" for kafka/localhost") }
		before := issued()
		mirrortest.Eventually(t, "the tickets for both clusters to be renewed twice", func() error {
			if issued() < before+4 {
				return errors.New("the KDC has not issued them")
			}
			return nil
		})
		l.expectCopying()
		host.stop(os.Interrupt)
	})
}
