package ledger

import (
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// A method here that reports a change has made one that the store must have before the next write is sent.

const (
	// holesAhead is how far ahead HolesEnd is reserved, so that not every hole costs a write to the store.
	holesAhead = 1024
	// keptEpochs is how many source leader changes back an unclean election can be placed exactly.
	keptEpochs = 64
)

// EnterSourceEpoch notes the source leader epoch of the records that are copied from an offset on.
func (p *Partition) EnterSourceEpoch(epoch int32, offset int64) (changed bool) {
	if epoch == p.SourceEpochs.At(offset).Epoch {
		return false
	}
	p.SourceEpochs = appendBounded(p.SourceEpochs, EpochStart{Epoch: epoch, Offset: offset}, keptEpochs)
	return true
}

// SeeTransaction notes that the source's log has had a transaction.
func (p *Partition) SeeTransaction() (changed bool) {
	changed, p.Transactional = !p.Transactional, true
	return changed
}

// MapWrite extends the offset map for a write that starts at from, and skips source offsets at each of the jumps.
// If an earlier attempt may still land in the write's place, what the map said so far is kept too: see [Superseded].
func (p *Partition) MapWrite(from Point, jumps []offsetmap.Segment, mayBeRetry bool) (changed bool) {
	if !p.Segments.Continues(from.Source, from.Destination) {
		jumps = slices.Concat([]offsetmap.Segment{{Source: from.Source, Destination: from.Destination}}, jumps)
	}
	if len(jumps) == 0 {
		return false
	}
	if mayBeRetry {
		p.Supersede(p.Segments, from.Destination)
	}
	p.Segments = p.Segments.Extend(jumps...)
	return true
}

// ReserveHole keeps HolesEnd at or above the source offset at which a hole ends, before the hole is padded.
func (p *Partition) ReserveHole(end int64) (changed bool) {
	if end <= p.HolesEnd {
		return false
	}
	p.HolesEnd = end + holesAhead
	return true
}

// PadHole counts markers that have landed for a compaction hole against the padding budget.
func (p *Partition) PadHole(markers int64) { p.PaddedHoles += markers }

// Fence reserves the producer epoch for a marker that shuts out late writes, and is meant for a gap that ends at gapEnd.
// A late write can push that marker beyond the gap, onto a record's offset, where it must not pass for a padded hole.
// So HolesEnd comes down to the gap's end.
func (p *Partition) Fence(gapEnd Point) (epoch int16) {
	p.ProducerEpoch++
	p.FenceBelow, p.HolesEnd = gapEnd.Destination, min(p.HolesEnd, gapEnd.Source)
	return p.ProducerEpoch
}

// ReachCheckpoint notes that every write below a destination offset has been acknowledged in its place.
func (p *Partition) ReachCheckpoint(checkpoint Checkpoint) { p.Checkpoint = checkpoint }

// CatchUp notes that the copy has all that the source had at a time. The time may fall, to correct another host's clock.
func (p *Partition) CatchUp(asOf time.Time) { p.CompleteAsOf = asOf.UTC() }

// appendBounded gives a new slice that ends in item, and has dropped its oldest items to stay within limit.
func appendBounded[S ~[]T, T any](items S, item T, limit int) S {
	return append(slices.Clone(items[max(0, len(items)+1-limit):]), item)
}

const (
	// keptAttempts bounds Superseded and Retry.Batches. It takes a compaction between two failed writes to add one.
	keptAttempts = 8
	// keptSegments is more than one batch can add. A log that has lost its tail can leave many more beyond its end.
	keptSegments = 1024
)

// Superseded is the end of an offset map that a retry has replaced.
//
// A batch with an unknown outcome and its retry share a sequence, so only one of them lands. But in a translated topic they
// can need different maps. Say the first held source offsets 10, 11 and 12, and the source then compacted 11 away: the second
// record is 11 if the first attempt lands, and 12 if the retry does. So both maps are kept until the log shows which holds.
type Superseded struct {
	// At is the destination offset for which both were sent.
	At int64 `json:"at"`
	// Segments is the replaced map from At on.
	Segments offsetmap.Map `json:"segments,omitempty"`
	// Retry is nil unless the replaced map would misplace a record of the retry.
	Retry *Retry `json:"witness,omitempty"`
}

// Retry is how to tell, from the destination's log, that a retry has landed and not an attempt before it.
type Retry struct {
	// Offset is the first destination offset at which the two maps differ.
	Offset int64 `json:"offset"`
	// Batches lists what was sent under the later map. Whole batches are compared, since a single record may equal its neighbour.
	Batches []Fingerprint `json:"batches"`
}

// Fingerprint is how a batch can be recognized in the destination's log.
type Fingerprint struct {
	// End is the destination offset after the batch. Checksum covers its records, and is 0 if it is too large to open.
	End      int64  `json:"end"`
	Checksum uint32 `json:"checksum"`
}

// Supersede keeps what an earlier map says from the destination offset at on, where the record's own map departs from it.
func (p *Partition) Supersede(earlier offsetmap.Map, at int64) {
	// A last entry without a Retry fits every batch that was sent since, so another is not needed.
	if n := len(p.Superseded); n > 0 && p.Superseded[n-1].Retry == nil {
		return
	}
	ahead := earlier[len(earlier.Until(at-1)):]
	entry := Superseded{At: at, Segments: append(offsetmap.Map(nil), ahead[:min(len(ahead), keptSegments)]...)}
	p.Superseded = appendBounded(p.Superseded, entry, keptAttempts)
}

// restore gives the whole map that the entry was taken from.
func (s Superseded) restore(current offsetmap.Map) offsetmap.Map {
	return current.Until(s.At - 1).Extend(s.Segments...)
}

// NoteRetry keeps the fingerprint of a batch for these destination offsets with the latest superseded map that would misplace
// one of its records, since that is where AttemptLanded must stop going back. Only then is checksum called, which opens the batch.
func (p *Partition) NoteRetry(offsets lifecycle.Range, checksum func() uint32) (changed bool) {
	earlier := p.Segments
	for i, entry := range slices.Backward(p.Superseded) {
		earlier = entry.restore(earlier)
		retry := firstDifference(earlier, p.Segments, offsets)
		if retry == nil {
			continue
		}
		if entry.Retry != nil {
			retry = &Retry{Offset: min(retry.Offset, entry.Retry.Offset), Batches: entry.Retry.Batches}
		}
		sent := Fingerprint{End: offsets.To, Checksum: checksum()}
		if slices.Contains(retry.Batches, sent) {
			return false
		}
		p.Superseded = slices.Clone(p.Superseded)
		p.Superseded[i].Retry = &Retry{Offset: retry.Offset, Batches: appendBounded(retry.Batches, sent, keptAttempts)}
		return true
	}
	return false
}

func firstDifference(earlier, later offsetmap.Map, offsets lifecycle.Range) *Retry {
	for offset := offsets.From; offset < offsets.To; offset++ {
		then, _ := earlier.Position(offset)
		if now, _ := later.Position(offset); now != then {
			return &Retry{Offset: offset}
		}
	}
	return nil
}

// AttemptsDiffer reports whether the attempts at the next batch hold different records.
func (p Partition) AttemptsDiffer() bool {
	return slices.ContainsFunc(p.Superseded, func(entry Superseded) bool { return entry.Retry != nil })
}

// AttemptLanded goes back to the offset map of the attempt that the log has taken as its last batch, and forgets the others.
// If the destination has compacted some of that batch's records away, only its end is left to recognize it by.
func (p *Partition) AttemptLanded(landed Fingerprint, compacted bool) {
	isLanded := func(sent Fingerprint) bool { return sent == landed || compacted && sent.End == landed.End }
	for _, entry := range slices.Backward(p.Superseded) {
		if retry := entry.Retry; retry != nil && retry.Offset < landed.End && slices.ContainsFunc(retry.Batches, isLanded) {
			break
		}
		// A gap that follows the batch is left out, so that it is read again from the source's present leader.
		p.Segments = entry.restore(p.Segments).Until(landed.End - 1)
	}
	p.Superseded = nil
}

// ForgetAttempts keeps the present offset map alone, once none of the earlier attempts can land.
func (p *Partition) ForgetAttempts() (changed bool) {
	changed, p.Superseded = len(p.Superseded) > 0, nil
	return changed
}
