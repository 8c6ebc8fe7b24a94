package recovery

import (
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestThinnedSamplesStayCloseForTheirAge(t *testing.T) {
	var samples []Sample[struct{}]
	for second := range 86_400 {
		samples = thin(append(samples, Sample[struct{}]{Moment: ledger.Moment{At: start.Add(time.Duration(second) * time.Second)}}))
	}
	now := samples[len(samples)-1].At
	if len(samples) != mostSamples || samples[0].At != start {
		t.Fatalf("there are %d samples, from %v on", len(samples), samples[0].At)
	}
	for i, sample := range samples[1:] {
		if gap, age := sample.At.Sub(samples[i].At), now.Sub(samples[i].At); gap > max(time.Second, age/4) {
			t.Errorf("%v ago there is a gap of %v", age, gap)
		}
	}
}

func TestAReportSaysMoreThanAMapOnlyWhileItIsOfThisCopy(t *testing.T) {
	open := ledger.Partition{Segments: offsetmap.Map{{Source: 50, Destination: 40, Thinned: true}}}
	appended := ledger.Partition{
		Segments: offsetmap.Map{{Source: 80, Destination: 80}, {Source: 80, Destination: 100}}, Adopted: true, Checkpoint: ledger.Checkpoint{End: 100},
	}
	said := func(position, end int64) lifecycle.Progress {
		return lifecycle.Progress{Position: position, Destination: lifecycle.Reading{Offset: end, At: start}}
	}
	for name, c := range map[string]struct {
		record ledger.Partition
		host   lifecycle.Progress
		want   int64
	}{
		"identical offsets":              {want: 100},
		"an open map":                    {record: open, want: 50},
		"an open map and a report":       {record: open, host: said(130, 95), want: 130},
		"the log has lost its tail":      {record: open, host: said(150, 110), want: 50},
		"from before the source's loss":  {record: appended, host: said(100, 100), want: 80},
		"the copy has diverged since it": {record: ledger.Partition{Divergence: &ledger.Divergence{Fork: ledger.Point{Source: 70, Destination: 70}}}, host: said(100, 100), want: 70},
	} {
		if got := position(c.record, 100, c.host); got != c.want {
			t.Errorf("%s: the position is %d, want %d", name, got, c.want)
		}
	}
}

func TestAPeakRateLastsTenMinutes(t *testing.T) {
	ends := func(a, b int64) []End { return []End{{Offset: a}, {Offset: b}} }
	p := peak{}.after(ends(0, 0), ends(100, 900), 2*time.Second, start)
	if p = p.after(ends(100, 900), ends(110, 900), time.Second, start.Add(9*time.Minute)); p.rate != 450 {
		t.Errorf("the rate is %d", p.rate)
	}
	if p = p.after(ends(0, 0), ends(7, 0), time.Millisecond, start.Add(11*time.Minute)); p.rate != 7 {
		t.Errorf("later it is %d", p.rate)
	}
}

func TestEachTopicAdvancesAlone(t *testing.T) {
	id, stored := cluster.TopicID{1}, ledger.ReachPage{Topics: make(map[string]ledger.Reach)}
	snapshot := ledger.Snapshot{Topics: make(map[string]ledger.Row[ledger.Topic]), Recovery: ledger.Row[ledger.Moment]{Value: ledger.Moment{Round: 5}}}
	for _, key := range []string{"keeps up", "lags", "paused", "lost its tail", "unseen", "failed"} {
		snapshot.Topics[key], stored.Topics[key] = ledger.Row[ledger.Topic]{Value: ledger.Topic{DestinationID: id}}, ledger.Reach{DestinationID: id, Ends: []int64{10}}
	}
	snapshot.Recovered = ledger.ReachPages{"0": {Value: stored}}

	reaches, latest := advance(snapshot, map[string]Copy{
		"keeps up": {Reached: ledger.Moment{Round: 9}, Ends: []int64{20}}, "lags": {Reached: ledger.Moment{Round: 7}, Ends: []int64{15}},
		"lost its tail": {Kept: []int64{9}}, "unseen": {Ends: []int64{9}, Kept: []int64{10}},
		"failed": {Reached: ledger.Moment{Round: 9}, Ends: []int64{20}, Failed: true},
	}, nil)

	snapshot.Recovery.Value, snapshot.Recovered = latest, ledger.ReachPages{"0": {Value: ledger.ReachPage{Topics: reaches}}}
	for key, want := range map[string]int64{"keeps up": 9, "lags": 7, "paused": 5, "lost its tail": 0, "unseen": 5, "failed": 5} {
		if got := snapshot.RecoveryPoints()[key].Point.Round; got != want {
			t.Errorf("the topic that %s is at round %d, want %d", key, got, want)
		}
	}
	if own := reaches["keeps up"].Point; own.Round != 0 {
		t.Errorf("a topic at the latest point stores %+v, so its page would be written each round", own)
	}
}

func TestRecordsThatReplaceALeftOutTailAreNotReached(t *testing.T) {
	tp := lifecycle.TopicPartition{Topic: "t"}
	record := ledger.Partition{ProducerIDs: []int64{1}, Origin: 28, Shared: ledger.Shared{End: 28, Epoch: 0}}
	snapshot := ledger.Snapshot{Partitions: map[string]ledger.Row[ledger.Partition]{ledger.PartitionName(tp): {Version: 1, Value: record}}}
	ends, doubts := []End{{Offset: 24, Epoch: 1}}, make(map[lifecycle.TopicPartition]int32)
	var w Watch[struct{}]
	if same := w.sameLogs(snapshot, "t", ends, doubts); same || len(doubts) != 1 {
		t.Errorf("a new leader's end counts as reached (%t), or the leader is not asked: %v", same, doubts)
	}
	for firstEpochEnd, want := range map[int64]bool{18: false, 24: true} {
		w.proofs = map[lifecycle.TopicPartition]proof{tp: {leader: 1, answer: cluster.Offset{Offset: firstEpochEnd}}}
		if got := w.sameLogs(snapshot, "t", ends, doubts); got != want {
			t.Errorf("if the first epoch ends at %d, the logs are the same: %t", firstEpochEnd, got)
		}
	}
}
