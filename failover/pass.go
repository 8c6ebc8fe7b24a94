package failover

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// topicPass is one topic in one pass over a stop's steps. It drops out of the pass at the first step that sets its error.
type topicPass struct {
	name       string
	record     ledger.Topic
	partitions []*partitionPass
	// present says that the destination has the topic that the mirror set up.
	present bool
	// unconfirmed says that only one of the destination's brokers said who leads.
	unconfirmed bool
	aftermath   ledger.Aftermath
	warnings    []string
	err         error
}

func (t *topicPass) warn(format string, args ...any) {
	t.warnings = append(t.warnings, fmt.Sprintf(format, args...))
}

// forCommits gives what a commit needs to know of the topic.
func (t *topicPass) forCommits() cluster.Topic {
	return cluster.Topic{Names: cluster.OnDestination(t.name)[0], ID: t.record.DestinationID}
}

// partitionPass is one partition in one pass. Its error takes its whole topic out of the pass.
type partitionPass struct {
	topic  *topicPass
	log    cluster.Log
	extent lifecycle.Range
	quiet  align.Quiet
	row    ledger.Row[ledger.Partition]
	// needsMarker says that the fence is still to be sent, and unfenced that the destination has refused it.
	needsMarker, unfenced bool
	// lateWrite says that a write of the host's landed between the stored position and the fence.
	lateWrite bool
	err       error
}

// each does a step for the partitions side by side, and leaves each error with its partition.
func each(partitions []*partitionPass, step func(*partitionPass) error) {
	parallel.Do(partitions, func(p *partitionPass) { p.err = step(p) })
}

type topicPasses []*topicPass

// remaining gives the topics that have no error, after it has moved their partitions' errors up to them.
func (topics topicPasses) remaining() topicPasses {
	return slices.DeleteFunc(slices.Clone(topics), func(t *topicPass) bool {
		for _, p := range t.partitions {
			if t.err == nil && p.err != nil {
				t.err = fmt.Errorf("partition %d: %w", p.log.Partition, p.err)
			}
		}
		return t.err != nil
	})
}

func (topics topicPasses) names() []string {
	return lists.Map(topics, func(t *topicPass) string { return t.name })
}

// partitions gives those of the remaining topics.
func (topics topicPasses) partitions() []*partitionPass {
	return lists.FlatMap(topics.remaining(), func(t *topicPass) []*partitionPass { return t.partitions })
}

func (topics topicPasses) errors() (err error) {
	for _, t := range topics {
		if t.err != nil {
			err = multierr.Append(err, fmt.Errorf("topic %s: %w", t.name, t.err))
		}
	}
	return err
}

func logsOf(partitions []*partitionPass) []cluster.Log {
	return lists.Map(partitions, func(p *partitionPass) cluster.Log { return p.log })
}

// pass takes all topics through each step at once. Every step is safe to repeat, after an error or a crash.
func (s *stopping) pass(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	topics, err := s.locate(ctx, names)
	if err != nil {
		return err
	}
	if err := s.readOutputs(ctx); err != nil {
		return err
	}
	s.Tell("storing the positions", 0, 0)
	s.settle(ctx, topics.partitions())
	s.storePositions(ctx, topics.partitions())
	s.fence(ctx, topics.partitions())
	s.fenceFormer(ctx, topics.partitions())
	s.warnOfLateWrites(ctx, topics.partitions())
	s.warnOfDroppedRecords(topics.remaining())
	if err := s.noteAftermath(ctx, topics.remaining()); err != nil {
		return err
	}
	s.judgeTransactions(ctx, topics)
	s.trimFiller(ctx, topics.partitions())
	s.padHeadroom(ctx, topics.partitions())
	if err := s.lowerCommits(ctx, topics.partitions()); err != nil {
		return err
	}
	if err := s.moveOverHeadroom(ctx, topics.partitions()); err != nil {
		return err
	}
	s.Tell("making the topics writable", 0, 0)
	s.restoreConfigs(ctx, topics.remaining())
	return multierr.Append(s.unlock(ctx, topics.remaining()), topics.errors())
}

// locate finds the topics' copies and their leaders on the destination.
func (s *stopping) locate(ctx context.Context, names []string) (topicPasses, error) {
	metadata, err := s.Client.DescribeLatest(ctx, cluster.OnDestination(names...)...)
	if err != nil {
		return nil, fmt.Errorf("reaching the destination: %w", err)
	}
	var topics topicPasses
	for _, name := range names {
		t, now := &topicPass{name: name, record: s.snapshot.Topics[name].Value}, metadata.Topics[name]
		topics = append(topics, t)
		// With no stored ID nothing was copied. If the mirror owns configs all the same, it was creating the topic, and must restore them.
		copied := t.record.DestinationID != cluster.TopicID{}
		switch {
		case !copied && len(t.record.Settings.Owned) == 0:
		case t.record.CopyGoneIn(now):
			t.warn("the destination no longer has the copy")
		case now.Err != nil:
			t.err = now.Err
		default:
			t.present, t.unconfirmed = true, metadata.Unconfirmed
			for i := 0; copied && i < min(len(now.Logs), int(t.record.Partitions)); i++ {
				row := s.snapshot.Stored(now.Logs[i].TopicPartition)
				t.partitions = append(t.partitions, &partitionPass{topic: t, log: now.Logs[i], row: row, err: row.Err})
			}
		}
	}
	return topics, nil
}
