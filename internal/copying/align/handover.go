package align

import (
	"context"
	"errors"
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// HandOver is [Job.Run] for an ordinary producer that has not written to the log yet. It makes the same checks. Such a producer
// cannot pad, so its copy closes every gap, and the result has no lead-in.
func (j Job) HandOver(ctx context.Context, stored ledger.Row[ledger.Partition], to ledger.Producer) (Result, error) {
	j.Translated = true
	record, err := j.landed(ctx, stored.Value)
	if err != nil {
		return Result{}, err
	}
	if record.FillTo > 0 || record.Tombstones.Stage != "" || j.Extent.To < record.PadTo {
		return Result{}, failure.NeedsBuiltInPool(j.Destination.Log.TopicPartition, "the built-in pool has begun to fill a gap in it, and has not finished")
	}
	fresh := len(record.ProducerIDs) == 0 && record.Join == nil && record.Divergence == nil
	if divergence := record.Divergence; divergence != nil && divergence.Policy == lifecycle.Append {
		if record, err = j.keepStranded(ctx, record); err != nil {
			return Result{}, err
		}
	}
	found, err := j.inspect(ctx, record)
	if err != nil {
		return Result{}, err
	}
	known, err := j.Destination.Client.Producers(ctx, j.Destination.Log)
	if err != nil {
		return Result{}, fmt.Errorf("reading the destination's producer state: %w", err)
	}
	if _, used := known[to.ID]; used {
		return Result{}, errors.New("the producer has written to this partition before: resume with a new one")
	}
	if err := j.checkEnd(ctx); err != nil {
		return Result{}, err
	}
	a := j.handedOver(found, fresh, to)
	record, pages := a.ToStore()
	version, err := j.Store(ctx, stored.Version, record, pages...)
	return Result{Appender: a, Version: version, SourceEnd: found.source.To}, err
}

// handedOver gives the record and the cursor with which the producer begins.
func (j Job) handedOver(found inspection, fresh bool, to ledger.Producer) *appender.Appender {
	record, at := found.record, route.Cursor{Source: found.position, Destination: j.Extent.To}
	record.MeetLeaders(j.Destination.Log.Epoch, ledger.EpochStart{Epoch: j.Source.Log.Epoch, Offset: at.Source}, j.Compacted)
	if at.Source < j.Start {
		record.LeaveOut(j.Start)
	}
	if start := max(found.source.From, j.Start); at.Source < start {
		record.SkipToSourceStart(lifecycle.Range{From: at.Source, To: start}, fresh, false)
		record.EnterSourceEpoch(batch.NoEpoch, at.Source)
		at.Source = start
	}
	if fresh {
		record.SeeOrigin(j.Source.Log.Epoch, found.source.To)
	}
	record.CloseMap(ledger.Point(at))
	checkpoint := ledger.Checkpoint{End: at.Destination}
	if found.tail.data != nil {
		checkpoint.DataEnd = found.tail.data.LastOffset() + 1
	}
	record.HandOver(to, checkpoint)
	return &appender.Appender{Record: record, Cursor: at}
}

// LeadingGaps gives the spans at the start of a range that have no record to copy. A consumer shows nothing of those.
func LeadingGaps(ctx context.Context, side Side, offsets lifecycle.Range) (gaps []route.Span, err error) {
	// It bounds one call. The next goes on from there.
	const mostGaps = 1000
	reader := side.newReader()
	err = Walk(ctx, side, offsets, func(span route.Span, end int64) error {
		if err := eachIn(reader, span, end, func(batch.Record) error { return errFound }); err != nil {
			return err
		}
		span.To, span.Batch = min(span.To, end), nil
		if gaps = append(gaps, span); len(gaps) == mostGaps {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) || errors.Is(err, batch.ErrTooLarge) || EndsInHole(side.Compacted, err) {
		return gaps, nil
	}
	return gaps, err
}

// HasHole reports whether compaction has removed a record from a range of a log, or from a batch that reaches into it.
func HasHole(ctx context.Context, side Side, offsets lifecycle.Range) (bool, error) {
	side.Client.Masks = nil
	err := Walk(ctx, side, offsets, func(span route.Span, _ int64) error {
		if b := span.Batch; span.Kind == route.Hole || span.Kind == route.Data && b.Magic() == 2 && int64(b.Count()) <= b.LastOffset()-b.BaseOffset() {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
