package failover

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// unseenWrites is for how long the proposed headroom lets the source's writers go on after the mirror last saw them.
const unseenWrites = 20 * time.Second

// proposeHeadroom gives a round number of offsets that covers each partition's known lag and its topic's peak rate
// for [unseenWrites], and the highest of those rates. It gives 0 if no host has measured a rate.
func proposeHeadroom(snapshot ledger.Snapshot, topics []TopicReport) (headroom, peakRate int64) {
	// Even an idle partition takes a marker for each transaction that was open.
	const least = 100
	measured, needed := snapshot.RecoveryPoints(), int64(0)
	for _, topic := range topics {
		reach, has := measured[topic.Topic]
		if !has || snapshot.Topics[topic.Topic].Value.Translated {
			continue
		}
		peakRate = max(peakRate, reach.Rate)
		for _, p := range topic.Partitions {
			lag, _ := p.Lag()
			needed = max(needed, least, lag+min(reach.Rate, control.MaxHeadroom)*int64(unseenWrites.Seconds()))
		}
	}
	for power := int64(1); needed > 0; power *= 10 {
		for _, round := range []int64{power, 2 * power, 5 * power} {
			if round >= min(needed, control.MaxHeadroom) {
				return round, peakRate
			}
		}
	}
	return 0, 0
}

// moveOverHeadroom takes the groups that have read all of a log to its new end. They would otherwise show the
// headroom as lag until the next record. It is only for looks, so a group that cannot be moved stays where it is.
func (s *stopping) moveOverHeadroom(ctx context.Context, partitions []*partitionPass) error {
	partitions = lists.Filter(partitions, (*partitionPass).hasHeadroom)
	if len(partitions) == 0 {
		return nil
	}
	memory, err := s.Book().Groups.List(ctx)
	if err != nil {
		return err
	}
	ends := s.Client.HighWatermarks(ctx, logsOf(partitions)...)
	tails := parallel.Map(partitions, func(p *partitionPass) lifecycle.Range { return s.emptyTail(ctx, p, ends[p.log.TopicPartition], memory) })
	// A listing that fails in part only leaves some groups where they are.
	listed, _ := groups.List(ctx, s.Client)
	positions, topics := groups.Fetch(ctx, s.Client, listed), cluster.Metadata{Topics: make(map[string]cluster.Topic)}
	for _, p := range partitions {
		topics.Topics[p.topic.name] = p.topic.forCommits()
	}
	committer := groups.Committer{Client: s.Client, Topics: topics, Records: s.Book().Groups, MayWrite: control.Unleased}
	return parallel.Each(slices.Sorted(maps.Keys(listed)), func(group string) error {
		update := &groups.Update{Name: group, Share: listed[group].Share, Err: positions[group].Err}
		for i, p := range partitions {
			tp := p.log.TopicPartition
			commit, has := positions[group].Commits[tp]
			if has && tails[i].Contains(commit.Offset) && slices.Contains(p.mirrorsCommits(memory[ledger.GroupName(group, tp.Topic)].Value), commit.Offset) {
				update.Set(tp, groups.Commit{Offset: tails[i].To, Metadata: commit.Metadata}, positions[group])
			}
		}
		_, err := committer.Commit(ctx, update)
		return err
	})
}

// hasHeadroom is false for a translated topic, which has no identical offsets to keep.
func (p *partitionPass) hasHeadroom() bool {
	topic := p.topic.record
	return topic.Stop != nil && !topic.Translated && topic.Stop.Headroom > 0
}

// mirrorsCommits lists the offsets that the mirror may have committed for a group in the partition.
func (p *partitionPass) mirrorsCommits(memory ledger.GroupMemory) []int64 {
	memory = groups.MemoryFor(memory, p.topic.record.DestinationID)
	if _, follows := memory.Source[p.log.Partition]; !follows {
		return nil
	}
	return memory.Known[p.log.Partition]
}

// emptyTail gives the offsets at a log's end that have no record, from the first at which a group stands. It reads them all,
// since an application that did not wait for the stop may have written among the markers.
func (s *stopping) emptyTail(ctx context.Context, p *partitionPass, end cluster.Offset, memory map[string]ledger.Row[ledger.GroupMemory]) lifecycle.Range {
	// A group that has read a log's last record can stand before some markers and aborted records.
	const nearEnd = 1000
	tail := lifecycle.Range{From: end.Offset, To: end.Offset}
	for name, row := range memory {
		if ledger.TopicOf(name) != p.topic.name {
			continue
		}
		for _, offset := range p.mirrorsCommits(row.Value) {
			if offset >= max(p.row.Value.Stop.Destination-nearEnd, p.extent.From) {
				tail.From = min(tail.From, offset)
			}
		}
	}
	err := align.EachRecord(ctx, align.Side{Client: s.Client, Log: p.log}, tail, func(record batch.Record) error {
		tail.From = record.Offset + 1
		return nil
	})
	if err != nil || end.Err != nil {
		return lifecycle.Range{}
	}
	return tail
}
