package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// Snapshot is one complete read of a Book. It is shared, so nobody changes it.
type Snapshot struct {
	Topics      map[string]Row[Topic]
	Partitions  map[string]Row[Partition]
	Hosts       map[string]Row[Host]
	Reports     map[string]Row[Report]
	Protections map[string]Row[Protection]
	Audits      map[string]Row[Audit]
	Control     Control
	Recovery    Row[Moment]
	Recovered   ReachPages
	Cut         Row[Cut]
	// Revision rises with each read that finds Topics or Partitions changed, so that work which rests on those need not be done again.
	Revision int64
	// Census is what this reader has seen of the hosts, over the reads that led to the snapshot.
	Census Census

	// watched says that the snapshot is from [Book.Watch], so a host that has not renewed its record meanwhile counts as gone.
	watched bool
	// self is the reader's own ID, if it is a host.
	self string
	// cursor is where the next read can go on from, and control the row behind Control.
	cursor  coordinator.Cursor
	control Row[Control]
	// These serve [Book.Glance]: when the whole book was last listed, when the barrier was last seen to rise,
	// and the ends of the destination's logs that were read before a listing.
	listed      stamp
	barrierSeen time.Time
	covered     map[cluster.Log]int64
}

// sharingKey is the prefix of the book whose latest snapshot a context offers.
type sharingKey string

// sharing lasts for as long as the host runs its syncs under one barrier.
type sharing struct{ latest func() Snapshot }

func (b Book) sharedIn(ctx context.Context) *sharing {
	shared, _ := ctx.Value(sharingKey(b.prefix)).(*sharing)
	return shared
}

// Sharing gives a context under which a read of the book builds on the latest snapshot.
// Otherwise each of a host's syncs would read, decode and keep a copy of its own.
func (b Book) Sharing(ctx context.Context, latest func() Snapshot) context.Context {
	return context.WithValue(ctx, sharingKey(b.prefix), &sharing{latest})
}

// Read gives the whole book as it is now. It decodes only what has changed since an earlier
// snapshot of the same book, and asks for no more than that if the store is a [coordinator.ChangeLister].
func (b Book) Read(ctx context.Context, earlier Snapshot) (Snapshot, error) {
	base, now := earlier, stamp{time.Now(), Changes(ctx)}
	if shared := b.sharedIn(ctx); shared != nil {
		base = shared.latest()
	}
	if base.Reports == nil && !b.skipsReports {
		// The changes alone would not bring the reports that the earlier read has left out.
		base.cursor = ""
	}
	read, err := b.store.listSince(ctx, b.prefix, base.cursor)
	if err != nil {
		return Snapshot{}, fmt.Errorf("listing state: %w", err)
	}
	snapshot := b.apply(read, base)
	if snapshot.listed, snapshot.barrierSeen = now, base.barrierSeen; snapshot.Control.Barrier != base.Control.Barrier {
		snapshot.barrierSeen = now.asked
	}
	return snapshot.after(earlier, now.asked)
}

// after adds what follows from the reader's previous snapshot.
func (s Snapshot) after(earlier Snapshot, asked time.Time) (Snapshot, error) {
	// An unreadable control record fails the whole read, since a host could otherwise miss a stop.
	if err := s.control.Err; err != nil {
		return Snapshot{}, err
	}
	if s.Revision = earlier.Revision; !sameRows(s.Topics, earlier.Topics) || !sameRows(s.Partitions, earlier.Partitions) {
		s.Revision++
	}
	s.Census, s.covered = earlier.Census.Observe(s.Hosts, asked, time.Now()), earlier.covered
	return s, nil
}

// apply gives the book's records after a read that has gone on from base.
func (b Book) apply(read listing, base Snapshot) Snapshot {
	snapshot := Snapshot{
		Topics:      b.Topics.apply(read, base.Topics),
		Partitions:  b.Partitions.apply(read, base.Partitions),
		Hosts:       b.Hosts.apply(read, base.Hosts),
		Protections: b.Protections.apply(read, base.Protections),
		Audits:      b.Audits.apply(read, base.Audits),
		Recovery:    b.Recovery.applyOne(read, RecoveryName, base.Recovery),
		Recovered:   b.Recovered.apply(read, base.Recovered),
		Cut:         b.Cut.applyOne(read, CutName, base.Cut),
		control:     b.Control.applyOne(read, ControlName, base.control),
		cursor:      read.Cursor,
	}
	if snapshot.Control = snapshot.control.Value; !b.skipsReports {
		snapshot.Reports = b.Reports.apply(read, base.Reports)
	}
	return snapshot
}

