// Package storetest checks that a [coordinator.Store] keeps its contract. A backend's author calls [Run] from one test.
// The checks are listed in checks.go.
package storetest

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
)

// Open gives a new handle on the backend's data, as another process would get one, and a function that closes it.
// All handles share the same data. The suite keeps to keys of its own, so the backend need not be empty.
type Open func(ctx context.Context) (store coordinator.Store, closeStore func(), err error)

// Run checks creating, swapping and deleting, races between handles, listing, odd keys,
// large values, the ownership of slices, cancellation and reopening, each as a subtest. For a [coordinator.ChangeLister]
// it also checks changes and deletions, racing writers, lost cursors, and calls that are broken off.
// Those subtests are skipped, with the reason, if a mirror would not ask the store for its changes. [RequireChanges] makes that a failure.
func Run(t *testing.T, open Open) {
	t.Helper()
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			if skipped, err := check.run(t.Context(), open); err != nil {
				t.Error(err)
			} else if skipped != nil {
				t.Skip(skipped)
			}
		})
	}
}

// RunWithFault checks that a [coordinator.ChangeLister] misses no change across a fault that only the backend's own test
// can cause, such as broken connections or a restart of the database. Calls may fail for a while after fault has returned.
func RunWithFault(t *testing.T, open Open, fault func()) {
	t.Helper()
	if _, err := (check{"changes across a fault", func(s *session) { checkChangesAcross(s, fault) }}).run(t.Context(), open); err != nil {
		t.Error(err)
	}
}

// Check is [Run] for use outside a test. It returns the first broken rule.
func Check(ctx context.Context, open Open) error {
	for _, check := range checks {
		if _, err := check.run(ctx, open); err != nil {
			return err
		}
	}
	return nil
}

type check struct {
	name string
	body func(*session)
}

// run gives the reason for which the check was skipped, or the first broken rule.
func (c check) run(ctx context.Context, open Open) (skipped, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	s := &session{ctx: ctx, open: open, prefix: "storetest/" + rand.Text() + "/"}
	defer s.closeAll()
	if s.store = s.handle(); s.err == nil {
		c.body(s)
	}
	return s.skipped, s.failure(c.name)
}
