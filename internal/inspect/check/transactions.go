package check

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/copying/cut"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
)

// checkAtomicSet tests the conditions under which the set's transactions can be kept whole.
func (c *check) checkAtomicSet(ctx context.Context) {
	if len(c.AtomicTopics) == 0 {
		return
	}
	set := lists.Filter(c.Topics, func(t *Topic) bool { return c.atomicTopics.Match(t.names.Source) })
	if len(set) == 0 && len(c.Patterns) == 0 {
		c.find(warning(AspectTransactions, "%s matches none of the mirror's topics", hostoptions.AtomicKey))
	}
	if version, err := c.Source.Client.Feature(ctx, "transaction.version"); err != nil {
		c.find(unchecked("the source's transaction version", err))
	} else if version < 2 {
		c.find(problem(AspectTransactions, "whole transactions need transaction.version=2 on the source, which came with Kafka 4.0: "+
			"raise it with kafka-features.sh, or leave %s empty", hostoptions.AtomicKey))
	}
	if len(c.AtomicGroups) > 0 {
		c.checkOffsetsTopic(ctx)
	}
	parallel.AtMost(logsAtOnce, set, func(t *Topic) error {
		if err := c.readLatestTransactions(ctx, t); errors.Is(err, cut.ErrVersion1) {
			t.find(problem(AspectTransactions, "%v", cut.ErrVersion1))
		} else if err != nil && t.refusedRead == nil {
			t.find(unchecked("its producers' transaction version", err))
		}
		return nil
	})
}

func (c *check) checkOffsetsTopic(ctx context.Context) {
	metadata, err := c.Source.Client.Describe(ctx, cluster.Alike(cut.OffsetsTopic))
	logs := metadata.Logs(cut.OffsetsTopic)
	if err == nil {
		err = metadata.Topics[cut.OffsetsTopic].Err
	}
	if err == nil && len(logs) > 0 {
		// A broker checks the right before the offset.
		_, err = c.Source.Client.Fetch(ctx, cluster.Want{Log: logs[0], MaxBytes: 1}, cluster.ReadUncommitted)
	}
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		c.find(missing(cluster.Source, topicResource, cut.OffsetsTopic, "to see which commits belong to which transaction", opRead))
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		c.find(warning(AspectTransactions, "no group has used the source yet, and transactions are not whole until one has"))
	case err != nil && !errors.Is(err, kerr.OffsetOutOfRange):
		c.find(unchecked("the right to read "+cut.OffsetsTopic, err))
	}
}

// readLatestTransactions shows the end of each of a topic's logs to the rules of the cut, which refuse a producer of version 1.
func (c *check) readLatestTransactions(ctx context.Context, t *Topic) error {
	const latestOffsets, mostBytes = 1000, 1 << 20
	client, logs := c.Source.Client, c.Source.Logs(t.Topic)
	starts, ends := client.Starts(ctx, logs...), client.HighWatermarks(ctx, logs...)
	for _, log := range logs {
		tp := log.TopicPartition
		if err := cmp.Or(starts[tp].Err, ends[tp].Err); err != nil {
			return err
		}
		// Each log has a set of its own, so that no more than one reply is held.
		set := cut.New(func(string) bool { return false })
		set.Follow(tp, log.NameOnCluster, max(starts[tp].Offset, ends[tp].Offset-latestOffsets))
		fetched, err := client.Fetch(ctx, cluster.Want{Log: log, Offset: set.Next(tp), MaxBytes: mostBytes}, cluster.ReadUncommitted)
		if err == nil {
			err = set.Read(tp, fetched.Batches)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