// Stored gives a partition's record for the topic's present ID (see [Partition.For]), with the version to name when replacing it.
func (s Snapshot) Stored(tp lifecycle.TopicPartition) Row[Partition] {
	row := s.Partitions[PartitionName(tp)]
	row.Value = row.Value.For(s.Topics[tp.Topic].Value.DestinationID)
	return row
}

// Partition is like Stored, but the row does not exist until an alignment or a stop has checked the partition's log.
func (s Snapshot) Partition(tp lifecycle.TopicPartition) Row[Partition] {
	row := s.Stored(tp)
	if record := row.Value; row.Err == nil && record.Failure == nil && record.Stop == nil && (record.Join != nil || len(record.ProducerIDs) == 0) {
		return Row[Partition]{}
	}
	return row
}

// PartitionsOf lists a topic's partitions.
func (s Snapshot) PartitionsOf(topic string) []lifecycle.TopicPartition {
	partitions := make([]lifecycle.TopicPartition, max(0, s.Topics[topic].Value.Partitions))
	for i := range partitions {
		partitions[i] = lifecycle.TopicPartition{Topic: topic, Partition: int32(i)}
	}
	return partitions
}

// Members gives the topics that an operator has not taken out of the mirror.
func Members(topics map[string]Row[Topic]) map[string]Row[Topic] {
	members := maps.Clone(topics)
	maps.DeleteFunc(members, func(_ string, row Row[Topic]) bool { return row.Value.Removed })
	return members
}

// ToRebuild reports whether a rebuild was chosen for a partition of the topic.
func (s Snapshot) ToRebuild(topic string) bool {
	return slices.ContainsFunc(s.PartitionsOf(topic), func(tp lifecycle.TopicPartition) bool {
		divergence := s.Partition(tp).Value.Divergence
		return divergence != nil && divergence.Policy == lifecycle.Rebuild
	})
}

// Filling reports whether a partition of the topic may hold filler now.
func (s Snapshot) Filling(topic string) bool {
	return slices.ContainsFunc(s.PartitionsOf(topic), func(tp lifecycle.TopicPartition) bool { return s.Partition(tp).Value.FillTo > 0 })
}

// AwaitsCleaning reports whether a partition of the topic has tombstones that its cleaner has yet to remove, or is about to get some.
func (s Snapshot) AwaitsCleaning(topic string) bool { return len(s.FillerStages(topic)) > 0 }

// FillerStages gives the stage of each partition of the topic that is being filled with tombstones.
func (s Snapshot) FillerStages(topic string) map[int32]FillerStage {
	var stages map[int32]FillerStage
	for _, tp := range s.PartitionsOf(topic) {
		if stage := s.Partition(tp).Value.Tombstones.Stage; stage != "" {
			if stages == nil {
				stages = make(map[int32]FillerStage)
			}
			stages[tp.Partition] = stage
		}
	}
	return stages
}

// Readable reports whether every partition of the topic is past any filler that it needs.
func (s Snapshot) Readable(topic string) bool {
	return s.Topics[topic].Value.Ready && !slices.ContainsFunc(s.PartitionsOf(topic), func(tp lifecycle.TopicPartition) bool {
		row := s.Partition(tp)
		return !row.Exists() || row.Value.FillTo > 0 || row.Value.Tombstones.Stage != ""
	})
}

// Dormant reports whether every topic is stopped or stopping. Such a mirror takes nothing from the source, not even new topics.
func Dormant(topics map[string]Row[Topic]) bool {
	return len(topics) > 0 && !slices.ContainsFunc(slices.Collect(maps.Values(topics)), func(row Row[Topic]) bool { return !row.Value.Ended() })
}

// HasCopies reports whether any of the topics has been set up on the destination.
func HasCopies(topics map[string]Row[Topic]) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(topics)), func(row Row[Topic]) bool { return row.Value.Ready })
}
