package ledger

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestAnUnreadableRecordIsRefusedKeptAndBlocksNoOther(t *testing.T) {
	for value, mention := range map[string]string{
		`{"format":99,"data":{}}`: "upgrade", `{"data":{}}`: "damaged", `{"format":1,"data":[]}`: "damaged", `{"form`: "damaged",
	} {
		store := coordinator.NewMemoryStore()
		topics := Open(store, "c").Book("m").Topics
		if _, err := store.Swap(t.Context(), topics.prefix+"bad", coordinator.Absent, []byte(value)); err != nil {
			t.Fatal(err)
		}
		if _, err := topics.Set(t.Context(), "good", Topic{Ready: true}); err != nil {
			t.Fatal(err)
		}
		if _, err := topics.Set(t.Context(), "bad", Topic{}); !errors.Is(err, lifecycle.ErrUnreadableState) || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s: writing over it gives %v", value, err)
		}
		if rows, err := topics.List(t.Context()); err != nil || rows["bad"].Err == nil || !rows["good"].Value.Ready {
			t.Errorf("%s: the listing is %v, %v", value, rows, err)
		}
	}
}

func TestADeadHostsFiguresStayAsStaleUntilThereAreNewer(t *testing.T) {
	now, tp := time.Now(), lifecycle.TopicPartition{Topic: "t"}
	report := func(age time.Duration, source lifecycle.Reading) Row[Report] {
		progress := lifecycle.Progress{TopicPartition: tp, Source: source, Destination: source, Position: source.Offset}
		return Row[Report]{Version: 1, Value: Report{At: now.Add(-age), ValidMillis: 10_000, Partitions: []lifecycle.Progress{progress}}}
	}
	snapshot := Snapshot{
		Topics:  map[string]Row[Topic]{"t": {Version: 1}},
		Hosts:   map[string]Row[Host]{"new": {Version: 1, Value: Host{At: now, LeaseMillis: 10_000}}},
		Reports: map[string]Row[Report]{"old/1": report(time.Minute, lifecycle.Reading{Offset: 5, At: now.Add(-time.Minute)}), "new/1": report(0, lifecycle.Reading{})},
	}
	snapshot.Census = Census{}.Observe(nil, now, now).Observe(snapshot.Hosts, now, now)
	got := snapshot.Reported(now)[tp]
	if _, known := got.Lag(); known || !got.Current || got.Source.Offset != 5 || len(snapshot.ObsoleteReports()) > 0 {
		t.Errorf("with the source down: %+v, obsolete %v", got, snapshot.ObsoleteReports())
	}
	snapshot.Reports["new/1"] = report(0, lifecycle.Reading{Offset: 9, At: now})
	got = snapshot.Reported(now)[tp]
	if _, known := got.Lag(); !known || got.Source.Offset != 9 || !slices.Equal(snapshot.ObsoleteReports(), []string{"old/1"}) {
		t.Errorf("with the source back: %+v, obsolete %v", got, snapshot.ObsoleteReports())
	}
	if snapshot.Reported(now.Add(11 * time.Second))[tp].Current {
		t.Error("a silent host's report is still current")
	}
}

func TestThePositionIsNeverBeyondTheLog(t *testing.T) {
	at := Point{Source: 20, Destination: 20}
	for _, record := range []Partition{{Divergence: &Divergence{Fork: at}}, {Join: &Join{Point: at}}} {
		if long, short := record.Mirrored(30), record.Mirrored(12); long != at || short != (Point{12, 12}) {
			t.Errorf("%+v gives %v and %v", record, long, short)
		}
	}
}

func TestADeletedTopicLeavesOnlyItsProducerAlsoThroughTheStore(t *testing.T) {
	first, second := cluster.TopicID{1}, cluster.TopicID{2}
	old := Partition{DestinationID: first, ProducerIDs: []int64{5, 7}, ProducerEpoch: 9, Origin: 3}
	if got := old.For(first); !reflect.DeepEqual(got, old) {
		t.Errorf("its own topic gets %+v", got)
	}
	// A stop stores the new topic's record before any write.
	partitions := Open(coordinator.NewMemoryStore(), "c").Book("m").Partitions
	if _, err := partitions.Set(t.Context(), "t/0", old.For(second)); err != nil {
		t.Fatal(err)
	}
	row, err := partitions.Get(t.Context(), "t/0")
	if want := (Partition{DestinationID: second, Inherited: &Producer{ID: 7, Epoch: 9}}); err != nil || !reflect.DeepEqual(row.Value.For(second), want) {
		t.Errorf("the next topic gets %+v, %v", row.Value, err)
	}
}

func TestAReadSharesOnlyRecordsThatAreStillTheSame(t *testing.T) {
	book := Open(coordinator.NewMemoryStore(), "west").Book("dr")
	set := func(id int64) {
		if _, err := book.Partitions.Set(t.Context(), "orders/0", Partition{ProducerIDs: []int64{id}}); err != nil {
			t.Fatal(err)
		}
	}
	set(1)
	hosts, _ := book.Read(t.Context(), Snapshot{})
	ctx := book.Sharing(t.Context(), func() Snapshot { return hosts })
	first, err := book.Read(ctx, Snapshot{})
	if err != nil || &first.Partitions["orders/0"].Value.ProducerIDs[0] != &hosts.Partitions["orders/0"].Value.ProducerIDs[0] {
		t.Fatalf("the record was decoded again: %v", err)
	}
	set(2)
	if second, err := book.Read(ctx, first); err != nil || second.Partitions["orders/0"].Value.ProducerIDs[0] != 2 || second.Revision == first.Revision {
		t.Errorf("after a change it reads %+v: %v", second.Partitions, err)
	}
}

func TestUnpairedRecordsOfAPackedHistoryDoNotPassForIdentical(t *testing.T) {
	// The destination's offsets 179 to 182 hold records that the source no longer shows.
	segments := offsetmap.Map{{Source: 0, Destination: 175}, {Source: 30, Destination: 179}, {Source: 30, Destination: 183}, {Source: 183, Destination: 183}}
	if from, known := (Partition{Segments: segments, Packing: Packing{Horizon: 200, First: 175}}).IdenticalFrom(); !known || from != 200 {
		t.Errorf("offsets are said to be identical from %d", from)
	}
	if from, known := (Partition{Packing: Packing{Horizon: 200}}).IdenticalFrom(); !known || from != 0 {
		t.Errorf("a history without gaps is identical only from %d", from)
	}
}
