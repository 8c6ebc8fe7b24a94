package command

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// stallable is a cluster that holds some kinds of request back while stalled is set.
func stallable(t *testing.T, id string, kinds ...kmsg.Key) (_ *mirrortest.Site, stalled *atomic.Bool) {
	cluster, stalled := kfake.MustCluster(kfake.NumBrokers(1), kfake.ClusterID(id)), new(atomic.Bool)
	t.Cleanup(cluster.Close)
	cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if stalled.Load() && slices.Contains(kinds, kmsg.Key(request.Key())) {
			cluster.SleepControl(func() {
				for stalled.Load() && t.Context().Err() == nil {
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
		return nil, nil, false
	})
	return mirrortest.NewSite(t, kgo.SeedBrokers(cluster.ListenAddrs()...)), stalled
}

func TestPlainLinesAreFewAndEscaped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr transcript
		o := output{stderr: newConsole(&stderr)}
		short := o.progress("short")
		time.Sleep(linePace.first - time.Millisecond)
		short.finish()

		long := o.progress("long\x1b[2J")
		time.Sleep(time.Millisecond)
		for done := range int64(150) {
			long.set(done, 200)
			time.Sleep(100 * time.Millisecond)
		}
		long.step("waiting", 0, 0)
		time.Sleep(10 * time.Second)
		long.finish()
		long.finish()
		const want = `long\u001b[2J: 19 of 200, about 19s left
long\u001b[2J: 119 of 200, about 8s left
waiting: 22s so far
`
		if got := stderr.String(); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	})
}

func TestABarFitsAnyTerminal(t *testing.T) {
	for _, s := range []stage{{}, {total: 1}, {done: 1, total: 1}, {done: 1 << 62, total: 1<<62 + 9}} {
		for columns := 1; columns < 100; columns++ {
			if got := s.bar(time.Second, strings.Repeat("界", 30), columns); got == "" || len(got)-strings.Count(got, "界") > columns || strings.Contains(got, "\r") {
				t.Fatalf("%+v in %d columns is %q", s, columns, got)
			}
		}
	}
}

func TestChangesAndVerifyShowBars(t *testing.T) {
	t.Parallel()
	source, stalled := stallable(t, "east", kmsg.Fetch)
	source.CreateTopic("orders", 1)
	source.Write("orders", 0, mirrortest.Records(0, 5)...)
	source.CreateTopic("idle", 1)
	p := pairOf(t, source, mirrortest.FakeSite(t))
	p.host()
	p.await("idle 0 0 0 0 MIRRORING")

	stalled.Store(true)
	verification := p.prepare("--verify", "--json")
	term := startOnTerminal(verification)
	awaitMatch(t, term.screen, `^0% \[\.+\] comparing offsets: 0 of 5, \d+s so far$`)
	stalled.Store(false)
	if rows := verification.wait(exitDone).rows(); len(rows) != 2 || term.lastScreen() != "" {
		t.Errorf("it printed %v, and left %q on the terminal", rows, term.screen())
	}

	transaction := source.NewTransactor().Write("orders", 0, mirrortest.Records(5, 2)...)
	promotion := p.prepare("--promote", "--quiet-period", "1h", "--timeout", "2h")
	term = startOnTerminal(promotion)
	awaitMatch(t, term.screen, `^. waiting: .*transaction`)
	transaction.Commit()
	awaitMatch(t, term.screen, `^0% \[\.+\] seconds without a write on the source: \d+ of 3600`)
	mirrortest.Must(t, "signalling", promotion.Process.Signal(os.Interrupt))
	promotion.wait(exitFailed)
	awaitMatch(t, term.lastScreen, `^Interrupted: .*\nkafka-mirrors: the promotion was undone.*\n$`)

	term = startOnTerminal(p.prepare("--stop", "--headroom", "1000000000"))
	awaitMatch(t, term.screen, `^0% \[\.+\] padding the headroom: [1-9]\d* of 2000000000`)
}

func TestLogLinesPassAboveTheBarOfAHost(t *testing.T) {
	t.Parallel()
	p := newPair(t, "throttled.rate=1000")
	p.source.CreateTopic("other", 1)
	for range 20 {
		records := mirrortest.Records(0, 2000)
		for _, record := range records {
			record.Timestamp = time.Now().Add(-time.Hour)
		}
		p.source.Write("orders", 0, records...)
	}
	host := p.prepare("--run")
	term := startOnTerminal(host)
	const bar = `\d+% \[.*\] catching up.*: \d+ of \d+.*`
	awaitMatch(t, term.screen, `\n`+bar+`$`)
	p.await("other 0 0 0 0 MIRRORING")
	p.destination.Write("other", 0, mirrortest.Records(0, 1)...)
	awaitMatch(t, term.screen, `^(time=.*\n)+time=.*partition failed.*\n(time=.*\n)*`+bar+`$`)
	host.stop(os.Interrupt)
	awaitMatch(t, term.lastScreen, `^(time=[^%\n]*\n)+time=\S+ level=INFO msg=stopped mirror=dr\n$`)
}

