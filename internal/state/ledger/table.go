package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
)

// Format is the newest version of a record that this release reads.
const Format = 2

// formatOf gives the oldest format that can hold a record. So an older release goes on reading every record that it
// would understand, and refuses just those that it would get wrong.
func formatOf[T any](record T) int {
	if newer, may := any(record).(interface{ needsFormat2() bool }); may && newer.needsFormat2() {
		return 2
	}
	return 1
}

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Row is a record with the version to name when replacing it.
type Row[T any] struct {
	Value   T
	Version coordinator.Version
	// Err is set in a listing for a record that cannot be read, so that one bad record does not fail the listing.
	Err error
}

// Exists reports whether the store had the record.
func (r Row[T]) Exists() bool { return r.Version != coordinator.Absent }

func decode[T any](entry coordinator.Entry) Row[T] {
	row := Row[T]{Version: entry.Version}
	var outer envelope[json.RawMessage]
	err := json.Unmarshal(entry.Value, &outer)
	switch {
	case err != nil:
	case outer.Format > Format:
		row.Err = fmt.Errorf("%w: %s has format %d and this release reads up to %d: upgrade this program",
			lifecycle.ErrUnreadableState, entry.Key, outer.Format, Format)
	case outer.Format < 1:
		err = errors.New("it has no format version")
	default:
		err = json.Unmarshal(outer.Data, &row.Value)
		if record, checks := any(&row.Value).(interface{ damage() error }); checks && err == nil {
			err = record.damage()
		}
	}
	if err != nil {
		return Row[T]{Version: entry.Version, Err: fmt.Errorf("%w: %s is damaged (%w): restore it from a backup",
			lifecycle.ErrUnreadableState, entry.Key, err)}
	}
	return row
}

// Table is the records of one type under one key prefix.
type Table[T any] struct {
	store  timedStore
	prefix string
}

// Get gives a Row that does not exist, and no error, for a missing record.
func (t Table[T]) Get(ctx context.Context, name string) (Row[T], error) {
	entry, err := t.store.Get(ctx, t.prefix+name)
	if errors.Is(err, coordinator.ErrNotFound) {
		return Row[T]{}, nil
	}
	if err != nil {
		return Row[T]{}, fmt.Errorf("reading state: %w", err)
	}
	row := decode[T](entry)
	return row, row.Err
}

// List gives every record by name.
func (t Table[T]) List(ctx context.Context) (map[string]Row[T], error) {
	entries, err := t.store.listTable(ctx, t.prefix)
	if err != nil {
		return nil, fmt.Errorf("listing state: %w", err)
	}
	return t.pick(entries, nil), nil
}

// Put replaces the expected version, or returns coordinator.ErrConflict.
func (t Table[T]) Put(ctx context.Context, name string, expected coordinator.Version, value T) (Row[T], error) {
	data, err := json.Marshal(envelope[T]{Format: formatOf(value), Data: value})
	if err != nil {
		return Row[T]{}, err
	}
	version, err := t.store.Swap(ctx, t.prefix+name, expected, data)
	if err != nil {
		return Row[T]{}, fmt.Errorf("storing %s%s: %w", t.prefix, name, err)
	}
	return Row[T]{Value: value, Version: version}, nil
}

// ErrUnchanged is what a change passed to Update returns to store nothing.
var ErrUnchanged = errors.New("unchanged")

// StoreIf is the result for a change that knows whether it has changed anything.
func StoreIf(changed bool) error {
	if !changed {
		return ErrUnchanged
	}
	return nil
}

// Update reads a record, lets change edit its Value, and stores it. It starts
// again when another writer came between.
func (t Table[T]) Update(ctx context.Context, name string, change func(*Row[T]) error) (Row[T], error) {
	for {
		row, err := t.Get(ctx, name)
		if err != nil {
			return row, err
		}
		if err := change(&row); errors.Is(err, ErrUnchanged) {
			return row, nil
		} else if err != nil {
			return row, err
		}
		row, err = t.Put(ctx, name, row.Version, row.Value)
		if !errors.Is(err, coordinator.ErrConflict) {
			return row, err
		}
	}
}

// Create stores a record unless there is one already, and gives the one that is stored.
func (t Table[T]) Create(ctx context.Context, name string, value T) (Row[T], error) {
	return t.Update(ctx, name, func(row *Row[T]) error {
		if !row.Exists() {
			row.Value = value
		}
		return StoreIf(!row.Exists())
	})
}

// Set stores a record that has only one writer, whatever it held.
func (t Table[T]) Set(ctx context.Context, name string, value T) (Row[T], error) {
	return t.Update(ctx, name, func(row *Row[T]) error { row.Value = value; return nil })
}

// Delete removes the expected version, or returns coordinator.ErrConflict.
func (t Table[T]) Delete(ctx context.Context, name string, expected coordinator.Version) error {
	if err := t.store.Delete(ctx, t.prefix+name, expected); err != nil {
		return fmt.Errorf("deleting %s%s: %w", t.prefix, name, err)
	}
	return nil
}

// under gives the records whose names begin with a topic's and a slash.
func (t Table[T]) under(topic string) Table[T] {
	t.store.fleeting = true
	return Table[T]{t.store, t.prefix + topic + "/"}
}

// Drop removes a record if there is one, unless spare, which may be nil, says to keep it.
func (t Table[T]) Drop(ctx context.Context, name string, spare func(T) bool) error {
	row, err := t.Get(ctx, name)
	if err != nil || !row.Exists() || spare != nil && spare(row.Value) {
		return err
	}
	return t.Delete(ctx, name, row.Version)
}

// Clear removes every record except those that cannot be read, which may be a newer release's.
func (t Table[T]) Clear(ctx context.Context) error {
	rows, err := t.List(ctx)
	return multierr.Append(err, parallel.Each(slices.Collect(maps.Keys(rows)), func(name string) error {
		if rows[name].Err != nil {
			return nil
		}
		return t.Delete(ctx, name, rows[name].Version)
	}))
}
