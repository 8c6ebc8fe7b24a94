package coordinator

import (
	"crypto/rand"
	"strconv"
	"strings"
)

// shortestJournal is how many writes a cursor is sure to outlast.
const shortestJournal = 1 << 10

// journal remembers which keys a built-in store has changed of late. A cursor is its ID and a count of changes.
type journal struct {
	// id is random, so that a journal knows the cursors of any other for what they are.
	id string
	// forgotten counts the changes before those in keys.
	forgotten int
	keys      []string
}

func newJournal() journal { return journal{id: rand.Text() + "/"} }

// note keeps as many changes as the store has keys. A reader that is further behind does no more work if it lists them all.
func (j *journal) note(key string, storedKeys int) {
	j.keys = append(j.keys, key)
	if excess := len(j.keys) - max(shortestJournal, storedKeys); excess > 0 {
		clear(j.keys[:excess])
		j.keys, j.forgotten = j.keys[excess:], j.forgotten+excess
	}
}

func (j *journal) cursor() Cursor { return Cursor(j.id + strconv.Itoa(j.forgotten+len(j.keys))) }

// changes answers for a cursor that is not empty. Current gives a copy of a key's entry, with the version Absent if there is none.
func (j *journal) changes(prefix string, since Cursor, current func(key string) Entry) (Changes, error) {
	count, ours := strings.CutPrefix(string(since), j.id)
	seen, err := strconv.Atoi(count)
	if !ours || err != nil || seen < j.forgotten || seen > j.forgotten+len(j.keys) {
		return Changes{}, ErrCursorLost
	}
	changes, listed := Changes{Cursor: j.cursor()}, make(map[string]bool)
	for _, key := range j.keys[seen-j.forgotten:] {
		if !strings.HasPrefix(key, prefix) || listed[key] {
			continue
		}
		listed[key] = true
		if entry := current(key); entry.Version == Absent {
			changes.Deleted = append(changes.Deleted, key)
		} else {
			changes.Entries = append(changes.Entries, entry)
		}
	}
	return changes, nil
}
