package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

func set[T any](t *testing.T, table Table[T], name string, value T) Row[T] {
	t.Helper()
	row, err := table.Set(t.Context(), name, value)
	if err != nil {
		t.Fatal(err)
	}
	return row
}

func namesIn[T any](t *testing.T, table Table[T]) string {
	t.Helper()
	rows, err := table.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(slices.Sorted(maps.Keys(rows)), " ")
}

func TestHoldersAreTheMirrorsThatClaimATopicAndHaveARecordOfIt(t *testing.T) {
	l := Open(coordinator.NewMemoryStore(), "c")
	set(t, l.Claims, "held", Claim{"m"})
	set(t, l.Claims, "only-claimed", Claim{"m"})
	set(t, l.Book("m").Topics, "held", Topic{Generation: 2})
	set(t, l.Book("other").Topics, "held", Topic{Generation: 1})
	holders, err := l.Holders(t.Context())
	if got := holders["held"]; err != nil || len(holders) != 1 || got.Mirror != "m" || got.Key != "held" || got.Generation != 2 {
		t.Errorf("got %+v, %v", holders, err)
	}
}

func TestForgetRemovesOneTopicOfOneMirror(t *testing.T) {
	for _, test := range []struct {
		claimant           string
		keepPartitions     bool
		claims, partitions string
	}{{"m", false, "t2", "t2/0"}, {"other", true, "t t2", "t/0 t2/0"}} {
		l := Open(coordinator.NewMemoryStore(), "c")
		book := l.Book("m")
		var row Row[Topic]
		for _, topic := range []string{"t2", "t"} {
			set(t, l.Claims, topic, Claim{test.claimant})
			set(t, book.Partitions, topic+"/0", Partition{})
			set(t, book.Groups, GroupName("a/b", topic), GroupMemory{})
			row = set(t, book.Topics, topic, Topic{})
		}
		if err := l.Forget(t.Context(), "m", "t", row.Version, test.keepPartitions); err != nil {
			t.Fatal(err)
		}
		got := []string{namesIn(t, book.Topics), namesIn(t, book.Groups), namesIn(t, l.Claims), namesIn(t, book.Partitions)}
		if !slices.Equal(got, []string{"t2", "t2/a%2Fb", test.claims, test.partitions}) || GroupOf(got[1]) != "a/b" {
			t.Errorf("%+v leaves %q", test, got)
		}
	}
}

func TestADraftLeavesTheStoreAlone(t *testing.T) {
	l := Open(coordinator.NewMemoryStore(), "c")
	set(t, l.Definitions, "m", Definition{})
	store, err := l.Draft(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	draft := Open(store, "c")
	set(t, draft.Definitions, "new", Definition{})
	if _, err := l.Definition(t.Context(), "new"); !errors.Is(err, lifecycle.ErrUnknownMirror) || namesIn(t, draft.Definitions) != "m new" {
		t.Errorf("the store gives %v, and the draft has %s", err, namesIn(t, draft.Definitions))
	}
}

func TestALongHistoryEntryIsSplit(t *testing.T) {
	for subjects, entries := range map[int]int{0: 1, 1000: 1, 1001: 2} {
		book := Open(coordinator.NewMemoryStore(), "c").Book("m")
		err := book.Record(t.Context(), lifecycle.Transition{Subjects: make([]string, subjects)})
		if got := len(strings.Fields(namesIn(t, book.History))); err != nil || got != entries {
			t.Errorf("%d subjects take %d entries (%v), want %d", subjects, got, err, entries)
		}
	}
}

// hangingStore ignores the context of a Get.
type hangingStore struct {
	coordinator.Store
	release chan struct{}
}

func (s hangingStore) Get(context.Context, string) (coordinator.Entry, error) {
	<-s.release
	return coordinator.Entry{}, coordinator.ErrNotFound
}

func TestAStoreThatHangsTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := hangingStore{release: make(chan struct{})}, time.Now()
		defer close(store.release)
		_, err := Open(store, "c").Retrying(func(timeouts int, _ error) bool { return timeouts < 2 }).StoreID(t.Context())
		if !errors.Is(err, ErrStoreTimeout) || time.Since(began) != 2*(StoreTimeout+storeGrace) {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestWatchTellsARunningHostFromASilentOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		book := Open(coordinator.NewMemoryStore(), "c").Book("m")
		for _, id := range []string{"running", "silent"} {
			set(t, book.Hosts, id, Host{LeaseMillis: 30_000})
		}
		time.AfterFunc(time.Second, func() { _, _ = book.Hosts.Set(t.Context(), "running", Host{LeaseMillis: 30_000}) })
		once, err := book.Read(t.Context(), Snapshot{})
		if live := once.LiveHosts(time.Now()); err != nil || len(live) > 0 {
			t.Errorf("one read shows %v, %v", live, err)
		}
		watched, err := book.Watch(t.Context(), once)
		if live := watched.LiveHosts(time.Now()); err != nil || !slices.Equal(live, []string{"running"}) || watched.Census.Dead("silent") {
			t.Errorf("watching shows %v, %v", live, err)
		}
	})
}

