package failover

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// overshoot lists the offsets that the mirror may have committed for a group in one partition, and that lie above where the group belongs.
type overshoot struct {
	partition *partitionPass
	belongs   int64
	offsets   []int64
}

// commitBounds gives the highest offset at which the group would skip no record, and the offset to lower any higher commit to.
func commitBounds(memory ledger.GroupMemory, partition int32, record ledger.Partition) (highest, belongs int64) {
	source, followed := memory.Source[partition]
	if !followed || source > record.Stop.Source {
		return record.Stop.End, record.Stop.End
	}
	target, _ := groups.Target(groups.Commit{Offset: source}, record.Segments, record.Stop.End)
	return min(record.Segments.Ceiling(source), record.Stop.End), target.Offset
}

func overshoots(memory map[string]ledger.Row[ledger.GroupMemory], partitions []*partitionPass) map[string][]overshoot {
	byName := make(map[lifecycle.TopicPartition]*partitionPass, len(partitions))
	for _, p := range partitions {
		byName[p.log.TopicPartition] = p
	}
	found := make(map[string][]overshoot)
	for name, row := range memory {
		for partition, known := range row.Value.Known {
			p := byName[lifecycle.TopicPartition{Topic: ledger.TopicOf(name), Partition: partition}]
			if p == nil || row.Value.DestinationID != p.topic.record.DestinationID {
				continue
			}
			highest, belongs := commitBounds(row.Value, partition, p.row.Value)
			if beyond := slices.DeleteFunc(slices.Clone(known), func(offset int64) bool { return offset <= highest }); len(beyond) > 0 {
				found[ledger.GroupOf(name)] = append(found[ledger.GroupOf(name)], overshoot{p, belongs, beyond})
			}
		}
	}
	return found
}

// lowerCommits is for a destination that has lost its tail since the last group sync. If the mirror committed 100 and the
// log ends at 90, the group would skip the next 10 records. In a translated copy, records can also come back at lower offsets
// than the commit. A commit that cannot be lowered is only a warning, since groups must not hold up a failover.
func (s *stopping) lowerCommits(ctx context.Context, partitions []*partitionPass) error {
	memory, err := s.Book().Groups.List(ctx)
	suspects := overshoots(memory, partitions)
	if err != nil || len(suspects) == 0 {
		return err
	}
	names := slices.Sorted(maps.Keys(suspects))
	listed, positions, listingErr := s.fetchGroups(ctx, names)
	for _, group := range names {
		update := &groups.Update{Name: group, Share: listed[group].Share, Err: positions[group].Err}
		if _, found := listed[group]; !found && len(positions[group].Commits) == 0 {
			// This may be a share group that the listing missed. It was asked for as a consumer group, so an empty answer proves nothing.
			update.Err = cmp.Or(update.Err, listingErr)
		}
		if update.Err == nil {
			if err := s.lowerGroup(ctx, update, positions[group], suspects[group]); err != nil {
				return err
			}
		}
		for _, o := range suspects[group] {
			if p := o.partition; update.Err != nil {
				p.topic.warn("group %q may be committed too far in partition %d, and would skip records: reset it to %d (%v)",
					group, p.log.Partition, o.belongs, update.Err)
			}
		}
	}
	return nil
}

// lowerGroup returns the store's errors, and leaves the cluster's in the update.
func (s *stopping) lowerGroup(ctx context.Context, update *groups.Update, have groups.Positions, suspects []overshoot) error {
	topics := cluster.Metadata{Topics: make(map[string]cluster.Topic)}
	for _, o := range suspects {
		log := o.partition.log
		if commit := have.Commits[log.TopicPartition]; slices.Contains(o.offsets, commit.Offset) {
			update.Set(log.TopicPartition, groups.Commit{Offset: o.belongs, Metadata: commit.Metadata}, have)
			topics.Topics[log.Topic] = o.partition.topic.forCommits()
		}
	}
	_, err := groups.Committer{Client: s.Client, Topics: topics, Records: s.Book().Groups, MayWrite: control.Unleased}.Commit(ctx, update)
	return err
}
