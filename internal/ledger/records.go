package ledger

import (
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/offsetmap"
)

// Definition registers a mirror. It holds no secret.
type Definition struct {
	SourceClusterID string   `json:"sourceClusterId"`
	SourceBootstrap []string `json:"sourceBootstrap"`
}

// Claim says which mirror a destination topic belongs to, or last belonged to.
type Claim struct {
	Mirror string `json:"mirror"`
}

// Topic is a mirror's record of one topic.
type Topic struct {
	// State is what the operator asked for: MIRRORING unless paused or stopped.
	State lifecycle.State `json:"state"`
	// Ready says that the destination's topic is prepared, so copying may begin.
	Ready bool `json:"ready"`
	// Failure says why the topic could not be made ready. It is tried again each round.
	Failure *lifecycle.Failure `json:"failure,omitempty"`
	// SourceID is zero on sources before Kafka 2.8.
	SourceID      cluster.TopicID `json:"sourceId"`
	DestinationID cluster.TopicID `json:"destinationId"`
	// Partitions counts the source's partitions, and once Ready, those that both clusters have.
	Partitions int32 `json:"partitions"`
	// Lineage lists the clusters that the records came through, the source last.
	Lineage    []string `json:"lineage,omitempty"`
	Translated bool     `json:"translated,omitempty"`
	Settings   Settings `json:"settings"`
	// Requested says that the topic is mirrored whatever the hosts' patterns say.
	Requested bool `json:"requested,omitempty"`
	// Generation rises each time the topic's direction is set up, on either cluster, so the higher is the later.
	Generation int64 `json:"generation,omitempty"`
	// Stop is set from the start of a stop until the topic is started again.
	Stop    *TopicStop `json:"stop,omitempty"`
	Rebuild *Rebuild   `json:"rebuild,omitempty"`
	// Salvaged says that a rebuild has saved stranded records of the topic.
	Salvaged bool `json:"salvaged,omitempty"`
	// ShutOut lists the principals to which a promotion has denied Write on the source's topic.
	ShutOut []string `json:"shutOut,omitempty"`
}

// Live reports whether the mirror writes to the destination's topic, or is about to.
func (t Topic) Live() bool {
	return t.State != "" && t.State != lifecycle.Stopped && (t.Ready || t.Failure == nil)
}

// Restart has a stopped topic prepared again.
func (t *Topic) Restart() {
	t.State, t.Ready, t.Requested, t.Failure = lifecycle.Mirroring, false, true, nil
}

// Ended reports whether a failover of the topic has begun.
func (t Topic) Ended() bool { return t.State == lifecycle.Stopping || t.State == lifecycle.Stopped }

// Copying reports whether hosts should copy the topic.
func (t Topic) Copying() bool { return t.Ready && t.State == lifecycle.Mirroring && t.Rebuild == nil }