func TestSyncsComeFromTheHostThatRanThemLast(t *testing.T) {
	const groups, acls = lifecycle.SyncGroups, lifecycle.SyncACLs
	now := time.Now()
	success, skipped := now.Add(-time.Minute), []lifecycle.Skipped{{Subject: "g", Reason: "it is running"}}
	gone := Snapshot{
		Hosts: map[string]Row[Host]{"new": {Version: 1, Value: Host{At: now, LeaseMillis: 10_000}}},
		Reports: map[string]Row[Report]{"old/0": {Version: 1, Value: Report{
			Sequence: 7, Synced: map[lifecycle.SyncKind]int64{groups: 1, acls: 1},
			Syncs: []lifecycle.SyncStatus{{Kind: groups, LastSuccess: success, Skipped: skipped}, {Kind: acls, LastSuccess: success}},
		}}},
	}
	if _, running := gone.RunningSyncs(); running || len(gone.Syncs()) != 2 || !strings.Contains(gone.Syncs()[groups].Skipped[0].Reason, "not confirmed since") {
		t.Errorf("with its host gone: running %t, %+v", running, gone.Syncs())
	}
	after := func(status lifecycle.SyncStatus) Snapshot {
		return gone.WithOwnReport("new", Report{Synced: map[lifecycle.SyncKind]int64{groups: 3}, Syncs: []lifecycle.SyncStatus{status}})
	}

	// The new host's clock is an hour behind, and it runs no ACL sync.
	failing := after(lifecycle.SyncStatus{Kind: groups, LastError: "down", LastErrorAt: now.Add(-time.Hour)})
	if got := failing.Syncs()[groups]; len(failing.Syncs()) != 1 || !got.LastSuccess.Equal(success) || !got.LastErrorAt.After(success) || len(got.Skipped) != 1 {
		t.Errorf("with a successor that fails: %+v", failing.Syncs())
	}
	working := after(lifecycle.SyncStatus{Kind: groups, LastSuccess: now, Skipped: skipped})
	if synced, _ := working.RunningSyncs(); synced[groups] != 3 || !slices.Equal(working.Syncs()[groups].Skipped, skipped) || working.NextSequence() != 9 {
		t.Errorf("with a successor that works: %v, %+v", synced, working.Syncs())
	}
	if len(failing.ObsoleteReports()) != 0 || !slices.Equal(working.ObsoleteReports(), []string{"old/0"}) {
		t.Errorf("obsolete are %v while it fails, and %v once it works", failing.ObsoleteReports(), working.ObsoleteReports())
	}
}

func TestTheRevisionRisesOnlyWithTopicsAndPartitions(t *testing.T) {
	ctx, book := t.Context(), Open(coordinator.NewMemoryStore(), "cluster").Book("mirror")
	snapshot, err := book.Read(ctx, Snapshot{})
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		what   string
		change func() error
		rises  bool
	}{
		{"nothing", func() error { return nil }, false},
		{"a new topic", func() (err error) { _, err = book.Topics.Set(ctx, "t", Topic{}); return err }, true},
		{"a changed topic", func() (err error) { _, err = book.Topics.Set(ctx, "t", Topic{Ready: true}); return err }, true},
		{"a new partition", func() (err error) { _, err = book.Partitions.Set(ctx, "t/0", Partition{}); return err }, true},
		{"a host's renewal", func() (err error) { _, err = book.Hosts.Set(ctx, "h", Host{}); return err }, false},
		{"a deleted partition", func() error { return book.Partitions.Drop(ctx, "t/0", nil) }, true},
	} {
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		before := snapshot.Revision
		if snapshot, err = book.Read(ctx, snapshot); err != nil || (snapshot.Revision > before) != step.rises {
			t.Errorf("after %s the revision went from %d to %d (%v)", step.what, before, snapshot.Revision, err)
		}
	}
}
