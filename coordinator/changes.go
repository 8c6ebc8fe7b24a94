package coordinator

import (
	"context"
	"errors"
)

// Cursor stands for the instant at which one call of [ChangeLister.ListChanges] took effect.
// Only the store understands its content. The empty Cursor stands for a store without keys.
type Cursor string

// Changes is what has happened under a prefix since a [Cursor]. A key appears in it at most once, in any order.
type Changes struct {
	// Entries holds the current entry of each key that was written. It may also hold some that were not.
	Entries []Entry
	// Deleted holds each key that was deleted and does not exist now. It may also hold other keys that do not exist.
	Deleted []string
	// Cursor is for the next call. It is never empty.
	Cursor Cursor
}

// ErrCursorLost means that the store cannot tell what has changed since a cursor. The caller starts again with the empty one.
var ErrCursorLost = errors.New("the cursor is lost")

// ChangeLister is an optional extra of a [Store]. Without it each host lists all of its mirror's records whenever one may have changed.
// With it a host reads only those that have changed. The rules of Store hold for its calls too.
type ChangeLister interface {
	// ListChanges gives the changes to the keys that begin with prefix. Applied to what the caller
	// had at since, they give exactly what [Store.List] would give at one instant during the call.
	// It does not wait for a change, and never returns a part. The slices belong to the caller.
	//
	// The cursor is empty, which gives every entry, or from an earlier call with the same prefix. It can be used any
	// number of times, also after an error. The store returns [ErrCursorLost] for one that it cannot answer for, such
	// as one that is too old, is from before a loss of data, or is not its own. It never does so for the empty one.
	ListChanges(ctx context.Context, prefix string, since Cursor) (Changes, error)

	// ListsChangesOf reports whether store is the receiver itself, and ListChanges is used only if it is. A wrapper
	// that embeds a store inherits both methods, and this keeps its own List, which may decrypt or rename, from being bypassed.
	ListsChangesOf(store Store) bool
}
