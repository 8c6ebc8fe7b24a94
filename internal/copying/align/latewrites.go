package align

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// The checks in this file find out what late writes have done. They read only the destination, so they work even where the source
// has compacted away the records to compare with.

// Landed is for a record with several attempts at one batch (see [ledger.Superseded]). It gives the record with the offset map of
// the attempt that the settled log has taken. While the log has taken none, it keeps them all.
func Landed(ctx context.Context, destination Side, extent lifecycle.Range, record ledger.Partition) (ledger.Partition, error) {
	if len(record.Superseded) == 0 || record.Superseded[0].At == extent.To {
		return record, nil
	}
	if at := record.Superseded[0].At; extent.Contains(at) {
		b, err := batchAt(ctx, destination, at)
		if b == nil {
			return record, fmt.Errorf("reading which batch the destination took at offset %d: %w", at, cmp.Or(err, ErrNothingServed))
		}
		if !b.IsControl() && b.BaseOffset() == at && b.LastOffset()+1 == extent.To {
			return appender.Landed(record, b), nil
		}
	}
	// The log has lost its tail, or has gone on under the stored map.
	record.ForgetAttempts()
	return record, nil
}

// checkSequence finds a late write at the log's end whose sequence does not follow the batch before it. A broker takes such a batch
// only if it has forgotten the producer.
func (j Job) checkSequence(ctx context.Context, record ledger.Partition) error {
	last, found, err := j.headerBefore(ctx, j.Extent.To)
	kept := slices.ContainsFunc(record.Stranded, func(r lifecycle.Range) bool { return r.Contains(last.offsets.From) })
	if !found || kept || last.control || last.sequence == 0 || !slices.Contains(record.ProducerIDs, last.producerID) {
		return err
	}
	before, found, err := j.headerBefore(ctx, last.offsets.From)
	if !found || last.follows(before) {
		return err
	}
	fork := record.Mirrored(last.offsets.From)
	what := fmt.Sprintf("a batch that the mirror sent for other offsets has landed at %s on the destination", last.offsets)
	return &Diverged{Divergence: ledger.Divergence{Fork: fork}, Failure: failure.Diverged(j.Source.Log.TopicPartition, fork.Source, what)}
}

// follows reports whether a batch with a sequence above 0 can have been meant to come straight after another.
// A marker has no sequence, and so proves nothing.
func (h header) follows(before header) bool {
	sameProducer := before.producerID == h.producerID && before.epoch == h.epoch
	return before.control || sameProducer && appender.NextSequence(before.sequence, before.offsets.Len()) == h.sequence
}

// headerBefore gives the destination's batch that ends just below an offset, unless it has been trimmed or cleaned.
func (j Job) headerBefore(ctx context.Context, offset int64) (_ header, found bool, _ error) {
	if offset <= j.Extent.From {
		return header{}, false, nil
	}
	h, err := headerAt(ctx, j.Destination, offset-1)
	return h, h.offsets.To == offset, err
}

// QuietPeriod is how long a log's end must stand still after a write whose outcome is unknown.
// A broker that wakes from a pause serves that late write and the next request for the log's end at
// the same moment, so one reading proves nothing. A marker has no sequence number, so the broker
// would not drop it as a duplicate if it were sent again.
const QuietPeriod = 300 * time.Millisecond

// Quiet watches one log's end until a late write is unlikely to move it. The zero value has seen nothing.
type Quiet struct {
	end   int64
	since time.Time
}

// Observe takes a reading of the log's end, and reports whether the end has stood still for [QuietPeriod].
// Any other end, higher or lower, starts the period again.
func (q *Quiet) Observe(end int64, now time.Time) bool {
	if q.since.IsZero() || q.end != end {
		*q = Quiet{end: end, since: now}
	}
	return now.Sub(q.since) >= QuietPeriod
}
