package command

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestUnknownMirror(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	for _, action := range []string{"--start", "--pause", "--resume", "--stop", "--promote", "--reverse", "--recover", "--delete", "--history", "--translate"} {
		p.fails(action).expectTable().expectNotes("unknown mirror")
	}
}

func TestCreateAndStartInWaves(t *testing.T) {
	t.Parallel()
	p := newPair(t, "topics.include=")
	p.source.CreateTopic("later", 1)

	p.done("--create", "--dry-run").expectNotes(dryRun, "would be registered")
	p.fails("--list").expectNotes("unknown mirror")
	p.done("--create").expectNotes("is registered", noHost)
	p.done("--create", "--json").expectTable(`{"mirror":"dr","action":"create","dryRun":false,"errorMessage":"","hosts":0,"topics":[]}`)
	pairOf(t, mirrortest.FakeSite(t), p.destination).fails("--create").expectNotes("choose another name")

	p.done("--start", "--topics", "later", "--dry-run").expectNotes(dryRun)
	p.done("--start", "--topics", "ord.*").expectNotes(noHost)
	p.host()
	if p.destination.HasTopic("later") {
		t.Fatal("a topic that was not started is mirrored")
	}
	p.done("--start", "--topics", "later").expectTable(changeHead, "dr later - MIRRORING")
	p.fails("--start", "--topics", "missing").expectNotes("unknown topic", "missing")
}

func TestCreateReplicatesTheStateTopicAsAsked(t *testing.T) {
	t.Parallel()
	p := pairOf(t, mirrortest.FakeSite(t), mirrortest.FakeSite(t, kfake.NumBrokers(3)), "replication.factor=2")
	p.done("--create")
	topics, err := p.destination.Admin.ListTopics(t.Context(), coordinator.DefaultTopic)
	if got := topics[coordinator.DefaultTopic].Partitions.NumReplicas(); err != nil || got != 2 {
		t.Errorf("the state topic has %d replicas (%v)", got, err)
	}
}

func TestPauseResumeAndDelete(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	host := p.host()

	p.done("--pause", "--dry-run").expectTable(changeHead, "dr orders MIRRORING PAUSED").expectNotes(dryRun)
	p.fails("--pause", "--topics", "order").expectNotes("unknown topic")
	p.fails("--delete").expectTable().expectNotes("cannot delete", "stop it first")
	p.expectOperations("create")

	p.done("--pause", "--reason", "disk swap\non west").expectTable(changeHead, "dr orders MIRRORING PAUSED")
	p.source.Write("orders", 0, mirrortest.Records(5, 2)...)
	p.done("--resume", "--dry-run").expectTable(changeHead, "dr orders PAUSED MIRRORING")
	for _, action := range []string{"--start", "--promote", "--reverse", "--recover"} {
		p.fails(action).expectTable().expectNotes("orders is PAUSED", "resume it first")
	}
	p.expectState("orders", "PAUSED")
	if ends := p.destination.Ends("orders"); ends[0] != 5 {
		t.Errorf("the paused topic ends at %v", ends)
	}

	p.done("--resume", "--json").expectOutput(`"topics":[{"topic":"orders","from":"PAUSED","to":"MIRRORING"}]`)
	p.await("orders 0 7 7 0 MIRRORING")
	p.done("--recover").expectTable().expectNotes("No partition is FAILED")
	host.stop(os.Interrupt)
	p.done("--pause").expectNotes(noHost)

	p.done("--stop").expectOutput("INCOMPLETE: orders: it was paused")
	for _, action := range []string{"--pause", "--resume", "--recover"} {
		p.fails(action).expectNotes("orders is STOPPED", "start it first")
	}
	p.done("--delete", "--dry-run").expectNotes("would be deleted")
	p.done("--list")
	p.done("--delete").expectNotes("is deleted")
	p.fails("--list").expectNotes("unknown mirror")
	mirrortest.AssertIdentical(t, p.source, p.destination, "orders")

	p.expectOperations("create pause resume pause stop delete")
	p.done("--history").expectOutput("TIME ACTOR ACTION STATE SUBJECTS REASON", `pause PAUSED orders disk swap\u000aon west`)
	if got := p.done("--history", "--topics", "other").table(); strings.Contains(got, "orders") || !strings.Contains(got, "delete") {
		t.Errorf("the history of another topic is %s", got)
	}
}

func TestDescribeShowsProtectionAndSyncs(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.host()
	mirrortest.Eventually(t, "a sync of groups", func() error {
		process := p.done("--describe", "--json")
		if row := process.rows()[0]; row["groupsSyncedAt"] == nil || row["readOnly"] != "detected" || row["readOnlyReason"] == "" || row["hosts"] != 1.0 {
			return errors.New(process.table())
		}
		return nil
	})
	p.done("--describe").expectNotes("dr: orders: other writers are only detected", "dr: last synced:", "groups ")
}

func TestFlagsOfOtherActions(t *testing.T) {
	t.Parallel()
	broker := silentBroker(t)
	config := " --mirror-config " + writeFile(t, "bootstrap.servers="+broker)
	for args, mention := range map[string]string{
		"--pause --headroom 5":                 "does not take --headroom",
		"--promote --headroom 5" + config:      "does not take --headroom",
		"--stop --policy append":               "does not take --policy",
		"--stop --quiet-period 1s":             "does not take --quiet-period",
		"--pause" + config:                     "does not take --mirror-config",
		"--stop --accept-loss":                 "does not take --accept-loss",
		"--history --dry-run":                  "does not take --dry-run",
		"--describe --reason why":              "does not take --reason",
		"--start --offset 1":                   "does not take --offset",
		"--stop --export-stranded file":        "exactly one",
		"--export-stranded --dry-run":          "needs a FILE",
		"--stop --reason --dry-run":            "--reason needs a TEXT",
		"--stop --headroom -1":                 "--headroom",
		"--stop --headroom 9000000000":         "headroom",
		"--recover --policy halt":              "append or rebuild",
		"--create":                             "needs --mirror-config",
		"--reverse":                            "needs --mirror-config",
		"--promote --quiet-period 5m" + config: "shorter than --timeout",
		"--translate --offset 1":               "both --partition and --offset",
		"--translate --partition 3000000000":   "--partition",
	} {
		start(t, append([]string{"--bootstrap-server", broker, "--mirror", "dr"}, strings.Fields(args)...)...).wait(exitUsage).expectTable().expectNotes(mention)
	}
	start(t, "--bootstrap-server", broker, "--stop").wait(exitUsage).expectNotes("needs --mirror")
}
