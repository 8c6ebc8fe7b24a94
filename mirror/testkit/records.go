package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Records is what was written or read.
type Records []*kgo.Record

// String gives each record as value@offset, and outside partition 0 as value@partition:offset, as in "a@0 b@1 c@1:0".
// This form is promised, so a test may compare it.
func (r Records) String() string {
	words := make([]string, len(r))
	for i, record := range r {
		if words[i] = fmt.Sprintf("%s@%d", record.Value, record.Offset); record.Partition != 0 {
			words[i] = fmt.Sprintf("%s@%d:%d", record.Value, record.Partition, record.Offset)
		}
	}
	return strings.Join(words, " ")
}

// CreateTopic creates an empty topic.
func (c *Cluster) CreateTopic(topic string, partitions int32) {
	c.t.Helper()
	c.use("creating topic "+topic, func(ctx context.Context, client *kgo.Client) error {
		_, err := kadm.NewClient(client).CreateTopic(ctx, partitions, 1, nil, topic)
		return err
	})
}

// Write is [Cluster.Produce] for records in partition 0 that have only a value.
func (c *Cluster) Write(topic string, values ...string) Records {
	c.t.Helper()
	records := make(Records, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Value: []byte(value)}
	}
	return c.Produce(records...)
}

// Produce writes each record to the topic and partition that it names, and gives them with their offsets.
// It creates a topic that is missing, with as many partitions as the records need.
func (c *Cluster) Produce(records ...*kgo.Record) Records {
	c.t.Helper()
	partitions := make(map[string]int32)
	for _, record := range records {
		partitions[record.Topic] = max(partitions[record.Topic], record.Partition+1)
	}
	c.use("writing", func(ctx context.Context, client *kgo.Client) error {
		for topic, count := range partitions {
			if _, err := kadm.NewClient(client).CreateTopic(ctx, count, 1, nil, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return fmt.Errorf("creating topic %q: %w", topic, err)
			}
		}
		return client.ProduceSync(ctx, records...).FirstErr()
	}, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	return records
}

// Read gives all that a read_committed consumer finds in a topic now, sorted by partition and offset.
// It does not wait for records, and gives none for a topic that is missing.
func (c *Cluster) Read(topic string) (records Records) {
	c.t.Helper()
	c.use("reading topic "+topic, func(ctx context.Context, client *kgo.Client) error {
		admin := kadm.NewClient(client)
		topics, err := admin.ListTopics(ctx, topic)
		if errors.Is(topics[topic].Err, kerr.UnknownTopicOrPartition) {
			return nil
		} else if err = cmp.Or(err, topics[topic].Err); err != nil {
			return err
		}
		starts, err := admin.ListStartOffsets(ctx, topic)
		if err = cmp.Or(err, starts.Error()); err != nil {
			return err
		}
		for _, partition := range topics[topic].Partitions.Sorted() {
			read, err := readLog(ctx, client.Broker(int(partition.Leader)), topics[topic].ID, starts[topic][partition.Partition])
			if err != nil {
				return err
			}
			records = append(records, read...)
		}
		return nil
	})
	return records
}

// readLog sends its own fetches, since a polling consumer cannot tell the end of a log from aborted records or a gap before it.
func readLog(ctx context.Context, leader *kgo.Broker, id kadm.TopicID, start kadm.ListedOffset) (records Records, _ error) {
	for offset := start.Offset; ; {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = start.Partition, offset, 1<<20
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel = 1
		request.Topics = []kmsg.FetchRequestTopic{{Topic: start.Topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		response, err := request.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return nil, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the reply lacks the partition"))
		}
		fetched, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Topic: start.Topic, Partition: start.Partition, Offset: offset, IsolationLevel: kgo.ReadCommitted()},
			&response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if records = append(records, fetched.Records...); fetched.Err != nil || next <= offset || next >= fetched.LastStableOffset {
			return records, fetched.Err
		}
		offset = next
	}
}

// Consume joins a group, waits for some records from where the group stands or else from the start, commits them and leaves.
func (c *Cluster) Consume(group, topic string, count int) (records Records) {
	c.t.Helper()
	c.use(fmt.Sprintf("consuming %d records of topic %s in group %s", count, topic, group), func(ctx context.Context, client *kgo.Client) error {
		for len(records) < count {
			fetches := client.PollRecords(ctx, count-len(records))
			if records = append(records, fetches.Records()...); fetches.Err() != nil {
				return fmt.Errorf("after [%s]: %w", records, fetches.Err())
			}
		}
		return client.CommitRecords(ctx, records...)
	}, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	return records
}

// Committed gives the offset that a group has committed in a partition, or -1 if it has none.
func (c *Cluster) Committed(group, topic string, partition int32) int64 {
	c.t.Helper()
	offset := int64(-1)
	c.use("fetching the offsets of group "+group, func(ctx context.Context, client *kgo.Client) error {
		commits, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		if commit, found := commits.Lookup(topic, partition); found {
			offset, err = commit.At, commit.Err
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	return offset
}
