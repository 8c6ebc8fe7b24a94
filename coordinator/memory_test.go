package coordinator

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func TestMemoryStoreLimits(t *testing.T) {
	assertLimits(t, NewMemoryStore())
}

func TestMemoryStoreRacingCounters(t *testing.T) {
	s := NewMemoryStore()
	raceCounters(t, []Store{s, s, s, s}, 200)
}

func storeContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func mustSwap(t *testing.T, s Store, key string, expected Version, value string) Version {
	t.Helper()
	version, err := s.Swap(storeContext(t), key, expected, []byte(value))
	if err != nil || version == Absent || version == expected {
		t.Fatalf("Swap(%q, %d) = %d, %v", key, expected, version, err)
	}
	return version
}

func wantEntry(t *testing.T, s Store, key string, version Version, value string) {
	t.Helper()
	entry, err := s.Get(storeContext(t), key)
	if err != nil || entry.Key != key || entry.Version != version || string(entry.Value) != value {
		t.Fatalf("Get(%q) = %q at version %d, %.80q, %v; want version %d, %.80q", key, entry.Key, entry.Version, entry.Value, err, version, value)
	}
}

func wantStoreError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// assertLimits covers the refusals, which storetest does not ask of other backends.
func assertLimits(t *testing.T, s Store) {
	t.Helper()
	key, value := strings.Repeat("\x01", maxKeySize), strings.Repeat("\xff", maxValueSize)
	wantEntry(t, s, key, mustSwap(t, s, key, Absent, value), value)
	for _, bad := range []Entry{{Key: ""}, {Key: "\xff"}, {Key: key + "x"}, {Key: "big", Value: bytes.Repeat([]byte{1}, maxValueSize+1)}} {
		if _, err := s.Swap(storeContext(t), bad.Key, Absent, bad.Value); err == nil || errors.Is(err, ErrConflict) {
			t.Errorf("Swap(%.20q, %d bytes) = %v", bad.Key, len(bad.Value), err)
		}
	}
}

// incrementCounter makes one try, and returns the count that it tried to write.
func incrementCounter(ctx context.Context, s Store) (int, error) {
	entry, err := s.Get(ctx, "counter")
	count := 0
	if err == nil {
		count, err = strconv.Atoi(string(entry.Value))
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return 0, err
	}
	return count + 1, errorOf(s.Swap(ctx, "counter", entry.Version, []byte(strconv.Itoa(count+1))))
}

// raceCounters catches a false success as a low total, and a false conflict as
// a high one.
func raceCounters(t *testing.T, stores []Store, each int) {
	t.Helper()
	group, ctx := errgroup.WithContext(storeContext(t))
	for _, s := range stores {
		group.Go(func() error {
			for wins := 0; wins < each; {
				if _, err := incrementCounter(ctx, s); err == nil {
					wins++
				} else if !errors.Is(err, ErrConflict) {
					return err
				}
			}
			return nil
		})
	}
	wantStoreError(t, group.Wait(), nil)
	for _, s := range stores {
		entry, err := s.Get(storeContext(t), "counter")
		if want := strconv.Itoa(each * len(stores)); err != nil || string(entry.Value) != want {
			t.Fatalf("the counter is %q, %v; want %s", entry.Value, err, want)
		}
	}
}
