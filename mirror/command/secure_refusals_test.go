//go:build !race

package command

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

// badAccess is a file that must not get in.
type badAccess struct {
	access
	status int
	// words name the cause. Each has a space or a dot, or it would match the test's name in the file's path.
	words []string
}

// testRefusals tries each file for the destination and for the source, with and without --json.
func (e *estate) testRefusals(t *testing.T) {
	rows, open := e.badAccesses(), via(openListener, kafkatest.Plaintext)
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			row := rows[name]
			badDestination, badSource := e.newLink(t, open, row.access), e.newLink(t, row.access, open)
			var runs []*process
			for _, flags := range [][]string{nil, {"--json"}} {
				runs = append(runs, badDestination.start(append([]string{"--list"}, flags...)...), badSource.start(append([]string{"--create"}, flags...)...))
			}
			for _, run := range runs {
				if run.wait(row.status).expectNotes(row.words...); strings.Contains(run.stderr.String(), "see --timeout") {
					t.Errorf("%q went on trying until its time ran out", run.Args[1:])
				}
			}
		})
	}
}

func (e *estate) badAccesses() map[string]badAccess {
	f := e.files
	wrong := e.secrets.Password("the wrong password", `w"ro\ng`)
	stranger := f.Authority("stranger")
	trustStranger := storeSettings("truststore", "PEM", stranger.Certificate, "")
	mutual := func(parts ...[]string) access {
		return via(mutualListener, kafkatest.SSL, e.trustRoot(), slices.Concat(parts...))
	}
	jks := f.KeytoolStore("refused.jks", "JKS", e.ecClient, e.storePassword, e.keyPassword)
	encrypted := f.PEMStore("refused.pem", f.Encrypted("refused.key", e.ecClient, e.keyPassword))
	keytab := e.kdc.Keytab("refused")
	e.kdc.Keytab("other/localhost")
	impostor := e.oauth
	impostor.Secret = wrong
	unreadable := func(a access, key string) badAccess { return badAccess{a, exitUsage, []string{"test.properties", key}} }
	shutOut := func(a access, words ...string) badAccess { return badAccess{a, exitFailed, words} }

	return map[string]badAccess{
		"wrong host name":  shutOut(via(misnamedListener, kafkatest.SSL, e.trustRoot()), "ssl.endpoint.identification.algorithm", "127.0.0.1"),
		"untrusted broker": shutOut(via(tlsListener, kafkatest.SSL, trustStranger), "ssl.truststore.location", "unknown authority"),
		"untrusted broker with its name unchecked": shutOut(via(misnamedListener, kafkatest.SSL, trustStranger,
			setting("ssl.endpoint.identification.algorithm", "")), "unknown authority"),
		"untrusted client": shutOut(mutual(storeSettings("keystore", "PEM",
			f.PEMStore("stranger.pem", f.Client("outsider", securetest.EC, stranger)), "")), "ssl.keystore.location"),
		"no client certificate": shutOut(mutual(), "ssl.keystore.location"),

		"wrong JKS password": unreadable(mutual(storeSettings("keystore", "JKS", jks, wrong)), "ssl.keystore.password"),
		"wrong JKS key password": unreadable(mutual(storeSettings("keystore", "JKS", jks, e.storePassword),
			setting("ssl.key.password", wrong)), "ssl.key.password"),
		"wrong PKCS12 password": unreadable(mutual(storeSettings("keystore", "PKCS12",
			f.OpenSSLStore("refused.p12", e.ecClient, e.storePassword), wrong)), "ssl.keystore.password"),
		"wrong PEM key password": unreadable(mutual(storeSettings("keystore", "PEM", encrypted, ""),
			setting("ssl.key.password", wrong)), "ssl.key.password"),

		"wrong PLAIN password": shutOut(e.overTLS(passwordLogin("PLAIN", "plain", wrong)), "test.properties", "sasl.jaas.config"),
		"wrong SCRAM password": shutOut(e.overTLS(passwordLogin("SCRAM-SHA-256", "scram256", wrong)), "test.properties", "sasl.jaas.config"),
		"wrong client secret":  shutOut(e.overTLS(tokenLogin(e.tokens.HTTP, clientOptions(impostor))), "test.properties", "sasl.jaas.config", "401, invalid_client"),
		"untrusted token server": shutOut(e.overTLS(tokenLogin(e.tokens.HTTPS, clientOptions(e.oauth)+
			"\nssl.truststore.type=PEM\nssl.truststore.location=\""+stranger.Certificate+`"`)), "unknown authority"),
		"GSSAPI without a keytab": unreadable(e.overTLS(setting("sasl.mechanism", "GSSAPI")), "sasl.mechanism"),
		"unknown Kerberos service": shutOut(via(kerberosListener, kafkatest.SASLPlaintext, keytabLogin(keytab, "refused"),
			setting("sasl.kerberos.service.name", "unknown")), "test.properties", "sasl.kerberos.service.name"),
		"another Kerberos service": shutOut(via(kerberosListener, kafkatest.SASLPlaintext, keytabLogin(keytab, "refused"),
			setting("sasl.kerberos.service.name", "other")), "test.properties", "ticket that the broker rejects"),
		"unknown AWS role": shutOut(iamLogin("AWS_MSK_IAM", `awsRoleArn="`+securetest.RoleARN("unknown")+`" awsAddDefaultProviders=false`), "test.properties", "AWS answers AccessDenied"),
		"wrong AWS key":    shutOut(iamLogin("AWS_MSK_IAM", `awsProfileName="impostor"`), "test.properties", "credentials that the broker rejects"),

		// This listener would let in a client that fell back.
		"TLS to a plaintext listener": shutOut(via(openListener, kafkatest.SSL, e.trustRoot()), "using TLS"),
		"SASL to a plaintext listener": shutOut(via(openListener, kafkatest.SASLPlaintext,
			passwordLogin("PLAIN", "plain", e.plainPassword)), "security.protocol"),
	}
}
