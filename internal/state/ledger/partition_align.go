package ledger

import (
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

const (
	// lastEpoch leaves room for the producer epochs that one alignment and a failover may still reserve.
	lastEpoch = math.MaxInt16 - 16
	// keptRanges bounds Lost and Stranded. Older ranges are joined, so the total is never understated.
	keptRanges = 64
)

// Rewind drops what the record says of offsets beyond the destination's end: the write never landed, or the log lost
// its tail. It gives the source offset to go on from, which is not exact where the offset map has been thinned.
func (p *Partition) Rewind(end int64) (position int64, exact bool) {
	if p.Adopted && p.Checkpoint.End > end {
		p.cutAdopted(end)
	}
	if position, _ = p.Segments.Position(end); p.PadTo > end && position < min(p.PadTo, p.Packing.Horizon) {
		// The log has lost some of the packed history, which must be copied again before the horizon is padded.
		p.PadTo = 0
	}
	p.Segments = p.Segments.Until(max(end, p.PadTo, p.FillTo))
	position, exact = p.Segments.Position(end)
	if p.Checkpoint.End > end {
		p.Checkpoint = Checkpoint{}
	}
	if p.Anchor != nil && p.Anchor.Offset > end {
		p.DropAnchor()
	}
	if exact {
		// An estimate is too low, so later epochs may have been copied.
		p.SourceEpochs = p.SourceEpochs.Below(position)
	}
	return position, exact
}

// cutAdopted handles a log that has lost some of the records that other producers wrote. The checkpoint moves to the new
// end, so that the rest are not taken for a foreign write. If 50 to 69 were stranded and the log ends at 60, 50 to 59 stay so.
func (p *Partition) cutAdopted(end int64) {
	if position, exact := p.Segments.Position(end); exact && (p.PadTo <= end || position < p.PadTo) {
		p.Segments = p.Segments.Through(position, end)
		if p.PadTo > end {
			p.PadTo = 0
		}
	}
	var stranded []lifecycle.Range
	for _, kept := range p.Stranded {
		if kept.To = min(kept.To, end); kept.From < kept.To {
			stranded = append(stranded, kept)
		}
	}
	p.Stranded, p.Checkpoint = stranded, Checkpoint{End: end}
}

// ContinueFrom ends a join or a divergence: the source's records from the fork on will follow the destination's end.
// If that end is below the fork's source offset, padding makes the offsets identical again, unless gaps are being closed there.
func (p *Partition) ContinueFrom(fork Point, end int64, translated bool) {
	if p.Tombstones.Stage != "" && end > fork.Destination {
		// Other writers' records and markers bear the time at which they were written.
		p.Tombstones.NeedsMarker = true
	}
	resume := end
	if p.PadTo = 0; !translated && fork.Source >= p.Packing.Horizon && end < fork.Source {
		p.PadTo, resume = fork.Source, fork.Source
	}
	p.Segments = p.Segments.Through(fork.Source, fork.Destination).Through(fork.Source, resume)
	p.SourceEpochs, p.Shared.End = p.SourceEpochs.Below(fork.Source), min(p.Shared.End, fork.Source)
	p.Checkpoint, p.FillTo, p.Adopted, p.Anchor = Checkpoint{End: end}, 0, true, nil
	p.Join, p.Divergence, p.Failure, p.Superseded, p.Omitted, p.SourceOmitted = nil, nil, nil, nil, nil, nil
}

// FillOn ends a join if a stop came before the first record, and has only added markers to the filler. Those are trimmed with the rest.
func (p *Partition) FillOn(fork Point, extent lifecycle.Range, start int64) bool {
	origin := max(p.Origin, start)
	if fork.Source > origin || extent.From < fork.Destination || extent.To == fork.Destination || extent.To > max(origin, p.Packing.First) {
		return false
	}
	p.ContinueFrom(fork, extent.To, false)
	if p.Segments, p.PadTo, p.FillTo = nil, 0, origin; p.Packing.Horizon > 0 {
		p.FillToFirst()
	}
	return true
}

// KeepStranded carries out the append policy on a diverged record: what lies between the fork and the end stays, as stranded.
func (p *Partition) KeepStranded(end int64, translated bool) {
	fork := p.Divergence.Fork
	if stranded := (lifecycle.Range{From: fork.Destination, To: end}); stranded.Len() > 0 {
		p.Stranded = addRange(p.Stranded, stranded)
	}
	if end < fork.Destination {
		// The destination has lost its tail meanwhile, and the stranded records with it.
		fork.Source, _ = p.Segments.Position(end)
		fork.Destination = end
	}
	p.CompleteAsOf = time.Time{}
	p.ContinueFrom(fork, end, translated)
}

// MeetLeaders notes the leaders of an alignment: the destination's epoch, which never falls, and the source's epoch with
// the position from which that leader is read. See [Partition.OtherReplicasHolesEnd] for why the source's matters.
func (p *Partition) MeetLeaders(destinationEpoch int32, source EpochStart, compacted bool) {
	p.DestinationEpoch = max(p.DestinationEpoch, destinationEpoch)
	if before := p.OneLeader; before != nil && before.Epoch == source.Epoch {
		source.Offset = min(source.Offset, before.Offset)
	}
	if compacted || p.HolesEnd > 0 || p.OneLeader != nil {
		p.OneLeader = &source
	}
}

// OtherReplicasHolesEnd gives the source offset below which a marker may rightly stand where the source's leader of this
// epoch has a record. Each replica compacts on its own, so a hole that was read from one leader can be a record on the next.
func (p Partition) OtherReplicasHolesEnd(sourceEpoch int32) int64 {
	if since := p.OneLeader; since != nil && since.Epoch == sourceEpoch {
		return min(p.HolesEnd, since.Offset)
	}
	return p.HolesEnd
}

// LeaveOut notes that the source offsets below start are not wanted, so that they do not count as lost.
func (p *Partition) LeaveOut(start int64) { p.Origin = max(p.Origin, start) }

// SeeOrigin notes the source's leader at the first look. Should a later one lose offsets below the origin, the new records there are wanted.
func (p *Partition) SeeOrigin(leaderEpoch int32, sourceEnd int64) {
	if p.Origin > 0 && leaderEpoch >= 0 {
		p.Shared = Shared{End: min(p.Origin, sourceEnd), Epoch: leaderEpoch}
	}
}

// SkipToSourceStart notes a gap between the position and the start of the source's log, and whether filler is to cross it.
// The gap counts as lost, except for what was gone before the mirror's first look.
func (p *Partition) SkipToSourceStart(gap lifecycle.Range, firstLook, filler bool) {
	if firstLook {
		p.Origin = gap.To
	}
	if lost := (lifecycle.Range{From: max(gap.From, p.Origin), To: gap.To}); lost.Len() > 0 {
		p.Lost = addRange(p.Lost, lost)
	}
	if filler {
		p.FillTo = gap.To
	}
}

// Refine takes more detail for the thinned segment that holds a place.
func (p *Partition) Refine(place offsetmap.Place, finer offsetmap.Map) {
	p.Segments = p.Segments.Detail(place, finer)
}

// RecallMap takes the offset map that this host had in memory, which goes further than the stored one.
func (p *Partition) RecallMap(remembered offsetmap.Map) { p.Segments = remembered }

// CloseMap has the offset map go on without a gap from a position.
func (p *Partition) CloseMap(at Point) { p.Segments = p.Segments.Through(at.Source, at.Destination) }

// OpenMap ends the offset map in a checkpoint. Whichever attempt at the next batch lands, pairing will find its records.
func (p *Partition) OpenMap(at Point) {
	p.Segments, p.Superseded = p.Segments.OpenAt(at.Source, at.Destination), nil
}

// ShrinkMap keeps the offset map small, and gives the pages to store before the record. End is that of the destination's log.
func (p *Partition) ShrinkMap(end int64) (pages []offsetmap.Page) {
	p.Segments, pages = p.Segments.Shrink(end)
	return pages
}

// BeginPacking plans a history, of whose offsets at least gaps have no record.
func (p *Partition) BeginPacking(history lifecycle.Range, gaps int64) {
	p.Origin, p.Packing = history.From, Packing{Horizon: history.To, First: history.From + gaps}
}

// FillToFirst has filler bring an empty log to the offset of the first packed record.
func (p *Partition) FillToFirst() {
	p.FillTo, p.Segments = p.Packing.First, nil
	if p.Packing.First > p.Origin {
		p.Segments = offsetmap.Map{{Source: p.Origin, Destination: p.Origin}, {Source: p.Origin, Destination: p.Packing.First}}
	}
}

// ReachHorizon has markers take up what is left of a packed history's shift.
func (p *Partition) ReachHorizon(at Point) {
	p.Segments, p.PadTo = p.Segments.Through(at.Source, at.Destination).Through(at.Source, at.Source), at.Source
}

// FillerTrimmed notes that the destination's log holds no filler.
func (p *Partition) FillerTrimmed() { p.FillTo = 0 }

// addRange appends a range, joined with the last ones if they touch.
func addRange(ranges []lifecycle.Range, added lifecycle.Range) []lifecycle.Range {
	ranges = slices.Clone(ranges)
	for n := len(ranges); n > 0 && added.From <= ranges[n-1].To; n-- {
		added, ranges = lifecycle.Range{From: min(ranges[n-1].From, added.From), To: max(ranges[n-1].To, added.To)}, ranges[:n-1]
	}
	if len(ranges) == keptRanges {
		ranges[1].From, ranges = ranges[0].From, ranges[1:]
	}
	return append(ranges, added)
}

// NeedsProducer reports whether the partition has no producer ID yet, or one whose epochs are nearly used up.
func (p Partition) NeedsProducer() bool {
	return len(p.ProducerIDs) == 0 || p.ProducerEpoch >= lastEpoch
}

// InheritedProducer gives the next epoch of a deleted topic's producer, if there is one. A write finds its topic by name,
// so only that higher epoch keeps a late write for the deleted topic out of the topic that has replaced it.
func (p Partition) InheritedProducer() (Producer, bool) {
	if p.Inherited == nil || p.Inherited.Epoch >= lastEpoch {
		return Producer{}, false
	}
	return Producer{ID: p.Inherited.ID, Epoch: p.Inherited.Epoch + 1}, true
}

// BeginProducer makes a producer the current one. Earlier IDs stay listed, so that their batches are not taken for foreign writes.
func (p *Partition) BeginProducer(first Producer) {
	p.ProducerIDs, p.Inherited = append(slices.Clone(p.ProducerIDs), first.ID), nil
	p.ProducerEpoch, p.BatchEpoch = first.Epoch, first.Epoch
}

// HandOver gives the log from the checkpoint on to an ordinary producer, which begins there at sequence 0. A broker cannot take an
// earlier producer's late write for a duplicate of this one's. So the earlier IDs are dropped, and such a write counts as foreign.
func (p *Partition) HandOver(to Producer, at Checkpoint) {
	const mostFormer = 4
	if len(p.ProducerIDs) > 0 {
		p.Former = append(slices.Clone(p.Former[max(0, len(p.Former)+1-mostFormer):]), Producer{ID: p.ProducerID(), Epoch: p.ProducerEpoch})
	}
	p.ProducerIDs, p.Superseded, p.FenceBelow = nil, nil, 0
	p.BeginProducer(to)
	p.Checkpoint, p.Anchor, p.Adopted = at, &Anchor{Producer: to, Offset: at.End}, p.Adopted || at.End > 0
}

// ResumeProducer notes the epoch in which the current producer goes on. The stored epoch never falls.
func (p *Partition) ResumeProducer(epoch int16) { p.ProducerEpoch = max(p.ProducerEpoch, epoch) }

// BeginBatchEpoch reserves a producer epoch that has never been sent, and whose first write may be a batch.
func (p *Partition) BeginBatchEpoch() int16 {
	p.ProducerEpoch++
	p.BatchEpoch = p.ProducerEpoch
	return p.ProducerEpoch
}

// AfterAlignment gives what the store is to hold in place of p, once an alignment has turned p into aligned. If all it did was to
// drop segments and epochs beyond the log's end and meet new leaders, those stay stored: the batch they describe may still land.
func (p Partition) AfterAlignment(aligned Partition) Partition {
	p.DestinationEpoch = aligned.DestinationEpoch
	kept := aligned
	kept.Segments, kept.SourceEpochs, kept.OneLeader, kept.Superseded = p.Segments, p.SourceEpochs, p.OneLeader, p.Superseded
	if reflect.DeepEqual(kept, p) {
		return kept
	}
	return aligned
}
