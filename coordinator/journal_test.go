package coordinator

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

func TestAJournalLosesOnlyOldAndForeignCursors(t *testing.T) {
	j, other := newJournal(), newJournal()
	oldest := j.cursor()
	var recent Cursor
	for i := range 2*journalLength + 1 {
		if i == journalLength {
			recent = j.cursor()
		}
		j.note("k")
	}
	deleted := func(string) Entry { return Entry{} }
	if changes, err := j.changes("", recent, deleted); err != nil || len(changes.Deleted) != 1 || len(j.keys) > 2*journalLength {
		t.Errorf("a recent cursor gives %v, %v, and %d keys are kept", changes, err, len(j.keys))
	}
	for _, cursor := range []Cursor{oldest, other.cursor(), j.cursor() + "0", "7"} {
		if _, err := j.changes("", cursor, deleted); !errors.Is(err, ErrCursorLost) {
			t.Errorf("cursor %q: %v, want it lost", cursor, err)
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
	v.apply(0, "nonsense", []byte("nonsense"))
	if _, err := v.changes("", cursor); err == nil {
		t.Error("the changes pass over a record that may be a key's latest")
	}
}
