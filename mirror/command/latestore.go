package command

import (
	"context"
	"sync/atomic"

	"github.com/clustermirror/clustermirror/coordinator"
)

// lateStore opens its store at the first call, and tries again at each call until that has worked.
type lateStore struct {
	open  func(context.Context) (coordinator.Store, error)
	turn  chan struct{}
	store atomic.Pointer[coordinator.Store]
}

func newLateStore(open func(context.Context) (coordinator.Store, error)) *lateStore {
	return &lateStore{open: open, turn: make(chan struct{}, 1)}
}

func onceOpen[T any](ctx context.Context, s *lateStore, call func(coordinator.Store) (T, error)) (none T, _ error) {
	if err := s.ensureOpen(ctx); err != nil {
		return none, err
	}
	return call(*s.store.Load())
}

func (s *lateStore) ensureOpen(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.store.Load() != nil {
		return nil
	}
	store, err := s.open(ctx)
	if err == nil {
		s.store.Store(&store)
	}
	return err
}

func (s *lateStore) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	return onceOpen(ctx, s, func(store coordinator.Store) (coordinator.Entry, error) { return store.Get(ctx, key) })
}

func (s *lateStore) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	return onceOpen(ctx, s, func(store coordinator.Store) ([]coordinator.Entry, error) { return store.List(ctx, prefix) })
}

func (s *lateStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	return onceOpen(ctx, s, func(store coordinator.Store) (coordinator.Version, error) {
		return store.Swap(ctx, key, expected, value)
	})
}

func (s *lateStore) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	if err := s.ensureOpen(ctx); err != nil {
		return err
	}
	return (*s.store.Load()).Delete(ctx, key, expected)
}

// ListChanges is called only after ListsChangesOf has agreed, so the store is open.
func (s *lateStore) ListChanges(ctx context.Context, prefix string, since coordinator.Cursor) (coordinator.Changes, error) {
	return (*s.store.Load()).(coordinator.ChangeLister).ListChanges(ctx, prefix, since)
}

func (s *lateStore) ListsChangesOf(store coordinator.Store) bool {
	inner := s.store.Load()
	if inner == nil || store != s {
		return false
	}
	lister, can := (*inner).(coordinator.ChangeLister)
	return can && lister.ListsChangesOf(*inner)
}

func (s *lateStore) Close() {
	if store := s.store.Load(); store != nil {
		closeStore(*store)
	}
}
