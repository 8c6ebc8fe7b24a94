package command

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

const (
	changeHead    = "MIRROR TOPIC FROM TO"
	translateHead = "TOPIC PARTITION SOURCE-OFFSET DESTINATION-OFFSET RESULT"
	noHost        = "No host runs"
	dryRun        = "Dry run: nothing was changed."
)

// pair is the mirror "dr" in one direction.
type pair struct {
	t                   *testing.T
	source, destination *mirrortest.Site
	config              string
}

// newPair gives a source whose topic "orders" has five records.
func newPair(t *testing.T, keys ...string) pair {
	source, destination := mirrortest.FakeSite(t, kfake.ClusterID("east")), mirrortest.FakeSite(t, kfake.ClusterID("west"))
	source.CreateTopic("orders", 1)
	source.Write("orders", 0, mirrortest.Records(0, 5)...)
	return pairOf(t, source, destination, keys...)
}

func pairOf(t *testing.T, source, destination *mirrortest.Site, keys ...string) pair {
	keys = append(keys, "bootstrap.servers="+address(source), "session.timeout.ms=6000", "metadata.refresh.interval.ms=500")
	return pair{t, source, destination, writeFile(t, keys...)}
}

func (p pair) opposite(keys ...string) pair { return pairOf(p.t, p.destination, p.source, keys...) }

// prepare adds the flags that the action, which comes first, always needs.
func (p pair) prepare(args ...string) *process {
	if slices.ContainsFunc(actions, func(a action) bool { return "--"+a.name == args[0] && slices.Contains(a.needs, "mirror-config") }) {
		args = append(args, "--mirror-config", p.config)
	}
	return prepare(p.t, append(args, "--bootstrap-server", address(p.destination), "--mirror", "dr")...)
}

func (p pair) start(args ...string) *process {
	p.t.Helper()
	process := p.prepare(args...)
	mirrortest.Must(p.t, "starting the command", process.Start())
	return process
}

func (p pair) done(args ...string) *process {
	p.t.Helper()
	return p.start(args...).wait(exitDone)
}

func (p pair) fails(args ...string) *process {
	p.t.Helper()
	return p.start(args...).wait(exitFailed)
}

func (p pair) describe() string {
	process := p.start("--describe")
	// A mirror that a host has not registered yet shows as no table.
	_ = process.Wait()
	return process.table()
}

// await waits until --describe has each of the phrases.
func (p pair) await(phrases ...string) {
	p.t.Helper()
	mirrortest.Eventually(p.t, strings.Join(phrases, " and "), func() error {
		if got := p.describe(); slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(got, phrase) }) {
			return errors.New(got)
		}
		return nil
	})
}

// host runs the mirror until it has copied the five records.
func (p pair) host() *process {
	p.t.Helper()
	host := p.start("--run")
	p.await("orders 0 5 5 0 MIRRORING")
	return host
}

func (p pair) expectState(topic, state string) {
	p.t.Helper()
	if rows := p.done("--describe", "--json", "--topics", topic).rows(); len(rows) == 0 || rows[0]["state"] != state {
		p.t.Fatalf("%s is not %s: %v", topic, state, rows)
	}
}

// operations gives the history without what hosts have noted.
func (p pair) operations() string {
	p.t.Helper()
	var names []string
	for _, row := range p.done("--history", "--json").rows() {
		if row["actor"] != "host" {
			names = append(names, row["action"].(string))
		}
	}
	return strings.Join(slices.Compact(names), " ")
}

func (p pair) expectOperations(want string) {
	p.t.Helper()
	if got := p.operations(); got != want {
		p.t.Errorf("the history is %q, want %q", got, want)
	}
}

func (p *process) expectOutput(phrases ...string) *process {
	p.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(p.table(), phrase) {
			p.t.Errorf("%q does not print %q:\n%s", p.Args[1:], phrase, &p.stdout)
		}
	}
	return p
}

func (p *process) report() (report jsonReport) {
	p.t.Helper()
	mirrortest.Must(p.t, "decoding "+p.stdout.String(), json.Unmarshal(p.stdout.Bytes(), &report))
	return report
}
