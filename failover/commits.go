package failover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/groups"
	"github.com/clustermirror/clustermirror/internal/ledger"
)

// overshoot is the offsets that the mirror may have committed for a group above the one where it belongs.
type overshoot struct {
	partition *partitionPass
	belongs   int64
	offsets   []int64
}

// highestCommit gives the offset above which a commit of the mirror's would have its group skip records.
func highestCommit(memory ledger.GroupMemory, partition int32, record ledger.Partition) int64 {
	source, followed := memory.Source[partition]
	if !followed {
		return record.Stop.End
	}
	target, _ := groups.Target(groups.Commit{Offset: source}, record.Segments, record.Stop.End)
	return target.Offset
}

func overshoots(memory map[string]ledger.Row[ledger.GroupMemory], partitions []*partitionPass) map[string][]overshoot {
	byName := make(map[lifecycle.TopicPartition]*partitionPass, len(partitions))
	for _, p := range partitions {
		byName[p.log.TopicPartition] = p
	}
	found := make(map[string][]overshoot)
	for name, row := range memory {
		topic, _, _ := strings.Cut(name, "/")
		for partition, known := range row.Value.Known {
			p := byName[lifecycle.TopicPartition{Topic: topic, Partition: partition}]
			if p == nil || row.Value.DestinationID != p.topic.record.DestinationID {
				continue
			}
			belongs := highestCommit(row.Value, partition, p.row.Value)
			if beyond := slices.DeleteFunc(slices.Clone(known), func(offset int64) bool { return offset <= belongs }); len(beyond) > 0 {
				found[ledger.GroupOf(name)] = append(found[ledger.GroupOf(name)], overshoot{p, belongs, beyond})
			}
		}
	}
	return found
}

// lowerCommits is for a destination that has lost its tail since the last group sync. A commit of the mirror's can then lie
// beyond the end, or in a shifted copy beyond records that came back at lower offsets, and its group would skip records.
// What cannot be mended is a warning: groups must not hold up a failover.
func (s *stopping) lowerCommits(ctx context.Context, partitions []*partitionPass) error {
	memory, err := s.Book().Groups.List(ctx)
	suspects := overshoots(memory, partitions)
	if err != nil || len(suspects) == 0 {
		return err
	}
	listed, _ := groups.List(ctx, s.Client)
	asked, metadata := make(map[string]groups.Group), cluster.Metadata{Topics: make(map[string]cluster.Topic)}
	for group := range suspects {
		asked[group] = listed[group]
	}
	positions := groups.Fetch(ctx, s.Client, asked)
	for _, group := range slices.Sorted(maps.Keys(suspects)) {
		update := &groups.Update{Name: group, Share: asked[group].Share, Commits: make(map[lifecycle.TopicPartition]groups.Commit), Err: positions[group].Err}
		for _, o := range suspects[group] {
			log := o.partition.log
			if commit := positions[group].Commits[log.TopicPartition]; slices.Contains(o.offsets, commit.Offset) {
				commit.Offset = o.belongs
				update.Commits[log.TopicPartition], metadata.Topics[log.Topic] = commit, cluster.Topic{ID: log.TopicID}
			}
		}
		if len(update.Commits) > 0 && update.Err == nil {
			groups.Apply(ctx, s.Client, []*groups.Update{update}, metadata, control.Unleased)
		}
		for _, o := range suspects[group] {
			if p := o.partition; update.Err != nil {
				p.topic.warnings = append(p.topic.warnings, fmt.Sprintf("group %q may be committed too far in partition %d, and would skip records: reset it to %d (%v)",
					group, p.log.Partition, o.belongs, update.Err))
			}
		}
	}
	return nil
}
