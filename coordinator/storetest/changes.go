package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// errNoChanges means that a mirror would read a store through List alone.
var errNoChanges = errors.New("a mirror would not ask this store for its changes")

// listsChanges returns nil if a mirror would call the store's ListChanges, and else says why not.
func listsChanges(store coordinator.Store) error {
	lister, can := store.(coordinator.ChangeLister)
	switch {
	case !can:
		return fmt.Errorf("%w: %T is no coordinator.ChangeLister", errNoChanges, store)
	case !lister.ListsChangesOf(store):
		return fmt.Errorf("%w: ListsChangesOf is false of the %T itself, as it is when a wrapper inherits that method or passes the call on", errNoChanges, store)
	}
	return nil
}

// RequireChanges gives an Open that fails unless a mirror would ask the store for its changes. Use it for a backend or a wrapper that
// is meant to be a [coordinator.ChangeLister]. Listing changes is optional, so without this the suite only skips those checks.
func RequireChanges(open Open) Open {
	return func(ctx context.Context) (coordinator.Store, func(), error) {
		store, closeStore, err := open(ctx)
		if err != nil {
			return nil, nil, err
		}
		if err := listsChanges(store); err != nil {
			closeStore()
			return nil, nil, err
		}
		return store, closeStore, nil
	}
}

// ifListsChanges skips a check for a store whose changes no mirror would ask for.
func ifListsChanges(body func(*session)) func(*session) {
	return func(s *session) {
		if s.skipped = listsChanges(s.store); s.skipped == nil {
			body(s)
		}
	}
}

// follower keeps a copy of the keys under "in/" by their changes alone, as a host does.
type follower struct {
	s       *session
	store   coordinator.Store
	entries map[string]coordinator.Entry
	cursor  coordinator.Cursor
}

func (s *session) follow() *follower {
	f := &follower{s: s, store: s.store}
	f.wantInStep("at first")
	return f
}

// step applies the changes, and gives how many there were. It starts again if the cursor is lost.
func (f *follower) step(ctx context.Context) (count int, err error) {
	changes, err := f.store.(coordinator.ChangeLister).ListChanges(ctx, f.s.prefix+"in/", f.cursor)
	if f.cursor != "" && errors.Is(err, coordinator.ErrCursorLost) {
		f.cursor = ""
		return f.step(ctx)
	}
	if err != nil {
		return 0, err
	}
	if f.cursor == "" {
		f.entries = make(map[string]coordinator.Entry)
	}
	keys := slices.Clone(changes.Deleted)
	for _, key := range changes.Deleted {
		delete(f.entries, key)
	}
	for _, entry := range changes.Entries {
		f.entries[entry.Key], keys = coordinator.Entry{Key: entry.Key, Value: bytes.Clone(entry.Value), Version: entry.Version}, append(keys, entry.Key)
		// The slice is the caller's, so this must not reach the store.
		clear(entry.Value)
	}
	if slices.Sort(keys); len(slices.Compact(keys)) != len(keys) {
		f.s.failf("a key appears twice in one list of changes")
	}
	if f.cursor = changes.Cursor; f.cursor == "" {
		f.s.failf("the changes come with an empty cursor")
	}
	return len(keys), nil
}

// wantInStep takes one step, after which the copy must equal a listing. Nothing may be writing meanwhile.
func (f *follower) wantInStep(when string) (count int) {
	count, err := f.step(f.s.ctx)
	f.s.want("listing the changes "+when, err, nil)
	listed, err := f.store.List(f.s.ctx, f.s.prefix+"in/")
	f.s.want("listing", err, nil)
	if len(listed) != len(f.entries) || slices.ContainsFunc(listed, func(entry coordinator.Entry) bool {
		return f.entries[entry.Key].Version != entry.Version || !bytes.Equal(f.entries[entry.Key].Value, entry.Value)
	}) {
		f.s.failf("%s the changes add up to %.200v, and a listing gives %.200v", when, f.entries, listed)
	}
	return count
}

// fork gives a follower that goes on by itself from the same cursor.
func (f *follower) fork() *follower {
	return &follower{s: f.s, store: f.store, entries: maps.Clone(f.entries), cursor: f.cursor}
}

func (s *session) delete(key string, version coordinator.Version) {
	s.want("a deletion", s.store.Delete(s.ctx, s.prefix+key, version), nil)
}

