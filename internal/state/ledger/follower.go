package ledger

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
)

// longestQuiet is the longest that a host goes by glances alone.
const longestQuiet = 8 * time.Second

// Follower is what one host remembers, so that it need not read the same records again and again. It travels in the host's contexts,
// since pools and synchronizers open the ledger for themselves. Under a context without it, every read lists everything.
type Follower struct {
	book Book
	host string
	// quiet is how long a whole listing serves [Book.Glance].
	quiet time.Duration
	// changes counts the host's writes to the book that a glance would not see, and others its writes outside the book.
	changes, others atomic.Int64

	mu sync.Mutex
	// tables holds the latest listing of each table, by prefix, if the store lists changes.
	tables map[string]remembered
}

// remembered is a table's entries as of a cursor. Nobody changes the map.
type remembered struct {
	entries map[string]coordinator.Entry
	cursor  coordinator.Cursor
}

type followerKey struct{}

// NewFollower takes the host's ID and the length of its lease, within which it lists the whole book at least once.
func NewFollower(book Book, host string, lease time.Duration) *Follower {
	return &Follower{book: book, host: host, quiet: min(longestQuiet, lease*4/5), tables: make(map[string]remembered)}
}

// In gives a context under which the host reads and writes.
func (f *Follower) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, followerKey{}, f)
}

func followerIn(ctx context.Context) *Follower {
	f, _ := ctx.Value(followerKey{}).(*Follower)
	return f
}

// Changes gives the count for [Host.Changes] and [Report.Changes]. On a store that lists changes it is [uncounted], which spares
// the writes that a count would cause. Another host may still reach that store through only four methods, and must then list it every time.
func Changes(ctx context.Context) int64 {
	if f := followerIn(ctx); f != nil && f.book.store.lister() == nil {
		return f.changes.Load()
	}
	return uncounted
}

const uncounted = -1

// FollowingAs gives a context under which writes are noted as they are under a host's, although it does not derive from that.
func FollowingAs(ctx, host context.Context) context.Context {
	if f := followerIn(host); f != nil {
		return f.In(ctx)
	}
	return ctx
}

// noteWrite is called once a write has ended, also with an error, which may mean that the host's picture is out of date.
func noteWrite(ctx context.Context, key string, deletion bool) {
	switch f := followerIn(ctx); {
	case f == nil:
	case !strings.HasPrefix(key, f.book.prefix):
		f.others.Add(1)
	case deletion || !f.book.seenAtAGlance(key):
		f.changes.Add(1)
	}
}

// list is as current as the store's own List, and asks only for what has changed since the host last listed the prefix.
func (f *Follower) list(ctx context.Context, store timedStore, prefix string) ([]coordinator.Entry, error) {
	f.mu.Lock()
	earlier := f.tables[prefix]
	f.mu.Unlock()
	read, err := store.listSince(ctx, prefix, earlier.cursor)
	if err != nil {
		return nil, err
	}
	entries := earlier.entries
	if read.whole {
		entries = make(map[string]coordinator.Entry, len(read.Entries))
	} else if len(read.Entries)+len(read.Deleted) > 0 {
		entries = maps.Clone(entries)
	}
	for _, entry := range read.Entries {
		entries[entry.Key] = entry
	}
	for _, key := range read.Deleted {
		delete(entries, key)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tables[prefix] = remembered{entries, read.Cursor}
	return slices.Collect(maps.Values(entries)), nil
}
