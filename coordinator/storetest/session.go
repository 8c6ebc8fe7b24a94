package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/clustermirror/clustermirror/coordinator"
)

// session is one check's use of a backend. All its keys begin with prefix, and it keeps the first broken rule in err.
type session struct {
	ctx     context.Context
	open    Open
	prefix  string
	store   coordinator.Store
	closers []func()
	// skipped says why the check does not apply to this store, if it does not.
	skipped error

	mu  sync.Mutex
	err error
}

func (s *session) failf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

func (s *session) failure(check string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", check, s.err)
}

// handle opens another handle on the backend. If that fails it gives the first handle, so that the check can run to its end.
func (s *session) handle() coordinator.Store {
	store, closeStore, err := s.open(s.ctx)
	if err != nil {
		s.failf("opening the store: %w", err)
		return s.store
	}
	s.closers = append(s.closers, closeStore)
	return store
}

func (s *session) closeAll() {
	for _, closeStore := range s.closers {
		closeStore()
	}
	s.closers = nil
}

func (s *session) want(what string, got, want error) {
	if !errors.Is(got, want) {
		s.failf("%s: got the error %v, want %v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *session) swap(key string, expected coordinator.Version, value []byte) coordinator.Version {
	version, err := s.store.Swap(s.ctx, s.prefix+key, expected, value)
	if s.want(fmt.Sprintf("a swap of %.40q at its current version", key), err, nil); version == coordinator.Absent {
		s.failf("a swap of %.40q gave the version Absent", key)
	}
	return version
}

func (s *session) wantConflict(what, key string, expected coordinator.Version) {
	_, err := s.store.Swap(s.ctx, s.prefix+key, expected, []byte("loser"))
	s.want("a swap "+what, err, coordinator.ErrConflict)
	s.want("a deletion "+what, s.store.Delete(s.ctx, s.prefix+key, expected), coordinator.ErrConflict)
}

func (s *session) wantEntry(store coordinator.Store, key string, version coordinator.Version, value []byte) {
	entry, err := store.Get(s.ctx, s.prefix+key)
	if s.want(fmt.Sprintf("reading %.40q", key), err, nil); entry.Key != s.prefix+key || entry.Version != version || !bytes.Equal(entry.Value, value) {
		s.failf("key %.40q has version %d and %d bytes (%.40q), want version %d and %d bytes (%.40q)", key, entry.Version, len(entry.Value), entry.Value, version, len(value), value)
	}
}

func (s *session) wantMissing(store coordinator.Store, key string) {
	_, err := store.Get(s.ctx, s.prefix+key)
	s.want(fmt.Sprintf("reading the missing key %q", key), err, coordinator.ErrNotFound)
}

// wantListed lists a prefix and gives the entries, which must have exactly these keys in this order.
func (s *session) wantListed(store coordinator.Store, prefix string, keys ...string) []coordinator.Entry {
	entries, err := store.List(s.ctx, s.prefix+prefix)
	s.want("listing", err, nil)
	if !slices.EqualFunc(entries, keys, func(entry coordinator.Entry, key string) bool { return entry.Key == s.prefix+key }) {
		s.failf("listing the prefix %.40q does not give the %d keys %.40q in that order, but %d entries", prefix, len(keys), keys[:min(len(keys), 20)], len(entries))
	}
	return entries
}
