package coordinator

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

func TestAJournalLosesOnlyOldAndForeignCursors(t *testing.T) {
	j, other := newJournal(), newJournal()
	oldest := j.cursor()
	var recent Cursor
	for i := range 2 * shortestJournal {
		if i == shortestJournal {
			recent = j.cursor()
		}
		j.note("k", 1)
	}
	deleted := func(string) Entry { return Entry{} }
	if changes, err := j.changes("", recent, deleted); err != nil || len(changes.Deleted) != 1 || len(j.keys) > shortestJournal {
		t.Errorf("a recent cursor gives %v, %v, and %d keys are kept", changes, err, len(j.keys))
	}
	for _, cursor := range []Cursor{oldest, other.cursor(), j.cursor() + "0", "7"} {
		if _, err := j.changes("", cursor, deleted); !errors.Is(err, ErrCursorLost) {
			t.Errorf("cursor %q: %v, want it lost", cursor, err)
		}
	}
}

// A host writes the same few keys all day, and its memory must not grow with that.
func TestAJournalGrowsWithTheKeysAndNotWithTheWrites(t *testing.T) {
	for keys, want := range map[int]int{10: 1024, 3000: 3000} {
		v := newTopicView(0)
		for i := range 10_000 {
			attempt := topicAttempt{key: strconv.Itoa(i % keys), generation: int64(i + 1), version: 1, try: 1}
			v.apply(int64(i), time.Time{}, attempt.recordKey(), encodeTopicValue(attempt.key, nil))
		}
		if got := len(v.journal.keys); got != want {
			t.Errorf("with %d keys the journal holds %d changes, want %d", keys, got, want)
		}
	}
}

func TestNoCursorOutlastsTheStateTopic(t *testing.T) {
	_, opts := newTopicFake(t)
	ctx, s := storeContext(t), openTopicStore(t, opts)
	mustSwap(t, s, "k", Absent, "old")
	changes, err := s.ListChanges(ctx, "", "")
	wantStoreError(t, err, nil)
	wantStoreError(t, errorOf(kadm.NewClient(newTopicClient(t, opts)).DeleteTopic(ctx, DefaultTopic)), nil)
	mustSwap(t, s, "other", Absent, "new")
	wantStoreError(t, errorOf(s.ListChanges(ctx, "", changes.Cursor)), ErrCursorLost)
}

func TestADamagedRecordFailsTheChangesToo(t *testing.T) {
	v := newTopicView(0)
	cursor := v.journal.cursor()
	v.apply(0, time.Time{}, "nonsense", []byte("nonsense"))
	if _, err := v.changes("", cursor); err == nil {
		t.Error("the changes pass over a record that may be a key's latest")
	}
}
