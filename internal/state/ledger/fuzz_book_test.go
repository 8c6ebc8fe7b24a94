package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/testing/allocation"
)

// FuzzEveryRecord replaces one record of the golden file. Whatever type it is read as, it is refused as unreadable or can be
// written and read again, and the mirror's other records can still be read.
func FuzzEveryRecord(f *testing.F) {
	golden, err := os.ReadFile("testdata/format-2.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	var lines []line
	for text := range bytes.Lines(golden) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(len(lines)), []byte(l.Value))
		if strings.HasSuffix(l.Key, "/topics/orders") {
			f.Add(uint8(len(lines)), []byte(`{"format":1,"data":{"partitions":2000000}}`))
		}
		lines = append(lines, l)
	}
	types := []func(*testing.T, []byte){
		rewrite[Definition], rewrite[Identity], rewrite[Claim], rewrite[Topic], rewrite[Partition], rewrite[Host], rewrite[Report], rewrite[Protection],
		rewrite[Audit], rewrite[Control], rewrite[GroupMemory], rewrite[SavedGroup], rewrite[ACLs], rewrite[lifecycle.Transition], rewrite[Moment],
		rewrite[ReachPage], rewrite[Cut], rewrite[Copies], rewrite[Subject], rewrite[Registry], rewrite[MapPage],
	}
	f.Fuzz(func(t *testing.T, replaced uint8, stored []byte) {
		for _, check := range types {
			allocation.Bounded(t, len(stored), func() { check(t, stored) })
		}
		store := coordinator.NewMemoryStore()
		for i, l := range lines {
			if i == int(replaced)%len(lines) {
				l.Value = stored
			}
			if _, err := store.Swap(t.Context(), l.Key, coordinator.Absent, l.Value); err != nil {
				return
			}
		}
		snapshot, err := Open(store, "cluster").Book("dr").Read(t.Context(), Snapshot{})
		// Only a damaged control record fails a read, since a host could otherwise miss a stop.
		if errors.Is(err, lifecycle.ErrUnreadableState) && strings.HasSuffix(lines[int(replaced)%len(lines)].Key, "/"+ControlName) {
			return
		}
		if err != nil || !snapshot.Topics["orders"].Exists() {
			t.Fatalf("one record spoils the snapshot: %v", err)
		}
		allocation.Bounded(t, len(stored), func() {
			snapshot.Reported(time.Now())
			snapshot.LiveHosts(time.Now())
			snapshot.CutCommits(nil)
		})
		if count := snapshot.Topics["orders"].Value.Partitions; count > 1<<20 {
			t.Errorf("every reader would make a list of %d partitions", count)
		}
	})
}

func rewrite[T any](t *testing.T, stored []byte) {
	first := decode[T](coordinator.Entry{Value: stored})
	if first.Err != nil {
		if !errors.Is(first.Err, lifecycle.ErrUnreadableState) {
			t.Errorf("as a %T it gives %v", first.Value, first.Err)
		}
		return
	}
	written, err := json.Marshal(envelope[T]{Format, first.Value})
	if err != nil {
		// Go reads a few times that it does not write, such as one whose zone is 24 hours ahead.
		return
	}
	second := decode[T](coordinator.Entry{Value: written})
	if again, _ := json.Marshal(envelope[T]{Format, second.Value}); second.Err != nil || !bytes.Equal(again, written) {
		t.Errorf("as a %T it is written as %s, and then as %s: %v", first.Value, written, again, second.Err)
	}
}

// FuzzKeyNames puts a group's name, which can be any text, into the store's keys and takes it out again.
func FuzzKeyNames(f *testing.F) {
	f.Add("team/billing %2F\xff")
	f.Fuzz(func(t *testing.T, group string) {
		if name := GroupName(group, "orders"); GroupOf(name) != group || TopicOf(name) != "orders" || EntityOf(EntityName(group)) != group {
			t.Errorf("%q does not come back from %q or %q", group, name, EntityName(group))
		}
	})
}
