package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
	"github.com/clustermirror/clustermirror/internal/state/reporter"
)

// handOverTimeout bounds each step of a clean exit. Past it the successor waits out the lease instead.
const handOverTimeout = 3 * time.Second

// host is one call of Run. Its keeper holds the lease and reads the store, and its worker acts on each new view.
type host struct {
	*Mirror
	logger *slog.Logger

	// These are set once the mirror is registered, and before keeper is.
	from, to   *connection
	definition ledger.Definition
	book       ledger.Book
	syncs      *status.Syncs
	profile    ownership.Profile
	reporting  *retry.Loop
	// ending holds the runners that were stopped and whose rounds have not all returned. Only the work loop uses it.
	ending []*syncRunner

	mu sync.Mutex
	// fault is why the host cannot start, or once it has, why it cannot store its status.
	fault error
	// storeReached says that the last attempt to start reached the destination and the store, so only the source can be down.
	storeReached bool
	// busySince is set from when the host takes up a view until it has ended all work that the view does not allow.
	busySince time.Time
	keeper    *ownership.Keeper
	worker    *worker
}

func newHost(m *Mirror) *host {
	profile := ownership.Profile{
		Mirror: m.name, Session: m.config.sessionTimeout, Name: fmt.Sprintf("%s (process %d)", defaultActor(), os.Getpid()),
		Options: m.setup.Load().options,
	}
	return &host{Mirror: m, logger: m.config.logger.With("mirror", m.name), syncs: status.NewSyncs(), profile: profile}
}

func (h *host) run(ctx context.Context) (err error) {
	if h.from, h.to, err = h.config.connectBoth(h.source, h.destination); err != nil {
		return err
	}
	defer h.from.close()
	defer h.to.close()
	if err := h.start(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	groupClient, err := h.config.shared.dial(cluster.Destination, cluster.ForHeartbeats, h.destination)
	if err != nil {
		return err
	}
	defer groupClient.Close()

	// The lease outlives ctx, so that the writes in flight can finish under it.
	leased, endLease := context.WithCancel(context.WithoutCancel(ctx))
	defer endLease()
	keeper := ownership.NewKeeper(leased, groupClient, h.book, h.profile, h.logger)
	h.mu.Lock()
	h.keeper, h.fault = keeper, nil
	h.mu.Unlock()

	working, stopWork := context.WithCancel(keeper.Follower.In(ctx))
	defer stopWork()
	var keeperErr, sourceErr error
	var background sync.WaitGroup
	background.Go(func() {
		defer stopWork()
		keeperErr = keeper.Run(leased)
	})
	background.Go(func() {
		if sourceErr = h.from.refuseIfTooOld(working); sourceErr != nil {
			stopWork()
		}
	})
	h.reporting = h.startReporting(working, &background)
	background.Go(func() { h.watchStatus(working) })
	background.Go(func() {
		leads := func() bool { return keeper.Peek().Slots.Has(ownership.MetadataSlot) }
		reporter.PruneHistory(working, h.book, h.config.historyRetention, leads, h.logger)
	})

	workErr := h.work(working)
	stopWork()
	clean := h.endWorker()
	// The lease is kept until the syncs' rounds have returned, so that no successor's round overlaps one of them.
	for _, s := range h.ending {
		<-s.ended
	}
	endLease()
	background.Wait()

	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), handOverTimeout)
	defer cancel()
	keeper.Leave(leaving, clean)
	if errors.Is(keeperErr, ownership.ErrOtherStore) {
		keeperErr = fmt.Errorf("%w: %w", ErrInvalid, keeperErr)
	}
	return cmp.Or(sourceErr, keeperErr, workErr)
}

