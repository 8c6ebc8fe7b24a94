package ledger

import (
	"math"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestPagesGiveAFormatOneMapBackAndGoWithTheLog(t *testing.T) {
	// The release kept up to 2,048 segments in the record. Each here has 600 records, so none can be joined.
	var old offsetmap.Map
	for i := range int64(2048) {
		old = append(old, offsetmap.Segment{Source: 601 * i, Destination: 600 * i, Thinned: i < 1024})
	}
	log := cluster.Log{TopicPartition: lifecycle.TopicPartition{Topic: "orders", Partition: 1}, TopicID: cluster.TopicID{1}}
	pages, record := Open(coordinator.NewMemoryStore(), "cluster").Book("dr").Pages, Partition{DestinationID: log.TopicID, Segments: old}
	if err := pages.Store(t.Context(), log.TopicPartition, log.TopicID, record.ShrinkMap(math.MaxInt64)); err != nil || len(record.Segments) > 400 {
		t.Fatalf("the record keeps %d segments, with error %v", len(record.Segments), err)
	}
	if whole, err := pages.Whole(t.Context(), log.TopicPartition, record); err != nil || !slices.Equal(whole.Segments, old) {
		t.Errorf("the whole map has %d segments, with error %v", len(whole.Segments), err)
	}
	translate := func(record Partition, source int64) (int64, bool) {
		detailed, err := pages.Around(t.Context(), log.TopicPartition, record, offsetmap.Place{Offset: source})
		if err != nil {
			t.Fatal(err)
		}
		return detailed.Segments.Translate(source)
	}

	if err := pages.Prune(t.Context(), log, 600*300); err != nil {
		t.Fatal(err)
	}
	for source, want := range map[int64]int64{601 * 200: 600 * 128, 601 * 300: 600 * 300, 601*1500 + 7: 600*1500 + 7} {
		if got, exact := translate(record, source); got != want || exact != (source > 601*200) {
			t.Errorf("after the pruning %d translates to %d (exact: %t), want %d", source, got, exact, want)
		}
	}
	record.DestinationID = cluster.TopicID{2}
	if _, exact := translate(record, 601*1500); exact {
		t.Error("an earlier copy's page was used")
	}
}
