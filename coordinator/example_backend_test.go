package coordinator_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
)

// mapStore keeps every rule of coordinator.Store, except that its data ends with the process.
type mapStore struct {
	mu      sync.Mutex
	entries map[string]coordinator.Entry
	last    coordinator.Version // one sequence for all keys, so that no version comes back
}

func (s *mapStore) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	if err := ctx.Err(); err != nil {
		return coordinator.Entry{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, found := s.entries[key]
	if !found {
		return entry, coordinator.ErrNotFound
	}
	entry.Value = bytes.Clone(entry.Value) // the caller may change what it gets
	return entry, nil
}

func (s *mapStore) List(ctx context.Context, prefix string) (found []coordinator.Entry, _ error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.entries)) {
		if entry := s.entries[key]; strings.HasPrefix(key, prefix) {
			entry.Value = bytes.Clone(entry.Value)
			found = append(found, entry)
		}
	}
	return found, nil
}

func (s *mapStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	if err := ctx.Err(); err != nil {
		return coordinator.Absent, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key].Version != expected { // a missing key has version 0, which is Absent
		return coordinator.Absent, coordinator.ErrConflict
	}
	s.last++
	s.entries[key] = coordinator.Entry{Key: key, Value: bytes.Clone(value), Version: s.last}
	return s.last, nil
}

func (s *mapStore) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key].Version != expected {
		return coordinator.ErrConflict
	}
	delete(s.entries, key)
	return nil
}

// A whole backend, and the suite that checks it. A test calls storetest.Run(t, open) instead.
func ExampleStore_backend() {
	store := &mapStore{entries: make(map[string]coordinator.Entry)}
	open := func(context.Context) (coordinator.Store, func(), error) { return store, func() {}, nil }
	fmt.Println("broken rule:", storetest.Check(context.Background(), open))
	// Output: broken rule: <nil>
}
