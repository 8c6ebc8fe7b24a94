package ledger

import (
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// Tombstones is how far a compacted history has come whose gaps are filled with tombstones.
//
// If the source has key k at offset 9 and nothing at 4 to 8, the copy gets five tombstones for k and then that record. The record
// supersedes them, so the destination's cleaner removes them. It only cleans closed segments, and a segment is closed by an
// append whose timestamp is more than segment.ms after its first. So each stretch of filler goes through three stages.
type Tombstones struct {
	TombstonePlan
	Stage FillerStage `json:"stage"`
	// Ended says that later gaps take markers. The partition is done once it is clean.
	Ended bool `json:"ended,omitempty"`
	// NeedsMarker says that the log has so late a timestamp that only a marker, which bears the present time, can close a segment.
	NeedsMarker bool `json:"needsMarker,omitempty"`
	// Again says that a write has failed to close the segment. A marker is then no longer taken to have done it.
	Again bool `json:"again,omitempty"`
	// Resampled is one more than the position at which the source was last sampled again, or 0.
	Resampled int64 `json:"resampled,omitempty"`
	// Newest is the highest timestamp that was written while filling. After a crash it can be too low.
	Newest int64 `json:"newest"`
	// Written counts the tombstones that no cleaning has been asked for, and Last is the destination offset of the latest known one.
	Written int64 `json:"written"`
	Last    int64 `json:"last"`
	// Dirty is the destination offsets in which the last of the tombstones lies that are to be cleaned.
	Dirty lifecycle.Range `json:"dirty,omitzero"`
}

// TombstonePlan is what samples of the source's log say of the history that is still to be copied.
type TombstonePlan struct {
	// Below is the source offset after the record that follows the history's last gap.
	Below int64 `json:"below"`
	// Latest is a timestamp that the source has, and whose record can close the last segment with filler.
	Latest int64 `json:"latest"`
	// Protected is the timestamp from which a record would keep its segment from being cleaned, for min.compaction.lag.ms, or
	// from being closed, since it lies in the future.
	Protected int64 `json:"protected"`
	// Stride is how many tombstones are written between two cleanings. It bounds the disk that they take.
	Stride int64 `json:"stride"`
}

// FillerStage is what a stretch of tombstones is waiting for.
type FillerStage string

// The stages, in their order.
const (
	// Filling writes tombstones.
	Filling FillerStage = "filling"
	// Rolling has segment.ms=1 on the destination, and copies on until a write must have closed the segment.
	Rolling FillerStage = "rolling"
	// Cleaning writes nothing until the cleaner has removed the tombstones.
	Cleaning FillerStage = "cleaning"
	// Superseding follows the last cleaning if the filling has ended inside a gap. The log's last record is then a tombstone
	// that deletes a key which the source has, so the copy is not clean before the record after that gap is written.
	Superseding FillerStage = "superseding"
)

// progressInterval is how many tombstones lie between two stores, and so how much filler a crash can leave uncounted.
const progressInterval = 10_000_000

// RollTimestamp is the least timestamp with which an append closes any segment that holds filler.
func (t Tombstones) RollTimestamp() int64 { return t.Newest + 2 }

// Outdated reports whether a log with this end no longer fits the stretch that is to be cleaned. It has lost some of
// that filler, or it may have taken a late batch of filler that had not landed when the stretch was sealed.
func (t Tombstones) Outdated(end int64) bool {
	return end < t.Dirty.To || t.Dirty.Len() > 0 && t.Written == 0 && t.Dirty.To <= t.Last && t.Last < end
}

// Unclean reports whether the log may hold tombstones that the source does not have.
func (p Partition) Unclean() bool {
	return p.Tombstones.Written > 0 || p.Tombstones.Dirty.Len() > 0 || p.Tombstones.Stage == Superseding
}

// MayShowFiller is [Partition.Unclean] for a copy that does not go on. A stretch that has been cleaned can have ended
// inside a gap, and then only the rest of the filling would have superseded its last tombstone.
func (p Partition) MayShowFiller() bool {
	return p.Unclean() || p.Tombstones.Stage == Filling && p.Tombstones.Newest > 0
}

// BeginTombstones has a history's gaps filled with tombstones, or a filling go on by a newer plan.
func (p *Partition) BeginTombstones(plan TombstonePlan) {
	if p.Tombstones.Stage != "" {
		// A limit that moved on with the clock would have the filling follow a live topic for ever.
		plan.Protected = p.Tombstones.Protected
	}
	p.Tombstones.TombstonePlan, p.Tombstones.Stage, p.Tombstones.Ended = plan, Filling, false
}

// MayResample reports whether a plan that has run out at a position may be made anew. That is so once for each position.
func (p *Partition) MayResample(position int64) bool {
	may := position >= p.Tombstones.Resampled
	p.Tombstones.Resampled = max(p.Tombstones.Resampled, position+1)
	return may
}

// EndTombstones notes that the plan allows no more of them.
func (p *Partition) EndTombstones() { p.Tombstones.Ended = true }

// WriteTombstones notes, before it is sent, a batch with some number of tombstones and its highest timestamp.
// Last is the destination offset of its last tombstone.
func (p *Partition) WriteTombstones(count, last, timestamp int64) (changed bool) {
	t, before := &p.Tombstones, p.Tombstones
	if t.Stage == Filling || count > 0 {
		t.NeedsMarker = t.NeedsMarker || !t.Ended && timestamp+2 > t.Latest
	}
	if t.Written += count; count > 0 {
		t.Last = last
	}
	return t.NeedsMarker != before.NeedsMarker || count > 0 && (before.Written == 0 || t.Written/progressInterval > before.Written/progressInterval)
}

// SeeTimestamp notes a timestamp that the destination's log has.
func (p *Partition) SeeTimestamp(timestamp int64) {
	if p.Tombstones.Stage == Filling {
		p.Tombstones.Newest = max(p.Tombstones.Newest, timestamp)
	}
}

// EndInLoneTombstone notes that the log ends in a tombstone after another key. No cleaner removes that one, so it
// cannot show whether the earlier ones are gone, and the whole log must be looked at.
func (p *Partition) EndInLoneTombstone() { p.Tombstones.Last = 0 }

// SealTombstones ends a stretch of filler at the destination's end, and with last the whole filling.
func (p *Partition) SealTombstones(end int64, last bool) {
	t := &p.Tombstones
	if t.Ended = t.Ended || last; t.Written == 0 {
		p.TombstonesCleaned()
		return
	}
	// A write that was noted may not have landed, and the log may have lost its tail.
	from := t.Last - 1
	if from >= end-1 {
		from = 0
	}
	t.Stage, t.Dirty, t.Written = Rolling, lifecycle.Range{From: max(0, from), To: end}, 0
}

// SegmentClosed notes a write that has closed the segment with the filler.
func (p *Partition) SegmentClosed(timestamp int64) {
	p.Tombstones.Stage, p.Tombstones.Newest = Cleaning, max(p.Tombstones.Newest, timestamp)
}

// SeeMarker notes a marker in the log, whose timestamp no record of the history can pass.
func (p *Partition) SeeMarker() { p.Tombstones.NeedsMarker = true }

// RollAgain is for filler that stays, as it does if a broker heard of segment.ms too late, or its clock is behind the records' timestamps.
func (p *Partition) RollAgain() { p.Tombstones.Stage, p.Tombstones.Again = Rolling, true }

// ReopenTombstones is for a stretch that is [Tombstones.Outdated]. Its filler may lie anywhere.
func (p *Partition) ReopenTombstones() {
	t := &p.Tombstones
	t.Stage, t.Ended, t.Written, t.Last, t.Dirty = Filling, false, max(1, t.Written), 0, lifecycle.Range{}
}

// TombstonesCleaned notes that the cleaner has removed a stretch of filler.
func (p *Partition) TombstonesCleaned() {
	t := &p.Tombstones
	if t.Stage, t.Again, t.Dirty = Filling, false, (lifecycle.Range{}); t.Ended && t.Written == 0 {
		*t = Tombstones{}
	}
}

// AwaitRecord is for a filling that is over, and says whether its last tombstone has yet to be superseded.
func (p *Partition) AwaitRecord(awaited bool) {
	if p.Tombstones = (Tombstones{}); awaited {
		p.Tombstones = Tombstones{Stage: Superseding, Ended: true}
	}
}
