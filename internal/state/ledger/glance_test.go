package ledger

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// In each case another process stores a topic, and the question is whether the next glance must see it.
func TestAGlanceListsTheBookWhenSomethingSaysSo(t *testing.T) { synctest.Test(t, glanceAfterEachEvent) }

func glanceAfterEachEvent(t *testing.T) {
	current := Host{Format: Format, LeaseMillis: 10_000}
	other := func(change func(*Host)) func(context.Context, Book) {
		return func(_ context.Context, book Book) {
			host := current
			change(&host)
			set(t, book.Hosts, "other", host)
		}
	}
	nothing := func(context.Context, Book) {}
	renew := other(func(h *Host) { h.At = time.Now() })
	raise := func(_ context.Context, book Book) { set(t, book.Control, ControlName, Control{Barrier: 1}) }
	for name, c := range map[string]struct {
		before, after func(own context.Context, book Book)
		sees          bool
	}{
		"nothing":                     {nothing, nothing, false},
		"a renewal":                   {nothing, renew, false},
		"a barrier":                   {nothing, raise, true},
		"a barrier a moment ago":      {raise, nothing, true},
		"a host's word of its writes": {nothing, other(func(h *Host) { h.Changes++ }), true},
		"a host's claim":              {nothing, other(func(h *Host) { h.Slots = 1 }), true},
		"a host of the first release": {other(func(h *Host) { h.Format = 0 }), nothing, true},
		"most of a lease":             {nothing, func(context.Context, Book) { time.Sleep(8 * time.Second) }, true},
		"a host that has left":        {nothing, func(_ context.Context, book Book) { _ = book.Hosts.Drop(t.Context(), "other", nil) }, true},
		"a write of the host's own":   {nothing, func(own context.Context, book Book) { _, _ = book.Audits.Set(own, "t", Audit{}) }, true},
		"a report ahead of its host's word": {nothing, func(own context.Context, book Book) {
			set(t, book.Reports, ReportName("other", 0), Report{Changes: 1})
			renew(own, book)
		}, true},
	} {
		book := Open(struct{ coordinator.Store }{coordinator.NewMemoryStore()}, "c").Book("dr")
		own := NewFollower(book, "self", 10*time.Second).In(t.Context())
		set(t, book.Hosts, "other", current)
		c.before(own, book)
		earlier := read(own, t, book, Snapshot{})
		set(t, book.Topics, "t", Topic{})
		c.after(own, book)
		if got, err := book.Glance(own, earlier); err != nil || got.Topics["t"].Exists() != c.sees {
			t.Errorf("after %s a glance has the topics %v, with error %v", name, got.Topics, err)
		}
	}
}

func TestMapsAreReadAgainOnceAnEndOrALeaderHasMoved(t *testing.T) {
	book, tp := Open(struct{ coordinator.Store }{coordinator.NewMemoryStore()}, "c").Book("dr"), lifecycle.TopicPartition{Topic: "t"}
	synctest.Test(t, func(t *testing.T) {
		own := NewFollower(book, "self", time.Hour).In(t.Context())
		var snapshot Snapshot
		for i, step := range []struct {
			end   int64
			epoch int32
			sees  bool
		}{{5, 0, true}, {5, 0, false}, {6, 0, true}, {6, 1, true}, {6, 1, false}} {
			set(t, book.Partitions, strconv.Itoa(i), Partition{})
			var err error
			snapshot, err = book.ReadCovering(own, snapshot, []cluster.Log{{TopicPartition: tp, Epoch: step.epoch}}, cluster.Offsets{tp: {Offset: step.end}})
			if got := snapshot.Partitions[strconv.Itoa(i)].Exists(); err != nil || got != step.sees {
				t.Errorf("step %d sees the new record: %t, with error %v", i, got, err)
			}
		}
	})
}

func TestAHostListsATableByItsChanges(t *testing.T) {
	store := &meteredLister{MemoryStore: coordinator.NewMemoryStore()}
	state := Open(store, "c")
	own := NewFollower(state.Book("dr"), "self", time.Hour).In(t.Context())
	list := func(rows, sent int) {
		t.Helper()
		store.entries = 0
		if got, err := state.Claims.List(own); err != nil || len(got) != rows || store.entries != sent {
			t.Errorf("the store sent %d entries, want %d, for the rows %v, want %d (%v)", store.entries, sent, got, rows, err)
		}
	}
	set(t, state.Claims, "a", Claim{})
	set(t, state.Claims, "b", Claim{})
	list(2, 2)
	list(2, 0)
	set(t, state.Claims, "c", Claim{})
	_ = state.Claims.Drop(t.Context(), "a", nil)
	list(2, 1)
	_ = state.Claims.Drop(t.Context(), "b", nil)
	store.loses = true
	list(1, 1)
}
