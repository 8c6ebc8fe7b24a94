package command

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestStopWithHeadroom(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.host()
	p.done("--stop", "--headroom", "10", "--dry-run").expectOutput("orders 0 MIRRORING 5 5 0", dryRun)
	p.expectOperations("create")

	p.done("--stop", "--headroom", "10").expectOutput("orders 0 STOPPED 5 5 0", "MAY BE MISSING", "GROUPS:", "applications may write to orders")
	again := p.done("--stop", "--json").report()
	if got := again.Topics[0].Partitions[0]; got.CopiedUpTo != 5 || got.LastKnownLag == nil || got.LagAt == nil {
		t.Errorf("a second stop reports %+v", got)
	}
	p.source.Write("orders", 0, mirrortest.Records(5, 2)...)
	p.fails("--promote").expectOutput("NOT COPIED: at least 2 offsets", "MAY BE MISSING: orders-0")
	if ends := p.destination.Ends("orders"); ends[0] != 15 {
		t.Errorf("the topic ends at %v, want 15", ends)
	}
}

func TestStopAfterTheHostIsKilled(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	host := p.host()
	mirrortest.Must(t, "killing the host", host.Process.Kill())
	p.source.Write("orders", 0, mirrortest.Records(5, 2)...)
	p.done("--stop").expectOutput("orders 0 STOPPED", "MAY BE MISSING")
}

func TestStartAfterAStop(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.host()
	p.done("--stop")
	p.source.Write("orders", 0, mirrortest.Records(5, 2)...)
	p.done("--start", "--dry-run").expectTable(changeHead, "dr orders STOPPED MIRRORING")
	p.expectState("orders", "STOPPED")
	p.done("--start").expectTable(changeHead, "dr orders STOPPED MIRRORING")
	p.await("orders 0 7 7 0 MIRRORING")

	p.done("--stop")
	p.destination.Write("orders", 0, mirrortest.Records(100, 1)...)
	p.fails("--start").expectTable().expectNotes("logs diverged", "1 stranded")
}

func TestFailedStopStillReports(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.ClusterID("west"))
	t.Cleanup(cluster.Close)
	var refuse atomic.Bool
	cluster.ControlKey(int16(kmsg.DescribeConfigs), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		asked := request.(*kmsg.DescribeConfigsRequest)
		if !refuse.Load() || len(asked.Resources) == 0 || asked.Resources[0].ResourceName != "orders" {
			return nil, nil, false
		}
		response := asked.ResponseKind().(*kmsg.DescribeConfigsResponse)
		const topicAuthorizationFailed = 29
		response.Resources = []kmsg.DescribeConfigsResponseResource{{ErrorCode: topicAuthorizationFailed, ResourceType: asked.Resources[0].ResourceType, ResourceName: "orders"}}
		return response, nil, true
	})
	p := pairOf(t, newPair(t).source, mirrortest.NewSite(t, kgo.SeedBrokers(cluster.ListenAddrs()...)))
	p.host()

	refuse.Store(true)
	p.fails("--stop").expectOutput("orders 0 STOPPING 5", "NOT STOPPED: do not write to orders").expectNotes("run the stop again")
	if report := p.fails("--stop", "--json").report(); report.ErrorMessage == "" || report.Topics[0].State != mirror.Stopping {
		t.Errorf("the report is %+v", report)
	}
	refuse.Store(false)
	p.done("--stop").expectOutput("orders 0 STOPPED 5")
}

func TestReportNamesEveryLoss(t *testing.T) {
	report := mirror.FailoverReport{
		Topics: []mirror.TopicReport{
			{Topic: "absent", State: mirror.Stopped, Incomplete: "it was never copied"},
			{Topic: "orders", State: mirror.Stopped, Warnings: []string{"no headroom"}, Partitions: []mirror.PartitionReport{
				{Partition: 0, Position: 5, SourceEnd: mirror.Reading{Offset: 12, At: time.Now().Add(-time.Hour)}, Lost: []mirror.Range{{From: 1, To: 3}}},
				{Partition: 1, Position: 4, Unfenced: true},
			}},
		},
		UnsyncedGroups: []mirror.Skipped{{Subject: "group billing", Reason: "it is\x1b[2J active"}},
		Warnings:       []string{"the last sync failed"},
	}
	p := &process{t: t, Cmd: prepare(t).Cmd}
	c := &command{output: output{stdout: &p.stdout}, action: action{name: "stop"}}
	mirrortest.Must(t, "printing", c.printReport(report, nil, nil))
	p.expectOutput(
		"absent - STOPPED - - - -", "orders 0 STOPPED 5 12 7 1h", "orders 1 STOPPED 4 - - -",
		"LAG UNKNOWN: absent, orders-1", "NOT COPIED: at least 7 offsets, in orders-0", "INCOMPLETE: absent: it was never copied",
		"LOST: orders-0: the source dropped offsets [1-2]", "UNFENCED: orders-1", "GROUPS: it is not known",
		`NOT SYNCED: group billing: it is\u001b[2J active`, "WARNING: orders: no headroom", "WARNING: the last sync failed",
	)
	c.json = true
	mirrortest.Must(t, "printing", c.printReport(report, nil, nil))
	p.expectOutput(`"lastSourceOffset":null,"lastKnownLag":null,"lagAt":null,"lost":[],"unfenced":true`, `"groupsSyncedAt":null`)
}

