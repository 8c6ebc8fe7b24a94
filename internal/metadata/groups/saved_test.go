package groups

import (
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestASavedOffsetSkipsNothingThatTheSourceWroteAnew(t *testing.T) {
	at := func(epoch int32, offset int64) ledger.EpochStart {
		return ledger.EpochStart{Epoch: epoch, Offset: offset}
	}
	const saved = 55
	read := ledger.Epochs{at(0, 0), at(2, 40), at(3, saved)}.At(saved - 1)
	for name, test := range map[string]struct {
		copied ledger.Epochs
		want   int64
	}{
		"nothing was lost":             {ledger.Epochs{at(0, 0), at(2, 40), at(5, saved)}, saved},
		"the epoch was cut short":      {ledger.Epochs{at(0, 0), at(2, 40), at(5, 51), at(6, 53)}, 51},
		"it was lost, and more":        {ledger.Epochs{at(0, 0), at(5, 30)}, 30},
		"an earlier one took its part": {ledger.Epochs{at(0, 0), at(5, 60)}, 40},
		"the new copy starts above":    {ledger.Epochs{at(5, 70)}, saved},
		"its records have no epoch":    {ledger.Epochs{at(batch.NoEpoch, 0)}, saved},
	} {
		if got := stillRead(saved, read, test.copied); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestASavedOffsetInASharedPastSkipsNothingThatTheSourceWroteAnew(t *testing.T) {
	const saved = 55
	read := ledger.Partition{Shared: ledger.Shared{End: 60, Epoch: 3}}.EpochBefore(saved)
	for name, test := range map[string]struct {
		copied ledger.Epochs
		want   int64
	}{
		"nothing was lost": {ledger.Epochs{{Epoch: 1}, {Epoch: 4, Offset: 60}}, saved},
		"a part was lost":  {ledger.Epochs{{Epoch: 1}, {Epoch: 4, Offset: 20}}, 20},
		"all was lost":     {ledger.Epochs{{Epoch: 4}}, 0},
	} {
		if got := stillRead(saved, read, test.copied); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestCommitsAreSavedAsTheSourcesOffsetsUpToTheFork(t *testing.T) {
	// The copy starts at the source's offset 100, and forked at its own offset 30.
	record := ledger.Partition{
		DestinationID: copyID, Segments: offsetmap.Map{{Source: 100}}, SourceEpochs: ledger.Epochs{{Epoch: 3, Offset: 100}},
		Divergence: &ledger.Divergence{Fork: ledger.Point{Source: 130, Destination: 30}},
	}
	memory := ledger.GroupMemory{DestinationID: copyID, Known: map[int32][]int64{0: {20}}}
	for name, c := range map[string]struct {
		commit, want int64
		own          bool
	}{"the mirror's": {20, 120, false}, "a consumer's": {25, 125, true}, "beyond the fork": {45, 130, true}} {
		have := at(first, c.commit)
		have.Commits[lifecycle.TopicPartition{Topic: "other", Partition: 1}] = Commit{Offset: 1}
		saved := Save(Group{}, have, memory, map[lifecycle.TopicPartition]Copy{first: {record, 50}})
		if len(saved.Offsets) != 1 || saved.Offsets[0] != c.want || saved.Own != c.own || saved.Epochs[0].Epoch != 3 {
			t.Errorf("%s: saved %+v", name, saved)
		}
	}
}

func TestSavedCommitsReturnOnceTheNewCopyHasReachedThem(t *testing.T) {
	copies := func(end int64) map[lifecycle.TopicPartition]Copy {
		return map[lifecycle.TopicPartition]Copy{first: {ledger.Partition{Segments: offsetmap.Map{{Source: 110}}}, end}}
	}
	saved := ledger.SavedGroup{Offsets: map[int32]int64{0: 125}, Metadata: map[int32]string{0: "note"}}
	if update := Restore("g", saved, Positions{}, copies(14)); update != nil {
		t.Errorf("a copy that is one record short gives %+v", update)
	}
	if update := Restore("g", saved, at(first, 3), copies(14)); update == nil || len(update.Commits) > 0 {
		t.Errorf("a group that has a commit again gives %+v", update)
	}
	for _, saved.Own = range []bool{false, true} {
		r := newRig(t)
		if _, err := r.Commit(t.Context(), Restore("g", saved, Positions{}, copies(15))); err != nil {
			t.Fatal(err)
		}
		if have := r.have().Commits[first]; have != (Commit{15, "note"}) || Moved(have, r.known()) != saved.Own {
			t.Errorf("own: %t: the cluster has %v, and the mirror knows %v", saved.Own, have, r.known())
		}
	}
}
