package align

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// Side is a partition on one cluster.
type Side struct {
	Client cluster.Client
	Log    cluster.Log
	// Compacted says that the log may end in a hole. Only a [Refiner] asks.
	Compacted bool
	// smallOnly makes a batch of an unusual size an error, so that the caller can wait for memory and try again.
	smallOnly bool
}

func (s Side) newReader() *batch.Reader {
	if s.smallOnly {
		return batch.NewReader(route.UsualInflatedBytes)
	}
	return batch.NewReader(route.MaxInflatedBytes)
}

// unlessTooLarge drops the error for a batch that is too large to open at all. The copy passed such a batch through unopened, so it
// goes uncompared.
func (s Side) unlessTooLarge(err error) error {
	if errors.Is(err, batch.ErrTooLarge) && !s.smallOnly {
		return nil
	}
	return err
}

// ErrUnsettled means that a log still has writes under way.
var ErrUnsettled = errors.New("the log has writes that are not replicated yet")

// Extent is a log's offsets, or why they are not known.
type Extent struct {
	lifecycle.Range
	Err error
}

// Settled gives the offsets of each log. It gives [ErrUnsettled] for a log whose high watermark has not met its true end.
func Settled(ctx context.Context, client cluster.Client, logs ...cluster.Log) map[lifecycle.TopicPartition]Extent {
	starts, highs, ends := client.Starts(ctx, logs...), client.HighWatermarks(ctx, logs...), client.Ends(ctx, logs...)
	extents := make(map[lifecycle.TopicPartition]Extent, len(logs))
	for tp, end := range ends {
		extent := Extent{lifecycle.Range{From: starts[tp].Offset, To: end.Offset}, cmp.Or(starts[tp].Err, highs[tp].Err, end.Err)}
		if extent.Err == nil && end.Offset != highs[tp].Offset {
			extent.Err = ErrUnsettled
		}
		extents[tp] = extent
	}
	return extents
}

// Visible gives the offsets that consumers see.
func Visible(ctx context.Context, side Side) (lifecycle.Range, error) {
	start := side.Client.Starts(ctx, side.Log)[side.Log.TopicPartition]
	if start.Err != nil {
		return lifecycle.Range{}, start.Err
	}
	high := side.Client.HighWatermarks(ctx, side.Log)[side.Log.TopicPartition]
	return lifecycle.Range{From: start.Offset, To: high.Offset}, high.Err
}

// ErrNothingServed means that a fetch below the log's end gave no batch. A compacted log can end in such a hole, after it has lost
// its tail or when an old broker has cleaned it.
var ErrNothingServed = errors.New("the broker serves nothing")

// NothingServed gives [ErrNothingServed] with the offsets of the fetch.
func NothingServed(offset int64, fetched cluster.Fetched) error {
	return fmt.Errorf("%w at offset %d, though its log goes on to %d", ErrNothingServed, offset, fetched.StableEnd)
}

// EndsInHole reports whether a read failed only because it met the end of a compacted log's records.
// Any other log that serves nothing may just have slow tiered storage, and must be read again.
func EndsInHole(compacted bool, err error) bool { return compacted && errors.Is(err, ErrNothingServed) }

// batchAt gives the batch that holds an offset or, in a compacted log, the next one. It is nil if none is left.
func batchAt(ctx context.Context, side Side, offset int64) (batch.Batch, error) {
	fetched, err := side.Client.Fetch(ctx, cluster.Want{Log: side.Log, Offset: offset, MaxBytes: 1}, cluster.ReadUncommitted)
	if err != nil || len(fetched.Batches) == 0 {
		return nil, err
	}
	b, _, err := batch.Next(fetched.Batches)
	if err != nil {
		return nil, fmt.Errorf("reading the batch at offset %d: %w", offset, err)
	}
	return b, nil
}

// Walk calls visit for each span in a range of a log, as a read_committed consumer sees it, and through any mask. It passes on the range's end.
func Walk(ctx context.Context, side Side, offsets lifecycle.Range, visit func(span route.Span, end int64) error) error {
	masker, mask := route.NewMasker(side.newReader()), side.Client.Mask(side.Log)
	for offset := offsets.From; offset < offsets.To; {
		size := min(max((offsets.To-offset)<<9, 16<<10), 1<<20)
		fetched, err := side.Client.Fetch(ctx, cluster.Want{Log: side.Log, Offset: offset, MaxBytes: int32(size)}, cluster.ReadCommitted)
		if err != nil {
			return err
		}
		spans, err := masker.Scan(offset, fetched, mask)
		if len(fetched.Batches) == 0 && fetched.StableEnd > offset {
			return NothingServed(offset, fetched)
		}
		if len(spans) == 0 && err == nil {
			return fmt.Errorf("offset %d is not readable yet", offset)
		}
		for _, span := range spans {
			if offset = span.To; span.From >= offsets.To {
				break
			}
			if err := visit(span, offsets.To); err != nil {
				return err
			}
		}
		// A bad batch beyond the range is left for the copy to report when it gets there.
		if err != nil && offset < offsets.To {
			return fmt.Errorf("reading the batch at offset %d: %w", offset, err)
		}
	}
	return nil
}

// EachRecord calls visit for each committed record in a range of a log. A record is valid only during the call.
func EachRecord(ctx context.Context, side Side, offsets lifecycle.Range, visit func(batch.Record) error) error {
	reader := side.newReader()
	return Walk(ctx, side, offsets, func(span route.Span, end int64) error {
		return eachIn(reader, span, end, visit)
	})
}

func eachIn(reader *batch.Reader, span route.Span, end int64, visit func(batch.Record) error) error {
	if span.Kind != route.Data {
		return nil
	}
	if err := reader.Reset(span.Batch); err != nil {
		return err
	}
	for record, ok := reader.Next(); ok && record.Offset < end; record, ok = reader.Next() {
		if record.Offset < span.From {
			continue
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return reader.Err()
}
