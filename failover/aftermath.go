package failover

import (
	"context"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func (s *stopping) readOutputs(ctx context.Context) error {
	pages, err := s.Book().Outputs.List(ctx)
	s.outputs = ledger.ReachPages(pages).ByTopic()
	return err
}

// lookAtOtherTopics finds the topics that this stop does not take, and whose copies may lack the outputs of its groups.
// After a promotion the source's topic has no writers, but after a stop it may have taken any amount.
func (s *stopping) lookAtOtherTopics(ctx context.Context, selected []string) error {
	if err := s.readOutputs(ctx); err != nil {
		return err
	}
	members := ledger.Members(s.snapshot.Topics)
	if slices.ContainsFunc(selected, func(name string) bool { return !members[name].Value.Ended() }) {
		s.stoppedBefore = lists.Keys(members, func(_ string, row ledger.Row[ledger.Topic]) bool { return row.Value.State == lifecycle.Stopped })
	}
	s.uncovered = lists.Some(lists.Keys(members, func(name string, row ledger.Row[ledger.Topic]) bool {
		if row.Value.State == lifecycle.Stopped {
			return row.Value.Stop == nil || !row.Value.Stop.Lossless
		}
		return len(s.outputs[name].Ends) == 0 && !slices.Contains(selected, name)
	}))
	return nil
}

// noteAftermath holds what the hosts have stored of each topic against its positions: a copy that has
// lost its tail since has no recovery point, and may lack the outputs that commits have waited for.
func (s *stopping) noteAftermath(ctx context.Context, topics topicPasses) error {
	memory, err := s.Book().Groups.List(ctx)
	if err != nil {
		return err
	}
	points, cut := s.snapshot.RecoveryPoints(), s.snapshot.CutCommits(memory)
	for _, t := range topics {
		mirrored := func(partition int32) int64 {
			if int(partition) >= len(t.partitions) {
				return -1
			}
			return t.partitions[partition].row.Value.Stop.Destination
		}
		if t.aftermath.HasOutputs = s.outputs[t.name].HeldBy(t.record, mirrored); points[t.name].HeldBy(t.record, mirrored) {
			t.aftermath.RecoveryPoint = points[t.name].Point
		}
		for _, p := range t.partitions {
			if dropped := p.row.Value.LostFrom(p.readUpTo(memory, cut), p.extent.From); dropped > 0 {
				t.aftermath.Dropped = with(t.aftermath.Dropped, p.log.Partition, dropped)
			}
		}
	}
	return nil
}

// readUpTo gives the source offset below which a partition's records are of no more use. Kafka Streams deletes
// from a repartition topic what it has processed, so those records are no loss once every group is past them.
func (p *partitionPass) readUpTo(memory map[string]ledger.Row[ledger.GroupMemory], cut []ledger.CutCommit) int64 {
	tp := p.log.TopicPartition
	if !status.Repartitions(p.topic.record.Names(tp.Topic).Source) || len(p.row.Value.Lost) == 0 {
		return 0
	}
	positions := make(map[string]int64)
	for name, row := range memory {
		if offset, follows := row.Value.Source[tp.Partition]; follows && ledger.TopicOf(name) == tp.Topic && row.Value.DestinationID == p.topic.record.DestinationID {
			positions[ledger.GroupOf(name)] = offset
		}
	}
	for _, commit := range cut {
		if commit.TopicPartition == tp {
			// The stop moves the group here, even if the sync had taken it further.
			positions[commit.Group] = commit.Offset
		}
	}
	if len(positions) == 0 {
		return 0
	}
	return slices.Min(slices.Collect(maps.Values(positions)))
}
