package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/copying/shared"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// worker does a host's work during one term of its lease: it gives the pool its tasks, and starts and stops the syncs.
type worker struct {
	host       *host
	term       *ownership.Term
	rules      hostoptions.CopyRules
	pool       fetch.Pool
	unanswered *ownership.UnansweredHook
	tasks      map[TopicPartition]fetch.Task
	// leaving holds the tasks whose release has begun and not ended.
	leaving map[TopicPartition]bool
	// basis is what the tasks were last worked out from.
	basis workBasis
	// runner is nil unless the host has the metadata slot.
	runner *syncRunner
	// setup is the one that the selector and the runner were made from.
	setup    *setup
	selector scope.Selector
	handover handover
}

// workBasis is all that a host's tasks and the scope of its syncs depend on.
type workBasis struct {
	revision                              int64
	slots                                 ownership.Slots
	excluding, requested, hostsAreCurrent bool
}

func (h *host) startWorker(term *ownership.Term, rules hostoptions.CopyRules) (*worker, error) {
	observer := h.observer()
	observer.Unanswered = h.keeper.NoteUnanswered
	ctx, unanswered := ownership.NewUnansweredHook(term.Context, h.keeper.NoteUnanswered)
	pool, err := h.config.pool(shared.Offer(ctx, h.config.shared.forPools()), fetch.Config{
		Mirror: h.name, Source: h.source.options, Destination: h.destination.options,
		SourceClusterID: h.definition.SourceClusterID, DestinationClusterID: h.to.id(),
		Store: h.to.store, Held: term.Held, Logger: h.logger,
		BufferMemory: h.config.bufferMemory, PassThrough: h.config.passThrough, PaddingBudget: rules.PaddingBudget, Policy: rules.Policy,
		AtomicGroups: h.config.atomicGroups, Masks: h.config.masks, RateLimit: h.rateLimit.Load, Observer: observer,
	})
	if err != nil {
		return nil, fmt.Errorf("building the pool: %w", err)
	}
	if len(h.config.masks) > 0 && !unanswered.Attached() {
		pool.Close()
		return nil, invalid("WithMasks", "needs a pool that applies them: its factory must pass its context to fetch.NewPool or fetch.NewTracker")
	}
	return &worker{
		host: h, term: term, rules: rules, pool: pool, unanswered: unanswered,
		tasks: make(map[TopicPartition]fetch.Task), leaving: make(map[TopicPartition]bool),
	}, nil
}

// tasksOf lists the partitions that a view lets the host copy.
func tasksOf(view ownership.View) map[TopicPartition]fetch.Task {
	tasks, current := make(map[TopicPartition]fetch.Task), view.HostsAreCurrent()
	for name, row := range view.Topics {
		topic := row.Value
		if !topic.Copying() || topic.Handover {
			continue
		}
		retention, lag := topicconfig.TombstoneRetention(topic.Settings.Source), time.Duration(0)
		if topic.Tombstones {
			lag = topicconfig.CompactionLag(topic.Settings.Source)
		}
		for partition := range topic.Partitions {
			if tp := (TopicPartition{Topic: name, Partition: partition}); view.Slots.Has(ownership.OwnerOf(tp, topic)) {
				tasks[tp] = fetch.Task{
					TopicPartition: tp, SourceTopic: string(topic.Names(name).Source), SourceTopicID: topic.SourceID, DestinationTopicID: topic.DestinationID,
					Translated: topic.Translated, MaxBatchBytes: topic.Settings.MaxBatchBytes,
					TombstoneRetention: retention, Start: topic.Start(partition), Packed: topic.Packed,
					Checkpoints: topic.Translated && current && topic.Mask == "", Tombstones: topic.Tombstones, CompactionLag: lag, Atomic: topic.Atomic,
					Pipelined: current, MaskVersion: topic.Mask,
				}
			}
		}
	}
	return tasks
}

// follow brings the tasks and the syncs in line with a view, and reports whether all copying that it does not allow has ended.
func (w *worker) follow(ctx context.Context, view ownership.View) (settled bool) {
	if latest := w.host.setup.Load(); latest != w.setup {
		w.stopSyncing()
		w.host.keeper.SetOptions(latest.options)
		w.setup, w.selector = latest, scope.Selector{Patterns: latest.enforced}
	}
	excluded := w.applyPatterns(ctx, view)
	w.keepAtomicSet(ctx, view)
	// Views come four times a second, and most change nothing.
	basis := workBasis{view.Revision, view.Slots, len(excluded) > 0, len(view.Control.Requests) > 0, view.HostsAreCurrent()}
	if basis != w.basis || basis.excluding || len(w.leaving) > 0 {
		w.followTasks(ctx, tasksOf(view), excluded)
	}
	if basis != w.basis {
		w.host.forgetTopics(view.Snapshot)
	}
	w.followSyncs(view, basis.excluding, basis != w.basis)
	w.basis = basis
	return len(w.leaving) == 0
}

