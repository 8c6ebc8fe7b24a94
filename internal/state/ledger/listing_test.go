package ledger

import (
	"context"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
)

// meteredLister counts the entries that it hands out, and loses a cursor on request.
type meteredLister struct {
	*coordinator.MemoryStore
	entries int
	loses   bool
}

func (s *meteredLister) ListsChangesOf(store coordinator.Store) bool { return store == s }

func (s *meteredLister) ListChanges(ctx context.Context, prefix string, since coordinator.Cursor) (coordinator.Changes, error) {
	if s.loses && since != "" {
		return coordinator.Changes{}, coordinator.ErrCursorLost
	}
	changes, err := s.MemoryStore.ListChanges(ctx, prefix, since)
	s.entries += len(changes.Entries)
	return changes, err
}

func read(ctx context.Context, t *testing.T, book Book, earlier Snapshot) Snapshot {
	t.Helper()
	snapshot, err := book.Read(ctx, earlier)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// setOrDrop changes one of a table's records at random.
func setOrDrop[T any](t *testing.T, random *rand.Rand, table Table[T], name string) {
	var value T
	if fill(reflect.ValueOf(&value).Elem(), Format); random.IntN(3) > 0 {
		set(t, table, name, value)
	} else if err := table.Drop(t.Context(), name, nil); err != nil {
		t.Fatal(err)
	}
}

func TestASnapshotFromChangesEqualsOneFromAListing(t *testing.T) {
	store, random := &meteredLister{MemoryStore: coordinator.NewMemoryStore()}, rand.New(rand.NewPCG(1, 1))
	book, plain := Open(store, "c").Book("m"), Open(struct{ coordinator.Store }{store}, "c").Book("m")
	records := func(s Snapshot) Snapshot {
		s.listed, s.barrierSeen = stamp{}, time.Time{}
		s.Revision, s.Census, s.cursor = 0, Census{}, ""
		return s
	}
	name := func() string { return strconv.Itoa(random.IntN(3)) }
	changes := []func(){
		func() { setOrDrop(t, random, book.Topics, name()) },
		func() { setOrDrop(t, random, book.Partitions, "t/"+name()) },
		func() { setOrDrop(t, random, book.Hosts, name()) },
		func() { setOrDrop(t, random, book.Reports, "h/"+name()) },
		func() { setOrDrop(t, random, book.Protections, name()) },
		func() { setOrDrop(t, random, book.Audits, name()) },
		func() { setOrDrop(t, random, book.Recovered.Table, name()) },
		func() { setOrDrop(t, random, book.Control, ControlName) },
		func() { setOrDrop(t, random, book.Recovery, RecoveryName) },
		func() { setOrDrop(t, random, book.Cut, CutName) },
	}
	var got, want Snapshot
	for step := range 300 {
		for range random.IntN(4) {
			changes[random.IntN(len(changes))]()
		}
		earlier := got
		switch store.loses = random.IntN(10) == 0; random.IntN(10) {
		case 0:
			earlier = read(t.Context(), t, book.WithoutReports(), got)
		case 1:
			earlier = got.WithOwnReport("h", Report{})
		}
		next := read(t.Context(), t, book, earlier)
		if !reflect.DeepEqual(records(got), records(want)) {
			t.Fatalf("step %d has changed the earlier snapshot", step)
		}
		if got, want = next, read(t.Context(), t, plain, Snapshot{}); !reflect.DeepEqual(records(got), records(want)) {
			t.Fatalf("step %d gives %+v, want %+v", step, got, want)
		}
	}
}

func TestOnlyWhatHasChangedIsReadAgain(t *testing.T) {
	ctx, store := t.Context(), &meteredLister{MemoryStore: coordinator.NewMemoryStore()}
	book := Open(store, "c").Book("m")
	for i := range 100 {
		set(t, book.Partitions, "t/"+strconv.Itoa(i), Partition{})
	}
	first := read(ctx, t, book, Snapshot{})
	listed, _ := book.Partitions.Refresh(ctx, Listed[Partition]{})
	set(t, book.Partitions, "t/new", Partition{})
	for name, rows := range map[string]func() map[string]Row[Partition]{
		"a later read": func() map[string]Row[Partition] { return read(ctx, t, book, first).Partitions },
		"a sync's first read": func() map[string]Row[Partition] {
			return read(book.Sharing(ctx, func() Snapshot { return first }), t, book.WithoutReports(), Snapshot{}).Partitions
		},
		"a table's refresh": func() map[string]Row[Partition] {
			refreshed, _ := book.Partitions.Refresh(ctx, listed)
			return refreshed.Rows
		},
	} {
		if store.entries = 0; len(rows()) != 101 || store.entries != 1 {
			t.Errorf("%s takes %d entries from the store, or lacks a row", name, store.entries)
		}
	}
}

// hidingStore inherits ListChanges, which knows nothing of its List.
type hidingStore struct{ *coordinator.MemoryStore }

func (hidingStore) List(context.Context, string) ([]coordinator.Entry, error) { return nil, nil }

func TestTheListOfAWrapperIsNotBypassed(t *testing.T) {
	book := Open(hidingStore{coordinator.NewMemoryStore()}, "c").Book("m")
	set(t, book.Topics, "t", Topic{})
	if topics := read(t.Context(), t, book, Snapshot{}).Topics; len(topics) > 0 {
		t.Errorf("the snapshot has %v", topics)
	}
}
