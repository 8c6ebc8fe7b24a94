//go:build !race

package command

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

// passwordVariable holds the store password, for ${env:...}.
const passwordVariable = "MIRROR_TEST_STORE_PASSWORD"

const stateTopicName = "__clustermirror_state"

// access is one way into a cluster.
type access struct {
	listener string
	lines    []string
}

func via(listener string, protocol kafkatest.Protocol, parts ...[]string) access {
	return access{listener, slices.Concat(setting("security.protocol", string(protocol)), slices.Concat(parts...))}
}

// setting escapes a value for a .properties file, where a value of several lines needs continuations.
func setting(key, value string) []string {
	// Java finds only the last of the certificates on one line, so a true line end stays between them.
	escape := strings.NewReplacer(`\`, `\\`, "-\n-", `-\n-`, "\n", " \\\n    ")
	return []string{key + "=" + escape.Replace(strings.TrimSpace(value))}
}

// storeSettings gives the lines of the "keystore" or the "truststore", without those whose value is empty.
func storeSettings(which, storeType, location, password string) (lines []string) {
	for _, entry := range [][2]string{{"type", storeType}, {"location", location}, {"password", password}} {
		if entry[1] != "" {
			lines = append(lines, setting("ssl."+which+"."+entry[0], entry[1])...)
		}
	}
	return lines
}

func (e *estate) trustRoot() []string {
	return storeSettings("truststore", "PEM", e.root.Certificate, "")
}

func passwordLogin(mechanism, user, password string) []string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return saslLogin(mechanism, module, fmt.Sprintf("username=%q\npassword=%q", user, password))
}

func saslLogin(mechanism, module, options string) []string {
	return slices.Concat(setting("sasl.mechanism", mechanism),
		setting("sasl.jaas.config", "org.apache.kafka.common.security."+module+" required\n"+options+";"))
}

func tokenLogin(url, options string) []string {
	return slices.Concat(saslLogin("OAUTHBEARER", "oauthbearer.OAuthBearerLoginModule", options),
		setting("sasl.login.callback.handler.class", "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"),
		setting("sasl.oauthbearer.token.endpoint.url", url))
}

func clientOptions(client securetest.OAuthClient) string {
	return fmt.Sprintf("clientId=%q\nclientSecret=%q\nscope=%q", client.ID, client.Secret, securetest.Scope)
}

// link is a mirror of one topic from east to west. The mirror and the topic have the same name.
type link struct {
	*estate
	t                           *testing.T
	name                        string
	source, destination         *mirrortest.Site
	sourceFile, destinationFile string
	// log has the standard error of all runs, and may be read while they last.
	log     transcript
	written int
}

func (e *estate) newLink(t *testing.T, source, destination access) *link {
	l := &link{estate: e, t: t, name: mirrortest.Name(t)}
	l.source, l.destination = mirrortest.NewSite(t, e.east.ClientOpts()...), mirrortest.NewSite(t, e.west.ClientOpts()...)
	l.sourceFile = source.file(t, e.east, "topics.include="+l.name, "session.timeout.ms=6000", "metadata.refresh.interval.ms=1000")
	l.destinationFile = destination.file(t, e.west)
	return l
}

func (a access) file(t *testing.T, cluster *kafkatest.Cluster, more ...string) string {
	return writeFile(t, slices.Concat(setting("bootstrap.servers", cluster.ListenerAddrs(a.listener)[0]), a.lines, more)...)
}

// expectJavaAccepts has Kafka's own client log in with both files.
func (l *link) expectJavaAccepts() {
	l.t.Helper()
	for file, site := range map[string]*mirrortest.Site{l.sourceFile: l.source, l.destinationFile: l.destination} {
		metadata, err := site.Admin.BrokerMetadata(l.t.Context())
		mirrortest.Must(l.t, "reading the cluster ID", err)
		if got := l.java.clusterOf(l.t, file); got != metadata.Cluster {
			l.t.Fatalf("Kafka's Java client should reach %s, and says: %s", metadata.Cluster, got)
		}
	}
}

// start adds the flags that the action, which comes first, always needs. Whatever
// the command has printed by the end of the test must be free of secrets.
func (l *link) start(args ...string) *process {
	l.t.Helper()
	if slices.Contains([]string{"--run", "--create", "--check", "--verify", "--promote"}, args[0]) {
		args = append(args, "--mirror-config", l.sourceFile)
	}
	if args[0] != "--list" {
		args = append(args, "--mirror", l.name)
	}
	var p *process
	// Cleanups run in reverse, so this one follows the end of the process.
	l.t.Cleanup(func() {
		l.expectNoSecret(fmt.Sprint("the output of ", args), p.stdout.String()+p.stderr.String())
		if l.t.Failed() && args[0] == "--run" {
			l.t.Logf("the host's log:\n%s", &p.stderr)
		}
	})
	p = prepare(l.t, append(args, "--command-config", l.destinationFile)...)
	p.Stderr = io.MultiWriter(&p.stderr, &l.log)
	mirrortest.Must(l.t, "starting the command", p.Start())
	return p
}

func (l *link) expectNoSecret(where, text string) {
	l.t.Helper()
	if err := l.secrets.Check(text); err != nil {
		l.t.Errorf("in %s: %v", where, err)
	}
}

// host makes the topic, and runs the mirror until it has copied some records.
func (l *link) host(flags ...string) *process {
	l.t.Helper()
	l.source.CreateTopic(l.name, 1)
	host := l.start(append([]string{"--run"}, flags...)...)
	l.expectCopying()
	return host
}

// expectCopying writes records and a gap, and compares both clusters once those have arrived.
func (l *link) expectCopying() {
	l.t.Helper()
	l.source.NewTransactor().Write(l.name, 0, mirrortest.Records(l.written, 5)...).Commit()
	l.source.DecidedEnds(l.name)
	l.source.Write(l.name, 0, mirrortest.Records(l.written+5, 5)...)
	l.written += 10
	l.destination.AwaitEnd(l.name, 0, l.source.Ends(l.name)[0])
	if got := mirrortest.AssertIdentical(l.t, l.source, l.destination, l.name); got != l.written {
		l.t.Errorf("both clusters have %d records, want %d", got, l.written)
	}
}
