package coordinator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/statetopic"
)

// Each start of a host and each action makes keys that are never used again. If their deletions stayed, as those of other keys
// do, the topic would grow for ever. So all but the latest get a tombstone too, which every release reads as "no such key".
// That gives up three things that a deletion's record does, and each is made good here:
//
//   - It keeps a slow loser from bringing the key back. The latest deletions still do. An older key that comes back is
//     a dead host's record or report, or an old entry of the history, and is deleted again.
//   - It tells a reader that has slept through the tombstones. Such a reader now reads the log again.
//   - It gives the generation from which the key goes on if it is created again, as a frozen host's record is.

const (
	// keptDeletions is how many deletions of disposable keys stay.
	keptDeletions = 256
	// shortestTombstoneLife is well below the topic's delete.retention.ms.
	shortestTombstoneLife = time.Minute
)

// needless yields the record keys that need a tombstone. The deletions come last, so that the tombstone of
// a key's value is never later in the log than that of its deletion, even if the caller stops early.
func (v *topicView) needless(yield func(recordKey string) bool) {
	for recordKey := range v.garbage {
		if !yield(recordKey) {
			return
		}
	}
	if len(v.purgeable) <= keptDeletions {
		return
	}
	oldestFirst := slices.SortedFunc(maps.Keys(v.purgeable), func(a, b string) int { return cmp.Compare(v.purgeable[a], v.purgeable[b]) })
	for _, key := range oldestFirst[:len(oldestFirst)-keptDeletions] {
		if !yield(v.winners[key].recordKey()) {
			return
		}
	}
}

// nextGeneration gives the generation that a write of the key contests. A disposable key may have had a life that this view knows
// nothing of, while another reader still holds its deletion. It begins above the log's end, which no earlier generation can have
// passed. Two processes would not agree on that number, but only one creates such a key.
func (v *topicView) nextGeneration(key string) int64 {
	winner, known := v.winners[key]
	if !known && statetopic.Disposable(key) {
		return v.next + 1
	}
	return winner.generation + 1
}

// mayHaveMissedTombstones is asked once a reader finds offsets missing. It also goes by the wall clock, which runs on while a machine sleeps.
func mayHaveMissedTombstones(lastRead, now time.Time) bool {
	return max(now.Sub(lastRead), now.Round(0).Sub(lastRead.Round(0))) >= shortestTombstoneLife
}
