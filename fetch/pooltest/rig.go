package pooltest

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const (
	// patience bounds every wait. Only a failing pool spends it.
	patience = time.Minute
	// watchFor is how long something must not happen.
	watchFor     = time.Second
	pollInterval = 20 * time.Millisecond

	// The topic has another name on each side, so that a pool which ignores Task.SourceTopic fails.
	sourceTopic, destinationTopic = "orders", "east.orders"
	mirrorName                    = "dr"
)

var copied = lifecycle.TopicPartition{Topic: destinationTopic}

// rig is the clusters and the store of one check.
type rig struct {
	ctx                 context.Context
	factory             fetch.Factory
	source, destination *site
	store               coordinator.Store
	// masks are the next pool's.
	masks []fetch.Mask
	// written counts the records that the check has made, so that no two are alike.
	written  int
	cleanups []func()
	err      error
}

func (r *rig) open() {
	r.source, r.destination, r.store = r.newSite("east", sourceTopic), r.newSite("west", destinationTopic), coordinator.NewMemoryStore()
	r.source.createTopic()
}

func (r *rig) atEnd(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

// failf ends the check.
func (r *rig) failf(format string, args ...any) {
	r.err = fmt.Errorf(format, args...)
	runtime.Goexit()
}

func (r *rig) must(step string, err error) {
	if err != nil {
		r.failf("%s: %w", step, err)
	}
}

func (r *rig) await(what string, check func() error) {
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) || r.ctx.Err() != nil {
			r.failf("waited in vain for %s: %w", what, err)
		}
		time.Sleep(pollInterval)
	}
}

// watch fails as soon as check does.
func (r *rig) watch(rule string, check func() error) {
	for deadline := time.Now().Add(watchFor); time.Now().Before(deadline); time.Sleep(pollInterval) {
		r.must(rule, check())
	}
}

// task gives the one task of the checks that drive a pool without a mirror.
func (r *rig) task() fetch.Task {
	task := fetch.Task{TopicPartition: copied, SourceTopic: sourceTopic, SourceTopicID: r.source.createTopic(), DestinationTopicID: r.destination.createTopic()}
	if len(r.masks) > 0 {
		task.MaskVersion = r.masks[0].Version
	}
	return task
}

// host is a pool under one lease.
type host struct {
	fetch.Pool
	rig *rig
	// lapsed is the opposite of Config.Held, and cancel ends the pool's context.
	lapsed atomic.Bool
	cancel context.CancelFunc
	// end is all that a mirror does when it loses its lease. It may be called again.
	end func()
}

func (r *rig) start(task fetch.Task) *host {
	ctx, cancel := context.WithCancel(r.ctx)
	r.atEnd(cancel)
	h := &host{rig: r, cancel: cancel}
	pool, err := r.factory(ctx, fetch.Config{
		Mirror: mirrorName, Source: r.source.options, Destination: r.destination.options, SourceClusterID: r.source.id, DestinationClusterID: r.destination.id,
		Store: r.store, Held: func() bool { return !h.lapsed.Load() }, BufferMemory: 64 << 20, PaddingBudget: 1 << 20, Masks: r.masks,
		RateLimit: func() int64 { return 0 }, Logger: slog.New(slog.DiscardHandler),
	})
	r.must("building the pool", err)
	h.Pool, h.end = pool, sync.OnceFunc(func() {
		h.lapsed.Store(true)
		cancel()
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			pool.Close()
		}()
		select {
		case <-closed:
		case <-time.After(patience):
			if r.err == nil {
				r.err = fmt.Errorf("the pool's Close has not returned after %v: it must abandon any write in flight", patience)
			}
		}
	})
	r.atEnd(h.end)
	pool.Assign([]fetch.Task{task})
	return h
}

// progress gives the task's entry, or the zero one.
func (h *host) progress() lifecycle.Progress {
	for _, progress := range h.Progress() {
		if progress.TopicPartition == copied {
			return progress
		}
	}
	return lifecycle.Progress{}
}

func (h *host) awaitProgress(what string, wanted func(lifecycle.Progress) bool) (progress lifecycle.Progress) {
	h.rig.await(what, func() error {
		if progress = h.progress(); !wanted(progress) {
			return fmt.Errorf("the pool says %q, at position %d", progress, progress.Position)
		}
		return nil
	})
	return progress
}

func (r *rig) caughtUp(p lifecycle.Progress) bool {
	lag, known := p.Lag()
	return p.State == lifecycle.Mirroring && known && lag == 0 && p.Position == r.source.end() && p.Destination.Offset == r.destination.end()
}

func (h *host) awaitCaughtUp() {
	h.awaitProgress("a lag of 0 at the ends of both logs", h.rig.caughtUp)
}

func (h *host) awaitFailure(cause lifecycle.Cause) {
	h.awaitProgress(fmt.Sprintf("the state FAILED with the cause %q", cause), func(p lifecycle.Progress) bool {
		return p.State == lifecycle.Failed && p.Failure != nil && p.Failure.Cause == cause
	})
}

func (h *host) release(within time.Duration) error {
	ctx, cancel := context.WithTimeout(h.rig.ctx, within)
	defer cancel()
	return h.Release(ctx, []lifecycle.TopicPartition{copied})
}

// record gives what the pool has stored of the partition.
func (r *rig) record() ledger.Partition {
	row, err := ledger.Open(r.store, r.destination.id).Book(mirrorName).Partitions.Get(r.ctx, ledger.PartitionName(copied))
	r.must("reading the partition's record", err)
	if len(row.Value.ProducerIDs) == 0 {
		r.failf("the pool has not recorded where the copy stands, so no group would be synced and no failover would work: write through a fetch.Tracker")
	}
	return row.Value
}
