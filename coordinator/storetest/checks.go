package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
)

const absent = coordinator.Absent

var checks = []check{
	{"swaps", checkSwaps},
	{"deletion", checkDeletion},
	{"listing", checkListing},
	{"long listing", checkLongListing},
	{"large and odd values", checkValues},
	{"slices", checkSlices},
	{"other handles", checkOtherHandles},
	{"racing swaps", checkRacingSwaps},
	{"racing creations and deletions", checkRacingCreations},
	{"cancellation", checkCancellation},
	{"reopening", checkReopening},
	{"changes", ifListsChanges(checkChanges)},
	{"racing changes", ifListsChanges(checkRacingChanges)},
	{"lost cursors", ifListsChanges(checkLostCursors)},
	{"interrupted changes", ifListsChanges(checkInterruptedChanges)},
}

func checkSwaps(s *session) {
	s.wantMissing(s.store, "k")
	first := s.swap("k", absent, []byte("1"))
	s.wantConflict("that expects an existing key to be absent", "k", absent)
	second := s.swap("k", first, []byte("1"))
	if second == first {
		s.failf("writing the same value again kept the version")
	}
	s.wantConflict("at an old version", "k", first)
	s.wantConflict("of a missing key", "other", second)
	s.wantEntry(s.store, "k", second, []byte("1"))
	s.wantMissing(s.store, "other")
}

func checkDeletion(s *session) {
	var seen []coordinator.Version
	for range 3 {
		version := s.swap("k", absent, []byte("v"))
		if slices.Contains(seen, version) {
			s.failf("a key that was deleted and created again got the version %d again", version)
		}
		s.want("a deletion at the current version", s.store.Delete(s.ctx, s.prefix+"k", version), nil)
		s.wantConflict("of a deleted key", "k", version)
		s.wantMissing(s.store, "k")
		s.wantListed(s.store, "")
		seen = append(seen, version)
	}
	s.want("deleting a missing key at Absent", s.store.Delete(s.ctx, s.prefix+"k", absent), nil)
}

func checkListing(s *session) {
	// These keys are in byte order. They catch databases that fold case, trim spaces, or take % and _ for wildcards.
	keys := []string{"A", "a", "a ", "a%", "a%b", "a/b", "a/b/c", "a\\b", "a_b", "aab", "b", "é", "日本"}
	versions := make(map[string]coordinator.Version)
	for _, key := range slices.Backward(keys) {
		versions[s.prefix+key] = s.swap(key, absent, []byte(s.prefix+key))
	}
	for _, entry := range s.wantListed(s.store, "", keys...) {
		if string(entry.Value) != entry.Key || entry.Version != versions[entry.Key] {
			s.failf("the listing has the wrong value or version for %q", entry.Key)
		}
	}
	for _, prefix := range []string{"a", "A", "a%", "a_", "a/", "a/b", "a\\", "日", "none"} {
		s.wantListed(s.store, prefix, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !strings.HasPrefix(key, prefix) })...)
	}
}

func checkLongListing(s *session) {
	keys := make([]string, 1100)
	for i := range keys {
		keys[i] = fmt.Sprintf("%04d", i)
	}
	_ = parallel.Each(keys, func(key string) error {
		s.swap(key, absent, []byte(key))
		return nil
	})
	s.wantListed(s.store, "", keys...)
}

func checkValues(s *session) {
	large := make([]byte, 512<<10)
	_, _ = rand.Read(large)
	var long strings.Builder
	for long.Len() < 4096 {
		long.WriteString(rand.Text())
	}
	for key, value := range map[string][]byte{
		"large": large, "nil": nil, "empty": {}, "binary": {0, 0xff, 0}, "json": []byte(` {"b":1.0, "a":"<é>"} `), long.String()[:4096-len(s.prefix)]: {1},
	} {
		s.wantEntry(s.store, key, s.swap(key, absent, value), value)
	}
}

func checkSlices(s *session) {
	given := []byte("value")
	version := s.swap("k", absent, given)
	clear(given)
	entry, _ := s.store.Get(s.ctx, s.prefix+"k")
	clear(entry.Value)
	for _, listed := range s.wantListed(s.store, "", "k") {
		clear(listed.Value)
	}
	s.wantEntry(s.store, "k", version, []byte("value"))
}

