package align

import (
	"context"
	"errors"
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// ErrNeedsSource means that the destination alone does not show where a copy stands, or that the copy must not go on.
var ErrNeedsSource = errors.New("the partition must be compared with the source first")

// Resume is [Job.Run] with no source, for a host that has the records to write in memory. It stores nothing: the appender says what must be.
func (j Job) Resume(ctx context.Context, stored ledger.Row[ledger.Partition]) (Result, error) {
	record, err := j.landed(ctx, stored.Value)
	if err != nil {
		return Result{}, err
	}
	if record.Deposed(j.Destination.Log) {
		return Result{}, checkLeaders(record, j.Source.Log, j.Destination.Log)
	}
	landed := record
	position, exact := record.Rewind(j.Extent.To)
	if !exact || record.Stop != nil || record.Join != nil || record.Divergence != nil || len(record.ProducerIDs) == 0 || j.Extent.To < record.PadTo {
		return Result{}, ErrNeedsSource
	}
	if len(record.Segments) < len(landed.Segments) && !landed.Segments.Open() {
		// The segments beyond the log's end describe a batch that may still land.
		record.Supersede(landed.Segments, j.Extent.To)
	}
	anchored := record
	anchored.KeepAnchorOf(landed)
	end, err := readTail(ctx, j.Destination, j.Extent, anchored)
	if err != nil {
		return Result{}, fmt.Errorf("reading the destination's tail: %w", err)
	}
	if end.mirroredEnd(anchored, j.Extent.To) != j.Extent.To {
		return Result{}, ErrNeedsSource
	}
	record.CloseMap(ledger.Point{Source: position, Destination: j.Extent.To})
	producer, err := j.producer(ctx, &record, end.last)
	if err != nil {
		return Result{}, err
	}
	resumed := &appender.Appender{Record: record, Unstored: true, Cursor: route.Cursor{Source: position, Destination: j.Extent.To}, Producer: producer}
	if end.data != nil {
		resumed.DataEnd = end.data.LastOffset() + 1
	}
	return Result{Appender: resumed, Version: stored.Version}, j.checkEnd(ctx)
}

// belowOmitted lowers a join's fork to the first record that a cut has passed over, if its transaction turned out to be committed.
// Most were open when the source died and are aborted by now, so that the logs agree after all.
func (j Job) belowOmitted(ctx context.Context, record ledger.Partition, fork ledger.Point, source lifecycle.Range) (ledger.Point, error) {
	offset, found, err := firstRecordIn(ctx, j.Source, record.Omitted, lifecycle.Range{From: source.From, To: min(source.To, fork.Source)})
	if found {
		fork.Source = offset
		fork.Destination, _ = record.Segments.Translate(offset)
	}
	if err == nil {
		offset, found, err = firstRecordIn(ctx, j.Destination, record.SourceOmitted, lifecycle.Range{From: j.Extent.From, To: fork.Destination})
	}
	if err != nil {
		return fork, fmt.Errorf("reading the offsets that the stop's cut passed over: %w", err)
	}
	if found {
		fork.Destination = offset
		fork.Source, _ = record.Segments.Position(offset)
	}
	return fork, nil
}

func firstRecordIn(ctx context.Context, side Side, ranges []lifecycle.Range, within lifecycle.Range) (offset int64, found bool, _ error) {
	for _, r := range ranges {
		err := EachRecord(ctx, side, r.Within(within), func(record batch.Record) error {
			offset = record.Offset
			return errFound
		})
		if errors.Is(err, errFound) {
			return offset, true, nil
		} else if err != nil {
			return 0, false, err
		}
	}
	return 0, false, nil
}
