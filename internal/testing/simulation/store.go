package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
)

var errStoreAway = errors.New("the store does not answer")

// faultyStore is one process's connection to the shared store.
type faultyStore struct{ *process }

func (f faultyStore) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	return callStore(ctx, f.process, otherStep, "gets "+key, nil, func(ctx context.Context) (coordinator.Entry, error) {
		return f.leg.store.Get(ctx, key)
	})
}

func (f faultyStore) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	return callStore(ctx, f.process, otherStep, "lists "+prefix, nil, func(ctx context.Context) ([]coordinator.Entry, error) {
		return f.leg.store.List(ctx, prefix)
	})
}

func (f faultyStore) ListChanges(ctx context.Context, prefix string, since coordinator.Cursor) (coordinator.Changes, error) {
	return callStore(ctx, f.process, otherStep, "lists "+prefix, nil, func(ctx context.Context) (coordinator.Changes, error) {
		return f.leg.store.ListChanges(ctx, prefix, since)
	})
}

func (f faultyStore) ListsChangesOf(store coordinator.Store) bool { return store == f }

func (f faultyStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	own := string(value)
	return callStore(ctx, f.process, storeWrite, "swaps "+key, []byte(own), func(ctx context.Context) (coordinator.Version, error) {
		version, err := f.leg.store.Swap(ctx, key, expected, []byte(own))
		if err == nil && f.leg.out != nil {
			f.leg.print("store has " + key + " = " + own)
		}
		return version, err
	})
}

func (f faultyStore) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	_, err := callStore(ctx, f.process, storeWrite, "deletes "+key, nil, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, f.leg.store.Delete(ctx, key, expected)
	})
	return err
}

// callStore gives a call the fates of a request. Once sent, it takes effect whether or not its caller still waits.
func callStore[T any](ctx context.Context, p *process, class stepClass, name string, content []byte, call func(context.Context) (T, error)) (none T, _ error) {
	defer trueClock.Enter()()
	if err := ctx.Err(); err != nil {
		return none, err
	}
	if p.crashed || time.Now().Before(p.storeAwayUntil) {
		time.Sleep(time.Millisecond)
		return none, errStoreAway
	}
	s := &step{process: p, class: class}
	p.begin(s, name, content)
	if s.DropRequest {
		return none, errStoreAway
	}
	var value T
	var err error
	answered := make(chan struct{})
	go func() {
		p.leg.travel(s)
		value, err = call(context.Background())
		time.Sleep(max(s.DelayReply, time.Until(p.frozenUntil)))
		close(answered)
	}()
	if s.abandoned {
		return none, errStoreAway
	}
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case <-answered:
	}
	if s.DropReply || p.crashed {
		return none, errStoreAway
	}
	return value, err
}
