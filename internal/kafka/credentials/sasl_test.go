package credentials

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
)

func passwordEntry(user, password string) string {
	return fmt.Sprintf("%sscram.ScramLoginModule required username=%q password=%q;", securityPackage, user, password)
}

func TestPasswordLogins(t *testing.T) {
	root := newRoot("root")
	const password = secret + ` "'\;=/`
	for mechanism, protocol := range map[string]string{"PLAIN": "sasl_ssl", "SCRAM-SHA-256": "SASL_PLAINTEXT", "SCRAM-SHA-512": "Sasl_Ssl"} {
		options := []kfake.Opt{kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser(mechanism, "alice", password)}
		if protocol != "SASL_PLAINTEXT" {
			options = append(options, kfake.TLS(root.issue("b", nil, "127.0.0.1").serving()))
		}
		cluster := must(kfake.NewCluster(options...))
		t.Cleanup(cluster.Close)
		entry := save(t, passwordEntry("old", secret))
		client := newClient(t, file{keyProtocol: protocol, keyMechanism: mechanism, keyJAAS: "@" + entry, keyTrustCertificates: root.chainPEM()}, nil, kgo.SeedBrokers(cluster.ListenAddrs()...))

		// Kafka answers a wrong password so, whereas kfake hangs up.
		cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
			reply := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
			reply.ErrorCode, reply.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Invalid username or password")
			return reply, nil, true
		})
		err := client.Ping(t.Context())
		wantFailure(t, err, `sasl.jaas.config has a username or password that the broker rejects (the broker says: "Invalid`)
		if !errors.Is(err, kerr.SaslAuthenticationFailed) {
			t.Errorf("%v has lost its code", err)
		}

		write(t, entry, passwordEntry("alice", password))
		if err := client.Ping(t.Context()); err != nil {
			t.Errorf("%s with the renewed password: %v", mechanism, err)
		}
		write(t, entry, "")
		if got := acl.PrincipalOf(t.Context(), client); got != "User:alice" {
			t.Errorf("after a broken renewal the principal is %s", got)
		}
	}
}

func TestAListenerThatDoesNotMatchTheFile(t *testing.T) {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL()))
	defer cluster.Close()
	f := file{keyProtocol: "SASL_PLAINTEXT", keyMechanism: "PLAIN", keyJAAS: passwordEntry("alice", secret)}
	for code, want := range map[*kerr.Error]string{
		kerr.IllegalSaslState:         "security.protocol asks for SASL",
		kerr.UnsupportedSaslMechanism: `sasl.mechanism is not one that the broker offers ("GSSAPI")`,
	} {
		cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
			return &kmsg.SASLHandshakeResponse{Version: request.GetVersion(), ErrorCode: code.Code, SupportedMechanisms: []string{"GSSAPI"}}, nil, true
		})
		err := newClient(t, f, nil, kgo.SeedBrokers(cluster.ListenAddrs()...)).Ping(t.Context())
		wantFailure(t, err, want)
		if !errors.Is(err, code) {
			t.Errorf("%v has lost its code", err)
		}
	}
}

func TestRefusals(t *testing.T) {
	password := file{keyProtocol: "SASL_SSL", keyMechanism: "plain", keyJAAS: passwordEntry("alice", secret)}
	oauth := oauthFile("https://127.0.0.1:1/token", "")
	for _, c := range []struct {
		base             file
		key, value, want string
	}{
		{password, keyProtocol, "", "must be one of"},
		{password, keyProtocol, "SSL" + secret, "must be one of"},
		{password, keyMechanism, "", "is not set, and Java's default, GSSAPI"},
		{password, keyMechanism, secret, "must be PLAIN"},
		{password, keyJAAS, "", "needs a username"},
		{password, keyJAAS, "a.Krb5LoginModule required password=" + secret + ";", "must name PlainLoginModule"},
		{password, keyJAAS, `a.PlainLoginModule required username="a" password="x"` + secret + `";`, "must have the form"},
		{password, keyClientHandler, "com.example.Handler", "names a Java class"},
		{password, keyTLSProtocol, "TLSv1.1", "must be TLSv1.2"},
		{password, keyEnabledProtocols, "TLSv1,TLSv1.1", "must list"},
		{password, keyCipherSuites, "TLS_RSA_WITH_RC4_128_SHA", "lists no secure suite"},
		{password, keyIdentification, "ldaps", "must be https"},
		{oauth, keyLoginHandler, "com.example.Handler", "names a Java class"},
		{oauth, keyRetriever, "com.example.Retriever", "names a Java class"},
		{oauth, keyTokenURL, "file://run/token", "must have the form"},
		{oauth, keyTokenURL, "", "must be an https:"},
		{oauth, keyTokenURL, "https://a:" + secret + "%zz@127.0.0.1/", "must be an https:"},
		{oauth, keyTokenURL, "https://a:" + secret + "@127.0.0.1/", "must not hold a user"},
		{oauth, keyJAAS, oauthPackage + oauthModule + " required;", "needs clientId"},
		{oauth, keyJAAS, oauthFile("", "extension_auth=x")[keyJAAS], "has an invalid extension"},
		{oauth, keyJAAS, oauthFile("", "ssl.protocol=SSLv3")[keyJAAS], "option ssl.protocol must be"},
		{oauth, keyReadTimeout, "soon", "must be a number"},
	} {
		_, err := Options(ssl(c.base, file{c.key: c.value}), nil)
		wantRefusal(t, err, c.key+" "+c.want)
	}
}

func TestUnusedSecuritySettingsGetAWarning(t *testing.T) {
	var log logs
	unused := file{keyJAAS: passwordEntry("alice", secret), keyTrustPassword: secret}
	_, err := Options(unused, nil)
	wantRefusal(t, err, "security.protocol is not set")
	unused[keyProtocol] = "PLAINTEXT"
	options, err := Options(unused, log.logger())
	if len(options) != 0 || err != nil {
		t.Errorf("got %d options, %v", len(options), err)
	}
	log.want(t, 2, "sasl.jaas.config has no effect")
	log.want(t, 2, "ssl.truststore.password has no effect")
}
