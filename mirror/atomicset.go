package mirror

import (
	"context"
	"slices"

	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// The host with the metadata slot copies all partitions of the atomic set, and so a topic that enters or leaves the set changes
// hosts. That host marks the topic, which no host then copies, raises a barrier, and clears the mark once every host has acknowledged it.

// handover is the marked topics for which a barrier has been raised.
type handover struct {
	topics  []string
	barrier int64
	// settled is a revision of the state in which there was nothing to do.
	settled int64
}

// keepAtomicSet takes the next step that brings the topics' records in line with transactions.atomic.topics.
func (w *worker) keepAtomicSet(ctx context.Context, view ownership.View) {
	h := w.host
	if !view.Slots.Has(ownership.MetadataSlot) || !view.HostsAreCurrent() || view.Revision == w.handover.settled {
		return
	}
	wanted := func(key string) bool { return h.atomicTopics.Match(view.Names(key)[0].Source) }
	misplaced := lists.Keys(view.Topics, func(key string, row ledger.Row[ledger.Topic]) bool {
		return row.Err == nil && !row.Value.Ended() && row.Value.Atomic != wanted(key)
	})
	marked := lists.Keys(view.Topics, func(_ string, row ledger.Row[ledger.Topic]) bool { return row.Value.Handover })
	ctx, cancel := context.WithTimeout(ctx, h.config.sessionTimeout/2)
	defer cancel()
	var err error
	switch {
	case len(misplaced) > 0:
		w.handover = handover{}
		err = w.updateTopics(ctx, misplaced, func(key string, topic *ledger.Topic) { topic.Atomic, topic.Handover = wanted(key), true })
	case len(marked) == 0:
		w.handover = handover{settled: view.Revision}
		return
	case !slices.Equal(marked, w.handover.topics):
		if w.handover.barrier, err = ownership.Raise(ctx, h.book); err == nil {
			w.handover.topics = marked
		}
	case view.Acknowledged(w.handover.barrier):
		err = w.updateTopics(ctx, marked, func(_ string, topic *ledger.Topic) { topic.Handover = false })
	default:
		return
	}
	if err != nil {
		h.logger.Warn("could not store which topics are in the atomic set, and will try again", "error", status.Clip(err.Error()))
		return
	}
	h.keeper.Refresh()
}

func (w *worker) updateTopics(ctx context.Context, keys []string, change func(key string, topic *ledger.Topic)) error {
	return parallel.Each(keys, func(key string) error {
		_, err := w.host.book.Topics.Update(ctx, key, func(row *ledger.Row[ledger.Topic]) error {
			change(key, &row.Value)
			return ledger.StoreIf(row.Exists() && w.term.Held())
		})
		return err
	})
}