// followTasks releases and assigns tasks. It waits only briefly for a release, so that one slow write does not keep other partitions from starting.
func (w *worker) followTasks(ctx context.Context, wanted map[TopicPartition]fetch.Task, excluded map[string]bool) {
	maps.DeleteFunc(wanted, func(tp TopicPartition, task fetch.Task) bool {
		// A pool that has neither the built-in one nor a tracker inside knows nothing of masks.
		return excluded[tp.Topic] || task.MaskVersion != "" && !w.unanswered.Attached()
	})
	for tp, task := range w.tasks {
		if now, still := wanted[tp]; !still || now != task {
			w.leaving[tp] = true
		}
	}
	if len(w.leaving) > 0 {
		ctx, cancel := context.WithTimeout(ctx, w.host.config.sessionTimeout/20)
		defer cancel()
		if w.release(ctx, slices.Collect(maps.Keys(w.leaving))) {
			maps.DeleteFunc(w.tasks, func(tp TopicPartition, _ fetch.Task) bool { return w.leaving[tp] })
			clear(w.leaving)
		}
	}

	var added []fetch.Task
	for tp, task := range wanted {
		if _, has := w.tasks[tp]; !has {
			w.tasks[tp], added = task, append(added, task)
		}
	}
	if len(added) > 0 {
		w.pool.Assign(added)
	}
}

// release reports whether the pool has let go of the partitions. A user's pool that does not
// report its unanswered writes is assumed to have left one in each partition, which a stop must fence.
func (w *worker) release(ctx context.Context, partitions []TopicPartition) bool {
	if !w.unanswered.Attached() {
		for _, tp := range partitions {
			w.host.keeper.NoteUnanswered(tp)
		}
	}
	return w.pool.Release(ctx, partitions) == nil
}

// followSyncs runs the syncs if the host has the metadata slot, except while a topic is about to be paused for its exclusion.
func (w *worker) followSyncs(view ownership.View, pausing, changed bool) {
	holds := view.Slots.Has(ownership.MetadataSlot) && !pausing
	// A new barrier restarts the syncs, since a round from before it may write to a topic that an action has stopped.
	if !holds || w.runner != nil && w.runner.barrier != view.Barrier {
		w.stopSyncing()
	}
	if w.runner == nil && holds {
		w.runner = w.host.startSyncing(w.term, view, w.setup)
	} else if w.runner != nil && changed {
		w.runner.follow(view)
	}
}

func (w *worker) stopSyncing() {
	if w.runner != nil {
		w.runner.stop()
		w.host.ending, w.runner = append(w.host.ending, w.runner), nil
		w.host.syncs.SetRunning()
	}
}

// end stops all work, and reports whether every write had finished while the lease still held.
func (w *worker) end() (clean bool) {
	ctx, cancel := context.WithTimeout(w.term.Context, handOverTimeout)
	defer cancel()
	w.stopSyncing()
	released := w.release(ctx, slices.Collect(maps.Keys(w.tasks)))
	w.pool.Close()
	return released && w.term.Held()
}

// A host can restart with patterns that exclude a topic which is being mirrored. The worker, and not a
// sync, then pauses the topic, so that an exclusion holds even if synchronizers are switched off or replaced.

// applyPatterns gives the topics that the patterns exclude and whose pause is not stored yet. No host may copy them.
// The host with the metadata slot stores the change. A host whose exclusions differ from that host's goes by the store alone.
func (w *worker) applyPatterns(ctx context.Context, view ownership.View) (excluded map[string]bool) {
	h, leads := w.host, view.Slots.Has(ownership.MetadataSlot)
	leader, found := hostoptions.Leader(view.Snapshot)
	if found && !leads && leader.Options[hostoptions.ExcludeKey] != w.setup.options[hostoptions.ExcludeKey] {
		return nil
	}
	outdated, excluded := w.selector.Outdated(view.Snapshot)
	if leads && len(outdated) > 0 {
		ctx, cancel := context.WithTimeout(ctx, h.config.sessionTimeout/2)
		defer cancel()
		if err := w.storeSelections(ctx, outdated); err != nil {
			h.logger.Warn("could not store which topics the patterns select, and will try again", "error", status.Clip(err.Error()))
		}
		h.keeper.Refresh()
	}
	return excluded
}

func (w *worker) storeSelections(ctx context.Context, topics []cluster.Names) error {
	h := w.host
	return parallel.Each(topics, func(names cluster.Names) error {
		name := names.Key()
		before, changed := ledger.Topic{}, false
		row, err := h.book.Topics.Update(ctx, name, func(row *ledger.Row[ledger.Topic]) error {
			before = row.Value
			row.Value, changed = w.selector.Reselect(names, before)
			return ledger.StoreIf(changed)
		})
		if err != nil || !changed {
			return err
		}
		note := scope.Note(row.Value)
		if note != "" {
			h.logger.Warn("the patterns do not select a topic of the mirror", "topic", name, "effect", note)
		}
		if row.Value.State == before.State {
			return nil
		}
		return h.book.Record(ctx, Transition{
			Actor: "host", Action: lifecycle.Observe, Subjects: []string{name}, State: row.Value.State, Reason: cmp.Or(note, "it is no longer excluded"),
		})
	})
}
