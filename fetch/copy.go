package fetch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Copy is one partition of a pool that writes with an ordinary producer. Such a producer cannot choose offsets, so each gap in the
// source's log shifts the copy. The shift is stored before the write that makes it, and so the end of the destination's log tells
// where the copy stands, whenever its host ends.
//
// Call Resume, and then Write in a loop, from one goroutine. After an error of either, wait a moment and begin again with
// Resume, a new producer and a new consumer. That holds for a FAILED partition too, which goes on once its cause is mended.
type Copy struct {
	// This keeps the type from being comparable, which would be a promise.
	_ [0]func()

	tracker *Tracker
	task    Task
	// session is nil before Resume, and after an error.
	session *session
	// unstored is a divergence that a write has found, until the store has it.
	unstored *misplacement

	mu       sync.Mutex
	progress lifecycle.Progress
	// failedAt is the position at which a write has failed for good, or -1. A good Resume does not show that this is mended.
	failedAt int64
}

// Resume checks the two logs against each other, and gives the source offset from which to consume, with read_committed.
//
// The producer is a client of the destination that has not written to the partition before, and that serves only this copy.
// It must be idempotent, as is the default, and have [kgo.ManualPartitioner] and [kgo.StopProducerOnDataLossDetected].
// The caller closes it.
func (c *Copy) Resume(ctx context.Context, producer *kgo.Client) (offset int64, err error) {
	ctx = ledger.FollowingAs(ctx, c.tracker.ctx)
	if c.session, err = c.resume(ctx, producer); err != nil {
		return 0, c.fail(ctx, err, -1)
	}
	c.publish()
	return c.session.cursor().Source, nil
}

// Write takes the next records that the consumer has given, all of them and unchanged. It applies the task's mask, stores any gaps,
// asks [Config.Held], produces, and checks where each record has landed. Call it about once a second even with no records:
// it then reads both logs' ends, which keeps the lag known, and passes over markers and aborted records.
//
// If ctx ends, Write still waits for the answer to what it has sent. It gives up after 30 seconds, or when the
// tracker's context ends, and then closes the producer so that nothing is sent again.
func (c *Copy) Write(ctx context.Context, consumed []*kgo.Record) error {
	s := c.session
	if s == nil {
		return errors.New("fetch: Write needs a Resume first, and another after each error")
	}
	ctx = ledger.FollowingAs(ctx, c.tracker.ctx)
	if err := s.write(ctx, consumed); err != nil {
		c.session = nil
		if found, misplaced := errors.AsType[*misplacement](err); misplaced {
			c.unstored = found
			// If this fails, the next Resume tries again and says why.
			_ = c.storeMisplacement(c.tracker.ctx)
		}
		return c.fail(ctx, err, s.cursor().Source)
	}
	c.publish()
	return nil
}

// Progress is the partition's entry for [Pool.Progress]. Any goroutine may call it, at any time.
// It has only the faults of Resume and Write. The pool adds its own, such as a consumer's, with [lifecycle.Progress.SetFault].
func (c *Copy) Progress() lifecycle.Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	progress, now := c.progress, time.Now()
	progress.Source, progress.Destination = partition.Aged(progress.Source, now), partition.Aged(progress.Destination, now)
	return progress
}

// publish shows how the session stands.
func (c *Copy) publish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, p := c.session, &c.progress
	p.Source, p.Destination, p.Position, p.Undecided = s.source, s.destination, s.cursor().Source, s.undecided
	if p.WholeAsOf, p.HeldBackBy = s.wholeAsOf, ""; p.Undecided.Len() > 0 && p.Position >= p.Undecided.From {
		p.HeldBackBy = lifecycle.ByOpenTransaction
	}
	if p.Failure == nil || p.Position > c.failedAt || p.Position >= p.Source.Offset {
		p.State, p.Failure, p.RetryAttempt = lifecycle.Mirroring, nil, 0
		p.SetFault(nil)
	}
}

// fail shows an error in the progress, and gives it as the user is to see it.
func (c *Copy) fail(ctx context.Context, err error, position int64) error {
	err = partition.Explain(c.task.TopicPartition, lifecycle.None, err)
	if ctx.Err() == nil {
		c.tracker.config.Observer.faulted(c.task.TopicPartition)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.progress
	p.Source.Stale, p.Destination.Stale, p.HeldBackBy = !p.Source.At.IsZero(), !p.Destination.At.IsZero(), ""
	p.RetryAttempt++
	if found, failed := errors.AsType[*lifecycle.Failure](err); failed {
		p.State, p.Failure, c.failedAt = lifecycle.Failed, found, position
		p.SetFault(nil)
	} else if p.Failure == nil {
		p.State = lifecycle.LogAlignment
		p.SetFault(err)
	}
	return err
}
