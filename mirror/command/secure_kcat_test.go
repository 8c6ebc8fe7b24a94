//go:build !race

package command

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

// testKcatFiles has kcat and the command log in with the very same files.
func (e *estate) testKcatFiles(t *testing.T) {
	kafkatest.Require(t, "kcat", "install kcat (Debian: kcat)")
	trust := "ssl.ca.location=" + e.root.Certificate
	plain := []string{"sasl.mechanisms=PLAIN", "sasl.username=plain", "sasl.password=" + e.plainPassword}
	// Debian's kcat is built without OIDC, drops the key for host names, and its SCRAM is refused by Kafka 4. So it is asked only about PLAIN.
	for name, row := range map[string]access{
		"PLAIN with a certificate": {saslMutualListener, append([]string{
			"security.protocol=sasl_ssl", trust, "ssl.certificate.location=" + e.ecClient.Chain, "ssl.key.location=" + e.ecClient.Key,
		}, plain...)},
		"SCRAM": {saslTLSListener, []string{
			"security.protocol=sasl_ssl", trust, "sasl.mechanisms=SCRAM-SHA-512", "sasl.username=scram512", "sasl.password=" + e.scramPassword,
		}},
		"PLAIN with no check": {saslTLSListener, append([]string{"security.protocol=sasl_ssl", "enable.ssl.certificate.verification=false"}, plain...)},
		"name unchecked":      {misnamedListener, []string{"security.protocol=ssl", trust, "ssl.endpoint.identification.algorithm=none"}},
		"OIDC": {saslTLSListener, []string{
			"security.protocol=sasl_ssl", trust, "sasl.mechanisms=OAUTHBEARER", "sasl.oauthbearer.method=oidc", "sasl.oauthbearer.scope=" + securetest.Scope,
			"sasl.oauthbearer.token.endpoint.url=" + e.tokens.HTTP, "sasl.oauthbearer.client.id=" + e.oauth.ID, "sasl.oauthbearer.client.secret=" + e.oauth.Secret,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := e.newLink(t, row, row)
			l.destinationFile = writeFile(t, slices.Concat([]string{"metadata.broker.list=" + e.west.ListenerAddrs(row.listener)[0]}, row.lines)...)
			if slices.Contains(row.lines, plain[0]) {
				if output, err := exec.CommandContext(t.Context(), "kcat", "-F", l.destinationFile, "-L", "-m", "60").CombinedOutput(); err != nil {
					t.Fatalf("kcat should log in, and ends with %v: %s", err, output)
				}
			}
			l.host().stop(os.Interrupt)
		})
	}
}
