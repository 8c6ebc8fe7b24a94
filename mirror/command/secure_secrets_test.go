//go:build !race

package command

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// testSecrets takes mirrors through their lives. [link.start] searches the output of every
// run, here and in the other subtests. This one adds what a host serves and what it stores.
func (e *estate) testSecrets(t *testing.T) {
	token := e.overTLS(tokenLogin(e.tokens.HTTP, clientOptions(e.oauth)))
	passwords := e.everyPassword()
	inline := via(saslMutualListener, kafkatest.SASLSSL, e.trustRoot(), passwordLogin("PLAIN", "plain", e.plainPassword),
		setting("ssl.keystore.type", "PEM"), setting("ssl.keystore.key", e.files.Read(e.rsaClient.Key)),
		setting("ssl.keystore.certificate.chain", e.files.Read(e.rsaClient.Chain)),
		// These draw warnings.
		setting("ssl.keystore.pasword", e.storePassword), setting("topics.inclde", e.keyPassword))
	impostor := e.oauth
	impostor.Secret = e.secrets.Password("the mistyped secret", "")

	for name, row := range map[string]struct {
		source, destination access
		flags               []string
	}{"text": {inline, token, nil}, "JSON": {token, passwords, []string{"--json"}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e.newLink(t, row.source, row.destination).expectDiscreetLife(row.flags)
			for _, refused := range []access{
				e.overTLS(tokenLogin(e.tokens.HTTP, clientOptions(impostor))),
				e.overTLS(passwordLogin("PLAIN", "plain", impostor.Secret)),
			} {
				e.newLink(t, refused, token).expectDiscreetFailure(row.flags)
			}
		})
	}
}

func (l *link) expectDiscreetLife(flags []string) {
	l.start(append([]string{"--create"}, flags...)...).wait(exitDone)
	host := l.host(append([]string{"--metrics-addr=127.0.0.1:0"}, flags...)...)
	l.expectDiscreetPages()
	for _, action := range []string{"--check", "--list", "--describe", "--verify", "--pause", "--resume", "--stop", "--history"} {
		l.start(append([]string{action}, flags...)...).wait(exitDone).expectOutput(l.name)
	}
	host.stop(os.Interrupt).expectNotes(l.name)
	l.expectDiscreetState()
}

// expectDiscreetFailure is for a host that the source does not let in.
func (l *link) expectDiscreetFailure(flags []string) {
	host := l.start(append([]string{"--run", "--metrics-addr=127.0.0.1:0"}, flags...)...)
	awaitMatch(l.t, l.log.String, `sasl\.jaas\.config`)
	l.expectDiscreetPages()
	l.start(append([]string{"--check"}, flags...)...).wait(exitFailed).expectOutput("sasl.jaas.config")
	host.stop(os.Interrupt)
}

func (l *link) expectDiscreetPages() {
	addr := awaitMatch(l.t, l.log.String, `address\W+(127\.0\.0\.1:\d+)\D`)[1]
	var pages strings.Builder
	for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
		response, err := http.Get("http://" + addr + path)
		mirrortest.Must(l.t, "getting "+path, err)
		_, err = io.Copy(&pages, response.Body)
		mirrortest.Must(l.t, "reading "+path, multierr.Append(err, response.Body.Close()))
	}
	if !strings.Contains(pages.String(), l.name) {
		l.t.Errorf("the host's pages have nothing of %s:\n%s", l.name, &pages)
	}
	l.expectNoSecret("the host's pages", pages.String())
}

func (l *link) expectDiscreetState() {
	var state strings.Builder
	for _, record := range slices.Concat(l.destination.ReadUncommitted(stateTopicName)...) {
		fmt.Fprintf(&state, "%s %s %s\n", record.Key, record.Value, record.Headers)
	}
	if !strings.Contains(state.String(), l.name) {
		l.t.Errorf("the state topic has nothing of %s", l.name)
	}
	l.expectNoSecret("the state topic", state.String())
}
