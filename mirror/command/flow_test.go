package command

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// makerPair is two clusters in a file of MirrorMaker's that enables east->west. East's topic "orders" has five records.
type makerPair struct {
	t          *testing.T
	east, west *mirrortest.Site
	path       string
}

func newMakerPair(t *testing.T, lines ...string) makerPair {
	p := makerPair{t: t, east: mirrortest.FakeSite(t, kfake.ClusterID("east")), west: mirrortest.FakeSite(t, kfake.ClusterID("west"))}
	p.east.CreateFilled("orders", 1, 5)
	return p.with(lines...)
}

// with gives the same clusters in a file with other lines.
func (p makerPair) with(lines ...string) makerPair {
	p.path = writeFile(p.t, slices.Concat([]string{
		"clusters = east, west", "east.bootstrap.servers = " + address(p.east), "west.bootstrap.servers = " + address(p.west), "east->west.enabled = true",
		"replication.factor = 1", "sync.group.offsets.enabled = true", "metadata.refresh.interval.ms = 300", "clustermirror.session.timeout.ms = 6000",
	}, lines)...)
	return p
}

func (p makerPair) start(args ...string) *process {
	p.t.Helper()
	return start(p.t, append(args, "--mm2-config", p.path)...)
}

func (p makerPair) done(args ...string) *process {
	p.t.Helper()
	return p.start(args...).wait(exitDone)
}

func (p makerPair) await(flow, phrase string) {
	p.t.Helper()
	mirrortest.Eventually(p.t, phrase, func() error {
		if got := p.done("--describe", "--flow", flow).table(); !strings.Contains(got, phrase) {
			return errors.New(got)
		}
		return nil
	})
}

const (
	eastToWest = "east->west"
	westToEast = "west->east"
)

func TestEveryActionTakesMirrorMakersFile(t *testing.T) {
	t.Parallel()
	p := newMakerPair(t, "tasks.max = 4", "hunter2")
	p.done("--check").expectOutput("east.orders").expectNotes("only committed records", "no effect on this mirror: tasks.max, line 10")
	p.done("--create").expectNotes("Mirror east-west is registered")
	host := p.start("--run")
	p.await(eastToWest, "east-west east.orders 0 5 5 0 MIRRORING")
	p.done("--list").expectOutput("east-west 1 east")
	p.done("--verify").expectOutput("VERIFIED")
	p.done("--translate", "--partition", "0", "--offset", "3").expectOutput("east.orders 0 3 3 EXACT")
	p.done("--pause").expectOutput("PAUSED")
	p.done("--resume").expectOutput("MIRRORING")
	p.done("--recover").expectNotes("No partition is FAILED")
	p.done("--export-stranded", writeFile(t)).expectNotes("No stranded records")
	mirrortest.Eventually(t, "a safe status", func() error { return p.start("--status").Wait() })
	p.done("--promote", "--quiet-period", "100ms").expectOutput("STOPPED")
	p.done("--start").expectOutput("MIRRORING")
	p.start("--pause", "--mirror", "other").wait(exitFailed).expectNotes(`unknown mirror "other"`)

	// A failover needs neither the source's secrets nor filters that can be read.
	broken := p.with("east.bootstrap.servers = ${env:UNSET_IN_THIS_TEST}", "topics = (?!a).*")
	broken.start("--verify").wait(exitUsage).expectNotes(":10: topics is not an RE2 expression")
	broken.done("--stop").expectOutput("STOPPED")
	if notes := host.stop(os.Interrupt).stderr.String(); strings.Contains(notes, "hunter2") {
		t.Errorf("an unknown key shows: %s", notes)
	}
	p.done("--history").expectOutput("promote")
	p.done("--delete").expectNotes("Mirror east-west is deleted")
}

