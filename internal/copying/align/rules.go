package align

import (
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// fillStride is how much filler is written between two trims: about 30 MB.
const fillStride = 50_000_000

// Diverged is the error for a destination that holds what the source does not.
type Diverged struct {
	ledger.Divergence
	Failure *lifecycle.Failure
	// unplaced says that the divergence is doubtful only because the offset map does not give the fork's destination offset.
	unplaced bool
}

func (d *Diverged) Error() string { return d.Failure.Error() }

// Unwrap gives the Failure.
func (d *Diverged) Unwrap() error { return d.Failure }

// divergedAt is for logs that part at the source offset which the failure names.
func divergedAt(record ledger.Partition, found *lifecycle.Failure, doubtful bool) *Diverged {
	destination, exact := record.Segments.Translate(found.Offset)
	fork := ledger.Point{Source: found.Offset, Destination: destination}
	return &Diverged{Divergence: ledger.Divergence{Fork: fork, Doubtful: doubtful || !exact}, Failure: found, unplaced: !doubtful && !exact}
}

// beyondMap is for a destination that was cut back into the thinned part of the offset map, so that its position is unknown.
func beyondMap(tp lifecycle.TopicPartition, record ledger.Partition, position int64) *Diverged {
	return divergedAt(record, failure.Diverged(tp, position, "the destination has lost more of its log than the offset map remembers"), true)
}

// unaccounted is for a copy whose records from some position on do not pair with the source's.
func unaccounted(source cluster.Log, at ledger.Point) *Diverged {
	found := failure.Diverged(source.TopicPartition, at.Source, fmt.Sprintf("the destination's records from its offset %d on are not the source's", at.Destination))
	return &Diverged{Divergence: ledger.Divergence{Fork: at, Doubtful: source.TopicID == cluster.TopicID{}}, Failure: found}
}

// checkTail refuses a destination whose tail has another producer's batches, or real records where only filler should be.
func checkTail(tp lifecycle.TopicPartition, record ledger.Partition, t tail, end int64) error {
	if t.foreign.Len() > 0 {
		return &Diverged{Divergence: ledger.Divergence{Fork: record.Mirrored(t.mirroredEnd(record, end))}, Failure: failure.ForeignWrite(tp, t.foreign)}
	}
	if t.displaced.Len() > 0 {
		fork := record.Mirrored(t.mirroredEnd(record, end))
		what := fmt.Sprintf("the batches from the destination's offset %d on have not landed as they were sent", fork.Destination)
		return &Diverged{Divergence: ledger.Divergence{Fork: fork}, Failure: failure.Diverged(tp, fork.Source, what)}
	}
	if record.FillTo > 0 && (end > record.FillTo || t.data != nil && t.data.MaxTimestamp() != batch.FillerTimestamp) {
		found := failure.Diverged(tp, min(end, record.FillTo), "the destination has more than the filler that was to be trimmed")
		return divergedAt(record, found, true)
	}
	return nil
}

// mayHideLateBatches reports whether the source has changed leaders since the anchor. Several late batches from
// the old one may then lie where the record expects the new one's, and a comparison of the tail shows only the last.
func mayHideLateBatches(record ledger.Partition, position int64) bool {
	if record.Anchor == nil {
		return false
	}
	anchored, _ := record.Segments.Position(record.Anchor.Offset)
	return record.SourceEpochs.At(position-1).Offset >= anchored
}

// truncated is for a source that no longer has the dropped offsets as they were copied. That is either an unclean election or a
// new topic of the same name. Where the source has no topic IDs, only a newer leader and a fork above 0 speak for the election.
func truncated(source cluster.Log, record ledger.Partition, dropped lifecycle.Range, sourceEnd int64) *Diverged {
	elected := source.Epoch > record.SourceEpochs.At(dropped.To-1).Epoch && dropped.From > 0
	if source.TopicID != (cluster.TopicID{}) || elected {
		return divergedAt(record, failure.Truncated(source.TopicPartition, dropped, sourceEnd), false)
	}
	what := fmt.Sprintf("the source no longer has offsets %s as they were copied. "+
		"It has no topic IDs, so its topic may have been deleted and made again, and then all earlier offsets differ too", dropped)
	return divergedAt(record, failure.Diverged(source.TopicPartition, dropped.From, what), true)
}

// producerOf gives the next batch the same epoch and sequence as an earlier attempt that may still be on its way, so that the broker
// takes only one of the two. They come from the broker's producer state, or from the log's last batch if the broker has forgotten
// the producer. But if a later epoch was to begin with a batch that never arrived, that batch is the attempt to match.
func producerOf(record ledger.Partition, known map[int64]cluster.ProducerState, last header) batch.Producer {
	next := batch.Producer{ID: record.ProducerID(), Epoch: record.ProducerEpoch}
	if state, ok := known[next.ID]; ok {
		next.Epoch, next.Sequence = state.Epoch, appender.NextSequence(state.LastSequence, 1)
	} else if last.offsets.Len() > 0 && last.producerID == next.ID {
		if next.Epoch = last.epoch; !last.control {
			next.Sequence = appender.NextSequence(last.sequence, last.offsets.Len())
		}
	}
	if next.Epoch < record.BatchEpoch {
		return batch.Producer{ID: next.ID, Epoch: record.BatchEpoch}
	}
	return next
}

// fenceOvertaken reports whether a marker of an older epoch has filled the gap for which the latest fence was meant.
// That fence may still be on its way, and a batch in the older epoch would not shut it out.
func fenceOvertaken(record ledger.Partition, epoch int16, last header) bool {
	return epoch < record.ProducerEpoch && last.control && last.offsets.To >= record.FenceBelow
}

// resume gives where the copy goes on, and any gap that it must cross before its first fetch, which it notes in the record.
// Filler from before must have been trimmed. Fresh says that this is the mirror's first look at the partition.
func resume(record *ledger.Partition, position, sourceStart int64, extent lifecycle.Range, fresh, translated bool) (route.Cursor, route.Span) {
	empty := record.FillTo > 0 || extent.Len() == 0
	record.FillerTrimmed()
	cursor := route.Cursor{Source: position, Destination: extent.To}
	var gap route.Span
	packing := !translated && position < record.Packing.Horizon
	if !translated && !packing && record.Packing.Horizon > 0 && record.PadTo <= extent.To && extent.To < position {
		record.ReachHorizon(ledger.Point(cursor))
	}
	switch {
	case packing && empty && position <= record.Origin && extent.To < record.Packing.First:
		record.FillToFirst()
		cursor.Source = cursor.Destination
		gap = route.Span{Kind: route.Trimmed, Epoch: batch.NoEpoch, From: extent.To, To: min(record.FillTo, extent.To+fillStride)}
	case cursor.Destination < record.PadTo:
		// These markers only make the offsets identical again. The cursor treats them as a gap at the same offsets on the source.
		cursor.Source = cursor.Destination
		gap = route.Span{Kind: route.Transactional, Epoch: batch.NoEpoch, From: cursor.Source, To: record.PadTo}
	case position < sourceStart:
		gap = LeadIn(cursor, sourceStart, empty, translated || packing)
		record.SkipToSourceStart(lifecycle.Range{From: position, To: sourceStart}, fresh, gap.Kind == route.Trimmed)
		if gap.Kind == route.Trimmed {
			gap.To = min(sourceStart, position+fillStride)
		}
	}
	return cursor, gap
}

// LeadIn gives the gap between the position and the source's start. Filler can cross it only on an empty destination, since trimming
// the filler deletes everything before it too.
func LeadIn(at route.Cursor, sourceStart int64, empty, translated bool) route.Span {
	gap := route.Span{Kind: route.Lost, Epoch: batch.NoEpoch, From: at.Source, To: sourceStart}
	if empty && !translated && at.Source == at.Destination {
		gap.Kind = route.Trimmed
	}
	return gap
}

// checkLeaders refuses a leader that is older than one that the copy has already worked with. A source without topic IDs is let
// through: its lower epoch may be a new topic's, which the comparison of the tail then notices.
func checkLeaders(record ledger.Partition, source, destination cluster.Log) error {
	if record.Deposed(destination) {
		return fmt.Errorf("the destination's leader is from epoch %d, and the copy has seen %d", destination.Epoch, record.DestinationEpoch)
	}
	for _, copied := range record.SourceEpochs {
		if source.Epoch < copied.Epoch && source.TopicID != (cluster.TopicID{}) {
			return fmt.Errorf("the source's leader is from epoch %d, and the copy has seen %d", source.Epoch, copied.Epoch)
		}
	}
	return nil
}
