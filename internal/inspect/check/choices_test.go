package check

import (
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

func TestChoicesForAWeekOfTransactions(t *testing.T) {
	now := time.Now()
	week := forecast{ahead: lifecycle.Range{To: 660e6}, gaps: sample.Estimate{Transactional: 60e6, Gaps: 60e6, Oldest: now.AddDate(0, 0, -7), Newest: now}}
	named := func(name string, plan Plan, o forecast) *Topic {
		topic := priced(o)
		topic.Topic, topic.names.Source, topic.Plan = "east."+name, cluster.SourceTopic(name), plan
		return topic
	}
	topics := []*Topic{named("a.orders", PlanCopy, week), named("begun", PlanContinue, week), named("small", PlanCopy, startingAt(5))}

	found := choices(topics, []string{`old\d`}, nil)

	want := []string{`topics.packed=old\\d,a[.]orders`, "start.position=24h", "topics.translated=a[.]orders,begun"}
	if got := lists.Map(found, func(c Choice) string { return c.Line }); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if padded, pack, recent := *topics[0].Cost, found[0].Cost, found[1].Cost; padded.Time < 33*time.Hour || pack.Time > padded.Time/50 || recent.Time > padded.Time/6 || recent.Time < padded.Time/8 {
		t.Errorf("padding takes %v, packing %v, and the last day %v", padded.Time, pack.Time, recent.Time)
	}
}

func TestTombstonesTakeABoundedDiskAndNoneForGood(t *testing.T) {
	cost := *priced(forecast{mode: tombstoned, gaps: sample.Estimate{Holes: 1e10, Gaps: 20_000}}).Cost
	if cost.Tombstones != 1e10 || cost.Markers != 0 || cost.Kept != 0 || cost.Bytes != sample.TombstoneStride*tombstoneBytes {
		t.Errorf("got %+v", cost)
	}
}