func TestTheOppositeFlowFailsBack(t *testing.T) {
	t.Parallel()
	const identity = "replication.policy.class = org.apache.kafka.connect.mirror.IdentityReplicationPolicy"
	for name, c := range map[string]struct{ line, copy string }{
		"one way":   {"", "east.orders"},
		"identity":  {identity, "orders"},
		"both ways": {"west->east.enabled = true", "east.orders"},
	} {
		for _, how := range []string{"reverse", "stop"} {
			t.Run(name+" "+how, func(t *testing.T) {
				t.Parallel()
				p := newMakerPair(t, c.line, "west->east.topics = .*", "east->west.topics = orders")
				p.west.CreateFilled("local", 1, 1)
				p.start("--run", "--flow", eastToWest)
				p.await(eastToWest, c.copy+" 0 5 5 0 MIRRORING")
				if how == "reverse" {
					p.done("--reverse", "--flow", eastToWest, "--quiet-period", "100ms").expectNotes("--mm2-config " + p.path + " --flow 'west->east'")
				} else {
					p.done("--stop", "--flow", eastToWest)
					p.done("--create", "--flow", westToEast)
					p.done("--start", "--flow", westToEast, "--topics", "orders")
				}
				p.west.Write(c.copy, 0, mirrortest.Records(5, 2)...)
				p.west.Commit("billing", c.copy, 6)
				p.start("--run", "--flow", westToEast)
				p.await(westToEast, "east-west orders 0 7 7 0 MIRRORING")
				p.east.AwaitCommitted("billing", "orders", 6)
				mirrortest.AssertRecords(t, p.west.ReadCommitted(c.copy)[0], p.east.ReadCommitted("orders")[0])
				if name == "both ways" {
					p.await(westToEast, "west.local 0 1 1 0 MIRRORING")
				} else if p.east.HasTopic("local") || p.east.HasTopic("west.local") {
					t.Error("a flow that is not enabled has copied a topic of west's own")
				}

				p.done("--reverse", "--flow", westToEast, "--topics", "orders", "--quiet-period", "100ms")
				p.east.Write("orders", 0, mirrortest.Records(7, 1)...)
				p.await(eastToWest, c.copy+" 0 8 8 0 MIRRORING")
			})
		}
	}
}

func TestWaysOutOfATopicThatMirrorMakerHasFilled(t *testing.T) {
	t.Parallel()
	p := newMakerPair(t)
	p.east.CreateFilled("payments", 1, 2)
	p.west.CreateFilled("east.orders", 1, 3)
	p.west.CreateFilled("east.payments", 1, 1)
	host := p.start("--run")
	p.await(eastToWest, "east.payments 0 - - - FAILED")
	p.done("--describe").expectNotes("MirrorMaker", "topics.prefix", "delete it on the destination")

	p.west.DeleteTopic("east.orders")
	p.await(eastToWest, "east.orders 0 5 5 0 MIRRORING")
	host.stop(os.Interrupt)

	p = p.with("topics.prefix = new.")
	p.start("--run")
	p.await(eastToWest, "east.orders 0 5 5 0 MIRRORING | east-west new.payments 0 2 2 0 MIRRORING")
	mirrortest.AssertOffsets(t, "MirrorMaker's copy", p.west.Ends("east.payments"), 1)
}

func TestWrongUseOfMirrorMakersFile(t *testing.T) {
	t.Parallel()
	broker := silentBroker(t)
	path := writeFile(t, "clusters=A,B,C", "bootstrap.servers="+broker, "A->B.enabled=true", "C->B.enabled=true", "C->B.transforms=hunter2")
	for args, mention := range map[string]string{
		"--list":                              "enables A->B, C->B: name one flow with --flow",
		"--list --flow A-":                    "in quotes",
		"--list --flow=":                      "empty",
		"--list --bootstrap-server " + broker: "takes the place of --bootstrap-server",
		"--run --mirror-config " + path:       "takes the place of --mirror-config",
		"--run --flow C->B":                   path + ":5: C->B.transforms cannot be honoured",
		"--create --flow C->B":                path + ":5: C->B.transforms cannot be honoured",
	} {
		p := start(t, append(strings.Fields(args), "--mm2-config", path)...).wait(exitUsage).expectNotes(mention)
		if strings.Contains(p.stderr.String(), "hunter2") {
			t.Errorf("a value shows: %s", &p.stderr)
		}
	}
	start(t, "--list", "--bootstrap-server", broker, "--flow", "A->B").wait(exitUsage).expectNotes("--flow needs --mm2-config")
	start(t, "--check", "--bootstrap-server", broker, "--mirror-config", writeFile(t, "clusters=A,B", "A->B.topics=a")).wait(exitUsage).expectNotes("--mm2-config")
}
