// Package sample looks at a source log through a few small fetches.
//
// [Gaps] estimates the padding that the log will need, and an [Inspector] finds sampled records that a destination would refuse.
package sample

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// A range of offsets is cut into this many equal parts, and one fetch of fetchBytes at the start of each stands for the whole part.
const parts, fetchBytes = 32, 32 << 10

// Estimate is the gaps in a range of a log.
type Estimate struct {
	// Holes counts the offsets that compaction has emptied, and Transactional those of markers and aborted records.
	Holes, Transactional int64
	// Gaps counts the runs of such offsets. Each run costs the copy round trips of its own.
	Gaps int64
	// Oldest and Newest are the extremes of the timestamps seen, or zero.
	Oldest, Newest time.Time
}

// Holes estimates the offsets that compaction has emptied, in each of the logs. It gives 0
// for a log that has at most minOffsets offsets, or that cannot be read in good time.
func Holes(ctx context.Context, client cluster.Client, logs []cluster.Log, minOffsets int64) []int64 {
	ctx, cancel := context.WithTimeout(ctx, 2*cluster.Timeout)
	defer cancel()
	starts, ends := client.Starts(ctx, logs...), client.HighWatermarks(ctx, logs...)
	return parallel.Map(logs, func(log cluster.Log) int64 {
		start, end := starts[log.TopicPartition], ends[log.TopicPartition]
		if start.Err == nil && end.Err == nil && end.Offset-start.Offset > minOffsets {
			if estimate, err := Gaps(ctx, client, log, lifecycle.Range{From: start.Offset, To: end.Offset}, nil); err == nil {
				return estimate.Holes
			}
		}
		return 0
	})
}

// Gaps reads the start of each part of a range. A short range is read whole, and its figures are exact.
// Inspect, which may be nil, is shown each sample. With [ErrNothingServed] the estimate
// takes the rest of the range for a hole, which is right if the log is compacted.
func Gaps(ctx context.Context, client cluster.Client, log cluster.Log, extent lifecycle.Range, inspect func([]route.Span)) (Estimate, error) {
	var total Estimate
	err := total.sample(ctx, client, log, extent, parts, func(_ lifecycle.Range, spans []route.Span) {
		if inspect != nil {
			inspect(spans)
		}
	})
	return total, err
}

// sample adds up the gaps of a range in some number of parts, and shows visit each part with the spans at its start.
func (e *Estimate) sample(ctx context.Context, client cluster.Client, log cluster.Log, extent lifecycle.Range, parts int64,
	visit func(part lifecycle.Range, spans []route.Span),
) error {
	width := extent.Len()/parts + 1
	for from := extent.From; from < extent.To; {
		fetched, err := Fetch(ctx, client, cluster.Want{Log: log, Offset: from, MaxBytes: fetchBytes})
		var spans []route.Span
		if err == nil {
			spans, err = route.Scan(from, fetched)
		}
		if err == nil && len(spans) == 0 && !atEnd(from, fetched) {
			err = fmt.Errorf("at offset %d of %s %w", from, log.TopicPartition, ErrNothingServed)
		}
		switch {
		case errors.Is(err, ErrNothingServed):
			e.Holes, e.Gaps = e.Holes+extent.To-from, e.Gaps+1
			return err
		case err != nil:
			return err
		case len(spans) == 0:
			if from < fetched.HighWatermark {
				// The rest lies behind an open transaction, which will end with a marker.
				e.Transactional, e.Gaps = max(e.Transactional, 1), max(e.Gaps, 1)
			}
			return nil
		}
		part := lifecycle.Range{From: from, To: min(max(from+width, spans[len(spans)-1].To), extent.To)}
		e.add(part, spans)
		visit(part, spans)
		from = part.To
	}
	return nil
}

