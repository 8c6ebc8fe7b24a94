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
// The zero MemoryStore is empty and ready to use. It must not be copied after its first use.
type MemoryStore struct {
	prepared    sync.Once
	mu          sync.RWMutex
	entries     map[string]Entry
	lastVersion Version
	journal     journal
}

var (
	_ Store        = (*MemoryStore)(nil)
	_ ChangeLister = (*MemoryStore)(nil)
)

// NewMemoryStore returns an empty store. It needs no closing.
func NewMemoryStore() *MemoryStore { return new(MemoryStore) }

// begin comes first in each call, and makes a zero store usable.
func (s *MemoryStore) begin(ctx context.Context) error {
	s.prepared.Do(func() { s.entries, s.journal = make(map[string]Entry), newJournal() })
	return ctx.Err()
}

// Get implements [Store].
func (s *MemoryStore) Get(ctx context.Context, key string) (Entry, error) {
	if err := s.begin(ctx); err != nil {
		return Entry{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	entry := s.current(key)
	if entry.Version == Absent {
		return Entry{}, ErrNotFound
	}
	return entry, nil
}

func (s *MemoryStore) current(key string) Entry {
	entry := s.entries[key]
	entry.Value = bytes.Clone(entry.Value)
	return entry
}

// List implements [Store].
func (s *MemoryStore) List(ctx context.Context, prefix string) ([]Entry, error) {
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.list(prefix), nil
}

func (s *MemoryStore) list(prefix string) (entries []Entry) {
	for key := range s.entries {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, s.current(key))
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries
}

// ListChanges implements [ChangeLister].
func (s *MemoryStore) ListChanges(ctx context.Context, prefix string, since Cursor) (Changes, error) {
	if err := s.begin(ctx); err != nil {
		return Changes{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if since == "" {
		return Changes{Entries: s.list(prefix), Cursor: s.journal.cursor()}, nil
	}
	return s.journal.changes(prefix, since, s.current)
}

// ListsChangesOf implements [ChangeLister].
func (s *MemoryStore) ListsChangesOf(store Store) bool { return store == s }

// Swap implements [Store].
func (s *MemoryStore) Swap(ctx context.Context, key string, expected Version, value []byte) (Version, error) {
	if err := s.begin(ctx); err != nil {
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
	s.journal.note(key, len(s.entries))
	return s.lastVersion, nil
}

// Delete implements [Store].
func (s *MemoryStore) Delete(ctx context.Context, key string, expected Version) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key].Version != expected {
		return ErrConflict
	}
	delete(s.entries, key)
	s.journal.note(key, len(s.entries))
	return nil
}
