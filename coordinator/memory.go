package coordinator

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
)

// MemoryStore is a [Store] inside one process, for tests. Its contents end with
// the process, and a mirror that loses its state cannot resume or fail back.
type MemoryStore struct {
	mu          sync.RWMutex
	entries     map[string]Entry
	lastVersion Version
}

var _ Store = (*MemoryStore)(nil)

// NewMemoryStore returns an empty store. It needs no closing.
func NewMemoryStore() *MemoryStore {
	return &MemoryStore{entries: make(map[string]Entry)}
}

// Get implements [Store].
func (s *MemoryStore) Get(ctx context.Context, key string) (Entry, error) {
	if err := ctx.Err(); err != nil {
		return Entry{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	entry, ok := s.entries[key]
	if !ok {
		return Entry{}, ErrNotFound
	}
	entry.Value = bytes.Clone(entry.Value)
	return entry, nil
}

// List implements [Store].
func (s *MemoryStore) List(ctx context.Context, prefix string) ([]Entry, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var entries []Entry
	for key, entry := range s.entries {
		if strings.HasPrefix(key, prefix) {
			entry.Value = bytes.Clone(entry.Value)
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries, nil
}

// Swap implements [Store].
func (s *MemoryStore) Swap(ctx context.Context, key string, expected Version, value []byte) (Version, error) {
	if err := ctx.Err(); err != nil {
		return Absent, err
	}
	if err := checkLimits(key, value); err != nil {
		return Absent, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key].Version != expected {
		return Absent, ErrConflict
	}
	s.lastVersion++
	s.entries[key] = Entry{Key: key, Value: bytes.Clone(value), Version: s.lastVersion}
	return s.lastVersion, nil
}

// Delete implements [Store].
func (s *MemoryStore) Delete(ctx context.Context, key string, expected Version) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key].Version != expected {
		return ErrConflict
	}
	delete(s.entries, key)
	return nil
}
