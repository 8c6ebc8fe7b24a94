package ledger

import (
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Partition is what the copy of one partition must remember. Its position is not here, since the end of the
// destination's log gives that.
//
// Other packages read the fields, and change them only through the methods: those in partition_align.go for an
// alignment, partition_write.go for writes, and partition_stop.go for divergence and failover.
// Copies of a record share their slices and pointers, so a method replaces those and never writes through them.
type Partition struct {
	DestinationID cluster.TopicID `json:"destinationId"`
	// DestinationEpoch is the highest leader epoch in which the destination was aligned. See [Partition.Deposed].
	DestinationEpoch int32 `json:"destinationEpoch"`
	// ProducerIDs lists the IDs that the mirror has written with, the current one last.
	ProducerIDs []int64 `json:"producerIds"`
	// Inherited is the producer of a deleted topic of the same name, until this topic has a producer of its own.
	Inherited *Producer `json:"inherited,omitempty"`
	// Former lists the last few ordinary producers that another has taken over from. A stop must fence each by itself.
	Former []Producer `json:"former,omitempty"`
	// ProducerEpoch is the highest epoch that the current ID may have sent.
	ProducerEpoch int16 `json:"producerEpoch"`
	// BatchEpoch is the latest producer epoch whose first write was a batch. Most epochs begin with a marker.
	BatchEpoch int16 `json:"batchEpoch,omitempty"`
	// FenceBelow is the destination offset below which the marker that last raised the producer epoch should have landed.
	FenceBelow int64 `json:"fenceBelow,omitempty"`
	// Anchor is set while several batches may be in flight. It needs no new format, so that the first release can still fail over.
	Anchor *Anchor `json:"anchor,omitempty"`
	// Segments is the offset map. It is empty while all offsets are identical. While gaps are being closed it is open:
	// the records after its last checkpoint are found again by pairing the two logs.
	Segments offsetmap.Map `json:"segments,omitempty"`
	// Superseded lists, oldest first, the offset maps of earlier attempts at the next batch, any of which may still land.
	Superseded []Superseded `json:"superseded,omitempty"`
	// SourceEpochs lists the latest source leader epochs that were copied.
	SourceEpochs Epochs `json:"sourceEpochs,omitempty"`
	// Origin is where the copy began: where the source's log started when the mirror first looked, or at start.position.
	Origin int64 `json:"origin,omitempty"`
	// CopyBegan is where an earlier mirror between the two logs began, if its start.position left records out. One log still
	// has those, and the other starts here without ever having deleted any.
	CopyBegan Point `json:"copyBegan,omitzero" format:"2"`
	// FillTo is the offset up to which filler is being written. It is 0 again once the filler has been trimmed.
	FillTo     int64      `json:"fillTo,omitempty"`
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
	// PaddedHoles counts the markers spent on compaction holes.
	PaddedHoles int64 `json:"paddedHoles,omitempty"`
	// HolesEnd is a source offset above every hole that was padded.
	HolesEnd int64 `json:"holesEnd,omitempty"`
	// OneLeader is the source offset from which everything was read from one leader, and that leader's epoch.
	// It is kept only for a log that can have holes.
	OneLeader *EpochStart `json:"oneLeader,omitempty"`
	// Packing is set for a partition whose history is, or was, copied with its gaps closed.
	Packing Packing `json:"packing,omitzero" format:"2"`
	// Tombstones is set from the plan to fill a compacted history with tombstones until the last of them is cleaned.
	Tombstones Tombstones `json:"tombstones,omitzero" format:"2"`
	// Lost lists source offsets that the source deleted before they were read.
	Lost []lifecycle.Range `json:"lost,omitempty"`
	// PadTo is where identical offsets begin again after a change of direction. The log is padded up to it first.
	PadTo int64 `json:"padTo,omitempty"`
	// CompleteAsOf is the latest time of which it is known that all the source then had has been copied, or else when
	// the copy began. It is kept up only for a compacted topic, whose tombstones expire.
	CompleteAsOf time.Time `json:"completeAsOf,omitzero"`
	// Stranded lists destination offsets whose records were kept though the source does not have them.
	Stranded []lifecycle.Range `json:"stranded,omitempty"`
	// SourceStranded is the Stranded of the opposite mirror, from when the source was the destination.
	SourceStranded []lifecycle.Range `json:"sourceStranded,omitempty"`
	// Omitted lists source offsets that a stop has padded over to complete a cut, and SourceOmitted is the opposite mirror's.
	// The next join finds out whether their transactions were committed.
	Omitted       []lifecycle.Range `json:"omitted,omitempty" format:"2"`
	SourceOmitted []lifecycle.Range `json:"sourceOmitted,omitempty" format:"2"`
	// Transactional says that the source's log has had transactions, so a failover may leave one copied in part.
	Transactional bool `json:"transactional,omitempty"`
	// Adopted says that other producers have written to the destination's log, so it may hold aborted records.
	Adopted bool `json:"adopted,omitempty"`
	// Shared describes the offsets below the first of SourceEpochs.
	Shared Shared `json:"shared,omitzero"`

	// Join is set from a restart or a failback until an alignment has checked the log. Stop is set while stopped.
	Join *Join     `json:"join,omitempty"`
	Stop *StopMark `json:"stop,omitempty"`
	// Divergence and Failure are set together, and halt the partition on every host.
	// They are stored because retention could remove their evidence.
	Divergence *Divergence        `json:"divergence,omitempty"`
	Failure    *lifecycle.Failure `json:"failure,omitempty"`
}

func (p Partition) needsFormat2() bool {
	return p.Segments.Open() || p.Packing != Packing{} || p.Tombstones.Stage != "" || len(p.Omitted)+len(p.SourceOmitted) > 0 || p.CopyBegan != Point{}
}

// Packing is the plan for a packed history. If 30 of the source's offsets 0 to 99 are gaps, the copy may begin at 28. It
// then ends at 98 when the source's position is 100, and two markers make the offsets identical.
type Packing struct {
	// Horizon is the source offset from which offsets are to be identical.
	Horizon int64 `json:"horizon"`
	// First is the destination offset of the first record.
	First int64 `json:"first"`
}

// IdenticalFrom gives the source offset from which on every record has the same offset on both sides. In a packed history the map
// can lack records that the source cleaned away before they were paired, so it proves nothing below the horizon.
func (p Partition) IdenticalFrom() (source int64, known bool) {
	if source, known = p.Segments.IdenticalFrom(); known && len(p.Segments) > 0 {
		source = max(source, p.Packing.Horizon)
	}
	return source, known
}

// Producer is a producer ID and the highest epoch that it may have sent.
type Producer struct {
	ID    int64 `json:"id"`
	Epoch int16 `json:"epoch"`
}

// Checkpoint saves an alignment from reading back over a long run of markers.
type Checkpoint struct {
	// End is a destination offset below which the log is known to be right.
	End int64 `json:"end"`
	// DataEnd is the offset after the last data batch below End, or 0.
	DataEnd int64 `json:"dataEnd"`
}

// EpochStart says from which source offset on records carry a leader epoch, or batch.NoEpoch for none.
type EpochStart struct {
	Epoch  int32 `json:"epoch"`
	Offset int64 `json:"offset"`
}

// Epochs lists the leader epochs of a copy, by rising offset.
type Epochs []EpochStart

// At gives the epoch that an offset was copied in. It is batch.NoEpoch below the first one.
func (e Epochs) At(offset int64) EpochStart {
	for _, start := range slices.Backward(e) {
		if start.Offset <= offset {
			return start
		}
	}
	return EpochStart{Epoch: batch.NoEpoch}
}

// Below keeps the epochs that begin below an offset.
func (e Epochs) Below(offset int64) Epochs {
	if ahead := slices.IndexFunc(e, func(start EpochStart) bool { return start.Offset >= offset }); ahead >= 0 {
		return e[:ahead]
	}
	return e
}

// Fork gives the offset up to which the source still has what was copied, from its answer about the last epoch copied. If it has
// lost that whole epoch, it answers about an earlier one. Say the copy has epoch 3 from offset 50, and the source answers that epoch
// 1 ends at 70: then the logs part at 50.
func (e Epochs) Fork(answer cluster.Offset) int64 {
	for _, start := range e {
		if start.Epoch > answer.Epoch {
			return min(answer.Offset, start.Offset)
		}
	}
	return answer.Offset
}

// EpochBefore gives the source's leader epoch of the record just below a source offset. The records that both clusters had
// before a failback were not copied, so only the last of their epochs is known.
func (p Partition) EpochBefore(offset int64) EpochStart {
	read := p.SourceEpochs.At(offset - 1)
	if read.Epoch == batch.NoEpoch && 0 < offset && offset <= p.Shared.End {
		return EpochStart{Epoch: p.Shared.Epoch, Offset: offset}
	}
	return read
}

// NeverRead gives the source offset below which the mirror may have crossed offsets without reading them.
func (p Partition) NeverRead() int64 {
	if n := len(p.Lost); n > 0 {
		return max(p.Origin, p.PadTo, p.Lost[n-1].To)
	}
	return max(p.Origin, p.PadTo)
}

// Point is a source offset and the destination offset that corresponds to it.
type Point struct {
	Source      int64 `json:"source"`
	Destination int64 `json:"destination"`
}

// For gives the record for the destination topic with that ID. Of a record that an
// earlier topic of the same name left behind, only the producer is kept.
func (p Partition) For(id cluster.TopicID) Partition {
	if p.DestinationID == id {
		return p
	}
	if len(p.ProducerIDs) > 0 {
		p.Inherited = &Producer{ID: p.ProducerID(), Epoch: p.ProducerEpoch}
	}
	return Partition{DestinationID: id, Inherited: p.Inherited}
}

// ProducerID gives the ID that the mirror writes with. The record must have one.
func (p Partition) ProducerID() int64 { return p.ProducerIDs[len(p.ProducerIDs)-1] }

// Deposed reports whether the copy has already worked with a later leader of the destination than this one.
// A deposed leader still answers, with an old end of the log, and only its epoch gives it away.
func (p Partition) Deposed(destination cluster.Log) bool {
	return destination.Epoch < p.DestinationEpoch
}

// Mirrored gives the last mirrored position, for a destination log that ends at end.
func (p Partition) Mirrored(end int64) Point {
	switch {
	case p.Stop != nil:
		return p.Stop.Point
	// A log that has lost its tail since may end below the fork or the join.
	case p.Divergence != nil && p.Divergence.Fork.Destination <= end:
		return p.Divergence.Fork
	case p.Join != nil && p.Join.Destination <= end:
		return p.Join.Point
	}
	source, _ := p.Segments.Position(end)
	return Point{Source: source, Destination: end}
}