func checkChanges(s *session) {
	if s.store.(coordinator.ChangeLister).ListsChangesOf(struct{ coordinator.Store }{s.store}) {
		s.failf("the store claims to list the changes of a wrapper around it")
	}
	const idle = 20
	for i := range idle {
		s.swap("in/idle"+strconv.Itoa(i), absent, []byte("idle"))
	}
	f := s.follow()
	early := f.fork()
	s.store = s.handle()
	version := s.swap("in/k", absent, []byte("1"))
	s.swap("out", absent, nil)
	f.wantInStep("after another handle has created a key")
	version = s.swap("in/k", s.swap("in/k", version, []byte("2")), nil)
	f.wantInStep("after two swaps")
	s.delete("in/k", version)
	version = s.swap("in/k", absent, []byte("3"))
	f.wantInStep("after a key was deleted and created again")
	s.delete("in/k", version)
	s.delete("in/brief", s.swap("in/brief", absent, nil))
	f.wantInStep("after deletions")
	if f.wantInStep("with nothing new") >= idle {
		s.failf("with nothing new the store lists every key again")
	}
	s.swap("in/last", absent, []byte("4"))
	early.wantInStep("from a cursor that was used before")
}

// checkRacingChanges catches a cursor that passes a write which began earlier than another and took effect later.
func checkRacingChanges(s *session) {
	f := s.follow()
	var keys atomic.Int64
	s.race([]coordinator.Store{s.store, s.handle()}, func(store coordinator.Store) {
		own := f.fork()
		own.store, own.cursor = store, ""
		for range 30 {
			key := s.prefix + "in/" + strconv.FormatInt(keys.Add(1), 10)
			version, err := store.Swap(s.ctx, key, absent, nil)
			s.want("creating a key", err, nil)
			_, err = own.step(s.ctx)
			if s.want("listing the changes", err, nil); own.entries[key].Version != version {
				s.failf("the changes lack a write that had completed")
			}
		}
		// A listing that is made first has no key that the next step may lack.
		listed, err := store.List(s.ctx, s.prefix+"in/")
		s.want("listing", err, nil)
		_, err = own.step(s.ctx)
		s.want("listing the changes", err, nil)
		if slices.ContainsFunc(listed, func(entry coordinator.Entry) bool { return own.entries[entry.Key].Version != entry.Version }) {
			s.failf("the changes have passed over a racing write")
		}
	})
	f.wantInStep("after racing writes")
}

func checkLostCursors(s *session) {
	version := s.swap("in/gone", absent, nil)
	f := s.follow()
	_, err := s.store.(coordinator.ChangeLister).ListChanges(s.ctx, s.prefix+"in/", "a cursor of another store")
	s.want("listing the changes since a cursor that the store never gave", err, coordinator.ErrCursorLost)
	s.delete("in/gone", version)
	s.swap("in/new", absent, nil)
	s.closeAll()
	f.store = s.handle()
	f.wantInStep("with the cursor of a handle that was closed")
}

// checkInterruptedChanges ends calls at ever later moments. Most drivers then break the connection.
func checkInterruptedChanges(s *session) {
	f := s.follow()
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	_, err := f.step(ended)
	s.want("ListChanges with an ended context", err, context.Canceled)
	s.store = s.handle()
	for patience := 10 * time.Microsecond; patience < 20*time.Millisecond; patience *= 2 {
		s.swap("in/"+patience.String(), absent, nil)
		brief, cancel := context.WithTimeout(s.ctx, patience)
		// Whether this call gets its answer does not matter.
		_, _ = f.step(brief)
		cancel()
		f.wantInStep("after a call that was broken off")
	}
}

func checkChangesAcross(s *session, fault func()) {
	if err := listsChanges(s.store); err != nil {
		s.failf("%w", err)
		return
	}
	before, after := s.swap("in/before", absent, nil), s.swap("in/after", absent, nil)
	f := s.follow()
	s.delete("in/before", before)
	fault()
	s.store = s.handle()
	s.delete("in/after", after)
	s.swap("in/new", absent, nil)
	for {
		if _, err := f.step(s.ctx); err == nil {
			break
		} else if !retry.Wait(s.ctx, 50*time.Millisecond, nil) {
			s.failf("listing the changes still fails: %w", err)
			return
		}
	}
	if keys := slices.Collect(maps.Keys(f.entries)); !slices.Equal(keys, []string{s.prefix + "in/new"}) {
		s.failf("the changes add up to the keys %q, and only in/new is left", keys)
	}
}
