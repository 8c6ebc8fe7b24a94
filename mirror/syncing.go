package mirror

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/ownership"
	"github.com/clustermirror/clustermirror/internal/retry"
	"github.com/clustermirror/clustermirror/metasync"
)

const (
	minInterval = 10 * time.Millisecond
	// maxSkipped keeps a status record small when thousands of groups are held back for one reason.
	maxSkipped = 100
)

// schedule is one kind of sync and how often it runs.
type schedule struct {
	kind         metasync.Kind
	synchronizer metasync.Synchronizer
	interval     time.Duration
}

// schedules lists the built-in kinds, as changed by the host's options.
func (c config) schedules() ([]schedule, error) {
	topics, err := metasync.NewTopics(c.topics)
	if err != nil {
		return nil, invalid("the topic rules", "are wrong: %v", err)
	}
	configs, err := metasync.NewConfigs(c.topics)
	if err != nil {
		return nil, invalid("the topic rules", "are wrong: %v", err)
	}
	byKind := map[metasync.Kind]schedule{
		metasync.KindTopics:  {synchronizer: topics, interval: c.metadataInterval},
		metasync.KindConfigs: {synchronizer: configs, interval: c.metadataInterval},
	}
	maps.Copy(byKind, c.synchronizers)
	var schedules []schedule
	for kind, s := range byKind {
		if s.kind = kind; s.synchronizer != nil {
			schedules = append(schedules, s)
		}
	}
	return schedules, nil
}

// syncing runs each kind of sync in a goroutine of its own, while the host has the metadata slot.
type syncing struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
	wakes   []retry.Signal

	mu    sync.Mutex
	scope syncScope
}

// syncScope is what the synchronizers' work depends on. When it changes they run at once.
type syncScope struct{ topics, filling []string }

func scopeOf(view ownership.View) syncScope {
	var scope syncScope
	for _, name := range slices.Sorted(maps.Keys(view.Topics)) {
		if view.Topics[name].Value.Copying() {
			scope.topics = append(scope.topics, name)
			if view.Filling(name) {
				scope.filling = append(scope.filling, name)
			}
		}
	}
	return scope
}

func (h *host) startSyncing(term *ownership.Term, view ownership.View) *syncing {
	ctx, cancel := context.WithCancel(term.Context)
	s := &syncing{cancel: cancel, scope: scopeOf(view)}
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
		if isNews := h.syncs.note(schedule.kind, began, report, err); isNews {
			round.Logger.Warn("a sync failed and will be retried", "error", err)
		}
		if report.Changes > 0 && schedule.kind == metasync.KindTopics {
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
	if !slices.Equal(scope.topics, s.scope.topics) || !slices.Equal(scope.filling, s.scope.filling) {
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

// syncBoard holds the outcome of each kind's rounds on this host.
type syncBoard struct {
	mu     sync.Mutex
	byKind map[metasync.Kind]SyncStatus
}

func newSyncBoard() *syncBoard { return &syncBoard{byKind: make(map[metasync.Kind]SyncStatus)} }

// note reports whether the round failed in a way that the one before did not.
func (b *syncBoard) note(kind metasync.Kind, began time.Time, report metasync.Report, err error) (isNews bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := b.byKind[kind]
	status.Kind = string(kind)
	if err != nil {
		text := clip(err.Error())
		isNews = text != status.LastError || status.LastSuccess.After(status.LastErrorAt)
		status.LastError, status.LastErrorAt = text, time.Now()
	} else {
		status.LastSuccess = began
	}
	if err == nil || len(report.Skipped) > 0 {
		skipped := slices.SortedFunc(slices.Values(report.Skipped), func(a, b Skipped) int { return cmp.Compare(a.Subject, b.Subject) })
		kept := min(len(skipped), maxSkipped)
		status.Skipped, status.MoreSkipped = skipped[:kept:kept], len(skipped)-kept
	}
	b.byKind[kind] = status
	return isNews
}

func (b *syncBoard) statuses() []SyncStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	return sortedSyncs(maps.Values(b.byKind))
}
