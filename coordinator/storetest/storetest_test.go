package storetest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
)

func always(store coordinator.Store) storetest.Open {
	return func(context.Context) (coordinator.Store, func(), error) { return store, func() {}, nil }
}

func TestMemoryStore(t *testing.T) {
	storetest.Run(t, storetest.RequireChanges(always(coordinator.NewMemoryStore())))
}

// A backend's own test calls storetest.Run(t, open) with such a function.
func ExampleCheck() {
	store := coordinator.NewMemoryStore()
	open := func(context.Context) (coordinator.Store, func(), error) { return store, func() {}, nil }
	fmt.Println(storetest.Check(context.Background(), open))
	// Output: <nil>
}

// faulty is a store with one mistake that a backend could have.
type faulty struct {
	coordinator.Store
	mistake string
	mu      sync.Mutex
	cache   map[string]coordinator.Entry
	listed  map[string][]coordinator.Entry
}

func (f *faulty) context(ctx context.Context) context.Context {
	if f.mistake == "ignores cancellation" {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

func (f *faulty) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if entry, cached := f.cache[key]; cached && f.mistake == "shares slices" && ctx.Err() == nil {
		return entry, nil
	}
	entry, err := f.Store.Get(f.context(ctx), key)
	if err == nil {
		f.cache[key] = entry
	}
	return entry, err
}

func (f *faulty) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	if listed, cached := f.listed[prefix]; cached && f.mistake == "caches listings" && ctx.Err() == nil {
		return listed, nil
	}
	if f.mistake == "takes a wildcard" {
		prefix = strings.TrimSuffix(prefix, "%")
	}
	entries, err := f.Store.List(f.context(ctx), prefix)
	switch f.mistake {
	case "caches listings":
		f.listed = map[string][]coordinator.Entry{prefix: entries}
	case "lists one page":
		entries = entries[:min(len(entries), 1000)]
	case "sorts without case":
		slices.SortStableFunc(entries, func(a, b coordinator.Entry) int {
			return strings.Compare(strings.ToUpper(a.Key), strings.ToUpper(b.Key))
		})
	}
	return entries, err
}

func (f *faulty) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	f.forget(key)
	current, _ := f.Store.Get(ctx, key)
	switch {
	case f.mistake == "cuts large values":
		value = value[:min(len(value), 1<<16)]
	case f.mistake == "overwrites":
		expected = current.Version
	case current.Version == expected && (f.mistake == "checks, then writes" || f.mistake == "checks, then creates" && expected == coordinator.Absent):
		time.Sleep(time.Millisecond)
		for {
			current, _ = f.Store.Get(ctx, key)
			if version, err := f.Store.Swap(ctx, key, current.Version, value); !errors.Is(err, coordinator.ErrConflict) {
				return version, err
			}
		}
	}
	return f.Store.Swap(f.context(ctx), key, expected, value)
}

func (f *faulty) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	if f.forget(key); f.mistake == "never deletes" {
		if current, _ := f.Store.Get(ctx, key); current.Version == expected {
			return nil
		}
	}
	return f.Store.Delete(f.context(ctx), key, expected)
}

func (f *faulty) forget(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.cache, key)
	f.listed = nil
}

func TestBrokenBackendsAreCaught(t *testing.T) {
	for mistake, check := range map[string]string{
		"overwrites": "swaps", "never deletes": "deletion", "takes a wildcard": "listing", "sorts without case": "listing",
		"lists one page": "long listing", "cuts large values": "large and odd values", "shares slices": "slices",
		"checks, then writes": "racing swaps", "checks, then creates": "racing creations and deletions",
		"caches listings": "other handles", "ignores cancellation": "cancellation", "forgets when closed": "reopening",
	} {
		shared, handles := coordinator.NewMemoryStore(), 0
		err := storetest.Check(t.Context(), func(context.Context) (coordinator.Store, func(), error) {
			handles++
			return &faulty{Store: shared, mistake: mistake, cache: make(map[string]coordinator.Entry)}, func() {
				if handles--; handles == 0 && mistake == "forgets when closed" {
					shared = coordinator.NewMemoryStore()
				}
			}, nil
		})
		if err == nil || !strings.HasPrefix(err.Error(), check+":") {
			t.Errorf("a store that %s should fail the check %q, and gives %v", mistake, check, err)
		}
	}
}

// faultyLister is a store with one mistake in its list of changes.
type faultyLister struct {
	*coordinator.MemoryStore
	mistake string
}

func (f *faultyLister) ListsChangesOf(store coordinator.Store) bool {
	return store == f || f.mistake == "speaks for its wrappers"
}

func (f *faultyLister) ListChanges(ctx context.Context, prefix string, since coordinator.Cursor) (coordinator.Changes, error) {
	changes, err := f.MemoryStore.ListChanges(ctx, prefix, since)
	switch {
	case f.mistake == "lists none":
		changes.Entries, changes.Deleted = nil, nil
	case f.mistake == "leaves out deletions":
		changes.Deleted = nil
	case f.mistake == "gives everything" && err == nil:
		changes.Entries, err = f.List(ctx, prefix)
	case f.mistake == "hides a lost cursor" && errors.Is(err, coordinator.ErrCursorLost):
		return f.MemoryStore.ListChanges(ctx, prefix, "")
	case f.mistake == "takes an error for no change" && ctx.Err() != nil:
		return coordinator.Changes{Cursor: since}, nil
	}
	return changes, err
}

func TestBrokenChangeListersAreCaught(t *testing.T) {
	for mistake, check := range map[string]string{
		"lists none": "changes", "leaves out deletions": "changes", "gives everything": "changes", "speaks for its wrappers": "changes",
		"hides a lost cursor": "lost cursors", "takes an error for no change": "interrupted changes",
	} {
		err := storetest.Check(t.Context(), always(&faultyLister{coordinator.NewMemoryStore(), mistake}))
		if err == nil || !strings.HasPrefix(err.Error(), check+":") {
			t.Errorf("a store that %s should fail the check %q, and gives %v", mistake, check, err)
		}
	}
}
