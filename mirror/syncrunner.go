package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/clustermirror/clustermirror/internal/copying/masking"

	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
	"github.com/clustermirror/clustermirror/metasync"
)

// syncRunner runs each kind of sync in a loop of its own, while the host has the metadata slot.
type syncRunner struct {
	// began is when the host started to sync under the barrier.
	barrier   int64
	began     time.Time
	cancel    context.CancelFunc
	schedules map[SyncKind]schedule
	loops     map[SyncKind]*retry.Loop
	// ended is closed once every round has returned after stop, which was called at stoppedAt.
	ended     chan struct{}
	stoppedAt time.Time

	mu    sync.Mutex
	scope scope.Syncs
	// inRound holds the kinds whose synchronizer is being called.
	inRound map[SyncKind]bool
}

func (h *host) startSyncing(term *ownership.Term, view ownership.View, present *setup) *syncRunner {
	ctx := h.to.client.Offer(h.config.compiledMasks.Offer(term.Context))
	ctx, cancel := context.WithCancel(h.book.Sharing(ctx, func() ledger.Snapshot { return h.keeper.Peek().Snapshot }))
	s := &syncRunner{schedules: present.schedules, barrier: view.Barrier, began: time.Now(), cancel: cancel, ended: make(chan struct{}), inRound: make(map[SyncKind]bool)}
	s.follow(view)
	held := func() bool { return ctx.Err() == nil && term.Held() }
	var running sync.WaitGroup
	h.syncs.SetRunning(slices.Collect(maps.Keys(s.schedules))...)
	discovering := &lookout{finder: h.finder(h.from, h.to.id()), view: h.keeper.Peek, wake: func() { s.wake(SyncTopics) }}
	s.loops = make(map[SyncKind]*retry.Loop, len(s.schedules))
	for kind := range s.schedules {
		round := metasync.Round{
			Mirror: h.name, Source: h.from.client.Client, Destination: h.to.client.Client,
			SourceClusterID: h.definition.SourceClusterID, DestinationClusterID: h.to.id(),
			SourceTopic: func(topic string) string { return string(h.keeper.Peek().Names(topic)[0].Source) },
			Store:       h.to.store, SourceStore: h.from.store, Held: held, Exclusions: present.config.exclusions, Logger: h.logger.With("sync", kind),
		}
		if _, replaced := h.config.synchronizers[SyncTopics]; !replaced {
			round.Undiscovered = discovering.undiscovered
		}
		round.Admit = admitting(s.schedules[kind].standard, round, h.config.compiledMasks)
		earlier, delays := slices.Clone(h.ending), retry.Backoff()
		s.loops[kind] = retry.StartLoop(ctx, &running, retry.UntilWoken, func() time.Duration {
			// Rounds of one synchronizer must never overlap, so each kind waits for its own last round in a stopped runner.
			if slices.ContainsFunc(earlier, func(e *syncRunner) bool { return e.isInRound(kind) }) {
				return minInterval
			}
			earlier = nil
			return s.step(ctx, h, kind, round, delays)
		})
	}
	// The rounds begin only now, since they may look into loops.
	for kind := range s.loops {
		s.wake(kind)
	}
	context.AfterFunc(ctx, func() {
		running.Wait()
		close(s.ended)
	})
	return s
}

func (s *syncRunner) wake(kind SyncKind) {
	if loop := s.loops[kind]; loop != nil {
		loop.Wake()
	}
}

// admitting gives Round.Admit if a round's synchronizer has replaced that of topics.
func admitting(standard metasync.Synchronizer, round metasync.Round, masks masking.Masks) func(context.Context, ...string) (metasync.Report, error) {
	topics, is := standard.(interface {
		SyncOnly(context.Context, metasync.Round, []string) (metasync.Report, error)
	})
	if !is {
		return nil
	}
	return func(ctx context.Context, names ...string) (metasync.Report, error) {
		return topics.SyncOnly(masks.Offer(ctx), round, names)
	}
}

// step runs one round, and gives the time until the next.
func (s *syncRunner) step(ctx context.Context, h *host, kind SyncKind, round metasync.Round, delays backoff.BackOff) time.Duration {
	interval := s.schedules[kind].interval
	began := time.Now()
	report, err := s.runRound(ctx, h, kind, round)
	if ctx.Err() != nil {
		return retry.UntilWoken
	}
	if err != nil {
		h.count(func(t *Totals) { t.SyncErrors[kind]++ })
		h.emit(SyncFailed{h.origin(), kind, err})
	}
	outcome := status.Outcome{
		Barrier: s.barrier, BarrierAt: s.began, Began: began, Skipped: report.Skipped, Pending: report.Pending, AsOf: report.AsOf, Err: err,
	}
	if newError, inStep := h.syncs.Note(kind, outcome, time.Now()); newError {
		round.Logger.Warn("a sync failed and will be retried", "error", err)
	} else if inStep && s.barrier > 0 {
		// An action may be waiting for this.
		h.reporting.Wake()
	}
	if report.Changes > 0 && kind == SyncTopics {
		h.keeper.Refresh()
	}
	delay := min(interval, cmp.Or(report.NextWithin, interval)) - time.Since(began)
	if err != nil {
		delay = min(delays.NextBackOff(), interval)
	} else {
		delays.Reset()
	}
	return max(delay, minInterval)
}

// runRound turns a synchronizer's panic into the round's error, so that it does not take the copy down with it.
func (s *syncRunner) runRound(ctx context.Context, h *host, kind SyncKind, round metasync.Round) (report metasync.Report, err error) {
	s.mu.Lock()
	round.Topics = slices.Clone(s.scope.Topics)
	call := ctx.Err() == nil && s.scope.Allows(kind)
	s.inRound[kind] = call
	s.mu.Unlock()
	if !call {
		return report, nil
	}
	ended := h.syncs.Begin(kind, time.Now(), max(stuckAfter, s.schedules[kind].interval))
	defer func() {
		if cause := recover(); cause != nil {
			round.Logger.Error("a synchronizer panicked", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the synchronizer panicked: %v", cause)
		}
		ended()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inRound[kind] = false
	}()
	return s.schedules[kind].synchronizer.Sync(ctx, round)
}

func (s *syncRunner) isInRound(kind SyncKind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inRound[kind]
}

// follow wakes every kind if the view changes what the syncs depend on.
func (s *syncRunner) follow(view ownership.View) {
	latest := scope.OfSyncs(view.Snapshot)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(latest, s.scope) {
		s.scope = latest
		for _, loop := range s.loops {
			loop.Wake()
		}
	}
}

// stop does not wait for the rounds to return, since a slow synchronizer must not keep the copy from pausing.
func (s *syncRunner) stop() {
	s.cancel()
	s.stoppedAt = time.Now()
}

// lingeringRound names a sync whose round was told to end and has not. It is overdue if every such round was told over a lease ago.
func (h *host) lingeringRound(ctx context.Context) (kind SyncKind, overdue bool) {
	h.ending = slices.DeleteFunc(h.ending, func(s *syncRunner) bool {
		// Most rounds end at once, and a short wait spares an action the time until the next view.
		patience := time.NewTimer(time.Until(s.stoppedAt.Add(h.config.sessionTimeout / 20)))
		defer patience.Stop()
		select {
		case <-s.ended:
			return true
		case <-patience.C:
		case <-ctx.Done():
		}
		return false
	})
	for _, s := range h.ending {
		for candidate := range s.schedules {
			if s.isInRound(candidate) {
				kind, overdue = candidate, time.Since(s.stoppedAt) > h.config.sessionTimeout
			}
		}
	}
	return kind, overdue
}
