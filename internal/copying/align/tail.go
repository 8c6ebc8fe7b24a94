package align

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// maxWindow bounds the offsets that one step of reading backwards covers.
const maxWindow = 1 << 14

// mostDisplaced is far more batches than are ever in flight. If more disagree with the anchor, it is the anchor that is out of date.
const mostDisplaced = 2048

// tail is the end of the destination's log. Only the mirror's last writes can have landed in the wrong place unnoticed, so the tail
// reaches back over the last data batch, and any that disagree with the record's anchor, to the end of the one before. "Ours" means written by the mirror.
type tail struct {
	// from is where the tail starts: below it the log is known to be right.
	from int64
	// data is our last data batch, if the log still has it.
	data batch.Batch
	// markers lists the offsets that our markers take.
	markers []lifecycle.Range
	// foreign is the offsets from the first to the last batch of another producer.
	foreign lifecycle.Range
	// displaced is the lowest of our batches that disagrees with the record's anchor, or whose timestamps were replaced since.
	displaced lifecycle.Range
	// last is the header of our last batch of either kind, and beforeLast that of the one before.
	last, beforeLast header
}

// mirroredEnd gives the destination offset up to which a log that ends in this tail, at end, is a copy of the source.
func (t tail) mirroredEnd(record ledger.Partition, end int64) int64 {
	switch {
	case t.foreign.Len() > 0 && (t.displaced.Len() == 0 || t.foreign.From < t.displaced.From):
		return t.foreign.From
	case t.displaced.Len() > 0:
		return max(t.from, min(record.Anchor.Offset, t.displaced.From))
	case t.misplacedFence(record):
		// The marker took an offset at which the source may have a record.
		return t.last.offsets.From
	}
	return end
}

// misplacedFence reports whether the log ends in the marker that raised the producer epoch, and a late write has pushed that marker
// beyond the gap it was meant for.
func (t tail) misplacedFence(record ledger.Partition) bool {
	raised := t.last.control && t.last.epoch == record.ProducerEpoch && t.beforeLast.offsets.Len() > 0 && t.beforeLast.epoch < t.last.epoch
	return raised && record.FenceBelow > 0 && t.last.offsets.From >= record.FenceBelow
}

// header is what an alignment needs of a batch. Its epoch is the producer's.
type header struct {
	offsets            lifecycle.Range
	control, restamped bool
	producerID         int64
	epoch              int16
	sequence           int32
	leaderEpoch        int32
}

func headerOf(b batch.Batch) header {
	return header{
		offsets: lifecycle.Range{From: b.BaseOffset(), To: b.LastOffset() + 1}, control: b.IsControl(), restamped: b.HasLogAppendTime(),
		producerID: b.ProducerID(), epoch: b.ProducerEpoch(), sequence: b.BaseSequence(), leaderEpoch: b.LeaderEpoch(),
	}
}

// headerAt gives the header of [batchAt]'s batch. If the log has none left, its offsets lie beyond all others.
func headerAt(ctx context.Context, side Side, offset int64) (header, error) {
	b, err := batchAt(ctx, side, offset)
	if b == nil {
		return header{offsets: lifecycle.Range{From: math.MaxInt64, To: math.MaxInt64}}, err
	}
	return headerOf(b), nil
}

// tailReader builds a tail from headers that come in falling order.
type tailReader struct {
	tail
	ours             []int64
	anchor           *ledger.Anchor
	displacedBatches int
	// alignedEpoch is the destination's leader epoch at the last alignment.
	alignedEpoch int32
	// dataAt is the base offset of our last data batch, or -1.
	dataAt int64
}