// add takes the spans at the start of a part to stand for all of it.
func (e *Estimate) add(part lifecycle.Range, spans []route.Span) {
	var seen, holes, transactional, gaps float64
	markerToCome := false
	for _, span := range spans {
		offsets := float64(lifecycle.Range{From: span.From, To: min(span.To, part.To)}.Len())
		if seen += offsets; offsets == 0 {
			break
		}
		switch b := span.Batch; span.Kind {
		case route.Hole:
			holes, gaps = holes+offsets, gaps+1
		case route.Transactional:
			transactional, gaps = transactional+offsets, gaps+1
		default:
			e.see(b.MaxTimestamp())
			if markerToCome = markerToCome || b.IsTransactional(); b.Magic() == 2 {
				missing := holesIn(b, lifecycle.Range{From: span.From, To: min(span.To, part.To)})
				holes, gaps = holes+missing, gaps+min(missing, offsets-missing)
			}
		}
	}
	// A transaction longer than a fetch shows no marker in the sample. It will have one, so the estimate must not say that none is needed.
	if markerToCome && e.Transactional == 0 && transactional == 0 {
		e.Transactional, e.Gaps = 1, e.Gaps+1
	}
	scale := float64(part.Len()) / max(seen, 1)
	e.Holes += int64(holes*scale + 0.5)
	e.Transactional += int64(transactional*scale + 0.5)
	e.Gaps += int64(gaps*scale + 0.5)
}

// holesIn counts the holes among some of a batch's offsets. If the batch cannot be opened, they are taken to be spread evenly.
func holesIn(b batch.Batch, offsets lifecycle.Range) float64 {
	all := b.LastOffset() - b.BaseOffset() + 1
	evenly := float64(offsets.Len()) * (1 - float64(b.Count())/float64(all))
	reader := batch.NewReader(route.UsualInflatedBytes)
	if evenly == 0 || offsets.Len() == all || reader.Reset(b) != nil {
		return evenly
	}
	holes := offsets.Len()
	for record, ok := reader.Next(); ok; record, ok = reader.Next() {
		if offsets.Contains(record.Offset) {
			holes--
		}
	}
	return float64(holes)
}

func (e *Estimate) see(timestamp int64) {
	if timestamp <= 0 {
		return
	}
	at := time.UnixMilli(timestamp)
	if e.Oldest.IsZero() || at.Before(e.Oldest) {
		e.Oldest = at
	}
	if at.After(e.Newest) {
		e.Newest = at
	}
}

// patience is how long a broker may serve nothing where it has records. A read from tiered storage
// that takes too long gets an empty reply, and a later one often finds the segment at hand.
const patience = 4 * time.Second

// ErrNothingServed means that a broker keeps answering with no records at an offset below the end of its log.
var ErrNothingServed = errors.New("the broker serves no records, as when a read from tiered storage is slow")

// Fetch reads committed batches, and never takes an empty reply for the end of the log. The client itself waits for a quota.
// The result has no batches only at that end, or at an open transaction.
func Fetch(ctx context.Context, client cluster.Client, want cluster.Want) (fetched cluster.Fetched, err error) {
	giveUp := time.Now().Add(patience)
	err = retry.Forever(ctx, func() (err error) {
		fetched, err = client.Fetch(ctx, want, cluster.ReadCommitted)
		switch {
		case err != nil:
			return backoff.Permanent(err)
		case len(fetched.Batches) > 0 || atEnd(want.Offset, fetched):
			return nil
		case time.Now().After(giveUp):
			return backoff.Permanent(fmt.Errorf("at offset %d of %s %w", want.Offset, want.TopicPartition, ErrNothingServed))
		}
		return ErrNothingServed
	}, nil)
	return fetched, err
}

// atEnd reports whether the reply shows that nothing is committed from the offset on. An end that the broker does not tell is -1.
func atEnd(offset int64, fetched cluster.Fetched) bool {
	return 0 <= fetched.StableEnd && fetched.StableEnd <= offset || 0 <= fetched.HighWatermark && fetched.HighWatermark <= offset
}
