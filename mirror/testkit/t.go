package testkit

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// patience bounds every wait. It is long because it is only ever used up by a test that fails.
const patience = time.Minute

// T is the part of [testing.TB] that the kit needs. Outside a test, use a [Script].
type T interface {
	Helper()
	// Fatalf must not return.
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Script is a [T] for an Example or a program. It panics where a test would fail. The zero Script is ready to use.
type Script struct {
	mu       sync.Mutex
	cleanups []func()
}

// Helper does nothing.
func (*Script) Helper() {}

// Fatalf panics.
func (*Script) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Cleanup adds a function for Close to call.
func (s *Script) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// Close ends all that was started with the Script, the latest first, even if one of them panics.
func (s *Script) Close() {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for _, cleanup := range cleanups {
		defer cleanup()
	}
}

// Eventually calls check until it returns nil. After a minute it fails the test with the last error.
func Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("testkit: after %v: %v", patience, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// try runs one step with a deadline, and fails the test on its error.
func try(t T, what string, step func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := step(ctx); err != nil {
		t.Fatalf("testkit: %s: %v", what, err)
	}
}
