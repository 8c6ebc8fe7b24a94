// Package coordinator holds the [Store] in which a mirror keeps its state, and
// the two built-in backends: a compacted topic on the destination
// ([TopicStore], the default) and a map for tests ([MemoryStore]).
//
// A backend sees only opaque, versioned values. It needs to know nothing of
// what a mirror stores in them. To write one, start with the rules on [Store],
// and test it with package storetest. Packages pgstore and etcdstore keep the
// state in PostgreSQL and etcd. Give a store to mirror.WithStore.
package coordinator

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"
)

// Version identifies one write of a key. It is opaque: compare versions only
// for equality, and only for the same key. A stored value's version is never
// [Absent], and a key never gets a version that it has had before, even after
// it was deleted and created again.
type Version int64

// Absent stands for "no such key" where a version is expected.
const Absent Version = 0

// Entry is a key with its current value and version.
type Entry struct {
	Key     string
	Value   []byte
	Version Version
}

var (
	// ErrNotFound means that the key does not exist.
	ErrNotFound = errors.New("key not found")
	// ErrConflict means that the key did not have the expected version, and
	// that the write did not and never will take effect.
	ErrConflict = errors.New("version conflict")
)

// Store holds the durable state of mirrors as opaque, versioned values. Every
// host and every admin client of a mirror must use the same one.
// No release adds a method: extras come as optional interfaces, such as [ChangeLister].
//
// An implementation must keep these rules:
//
//   - It is safe for concurrent use, and linearizable across all processes that
//     share it: each call takes effect at one instant, and sees every write
//     that completed before the call began. If it cannot be sure of that, it
//     returns an error rather than old data.
//   - A write that returned nil is durable.
//   - A write that returned an error other than [ErrConflict] has an unknown
//     outcome. It may have taken effect, and may still do so later, but at most
//     once and only while the key has the expected version.
//   - A key is 1 to 4,096 bytes of UTF-8, and "/" has no special meaning. A
//     value is any bytes up to 512 KiB, and comes back byte for byte. An empty
//     value is a value; nil and empty are the same.
//   - Slices belong to the caller: the store neither keeps nor changes one that
//     it is given, and does not touch one again that it has returned.
//   - Each call returns soon after its context ends, with an error that wraps
//     the context's.
//   - Sentinel errors may be wrapped. Callers match them with [errors.Is].
type Store interface {
	// Get returns the key's entry, or [ErrNotFound].
	Get(ctx context.Context, key string) (Entry, error)

	// List returns every entry whose key begins with prefix, in the byte order
	// of the keys. It never returns a part: if it cannot read them all, it
	// fails. No match is not an error. Each host calls it for a few small records several
	// times a second, and for all of its mirror's when they may have changed, unless the store is a [ChangeLister].
	List(ctx context.Context, prefix string) ([]Entry, error)

	// Swap sets the key's value if its version is expected, and returns the new
	// version, which differs even if the value does not. With [Absent] it
	// creates the key. Otherwise it returns [ErrConflict], also where the key
	// does not exist. It must never return ErrConflict for a write that took
	// effect, as a blind retry of its own request could make it do.
	Swap(ctx context.Context, key string, expected Version, value []byte) (Version, error)

	// Delete removes the key if its version is expected. Otherwise it returns
	// [ErrConflict], under the same rules as Swap. With [Absent] it changes
	// nothing, and succeeds only if the key does not exist.
	Delete(ctx context.Context, key string, expected Version) error
}

const (
	maxKeySize   = 4 << 10
	maxValueSize = 512 << 10
)

// checkLimits lets the built-in stores refuse what another backend need not take.
func checkLimits(key string, value []byte) error {
	if key == "" || len(key) > maxKeySize || !utf8.ValidString(key) {
		return fmt.Errorf("key %.64q is not 1 to %d bytes of UTF-8", key, maxKeySize)
	}
	if len(value) > maxValueSize {
		return fmt.Errorf("the value of key %q has %d bytes, and the limit is %d", key, len(value), maxValueSize)
	}
	return nil
}
