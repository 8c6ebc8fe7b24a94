package failover

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// noteAftermath holds what the hosts have stored of each topic against its positions: a copy that has
// lost its tail since has no recovery point, and may lack the outputs that commits have waited for.
func (s *stopping) noteAftermath(ctx context.Context, topics topicPasses) error {
	pages, err := s.Book().Outputs.List(ctx)
	if err != nil {
		return err
	}
	memory, err := s.Book().Groups.List(ctx)
	if err != nil {
		return err
	}
	points, outputs := s.snapshot.RecoveryPoints(), ledger.ReachPages(pages).ByTopic()
	for _, t := range topics {
		mirrored := func(partition int32) int64 {
			if int(partition) >= len(t.partitions) {
				return -1
			}
			return t.partitions[partition].row.Value.Stop.Destination
		}
		if t.aftermath.HasOutputs = outputs[t.name].HeldBy(t.record, mirrored); points[t.name].HeldBy(t.record, mirrored) {
			t.aftermath.RecoveryPoint = points[t.name].Point
		}
		for _, p := range t.partitions {
			if dropped := p.dropped(s.readUpTo(p, memory)); dropped > 0 {
				t.aftermath.Dropped = with(t.aftermath.Dropped, p.log.Partition, dropped)
			}
		}
	}
	return nil
}

// readUpTo gives the source offset below which a partition's records are of no more use. Kafka Streams deletes
// from a repartition topic what it has processed, so those records are no loss once every group is past them.
func (s *stopping) readUpTo(p *partitionPass, memory map[string]ledger.Row[ledger.GroupMemory]) int64 {
	tp := p.log.TopicPartition
	if !strings.HasSuffix(tp.Topic, "-repartition") || len(p.row.Value.Lost) == 0 {
		return 0
	}
	positions := make(map[string]int64)
	for name, row := range memory {
		if offset, follows := row.Value.Source[tp.Partition]; follows && ledger.TopicOf(name) == tp.Topic && row.Value.DestinationID == p.topic.record.DestinationID {
			positions[ledger.GroupOf(name)] = offset
		}
	}
	for _, commit := range s.snapshot.Cut.Value.Commits {
		if commit.TopicPartition == tp {
			positions[commit.Group] = max(positions[commit.Group], commit.Offset)
		}
	}
	if len(positions) == 0 {
		return 0
	}
	return slices.Min(slices.Collect(maps.Values(positions)))
}

// dropped counts the lost offsets from a source offset on. It leaves out those that the destination's own retention would have removed by now.
func (p *partitionPass) dropped(from int64) (offsets int64) {
	kept, _ := p.row.Value.Segments.Position(p.extent.From)
	for _, lost := range p.row.Value.Lost {
		// A copy that starts just where the loss ends may have been filled over it.
		if lost.To >= kept {
			offsets += lost.Within(lifecycle.Range{From: from, To: math.MaxInt64}).Len()
		}
	}
	return offsets
}
