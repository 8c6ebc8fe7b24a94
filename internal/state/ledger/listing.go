package ledger

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator"
)

// listing is the store's answer to one read: the changes since a cursor or, if whole is set, every entry.
type listing struct {
	coordinator.Changes
	whole bool
}

// Listed is every record of a table, by name. Nobody changes Rows, since the next [Table.Refresh] builds on them.
type Listed[T any] struct {
	Rows   map[string]Row[T]
	cursor coordinator.Cursor
	// These two say under which barrier, and when, [Table.Glance] has made the listing.
	shared *sharing
	listed stamp
}

// Refresh lists a table, and reads and decodes as little as it can of what an earlier listing has.
func (t Table[T]) Refresh(ctx context.Context, earlier Listed[T]) (Listed[T], error) {
	read, err := t.store.listSince(ctx, t.prefix, earlier.cursor)
	if err != nil {
		return Listed[T]{}, fmt.Errorf("listing state: %w", err)
	}
	return Listed[T]{Rows: t.apply(read, earlier.Rows), cursor: read.Cursor}, nil
}

// apply gives this table's rows after a read. It leaves the earlier map alone, and gives that same map if nothing has changed.
func (t Table[T]) apply(read listing, earlier map[string]Row[T]) map[string]Row[T] {
	if read.whole {
		return t.pick(read.Entries, earlier)
	}
	var rows map[string]Row[T]
	editable := func() map[string]Row[T] {
		if rows == nil {
			rows = make(map[string]Row[T], len(earlier))
			maps.Copy(rows, earlier)
		}
		return rows
	}
	for _, entry := range read.Entries {
		if name, ours := strings.CutPrefix(entry.Key, t.prefix); ours && earlier[name].Version != entry.Version {
			editable()[name] = decode[T](entry)
		}
	}
	for _, key := range read.Deleted {
		if name, ours := strings.CutPrefix(key, t.prefix); ours && earlier[name].Exists() {
			delete(editable(), name)
		}
	}
	if rows == nil {
		return earlier
	}
	return rows
}

// applyOne is apply for a table that has only one record.
func (t Table[T]) applyOne(read listing, name string, earlier Row[T]) Row[T] {
	return t.apply(read, map[string]Row[T]{name: earlier})[name]
}

// pick decodes this table's part of a whole listing, taking unchanged rows from an earlier one.
func (t Table[T]) pick(entries []coordinator.Entry, earlier map[string]Row[T]) map[string]Row[T] {
	if t.unchanged(entries, earlier) {
		return earlier
	}
	rows := make(map[string]Row[T], len(earlier))
	for _, entry := range entries {
		name, ours := strings.CutPrefix(entry.Key, t.prefix)
		if !ours {
			continue
		}
		row := earlier[name]
		if row.Version != entry.Version {
			row = decode[T](entry)
		}
		rows[name] = row
	}
	return rows
}

func (t Table[T]) unchanged(entries []coordinator.Entry, earlier map[string]Row[T]) bool {
	count := 0
	for _, entry := range entries {
		if name, ours := strings.CutPrefix(entry.Key, t.prefix); ours {
			if count++; earlier[name].Version != entry.Version {
				return false
			}
		}
	}
	return earlier != nil && count == len(earlier)
}

// sameRows reports whether two reads of a table have found the same. Most often they share one map, which needs no comparing.
func sameRows[T any](a, b map[string]Row[T]) bool {
	if reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() {
		return true
	}
	return a != nil && b != nil && maps.EqualFunc(a, b, func(x, y Row[T]) bool { return x.Version == y.Version })
}