// Partition is what the copy of one partition must remember. Its position is
// not here: the destination's log is the checkpoint.
type Partition struct {
	DestinationID cluster.TopicID `json:"destinationId"`
	// DestinationEpoch is the highest leader epoch in which the destination was aligned.
	// A deposed leader still answers, with an old end, and only its epoch gives it away.
	DestinationEpoch int32 `json:"destinationEpoch"`
	// ProducerIDs lists the IDs that the mirror has written with, the current one last.
	ProducerIDs []int64 `json:"producerIds"`
	// Inherited is the producer of a deleted topic of this name, until the mirror has written to this one.
	Inherited *Producer `json:"inherited,omitempty"`
	// ProducerEpoch is the highest epoch that the current ID may have sent.
	ProducerEpoch int16 `json:"producerEpoch"`
	// BatchEpoch is the latest epoch that was begun with a batch, where others begin with a marker.
	BatchEpoch int16 `json:"batchEpoch,omitempty"`
	// FenceBelow is the destination offset at which the gap ends whose first marker raised the epoch last.
	FenceBelow int64         `json:"fenceBelow,omitempty"`
	Segments   offsetmap.Map `json:"segments,omitempty"`
	// SourceEpochs lists the latest source leader epochs that were copied.
	SourceEpochs Epochs `json:"sourceEpochs,omitempty"`
	// Origin is where the source's log started when the mirror first looked.
	Origin int64 `json:"origin,omitempty"`
	// FillTo is above 0 from before the first filler record until the last trim.
	FillTo     int64      `json:"fillTo,omitempty"`
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
	// PaddedHoles counts the markers spent on compaction holes.
	PaddedHoles int64 `json:"paddedHoles,omitempty"`
	// HolesEnd is a source offset above every hole that was padded.
	HolesEnd int64 `json:"holesEnd,omitempty"`
	// OneLeader says from which source offset on all was read in one leader epoch. It is kept only where there can be holes.
	OneLeader *EpochStart `json:"oneLeader,omitempty"`
	// Lost lists source offsets that were dropped before they were read.
	Lost []lifecycle.Range `json:"lost,omitempty"`
	// PadTo is where identical offsets begin again after a change of direction. The log is padded up to it first.
	PadTo int64 `json:"padTo,omitempty"`
	// CompleteAsOf is a time by which everything that the source then had was copied, or else when the copy began.
	// It is kept up only for a compacted topic.
	CompleteAsOf time.Time `json:"completeAsOf,omitzero"`
	// Stranded lists destination offsets that were kept though the source does not have their records.
	Stranded []lifecycle.Range `json:"stranded,omitempty"`
	// SourceStranded lists the source offsets that were kept likewise, when the source was the destination.
	SourceStranded []lifecycle.Range `json:"sourceStranded,omitempty"`
	// Adopted says that others have written to the log, so it may hold aborted records.
	Adopted bool `json:"adopted,omitempty"`
	// Shared vouches for the offsets below the first of SourceEpochs, after a change of direction.
	Shared Shared `json:"shared,omitzero"`

	Join *Join     `json:"join,omitempty"`
	Stop *StopMark `json:"stop,omitempty"`
	// Divergence and Failure are set together. They are stored because their evidence
	// could vanish, and halt the partition on every host.
	Divergence *Divergence        `json:"divergence,omitempty"`
	Failure    *lifecycle.Failure `json:"failure,omitempty"`
}

// For gives the record as it holds for the destination topic with that ID. One that an
// earlier topic of the same name left counts as empty, but for its producer.
func (p Partition) For(id cluster.TopicID) Partition {
	if p.DestinationID == id {
		return p
	}
	if n := len(p.ProducerIDs); n > 0 {
		p.Inherited = &Producer{ID: p.ProducerIDs[n-1], Epoch: p.ProducerEpoch}
	}
	return Partition{DestinationID: id, Inherited: p.Inherited}
}

// Producer is a producer ID and the highest epoch that it may have sent.
type Producer struct {
	ID    int64 `json:"id"`
	Epoch int16 `json:"epoch"`
}

// Checkpoint spares a resume the reading of a long run of markers.
type Checkpoint struct {
	// End is a destination offset below which the log is known to be right.
	End int64 `json:"end"`
	// DataEnd is the offset after the last data batch below End, or 0.
	DataEnd int64 `json:"dataEnd"`
}

// Host is a running host's hold on its share of a mirror. It is written again
// several times a lease, so a version that stays for a whole lease is a dead host's.
type Host struct {
	// Slots has a bit for each slot that the host may be writing for.
	Slots       uint64    `json:"slots"`
	LeaseMillis int64     `json:"leaseMs"`
	At          time.Time `json:"at"`
	// Acknowledged is the highest Control.Barrier that the host has acted on.
	Acknowledged int64 `json:"acknowledged,omitempty"`
}

// Report is one page of a host's status, for other processes to read.
type Report struct {
	At time.Time `json:"at"`
	// ValidMillis is how long after At the figures may be shown as current.
	ValidMillis int64                  `json:"validMs"`
	Partitions  []lifecycle.Progress   `json:"partitions,omitempty"`
	Syncs       []lifecycle.SyncStatus `json:"syncs,omitempty"`
	// Synced holds, for each kind that the host is running, the barrier after which its last good round began.
	Synced map[lifecycle.SyncKind]int64 `json:"synced,omitempty"`
}

// StrandedTopic is where a rebuild saves stranded records.
const StrandedTopic = "__clustermirror_stranded"

// Mirrorable is false for the topics that mirrors keep for themselves.
func Mirrorable(topic string) bool {
	return topic != coordinator.DefaultTopic && topic != StrandedTopic
}