func checkOtherHandles(s *session) {
	other, version := s.handle(), absent
	s.wantMissing(other, "k")
	for i := range 20 {
		value := []byte(strconv.Itoa(i))
		version = s.swap("k", version, value)
		s.wantEntry(other, "k", version, value)
		if listed := s.wantListed(other, "", "k"); len(listed) == 1 && !bytes.Equal(listed[0].Value, value) {
			s.failf("another handle lists an old value")
		}
	}
}

// race runs a body at once in several goroutines on each of several handles.
func (s *session) race(handles []coordinator.Store, body func(coordinator.Store)) {
	var racers sync.WaitGroup
	for _, store := range slices.Repeat(handles, 3) {
		racers.Go(func() { body(store) })
	}
	racers.Wait()
}

// won reports whether a racing write succeeded. Losing with a conflict is allowed, and any other error fails the check.
func (s *session) won(err error) bool {
	if err != nil && !errors.Is(err, coordinator.ErrConflict) {
		s.failf("a racing write: %w", err)
	}
	return err == nil
}

func checkRacingSwaps(s *session) {
	s.swap("counter", absent, []byte("0"))
	var wins atomic.Int64
	s.race([]coordinator.Store{s.store, s.handle(), s.handle()}, func(store coordinator.Store) {
		for range 30 {
			entry, err := store.Get(s.ctx, s.prefix+"counter")
			s.want("reading the counter", err, nil)
			count, _ := strconv.Atoi(string(entry.Value))
			if _, err := store.Swap(s.ctx, s.prefix+"counter", entry.Version, []byte(strconv.Itoa(count+1))); s.won(err) {
				wins.Add(1)
			}
		}
	})
	if entry, _ := s.store.Get(s.ctx, s.prefix+"counter"); string(entry.Value) != fmt.Sprint(wins.Load()) || wins.Load() == 0 {
		s.failf("%d increments succeeded, and the counter is at %s", wins.Load(), entry.Value)
	}
}

func checkRacingCreations(s *session) {
	handles := []coordinator.Store{s.store, s.handle(), s.handle()}
	for range 10 {
		var created, deleted, version atomic.Int64
		s.race(handles, func(store coordinator.Store) {
			if got, err := store.Swap(s.ctx, s.prefix+"k", absent, nil); s.won(err) {
				created.Add(1)
				version.Store(int64(got))
			}
		})
		s.race(handles, func(store coordinator.Store) {
			if s.won(store.Delete(s.ctx, s.prefix+"k", coordinator.Version(version.Load()))) {
				deleted.Add(1)
			}
		})
		if created.Load() != 1 || deleted.Load() != 1 {
			s.failf("%d racers created one key and %d deleted it, want one of each", created.Load(), deleted.Load())
		}
	}
}

func checkCancellation(s *session) {
	version := s.swap("k", absent, nil)
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	_, err := s.store.Get(ended, s.prefix+"k")
	s.want("Get with an ended context", err, context.Canceled)
	_, err = s.store.List(ended, s.prefix)
	s.want("List with an ended context", err, context.Canceled)
	_, err = s.store.Swap(ended, s.prefix+"k", version, nil)
	s.want("Swap with an ended context", err, context.Canceled)
	s.want("Delete with an ended context", s.store.Delete(ended, s.prefix+"k", version), context.Canceled)
	s.wantEntry(s.store, "later", s.swap("later", absent, nil), nil)
}

func checkReopening(s *session) {
	kept := s.swap("kept", s.swap("kept", absent, []byte("old")), []byte("new"))
	gone := s.swap("gone", absent, nil)
	s.want("a deletion", s.store.Delete(s.ctx, s.prefix+"gone", gone), nil)
	s.closeAll()
	s.store = s.handle()
	s.wantEntry(s.store, "kept", kept, []byte("new"))
	s.wantListed(s.store, "", "kept")
	if s.swap("gone", absent, nil) == gone || s.swap("kept", kept, nil) == kept {
		s.failf("a version was used again after reopening")
	}
}
