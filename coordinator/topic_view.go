package coordinator

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"
)

// topicView is the store's state as of some offset of the topic. It does no I/O.
//
// A writer that sees a key at generation g appends a record for g+1. The rule
// for all readers is: the first record of a key's highest generation wins.
// Compaction cannot change that answer, because:
//
//   - no record key is used twice, not even by a retry, so the cleaner never
//     replaces a record with a later one;
//   - only losers and superseded records get tombstones;
//   - a deletion is a generation like any other, so a slow loser cannot bring
//     a key back. topic_purge.go says how old deletions go all the same.
//
// Part of the way through a cleaned log the view may be wrong, as it can take a
// loser for the winner. It is right again at the log's end.
type topicView struct {
	next      int64 // the offset to read next
	lastEpoch int32 // the leader epoch of the last batch read, or -1
	holes     int   // how often offsets were found missing

	winners    map[string]topicRecord
	sorted     []string                // the keys of winners in order, or nil once they have changed
	garbage    map[string]struct{}     // record keys that still need a tombstone
	unreadable map[string]topicProblem // by record key
	claims     map[string]*topicClaim  // this process's writes in progress

	disposableDeletions, otherDeletions topicDeletions
	keptDeletions                       int
	// floor is the highest generation that can no longer be won.
	floor int64
	// These are the latest timestamps of any write, and of one by the first release.
	lastWritten, firstReleaseWrote time.Time

	// journal begins anew with the view, so no cursor outlasts a topic that was deleted or has lost records.
	journal journal
}

// topicProblem is a record that cannot be read. Since it may be the winner, it blocks its key, or all keys if its key is unknown.
type topicProblem struct {
	key    string
	offset int64
	err    error
}

func newTopicView(start int64) *topicView {
	return &topicView{
		next:       start,
		lastEpoch:  -1,
		winners:    make(map[string]topicRecord),
		garbage:    make(map[string]struct{}),
		unreadable: make(map[string]topicProblem),
		claims:     make(map[string]*topicClaim),
		journal:    newJournal(),

		disposableDeletions: make(topicDeletions),
		otherDeletions:      make(topicDeletions),
		keptDeletions:       keptDeletions,
	}
}

// skipTo notes that the log holds nothing more below offset.
func (v *topicView) skipTo(offset int64) {
	if offset > v.next {
		v.next = offset
		v.holes++
	}
}

// apply takes in the next record. A nil value is a tombstone.
func (v *topicView) apply(offset int64, written time.Time, recordKey string, recordValue []byte) {
	if offset < v.next {
		return
	}
	v.skipTo(offset)
	v.next++
	delete(v.garbage, recordKey)
	delete(v.unreadable, recordKey)
	if recordValue == nil {
		if attempt, ok := parseTopicAttempt(recordKey); ok && v.winners[attempt.key].topicAttempt == attempt {
			delete(v.winners, attempt.key)
			delete(v.deletionsLike(attempt.key), attempt.key)
			v.sorted = nil
			v.journal.note(attempt.key, len(v.winners))
		}
		return
	}
	record, err := decodeTopicRecord(recordKey, recordValue)
	switch {
	case err != nil:
		v.unreadable[recordKey] = topicProblem{key: record.key, offset: offset, err: err}
	case record.floor > 0:
		v.floor = max(v.floor, record.floor)
	default:
		if v.lastWritten = written; record.byFirstRelease && written.After(v.firstReleaseWrote) {
			v.firstReleaseWrote = written
		}
		v.contest(record)
	}
}

func (v *topicView) contest(record topicRecord) {
	winner, exists := v.winners[record.key]
	switch {
	case record.topicAttempt == winner.topicAttempt:
	case record.generation <= max(winner.generation, v.floor):
		v.garbage[record.recordKey()] = struct{}{}
		return
	case exists:
		v.garbage[winner.recordKey()] = struct{}{}
	}
	if v.winners[record.key] = record; !exists {
		v.sorted = nil
	}
	v.journal.note(record.key, len(v.winners))
	if record.deleted {
		v.deletionsLike(record.key)[record.key] = v.next - 1
	} else if winner.deleted {
		delete(v.deletionsLike(record.key), record.key)
	}
	if claim := v.claims[record.key]; claim != nil && claim.generation == record.generation && claim.holes == v.holes && claim.winner == Absent {
		claim.winner = record.version
	}
}

func (v *topicView) version(key string) Version {
	if winner := v.winners[key]; !winner.deleted {
		return winner.version
	}
	return Absent
}

func (v *topicView) get(key string) (Entry, error) {
	if err := v.checkKey(key); err != nil {
		return Entry{}, err
	}
	if v.version(key) == Absent {
		return Entry{}, ErrNotFound
	}
	return v.winners[key].entry(), nil
}

func (v *topicView) list(prefix string) ([]Entry, error) {
	matches := func(key string) bool { return strings.HasPrefix(key, prefix) }
	if err := v.checkReadable(matches); err != nil {
		return nil, err
	}
	if v.sorted == nil {
		v.sorted = slices.Sorted(maps.Keys(v.winners))
	}
	first, _ := slices.BinarySearch(v.sorted, prefix)
	keys := v.sorted[first:]
	keys = keys[:sort.Search(len(keys), func(i int) bool { return !matches(keys[i]) })]
	entries := make([]Entry, 0, len(keys))
	for _, key := range keys {
		if winner := v.winners[key]; !winner.deleted {
			entries = append(entries, winner.entry())
		}
	}
	return entries, nil
}

func (v *topicView) changes(prefix string, since Cursor) (Changes, error) {
	if since == "" {
		entries, err := v.list(prefix)
		return Changes{Entries: entries, Cursor: v.journal.cursor()}, err
	}
	if err := v.checkReadable(func(key string) bool { return strings.HasPrefix(key, prefix) }); err != nil {
		return Changes{}, err
	}
	return v.journal.changes(prefix, since, func(key string) Entry {
		if v.version(key) == Absent {
			return Entry{}
		}
		return v.winners[key].entry()
	})
}

func (r topicRecord) entry() Entry {
	return Entry{Key: r.key, Value: bytes.Clone(r.value), Version: r.version}
}

func (v *topicView) checkKey(key string) error {
	return v.checkReadable(func(other string) bool { return other == key })
}

func (v *topicView) checkReadable(matches func(key string) bool) error {
	for recordKey, problem := range v.unreadable {
		switch {
		case problem.key != "" && !matches(problem.key):
		case errors.Is(problem.err, errNewerTopicFormat):
			return fmt.Errorf("record %.200q at offset %d was %w; upgrade this program", recordKey, problem.offset, problem.err)
		default:
			return fmt.Errorf("record %.200q at offset %d is damaged: %w; "+
				"produce a corrected record or a tombstone with that record key", recordKey, problem.offset, problem.err)
		}
	}
	return nil
}