// start waits until the mirror is registered, or ctx ends.
func (h *host) start(ctx context.Context) error {
	err := retry.Forever(ctx, func() error { return permanent(h.register(ctx)) }, func(err error) {
		h.logger.Warn("waiting to start", "error", err)
		h.setFault(err)
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// register is one attempt to start.
func (h *host) register(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*cluster.Timeout)
	defer cancel()
	run := control.Run{Order: control.Order{Mirror: h.name, Actor: "host " + defaultActor()}}
	if _, err = h.to.client.DescribeDestination(ctx); err != nil {
		err = fmt.Errorf("reaching the destination: %w", err)
	} else if run.Ledger, err = h.to.ledger(ctx); err == nil {
		_, err = run.Ledger.Definitions.Get(ctx, h.name)
	}
	h.mu.Lock()
	h.storeReached = err == nil
	h.mu.Unlock()
	if err != nil {
		return err
	}
	run.DestinationClusterID, h.book = h.to.id(), ledger.Open(h.to.store, h.to.id()).Book(h.name)
	if h.definition, err = run.Register(ctx, h.from.client); err != nil {
		return err
	}
	// The group's leader needs these two to tell whether this host shares the others' store.
	topics, err := run.Book().Topics.List(ctx)
	if h.profile.HasCopies = ledger.HasCopies(topics); err == nil {
		h.profile.StoreID, err = run.Ledger.StoreID(ctx)
	}
	return err
}

// work follows each new view of the store and the group, until ctx ends.
func (h *host) work(ctx context.Context) error {
	for {
		var termEnded <-chan struct{}
		if h.worker != nil {
			termEnded = h.worker.term.Context.Done()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-h.keeper.Changed:
		case <-termEnded:
		}
		if err := h.follow(ctx, h.keeper.Take()); err != nil {
			return err
		}
	}
}

// follow starts, replaces or updates the worker for a view, and tells the keeper what work has not ended yet.
func (h *host) follow(ctx context.Context, view ownership.View) error {
	// Reading busySince needs no lock here, since only this goroutine writes it.
	h.setBusy(cmp.Or(h.busySince, time.Now()))
	if h.worker != nil && (h.worker.term != view.Term || !view.Term.Held()) {
		h.logger.Warn("the lease ran out, so copying waits until it is back", "error", h.keeper.Fault())
		h.endWorker()
	}
	own := hostoptions.CopyRules{Policy: h.config.policy, PaddingBudget: h.config.topics.PaddingBudget}
	present := own
	if h.worker != nil {
		present = h.worker.rules
	}
	rules := hostoptions.RulesIn(view.Snapshot, present, own)
	if h.worker != nil && rules != present {
		h.logger.Info("taking up the options of the host that syncs the metadata",
			hostoptions.PolicyKey, rules.Policy, hostoptions.PaddingKey, rules.PaddingBudget)
		h.endWorker()
	}
	if h.worker == nil && view.Term != nil && view.Term.Held() {
		worker, err := h.startWorker(view.Term, rules)
		if err != nil {
			return err
		}
		h.mu.Lock()
		h.worker = worker
		h.mu.Unlock()
	}
	var left ownership.Leftover
	if h.worker != nil {
		left.Writes = !h.worker.follow(ctx, view)
	}
	left.Round, left.Overdue = h.lingeringRound(ctx)
	if h.keeper.Settle(view, left); left == (ownership.Leftover{}) {
		h.setBusy(time.Time{})
	}
	return nil
}

// endWorker reports whether every write had finished.
func (h *host) endWorker() (clean bool) {
	if h.worker == nil {
		return true
	}
	clean = h.worker.end()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.worker = nil
	return clean
}

func (h *host) setBusy(since time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.busySince = since
}

func (h *host) setFault(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault = err
}

// startReporting stores the host's status for other processes, until ctx ends.
func (h *host) startReporting(ctx context.Context, running *sync.WaitGroup) *retry.Loop {
	pages := reporter.New(h.book, h.keeper.ID, h.config.sessionTimeout)
	var progress []Progress
	interval := min(h.config.sessionTimeout/10, time.Second)
	return retry.StartLoop(ctx, running, interval, func() time.Duration {
		syncs := h.syncs.Report(time.Now())
		progress = h.progress(progress)
		attempt, cancel := context.WithTimeout(ctx, h.config.sessionTimeout)
		err := pages.Publish(attempt, syncs, progress, h.keeper.Peek().Snapshot)
		if cancel(); err != nil {
			err = fmt.Errorf("storing the host's status: %w", err)
		}
		h.setFault(err)
		return interval
	})
}

// progress lists the host's own partitions in order. It may overwrite spare, which can be nil.
func (h *host) progress(spare []Progress) []Progress {
	h.mu.Lock()
	worker := h.worker
	h.mu.Unlock()
	if worker == nil {
		return nil
	}
	var progress []Progress
	if pool, reuses := worker.pool.(interface{ AppendProgress([]Progress) []Progress }); reuses {
		progress = pool.AppendProgress(spare[:0])
	} else {
		progress = worker.pool.Progress()
	}
	order := func(a, b TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}
	sorted := true
	for i := range progress {
		p := &progress[i]
		p.Fault, p.WaitingFor = status.Clip(p.Fault), status.Clip(p.WaitingFor)
		sorted = sorted && (i == 0 || order(progress[i-1].TopicPartition, p.TopicPartition) < 0)
	}
	// The built-in pool lists them in order, and a user's own need not.
	if !sorted {
		slices.SortFunc(progress, func(a, b Progress) int { return order(a.TopicPartition, b.TopicPartition) })
	}
	return progress
}
