package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// stuckAfter is how long a wait may last before it counts as a hang. It is far longer than any of the host's own waits.
const stuckAfter = 2 * time.Minute

func (m *Mirror) running() *host {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host
}

// Live is for a liveness probe. It returns an error only if a restart could help: Run is not
// under way, or a pool or synchronizer that was told to stop does not. No outage of a cluster or store counts.
func (m *Mirror) Live() error {
	h := m.running()
	if h == nil {
		return ErrNotRunning
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.busySince.IsZero() && time.Since(h.busySince) > stuckAfter+h.config.sessionTimeout {
		return fmt.Errorf("the host has been waiting since %s for its pool or a synchronizer to stop", h.busySince.Format(time.RFC3339))
	}
	return nil
}

// Ready is for a readiness probe. It returns nil while the host has its lease, and so reaches the
// destination and the store. A dead source, lag and FAILED partitions do not count: alert on those.
func (m *Mirror) Ready() (err error) {
	defer m.config.wording.err(&err)
	h := m.running()
	if h == nil {
		return ErrNotRunning
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.keeper == nil && h.storeReached, h.worker != nil && h.worker.term.Held():
		return nil
	case h.keeper == nil:
		return multierr.Append(errors.New("the host has not reached the destination and the store yet"), h.fault)
	}
	return multierr.Append(errors.New("the host does not have its lease"), h.keeper.Fault())
}

// WaitCaughtUp returns once the copy has reached the ends that the source had when it was called, also
// under load, and so waits for transactions that were open then. It covers the selected topics that no host has
// seen yet, waits for a first topic if there is none, and leaves out paused and stopped ones. It returns a [*Failure] if one is FAILED.
// [Mirror.Run] must be called too, before or after. If that has returned an error, so does WaitCaughtUp.
func (m *Mirror) WaitCaughtUp(ctx context.Context) (err error) {
	defer m.config.wording.err(&err)
	source, destination, err := m.config.connectBoth(m.source, m.destination)
	if err != nil {
		return err
	}
	defer source.close()
	defer destination.close()
	var chosenBy time.Time
	if m.setup.Load().topicsChosen {
		// Only a round of its own tells which topics a replaced sync wants.
		if err := m.awaitRounds(ctx, SyncTopics); err != nil {
			return err
		}
		chosenBy = time.Now()
	}
	var targets cluster.Offsets
	var waiting error
	if err := retry.Forever(ctx, func() (err error) {
		view, fault := m.currentView()
		if failed := cmp.Or(m.runError(), status.Behind(status.Partitions(view.Snapshot, time.Now()), nil)); failed != nil {
			return backoff.Permanent(failed)
		}
		if view.Topics == nil || view.Asked.Before(chosenBy) {
			return errors.New(status.Because("the mirror has not read its state yet", textOf(fault)))
		}
		destinationID, err := destination.clusterID(ctx)
		if err != nil {
			return err
		}
		finder := m.finder(source, destinationID)
		if !chosenBy.IsZero() {
			finder.Rules.Selected = cluster.TopicFilter{}
		}
		targets, err = sourceEnds(ctx, finder, view.Snapshot)
		return err
	}, func(err error) { waiting = err }); err != nil {
		return multierr.Append(waiting, err)
	}
	var recheck status.Recheck
	for {
		if err := m.runError(); err != nil {
			return err
		}
		view, _ := m.currentView()
		partitions := status.Partitions(view.Snapshot, time.Now())
		pause := 20 * time.Millisecond
		if waiting = status.Behind(partitions, targets); waiting == nil {
			// Unlike a look at the view, this costs the destination requests.
			waiting, pause = recheckEnds(ctx, destination.client, &recheck, partitions), 200*time.Millisecond
		}
		if _, failed := errors.AsType[*Failure](waiting); failed || waiting == nil {
			return waiting
		}
		if !retry.Wait(ctx, pause, nil) {
			return multierr.Append(waiting, ctx.Err())
		}
	}
}

// recheckEnds reads the destination's ends afresh, since a host may have last looked at an idle partition some seconds ago.
func recheckEnds(ctx context.Context, destination cluster.Client, recheck *status.Recheck, partitions []status.Partition) error {
	topics := recheck.Topics(partitions)
	if len(topics) == 0 {
		return nil
	}
	metadata, err := destination.Describe(ctx, cluster.OnDestination(topics...)...)
	if err != nil {
		return fmt.Errorf("reaching the destination: %w", err)
	}
	return recheck.Compare(destination.Ends(ctx, metadata.Logs(topics...)...))
}

// WaitSynced returns once the destination has the metadata that the source had when it was called: each kind of sync has had a good
// round since, and its commits are applied. Commits wait for records, so it first does as [Mirror.WaitCaughtUp] does.
// What a sync leaves undone on purpose does not hold it up, and shows in [SyncStatus].Skipped.
func (m *Mirror) WaitSynced(ctx context.Context) (err error) {
	defer m.config.wording.err(&err)
	if err := m.WaitCaughtUp(ctx); err != nil {
		return err
	}
	return m.awaitRounds(ctx)
}

// awaitRounds waits for a good round of some kinds of sync, or with none of all, that begins after the call.
func (m *Mirror) awaitRounds(ctx context.Context, kinds ...SyncKind) error {
	// A barrier starts new rounds on whichever host runs the syncs, and tells them from earlier ones without a clock.
	var barrier int64
	for waiting := ErrNotRunning; ; {
		h := m.running()
		view, _ := m.currentView()
		// A host that has a view has its book and its keeper too.
		if barrier == 0 && view.Topics != nil && h != nil && h == m.running() {
			if barrier, waiting = ownership.Raise(ctx, h.book); waiting != nil {
				barrier = 0
			}
			h.keeper.Refresh()
		}
		if barrier > 0 {
			waiting = view.Unsynced(barrier, kinds...)
		}
		if err := m.runError(); err != nil || waiting == nil {
			return err
		}
		if !retry.Wait(ctx, 20*time.Millisecond, nil) {
			return multierr.Append(waiting, ctx.Err())
		}
	}
}

// sourceEnds gives the high watermarks of the source's topics that the mirror copies, or is about to.
func sourceEnds(ctx context.Context, finder discovery.Finder, state ledger.Snapshot) (cluster.Offsets, error) {
	source, err := finder.Find(ctx, state)
	if err != nil {
		return nil, err
	}
	logs, err := scope.Awaited(state, source)
	ends := finder.Source.HighWatermarks(ctx, logs...)
	for _, end := range ends {
		err = cmp.Or(err, end.Err)
	}
	return ends, err
}