// add takes the header of the next lower batch, and reports whether the tail is complete.
func (r *tailReader) add(h header) bool {
	found := ledger.Anchor{Producer: ledger.Producer{ID: h.producerID, Epoch: h.epoch}, Sequence: h.sequence, Offset: h.offsets.From}
	// A broker that has lost its tail and leads again may have forgotten the producer, and then takes the batches in flight too low.
	tooLow := h.leaderEpoch > r.alignedEpoch && r.anchor.Undercuts(found)
	displaced := !h.control && (tooLow || r.anchor.Covers(found) && (h.restamped || !r.anchor.Agrees(found)))
	if displaced {
		if r.displaced, r.displacedBatches = h.offsets, r.displacedBatches+1; r.displacedBatches > mostDisplaced {
			r.displaced, r.anchor, displaced = lifecycle.Range{}, nil, false
		}
	}
	switch {
	case !slices.Contains(r.ours, h.producerID):
		r.foreign = lifecycle.Range{From: h.offsets.From, To: max(r.foreign.To, h.offsets.To)}
		return false
	case displaced && r.dataAt >= 0:
	case !h.control && r.dataAt >= 0:
		r.from = h.offsets.To
		return true
	case !h.control:
		r.dataAt = h.offsets.From
	case len(r.markers) > 0 && r.markers[len(r.markers)-1].From == h.offsets.To:
		r.markers[len(r.markers)-1].From = h.offsets.From
	default:
		r.markers = append(r.markers, h.offsets)
	}
	if r.last.offsets.Len() == 0 {
		r.last = h
	} else if r.beforeLast.offsets.Len() == 0 {
		r.beforeLast = h
	}
	return false
}

// readTail reads backwards in growing windows, since a log can only be fetched forwards.
func readTail(ctx context.Context, side Side, extent lifecycle.Range, record ledger.Partition) (tail, error) {
	r := tailReader{tail: tail{from: max(extent.From, record.Checkpoint.End)}, ours: record.ProducerIDs, anchor: record.Anchor, alignedEpoch: record.DestinationEpoch, dataAt: -1}
	for end, window := extent.To, int64(1); end > r.from; window = min(window*4, maxWindow) {
		start := max(r.from, end-window)
		headers, err := readHeaders(ctx, side, lifecycle.Range{From: start, To: end}, record.OneLeader != nil)
		if err != nil {
			return tail{}, err
		}
		end = start
		for _, h := range slices.Backward(headers) {
			if r.add(h) {
				break
			}
			end = min(end, h.offsets.From)
		}
	}
	if r.displaced.Len() > 0 && r.displaced.From <= extent.From && r.anchor.Offset < extent.From {
		// A host of the first release keeps the anchor when it starts an emptied log again at sequence 0.
		r.displaced = lifecycle.Range{}
	}
	if r.dataAt < 0 && record.Checkpoint.DataEnd > extent.From {
		r.dataAt = record.Checkpoint.DataEnd - 1
	}
	if r.dataAt < 0 {
		return r.tail, nil
	}
	offset := max(r.dataAt, extent.From)
	b, err := batchAt(ctx, side, offset)
	if b == nil {
		return tail{}, cmp.Or(err, fmt.Errorf("reading the batch at offset %d: %w", offset, batch.ErrTruncated))
	}
	// The cleaner may have removed the batch, and then the fetch gives a later one.
	if !b.IsControl() && b.BaseOffset() <= offset {
		r.data = b
	}
	return r.tail, nil
}

// readHeaders gives the batches that start below the window's end and reach into it. A compacted log that has lost its tail can end in a hole.
func readHeaders(ctx context.Context, side Side, window lifecycle.Range, compacted bool) ([]header, error) {
	var headers []header
	for offset := window.From; offset < window.To; {
		want := cluster.Want{Log: side.Log, Offset: offset, MaxBytes: int32(max(window.Len()*cluster.MarkerBytes, 16<<10))}
		fetched, err := side.Client.Fetch(ctx, want, cluster.ReadUncommitted)
		if err != nil {
			return nil, err
		}
		for rest := fetched.Batches; offset < window.To; {
			var b batch.Batch
			if b, rest, err = batch.Next(rest); errors.Is(err, batch.ErrTruncated) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("reading the batch at offset %d: %w", offset, err)
			}
			if b.BaseOffset() < window.To && b.LastOffset() >= offset {
				headers = append(headers, headerOf(b))
			}
			offset = max(offset, b.LastOffset()+1)
		}
		if compacted && len(fetched.Batches) == 0 && fetched.HighWatermark >= window.To {
			break
		}
		if offset == want.Offset {
			return nil, fmt.Errorf("the broker has nothing to read at offset %d yet", offset)
		}
	}
	return headers, nil
}
