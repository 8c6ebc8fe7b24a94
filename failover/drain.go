package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const drainPoll = 100 * time.Millisecond

// ends holds where each of the source's logs ends.
type ends map[lifecycle.TopicPartition]int64

// drain waits until the copy has reached the source's ends, and those have stood still for the quiet period.
func (p *promotion) drain(ctx context.Context) (ends, error) {
	var still ends
	var since time.Time
	var waiting error
	tellBacklog := p.Countdown("copying the source's last offsets")
	for {
		now, err := p.drained(ctx)
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, lifecycle.ErrIllegalTransition):
			return nil, err
		case err != nil:
			still, waiting = nil, err
		case still == nil || !maps.Equal(now, still):
			still, since, waiting = now, time.Now(), fmt.Errorf("the source has not gone %v without a write: stop its producers", p.Quiet)
		case time.Since(since) >= p.Quiet:
			return still, nil
		}
		switch behind, _ := errors.AsType[backlog](err); {
		case behind.offsets > 0:
			tellBacklog(behind.offsets)
		case err != nil:
			p.Waiting(err)
		default:
			p.Tell("seconds without a write on the source", int64(time.Since(since).Seconds()), int64(math.Ceil(p.Quiet.Seconds())))
		}
		if !retry.Wait(ctx, drainPoll, nil) {
			return nil, multierr.Append(waiting, ctx.Err())
		}
	}
}

// backlog is the error of the first partition that is not drained, with the number of offsets that all partitions lack.
type backlog struct {
	error
	offsets int64
}

// drained gives the source's ends if the copy has reached them and no transaction is open, and else says what is missing.
func (p *promotion) drained(ctx context.Context) (ends, error) {
	logs, err := p.sourceLogs(ctx)
	if err != nil {
		return nil, err
	}
	// Transactions are checked before the ends are read, so that the ends include the marker of one that has just ended.
	if err := p.openTransactions(ctx); err != nil {
		return nil, err
	}
	destination, err := p.describe(ctx, p.Client)
	if err != nil {
		return nil, err
	}
	copies := destination.Logs(slices.Collect(maps.Keys(destination.Topics))...)
	from, to := p.sourceEnds(ctx, logs), p.Client.HighWatermarks(ctx, copies...)
	if err := p.refresh(ctx); err != nil {
		return nil, err
	}
	for _, name := range p.pending {
		if state := p.snapshot.Topics[name].Value.State; state != lifecycle.Mirroring {
			return nil, fmt.Errorf("%w: someone has made topic %s %s meanwhile", lifecycle.ErrIllegalTransition, name, state)
		}
	}
	if err := control.Failures(p.snapshot, p.pending); err != nil {
		return nil, err
	}
	return caughtUp(p.snapshot, p.snapshot.Reported(time.Now()), logs, from, to)
}

// caughtUp gives the source's ends (from) if each copy's high watermark (to) stands for exactly that offset.
func caughtUp(snapshot ledger.Snapshot, reported reports, logs []cluster.Log, from, to cluster.Offsets) (ends, error) {
	reached := make(ends, len(logs))
	var behind backlog
	for _, log := range logs {
		tp := log.TopicPartition
		copied, exists := to[tp]
		if err := cmp.Or(from[tp].Err, copied.Err); err != nil {
			return nil, fmt.Errorf("partition %s: %w", tp, err)
		}
		// The host must report the same end, since a foreign write could make an end look right with a record missing.
		record, host := snapshot.Partition(tp), reported[tp]
		vouched := host.Current && host.State == lifecycle.Mirroring && host.Destination.Known() && host.Destination.Offset == copied.Offset
		position := record.Value.Mirrored(copied.Offset).Source
		if vouched && record.Value.Segments.Open() {
			// The stored map lags behind the log until its next checkpoint, so only the host knows the position.
			position = host.Position
		}
		behind.offsets += max(0, from[tp].Offset-position)
		if behind.error == nil && (!exists || !record.Exists() || !vouched || position != from[tp].Offset) {
			behind.error = fmt.Errorf("partition %s is copied up to offset %d and the source ends at %d (%s)", tp, position, from[tp].Offset,
				cmp.Or(host.Fault, host.WaitingFor, "a producer is still writing, a transaction is open, or the copy is behind: stop the source's producers, and allow more time"))
		}
		reached[tp] = from[tp].Offset
	}
	if behind.error != nil {
		return nil, behind
	}
	return reached, nil
}

// syncLastTime waits until each kind of sync has succeeded in a round that began after the copy had drained.
func (p *promotion) syncLastTime(ctx context.Context) error {
	barrier, _, err := p.Barrier(ctx)
	if err != nil {
		return err
	}
	if _, err := p.Await(ctx, func(snapshot ledger.Snapshot) error {
		if snapshot.OnlyWaits(barrier, lifecycle.SyncGroups) && p.groupsInStep(ctx) {
			return nil
		}
		return snapshot.Unsynced(barrier)
	}); err != nil {
		return err
	}
	// The promotion keeps to its own snapshot, which has watched the hosts for longer and so knows better which are alive.
	return p.refresh(ctx)
}

// groupsInStep reports whether no commit in the promoted topics waits for its outputs. Those in other topics need not hold the promotion up.
func (p *promotion) groupsInStep(ctx context.Context) bool {
	memory, err := p.Book().Groups.List(ctx)
	for name, row := range memory {
		if lists.Has(p.pending, ledger.TopicOf(name)) && len(row.Value.Latest) > 0 {
			return false
		}
	}
	return err == nil
}