func TestPromote(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.host().stop(os.Interrupt)
	p.fails("--promote").expectTable().expectNotes("no host runs mirror dr")

	p.host()
	p.done("--promote", "--dry-run").expectOutput("orders 0 MIRRORING", dryRun)
	transaction := p.source.NewTransactor().Write("orders", 0, mirrortest.Records(5, 2)...)
	p.fails("--promote", "--quiet-period", "100ms", "--timeout", "2s").expectTable().expectNotes("not done after 2s")
	p.expectOperations("create")

	transaction.Commit()
	p.source.Commit("billing", "orders", 6)
	if got := p.done("--promote", "--quiet-period", "100ms").expectOutput("orders 0 STOPPED 8 8 0").table(); strings.Contains(got, "MISSING") {
		t.Errorf("a promotion reports a loss: %s", got)
	}
	mirrortest.AssertIdentical(t, p.source, p.destination, "orders")
	if got := p.destination.Committed("billing", "orders"); len(got) != 1 || got[0] != 6 {
		t.Errorf("the group stands at %v", got)
	}
}

func TestInterruptedPromotionLetsWritersInAgain(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.CreateACLs(mirrortest.Allow("shop", "TOPIC:orders", "WRITE"))
	denial := mirrortest.Deny("shop", "TOPIC:orders", "WRITE")
	p.host()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		promotion := p.start("--promote", "--quiet-period", "1h", "--timeout", "2h")
		p.source.AwaitACLs(denial)
		mirrortest.Must(t, "signalling", promotion.Process.Signal(signal))
		promotion.wait(exitFailed).expectTable().expectNotes("Interrupted", "the promotion was undone")
		p.source.AssertNoACLs(denial)
	}
	p.expectOperations("create")
	p.done("--promote").expectOutput("SHUT OUT: orders: the source denies Write to User:shop")
	p.source.AssertACLs(denial)
	p.destination.AssertNoACLs(denial)
}

func TestReverseTwice(t *testing.T) {
	t.Parallel()
	forth := newPair(t)
	back := forth.opposite()
	forth.host()
	forth.done("--reverse", "--dry-run").expectOutput(dryRun)
	back.fails("--list").expectNotes("unknown mirror")

	forth.done("--reverse", "--quiet-period", "100ms").expectOutput("orders 0 STOPPED 5").expectNotes("No host runs the opposite mirror")
	back.source.Write("orders", 0, mirrortest.Records(5, 2)...)
	back.start("--run")
	back.await("orders 0 7 7 0 MIRRORING")

	report := back.done("--reverse", "--quiet-period", "100ms", "--json").report()
	if report.Opposite == nil || report.Opposite.Hosts != 1 || report.Topics[0].State != mirror.Stopped {
		t.Fatalf("the report is %+v, with %+v", report, report.Opposite)
	}
	forth.source.Write("orders", 0, mirrortest.Records(7, 2)...)
	forth.await("orders 0 9 9 0 MIRRORING")
	mirrortest.AssertIdentical(t, forth.source, forth.destination, "orders")
}

func TestAReversalFromBeforeTheLastFailoverIsNotRunAgain(t *testing.T) {
	t.Parallel()
	forth := newPair(t)
	back := forth.opposite()
	forth.host()
	forth.done("--reverse", "--quiet-period", "100ms")
	back.start("--run")
	back.await("orders 0 5 5 0 MIRRORING")
	forth.done("--reverse", "--quiet-period", "100ms").expectOutput("STOPPED already")
	back.source.Write("orders", 0, mirrortest.Records(5, 1)...)
	back.await("orders 0 6 6 0 MIRRORING")
	if text := forth.done("--promote").stdout.String(); strings.Contains(text, "NOT SAFE") {
		t.Errorf("a failback's writes count as the applications':\n%s", text)
	}

	back.done("--stop")
	forth.source.Write("orders", 0, mirrortest.Records(6, 1)...)
	forth.fails("--reverse", "--quiet-period", "100ms").expectNotes("has failed over to the source since", "--start")
	back.done("--describe").expectOutput("STOPPED")
	forth.done("--promote").expectOutput("NOT SAFE", "source has been written to in orders since an earlier promotion", "--start")
	forth.fails("--resume", "--topics", "orders").expectNotes("would make it a read-only copy again")

	forth.done("--start")
	forth.await("orders 0 7 7 0 MIRRORING")
	forth.done("--reverse", "--quiet-period", "100ms").expectOutput("orders 0 STOPPED 7")
}

func TestDivergencePolicyKey(t *testing.T) {
	t.Parallel()
	back := strand(t, mirrortest.Records(5, 2), "divergence.policy=append")
	back.start("--run")
	mirrortest.Eventually(t, "the delta", func() error {
		if ends := back.destination.Ends("orders"); ends[0] != 10 {
			return errors.New(back.describe())
		}
		return nil
	})
	back.expectOperations("create")
}
