package coordinator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/statetopic"
)

// If every deletion stayed, the topic would grow with each name that was ever used. So all but the latest get a tombstone too,
// which readers take for "no such key". That gives up three things that a deletion's record does, and each is made good here:
//
//   - It keeps a slow loser from bringing the key back. A floor now does: a record that voids every later one whose generation
//     is not above it. A deletion goes only once a floor has reached its generation, and floors stay for good.
//   - It gives the generation from which the key goes on if it is created again. Every write now goes on from the floor.
//   - It tells a reader that has slept through the tombstones. Such a reader now reads the log again.
//
// The first release knows no floors, and refuses a topic that has one. So the first floor waits until that release is long gone.
// The deletions of disposable keys, which each start and each action makes, cannot wait, and go without a floor. If a slow loser
// brings one of those back, it is a dead host's record or report, or an old entry of the history, and is deleted again.

const (
	// keptDeletions is how many deletions of disposable keys stay, and how many of other keys.
	keptDeletions = 256
	// shortestTombstoneLife is well below the topic's delete.retention.ms.
	shortestTombstoneLife = time.Minute
	// rollbackPeriod is how long the topic stays readable for the first release after that has last written to it.
	rollbackPeriod = 7 * 24 * time.Hour
)

// topicDeletions holds the offset of each key's winner, if that is a deletion.
type topicDeletions map[string]int64

// excess gives the keys of all but the latest deletions, the oldest first.
func (d topicDeletions) excess(kept int) []string {
	if len(d) <= kept {
		return nil
	}
	oldestFirst := slices.SortedFunc(maps.Keys(d), func(a, b string) int { return cmp.Compare(d[a], d[b]) })
	return oldestFirst[:len(d)-kept]
}

func (v *topicView) deletionsLike(key string) topicDeletions {
	if statetopic.Disposable(key) {
		return v.disposableDeletions
	}
	return v.otherDeletions
}

// needless yields the record keys that need a tombstone. The deletions come last, so that the tombstone of
// a key's value is never later in the log than that of its deletion, even if the caller stops early.
func (v *topicView) needless(yield func(recordKey string) bool) {
	for recordKey := range v.garbage {
		if !yield(recordKey) {
			return
		}
	}
	for _, key := range v.disposableDeletions.excess(v.keptDeletions) {
		if !yield(v.winners[key].recordKey()) {
			return
		}
	}
	if v.floor == 0 {
		return
	}
	for _, key := range v.otherDeletions.excess(v.keptDeletions) {
		if deletion := v.winners[key]; deletion.generation <= v.floor && !yield(deletion.recordKey()) {
			return
		}
	}
}

// nextFloor gives the floor to write, if a deletion waits for one. It reaches all of today's deletions, so the next is far off.
func (v *topicView) nextFloor() (floor int64, due bool) {
	if v.floor == 0 && !v.firstReleaseWrote.IsZero() && v.lastWritten.Sub(v.firstReleaseWrote) < rollbackPeriod {
		return 0, false
	}
	if !slices.ContainsFunc(v.otherDeletions.excess(v.keptDeletions), func(key string) bool { return v.winners[key].generation > v.floor }) {
		return 0, false
	}
	for key := range v.otherDeletions {
		floor = max(floor, v.winners[key].generation)
	}
	return floor, true
}

// nextGeneration gives the generation that a write of the key contests. A disposable key may have had a life that this view knows
// nothing of, while another reader still holds its deletion. It begins above the log's end, which no earlier generation can have
// passed. Two processes would not agree on that number, but only one creates such a key.
func (v *topicView) nextGeneration(key string) int64 {
	winner, known := v.winners[key]
	if !known && statetopic.Disposable(key) {
		return max(v.next, v.floor) + 1
	}
	return max(winner.generation, v.floor) + 1
}

// mayHaveMissedTombstones is asked once a reader finds offsets missing. It also goes by the wall clock, which runs on while a machine sleeps.
func mayHaveMissedTombstones(lastRead, now time.Time) bool {
	return max(now.Sub(lastRead), now.Round(0).Sub(lastRead.Round(0))) >= shortestTombstoneLife
}
