package command

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/twmb/franz-go/pkg/kfake"
)

func (p pair) awaitSafe() {
	p.t.Helper()
	mirrortest.Eventually(p.t, "a failover to be safe", func() error {
		call := p.prepare("--status")
		if call.Run() != nil {
			return errors.New(call.stdout.String())
		}
		return nil
	})
}

func TestStatusAnswersInOneScreen(t *testing.T) {
	t.Parallel()
	p := pairOf(t, mirrortest.FakeSite(t), mirrortest.FakeSite(t, kfake.ClusterID("west")))
	p.source.CreateFilled("orders", 30, 5)
	p.source.Commit("billing", "orders", 2)
	host := p.host()
	p.awaitSafe()

	call := p.done("--status", "--max-loss", "1h").
		expectOutput("SAFE ", "RECOVERY POINT", "s ago.", "No committed record", `Group "billing" reads between 0 and 3 offsets`, "--mirror dr --stop --headroom")
	if lines := strings.Count(call.stdout.String(), "\n"); lines > 8 {
		t.Errorf("it takes %d lines:\n%s", lines, &call.stdout)
	}
	p.fails("--status", "--max-loss", "1ns").expectNotes("more than --max-loss")
	p.done("--describe").expectNotes("dr: recovery point: 20")

	host.stop(os.Interrupt)
	p.fails("--status").expectOutput("NOT SAFE", "No host runs the mirror", "by this machine's clock").expectNotes("not safe")
	stopped := p.done("--stop").expectOutput("30 partitions are in order", "Start the applications", "STOPPED: applications may write to orders")
	if text := stopped.stdout.String(); !strings.HasPrefix(text, "SAFE ") || strings.Contains(text, "COPIED-UP-TO") {
		t.Errorf("the stop prints:\n%s", text)
	}
	if text := p.done("--status").expectOutput("STOPPED already").stdout.String(); strings.Contains(text, "Start the applications") {
		t.Errorf("after the stop, the status is:\n%s", text)
	}
}

func TestTheSummaryComesFirstAndTheTableHasOnlyWhatIsNotInOrder(t *testing.T) {
	topic := mirror.TopicReport{Topic: "orders", State: mirror.Stopped, Torn: "it has transactions"}
	for partition := range int32(50) {
		topic.Partitions = append(topic.Partitions, mirror.PartitionReport{Partition: partition, Position: 10, SourceEnd: mirror.Reading{Offset: 10, At: time.Now()}})
	}
	topic.Partitions[7].SourceEnd.Offset, topic.Partitions[7].KnownLost, topic.Partitions[7].Undecided = 25, 10, 5
	topic.Partitions[8].SourceEnd.Offset, topic.Partitions[8].Undecided = 14, 4
	report := mirror.FailoverReport{Topics: []mirror.TopicReport{topic}, Risks: []mirror.Risk{{Problem: "it is torn", Remedy: "reconcile"}}}
	for i := range int64(8) {
		report.Groups = append(report.Groups, mirror.GroupReport{Group: fmt.Sprint("g", i), AgainAtLeast: i, AgainAtMost: 2 * i})
	}
	report.Groups[1].Ahead = "it has not waited"
	var printed strings.Builder

	mirrortest.Must(t, "print", (&command{output: output{stdout: &printed, printed: new(bool)}, action: action{name: "stop"}}).printReport(report, nil, nil))

	rest := strings.Join(strings.Fields(printed.String()), " ")
	for _, want := range []string{
		"NOT SAFE It is torn.", "RECOVERY POINT None is known.", "KNOWN LOST 10 committed offsets, in orders-7. 9 offsets lie in or behind open transactions.",
		`READ AGAIN Group "g7" reads between 7 and 14 offsets a second time.`, "2 more groups: at most 4 offsets each.", `Nothing is read again by "g0".`, "TRANSACTIONS MAY BE TORN in orders.", "NEXT Reconcile.",
		"LAG-AGE orders 7 STOPPED 10 25 15", "49 partitions are in order", "NOT COPIED: at least 10 offsets, in orders-7.", "AHEAD: group g1: it has not waited",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of place in:\n%s", want, &printed)
		}
	}
}

func TestADryRunOnStoppedTopicsDoesNotVouchForTheSource(t *testing.T) {
	report := mirror.FailoverReport{Topics: []mirror.TopicReport{{Topic: "orders", State: mirror.Stopped}}}
	var printed strings.Builder
	c := &command{output: output{stdout: &printed, printed: new(bool)}, action: action{name: "reverse"}}
	c.dryRun = true

	mirrortest.Must(t, "print", c.printReport(report, nil, nil))

	if text := printed.String(); strings.Contains(text, "all that the source had") || !strings.Contains(text, "STOPPED already") {
		t.Errorf("it prints:\n%s", text)
	}
}
