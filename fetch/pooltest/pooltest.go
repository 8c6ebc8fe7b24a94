// Package pooltest checks that a [fetch.Pool] keeps its contract. A pool's author calls [Run] from one test.
//
// Each check has two clusters of its own in memory, which only the options in the pool's [fetch.Config] lead to. It needs no Java and no network.
// The checks are listed in checks.go.
package pooltest

import (
	"context"
	"fmt"
	"testing"

	"github.com/clustermirror/clustermirror/fetch"
)

// Run checks the copied records and their stored positions, restarts, a crash with a write in flight, Release, the lease, lag, masks,
// foreign writes, and a whole mirror through a stop and a promotion. Each is a subtest, and they take turns.
func Run(t *testing.T, factory fetch.Factory) {
	t.Helper()
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			if err := check.run(t.Context(), factory); err != nil {
				t.Error(err)
			}
		})
	}
}

// Check is [Run] for use outside a test. It returns the first broken rule.
func Check(ctx context.Context, factory fetch.Factory) error {
	for _, check := range checks {
		if err := check.run(ctx, factory); err != nil {
			return err
		}
	}
	return nil
}

type check struct {
	name string
	body func(*rig)
}

// run gives the check a goroutine, which its first broken rule ends.
func (c check) run(ctx context.Context, factory fetch.Factory) error {
	r, done := &rig{ctx: ctx, factory: factory}, make(chan struct{})
	go func() {
		defer close(done)
		defer r.close()
		r.open()
		c.body(r)
	}()
	if <-done; r.err != nil {
		return fmt.Errorf("%s: %w", c.name, r.err)
	}
	return nil
}
