package ownership

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestAStopCanLearnOfWritesThatMayStillLand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, book := t.Context(), ledger.Open(coordinator.NewMemoryStore(), "cluster").Book("dr")
		keeper := NewKeeper(ctx, cluster.Client{}, book, Profile{Mirror: "dr", Session: time.Second}, slog.New(slog.DiscardHandler))
		expect := func(when string, want Slots) {
			t.Helper()
			if err := keeper.step(ctx); err != nil {
				t.Fatal(err)
			}
			control, err := book.Control.Get(ctx, ledger.ControlName)
			if got := Slots(control.Value.Unanswered.Slots); err != nil || got != want {
				t.Fatalf("%s: got slots %b, %v, want %b", when, got, err, want)
			}
		}
		// The host of the metadata slot also writes the atomic set.
		own, others := lifecycle.TopicPartition{Topic: "orders"}, SlotOf(lifecycle.TopicPartition{Topic: "orders", Partition: 1})|MetadataSlot
		if _, err := book.Hosts.Set(ctx, "other", ledger.Host{Slots: uint64(others), LeaseMillis: 1000}); err != nil {
			t.Fatal(err)
		}
		expect("at first", 0)
		keeper.NoteUnanswered(own)
		expect("after a write with no answer", SlotOf(own))
		time.Sleep(2 * time.Second)
		expect("after the other host died", SlotOf(own)|others)
		expect("soon after", SlotOf(own)|others)
		time.Sleep(2 * time.Minute)
		expect("long after", 0)
	})
}