func TestBacklog(t *testing.T) {
	now := time.Now()
	partition := func(number int32, state mirror.State, position int64, whole time.Duration, cause mirror.Bottleneck) mirror.PartitionStatus {
		return mirror.PartitionStatus{Progress: mirror.Progress{
			TopicPartition: mirror.TopicPartition{Partition: number}, State: state, Position: position, WholeAsOf: now.Add(-whole), HeldBackBy: cause,
			Source: mirror.Reading{Offset: 100, At: now}, Destination: mirror.Reading{Offset: position, At: now},
		}}
	}
	steady := backlog{}.after(mirror.Status{Partitions: []mirror.PartitionStatus{
		partition(0, mirror.Mirroring, 90, time.Second, mirror.BySource), partition(1, mirror.Paused, 0, time.Hour, ""),
	}})
	if steady.behind != 0 || steady.offsets != 10 {
		t.Errorf("under steady load: %+v", steady)
	}
	filling := steady.after(mirror.Status{Partitions: []mirror.PartitionStatus{
		partition(0, mirror.Mirroring, 95, time.Second, mirror.BySource),
		partition(2, mirror.LogAlignment, 40, time.Hour, mirror.ByFiller), partition(3, mirror.Failed, 0, 0, ""),
		{Progress: mirror.Progress{TopicPartition: mirror.TopicPartition{Partition: 4}, State: mirror.LogAlignment}},
	}})
	if filling.behind != 1 || filling.failed != 1 || filling.offsets != 65 || filling.copied != 5 || filling.label() != "writing filler (partitions of unknown lag: 1)" {
		t.Errorf("while filling: %+v, %q", filling, filling.label())
	}
}

func TestFillingHasOneSteadyTotal(t *testing.T) {
	const end = int64(1e12)
	var b backlog
	for i, look := range []struct {
		position, end int64
		stale         bool
		cause         mirror.Bottleneck
	}{
		{0, end, false, mirror.ByFiller}, {1e6, end, true, mirror.ByFiller},
		// Its host has not reported, and then another has read the source's end anew.
		{1e6, end, true, ""}, {2e6, end + 500, false, mirror.ByFiller},
	} {
		b = b.after(mirror.Status{Partitions: []mirror.PartitionStatus{{Progress: mirror.Progress{
			State: mirror.LogAlignment, Position: look.position, HeldBackBy: look.cause,
			Source: mirror.Reading{Offset: look.end, At: time.Now(), Stale: look.stale}, Destination: mirror.Reading{Offset: look.position, At: time.Now()},
		}}}})
		if b.behind != 1 || b.copied != look.position || b.copied+b.offsets != end || !b.filling {
			t.Errorf("look %d gives %+v", i, b)
		}
	}
}

func TestWatchRedrawsAndOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	destination, stalled := stallable(t, "west", kmsg.Fetch, kmsg.ListOffsets, kmsg.Metadata)
	p := pairOf(t, newPair(t).source, destination)
	p.source.CreateTopic("wide", 30)
	p.host()
	drawn, appended, lines := p.prepare("--describe", "--watch"), p.prepare("--describe", "--watch", "--json"), new(transcript)
	drawn.Stdout, appended.Stdout = nil, lines
	term := startOnTerminal(drawn)
	mirrortest.Must(t, "starting", appended.Start())
	const figures = `^As of \S+: 31 MIRRORING\nMIRROR .*\ndr +orders +0 +5 +5 +0 .*\n(.*\n){2,4}\.\.\. \d+ more lines.*(\n.*){1,3}$`
	awaitMatch(t, term.screen, figures)
	awaitMatch(t, lines.String, `^\[{"mirror"`)

	stalled.Store(true)
	awaitMatch(t, term.screen, `^NO FIGURES since \S+, still trying: .*(\n.*)?$`)
	awaitMatch(t, lines.String, `\n{"mirror":"dr","action":"describe".*"NO FIGURES since.*}\n$`)
	stalled.Store(false)
	awaitMatch(t, term.screen, figures)
	awaitMatch(t, lines.String, `NO FIGURES.*\n\[{"mirror"`)
	drawn.stop(os.Interrupt)
	appended.stop(os.Interrupt).expectNotes("NO FIGURES")
	awaitMatch(t, term.lastScreen, `^As of (.*\n){9}$`)
}

func TestAnExportShowsThatItRuns(t *testing.T) {
	t.Parallel()
	destination, stalled := stallable(t, "west", kmsg.Metadata)
	p := pairOf(t, newPair(t).source, destination)
	p.done("--create")
	stalled.Store(true)
	export := p.prepare("--export-stranded", filepath.Join(t.TempDir(), "stranded.jsonl"))
	term := startOnTerminal(export)
	awaitMatch(t, term.screen, `^. records exported: \d+s so far$`)
	stalled.Store(false)
	export.wait(exitDone).expectTable("TOPIC PARTITION RECORDS")
	awaitMatch(t, term.lastScreen, `^No stranded records.*\n$`)
}
