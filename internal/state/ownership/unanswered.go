package ownership

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// lateWriteLife is how long a write that got no answer is assumed to be still on its way.
const lateWriteLife = time.Minute

// NoteUnanswered notes that a write to a partition may still land. The note is stored before the host next acknowledges a barrier or
// gives up a slot, so that a stop knows what to fence.
func (k *Keeper) NoteUnanswered(tp lifecycle.TopicPartition) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unanswered |= SlotOf(tp)
}

func (k *Keeper) storeUnanswered(ctx context.Context) error {
	k.mu.Lock()
	slots := k.unanswered
	k.unanswered = 0
	k.mu.Unlock()
	err := k.addUnanswered(ctx, slots)
	if err != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.unanswered |= slots
	}
	return err
}

func (k *Keeper) addUnanswered(ctx context.Context, slots Slots) error {
	if slots == 0 {
		return nil
	}
	_, err := k.book.Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		row.Value.Unanswered = ledger.Unanswered{Slots: row.Value.Unanswered.Slots | uint64(slots), At: time.Now().UTC()}
		return nil
	})
	return err
}

// expireUnanswered clears the stored slots once this host has seen no addition for as long as a write can be on its way.
// What fails here is tried again, and until then a stop only fences more than it needs to.
func (k *Keeper) expireUnanswered(ctx context.Context, stored ledger.Unanswered) {
	same := func(other ledger.Unanswered) bool { return other.Slots == stored.Slots && other.At.Equal(stored.At) }
	if !same(k.seenUnanswered) {
		k.seenUnanswered, k.unansweredSince = stored, time.Now()
	}
	if stored.Slots == 0 || time.Since(k.unansweredSince) < lateWriteLife {
		return
	}
	_, _ = k.book.Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		if !same(row.Value.Unanswered) {
			return ledger.ErrUnchanged
		}
		row.Value.Unanswered = ledger.Unanswered{}
		return nil
	})
}

// UnansweredHook is how a pool reports each write that got no answer, which a stop must fence. It travels in the pool's context,
// where a wrapper that edits the pool's Config cannot lose it. If a wrapper drops the context too, Attached stays false, and the
// host has to assume that every partition has such a write.
type UnansweredHook struct {
	note     func(lifecycle.TopicPartition)
	attached atomic.Bool
}

type hookKey struct{}

// NewUnansweredHook gives the context with which to build a pool, and the hook in it.
func NewUnansweredHook(ctx context.Context, note func(lifecycle.TopicPartition)) (context.Context, *UnansweredHook) {
	hook := &UnansweredHook{note: note}
	return context.WithValue(ctx, hookKey{}, hook), hook
}

// Attached reports whether a pool has promised to tell of its unanswered writes.
func (h *UnansweredHook) Attached() bool { return h.attached.Load() }

// AttachUnansweredHook is a pool's promise to call the result for each unanswered write, before it releases the partition.
func AttachUnansweredHook(ctx context.Context) func(lifecycle.TopicPartition) {
	hook, found := ctx.Value(hookKey{}).(*UnansweredHook)
	if !found {
		return func(lifecycle.TopicPartition) {}
	}
	hook.attached.Store(true)
	return hook.note
}
