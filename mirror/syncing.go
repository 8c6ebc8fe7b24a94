package mirror

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/ownership"
	"github.com/clustermirror/clustermirror/internal/retry"
	"github.com/clustermirror/clustermirror/metasync"
)

// syncing runs each kind of sync in a goroutine of its own, while the host has the metadata slot.
type syncing struct {
	barrier int64
	cancel  context.CancelFunc
	running sync.WaitGroup
	wakes   []retry.Signal

	mu    sync.Mutex
	scope syncScope
}

// syncScope is what the synchronizers' work depends on. When it changes they run at once.
type syncScope struct{ topics, filling, readable, rebuilding []string }

func scopeOf(view ownership.View) syncScope {
	var scope syncScope
	for _, name := range slices.Sorted(maps.Keys(view.Topics)) {
		if view.Topics[name].Value.Copying() {
			scope.topics = append(scope.topics, name)
			if view.ToRebuild(name) {
				scope.rebuilding = append(scope.rebuilding, name)
			}
			if view.Filling(name) {
				scope.filling = append(scope.filling, name)
			} else if view.Readable(name) {
				scope.readable = append(scope.readable, name)
			}
		}
	}
	return scope
}

func (h *host) startSyncing(term *ownership.Term, view ownership.View) *syncing {
	ctx, cancel := context.WithCancel(term.Context)
	s := &syncing{barrier: view.Barrier, cancel: cancel, scope: scopeOf(view)}
	h.syncs.run(h.schedules)
	for _, schedule := range h.schedules {
		wake := retry.NewSignal()
		s.wakes = append(s.wakes, wake)
		round := metasync.Round{
			Mirror: h.name, Source: h.from.client.Client, Destination: h.to.client.Client,
			SourceClusterID: h.definition.SourceClusterID, DestinationClusterID: h.to.id,
			Store: h.to.store, SourceStore: h.from.store, Held: term.Held, Logger: h.logger.With("sync", schedule.kind),
		}
		s.running.Go(func() { s.repeat(ctx, h, schedule, round, wake) })
	}
	return s
}

func (s *syncing) repeat(ctx context.Context, h *host, schedule schedule, round metasync.Round, wake retry.Signal) {
	delays := retry.Backoff()
	for {
		s.mu.Lock()
		round.Topics = slices.Clone(s.scope.topics)
		s.mu.Unlock()
		began := time.Now()
		report, err := schedule.synchronizer.Sync(ctx, round)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			h.totals.add(func(t *Totals) { t.SyncErrors[schedule.kind]++ })
			h.emit(SyncFailed{h.origin(), schedule.kind, err})
		}
		if isNews := h.syncs.note(schedule.kind, s.barrier, began, report, err); isNews {
			round.Logger.Warn("a sync failed and will be retried", "error", err)
		}
		if report.Changes > 0 && schedule.kind == SyncTopics {
			h.keeper.Refresh()
		}
		delay := schedule.interval - time.Since(began)
		if err != nil {
			delay = min(delays.NextBackOff(), schedule.interval)
		} else {
			delays.Reset()
		}
		if !retry.Wait(ctx, max(delay, minInterval), wake) {
			return
		}
	}
}

func (s *syncing) follow(view ownership.View) {
	scope := scopeOf(view)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(scope, s.scope) {
		s.scope = scope
		for _, wake := range s.wakes {
			wake.Fire()
		}
	}
}

func (s *syncing) stop() {
	s.cancel()
	s.running.Wait()
}
