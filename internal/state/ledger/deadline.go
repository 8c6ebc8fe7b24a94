package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
)

const (
	// StoreTimeout bounds one call to the store.
	StoreTimeout = 15 * time.Second
	// storeGrace is how long a store gets to notice that a call's context has ended, before the call is left behind.
	storeGrace = time.Second
)

// ErrStoreTimeout means that a call to the store was given up. If it was a write, its outcome is unknown.
var ErrStoreTimeout = fmt.Errorf("the store has not answered within %v", StoreTimeout)

// timedStore gives each call a deadline, so that one which hangs becomes an error that its caller shows and retries.
type timedStore struct {
	store coordinator.Store
	// again, if set, is asked after each time-out of a call whether to make the call once more.
	again func(timeouts int, err error) bool
	// fleeting is set for prefixes that come and go, whose listings a [Follower] must not keep.
	fleeting bool
}

// lister is nil unless the store can list changes.
func (s timedStore) lister() coordinator.ChangeLister {
	if lister, can := s.store.(coordinator.ChangeLister); can && lister.ListsChangesOf(s.store) {
		return lister
	}
	return nil
}

// listTable is List in any order, and spares the store what the host has read before.
func (s timedStore) listTable(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	if f := followerIn(ctx); f != nil && !s.fleeting && s.lister() != nil {
		return f.list(ctx, s, prefix)
	}
	return s.List(ctx, prefix)
}

func (s timedStore) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	return call(ctx, s, func(ctx context.Context) (coordinator.Entry, error) { return s.store.Get(ctx, key) })
}

func (s timedStore) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	return call(ctx, s, func(ctx context.Context) ([]coordinator.Entry, error) { return s.store.List(ctx, prefix) })
}

// listSince gives what has changed since a cursor if the store can tell, and else every entry.
func (s timedStore) listSince(ctx context.Context, prefix string, since coordinator.Cursor) (listing, error) {
	lister := s.lister()
	if lister == nil {
		entries, err := s.List(ctx, prefix)
		return listing{Changes: coordinator.Changes{Entries: entries}, whole: true}, err
	}
	changes, err := call(ctx, s, func(ctx context.Context) (coordinator.Changes, error) { return lister.ListChanges(ctx, prefix, since) })
	if since != "" && errors.Is(err, coordinator.ErrCursorLost) {
		return s.listSince(ctx, prefix, "")
	}
	return listing{Changes: changes, whole: since == ""}, err
}

// Swap is safe to repeat, since only one attempt can find the expected version. A conflict may then be with the caller's own earlier
// attempt. Table.Update copes with that by reading the record again.
func (s timedStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	defer noteWrite(ctx, key, false)
	return call(ctx, s, func(ctx context.Context) (coordinator.Version, error) { return s.store.Swap(ctx, key, expected, value) })
}

func (s timedStore) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	defer noteWrite(ctx, key, true)
	_, err := call(ctx, s, func(ctx context.Context) (struct{}, error) { return struct{}{}, s.store.Delete(ctx, key, expected) })
	return err
}

func call[T any](ctx context.Context, s timedStore, do func(context.Context) (T, error)) (T, error) {
	for timeouts := 1; ; timeouts++ {
		value, err := callOnce(ctx, do)
		if !errors.Is(err, ErrStoreTimeout) || s.again == nil || !s.again(timeouts, err) {
			return value, err
		}
	}
}

// callOnce returns in time even if the store ignores its context.
func callOnce[T any](ctx context.Context, do func(context.Context) (T, error)) (T, error) {
	attempt, cancel := context.WithTimeout(ctx, StoreTimeout)
	defer cancel()
	type answer struct {
		value T
		err   error
	}
	answered := make(chan answer, 1)
	go func() {
		value, err := do(attempt)
		answered <- answer{value, err}
	}()
	var got answer
	select {
	case got = <-answered:
	case <-attempt.Done():
		select {
		case got = <-answered:
		case <-time.After(storeGrace):
			got.err = attempt.Err()
		}
	}
	if errors.Is(got.err, context.DeadlineExceeded) && attempt.Err() != nil && ctx.Err() == nil {
		got.err = fmt.Errorf("%w: %w", ErrStoreTimeout, got.err)
	}
	return got.value, got.err
}
