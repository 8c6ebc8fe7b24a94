package ownership

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/ledger"
)

// NoteUnanswered says that a write may still be on its way. That is stored before the
// host next acknowledges a barrier or gives up a slot, so that a stop knows what to fence.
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
	if slots &^= MetadataSlot; slots == 0 {
		return nil
	}
	_, err := k.book.Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		now := time.Now().UTC()
		row.Value.Unanswered = ledger.Unanswered{Slots: row.Value.Unanswered.Recent(now) | uint64(slots), At: now}
		return nil
	})
	return err
}
