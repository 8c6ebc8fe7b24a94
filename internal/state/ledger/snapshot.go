package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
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
}

// sharingKey is the prefix of the book whose latest snapshot a context offers.
type sharingKey string

// Sharing gives a context under which a read of the book takes the partitions' records from the latest snapshot, if
// they are still the same. Otherwise each of a host's syncs would decode and keep a copy of its own.
func (b Book) Sharing(ctx context.Context, latest func() Snapshot) context.Context {
	return context.WithValue(ctx, sharingKey(b.prefix), latest)
}

// Read lists the whole book, and decodes only what changed since an earlier snapshot.
func (b Book) Read(ctx context.Context, earlier Snapshot) (Snapshot, error) {
	asked := time.Now()
	entries, err := b.store.List(ctx, b.prefix)
	if err != nil {
		return Snapshot{}, fmt.Errorf("listing state: %w", err)
	}
	// An unreadable control record fails the whole read, since a host could otherwise miss a stop.
	control := b.Control.pick(entries, nil)[ControlName]
	if control.Err != nil {
		return Snapshot{}, control.Err
	}
	snapshot := Snapshot{
		Topics:      earlier.Topics,
		Partitions:  earlier.Partitions,
		Revision:    earlier.Revision,
		Hosts:       b.Hosts.pick(entries, earlier.Hosts),
		Protections: b.Protections.pick(entries, earlier.Protections),
		Audits:      b.Audits.pick(entries, earlier.Audits),
		Control:     control.Value,
		Recovery:    b.Recovery.pick(entries, map[string]Row[Moment]{RecoveryName: earlier.Recovery})[RecoveryName],
		Recovered:   b.Recovered.pick(entries, earlier.Recovered),
		Cut:         b.Cut.pick(entries, map[string]Row[Cut]{CutName: earlier.Cut})[CutName],
	}
	var shared map[string]Row[Partition]
	if latest, offered := ctx.Value(sharingKey(b.prefix)).(func() Snapshot); offered {
		shared = latest().Partitions
	}
	same := b.Partitions.unchanged(entries, earlier.Partitions)
	switch {
	case shared != nil && b.Partitions.unchanged(entries, shared):
		snapshot.Partitions = shared
	case !same:
		snapshot.Partitions = b.Partitions.pick(entries, earlier.Partitions)
	}
	if !same || !b.Topics.unchanged(entries, earlier.Topics) {
		snapshot.Topics = b.Topics.pick(entries, earlier.Topics)
		snapshot.Revision++
	}
	snapshot.Census = earlier.Census.Observe(snapshot.Hosts, asked, time.Now())
	if !b.skipsReports {
		snapshot.Reports = b.Reports.pick(entries, earlier.Reports)
	}
	return snapshot, nil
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

// Names gives what each cluster calls some of the mirror's topics, from their keys.
func (Snapshot) Names(keys ...string) []cluster.Names {
	return lists.Map(keys, cluster.Mirrored)
}
