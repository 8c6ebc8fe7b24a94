package mirrortest

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Records makes count records that are numbered from first, each with a key, a value and a header.
func Records(first, count int) []*kgo.Record {
	records := make([]*kgo.Record, count)
	for i := range records {
		n := first + i
		records[i] = &kgo.Record{
			Key: fmt.Appendf(nil, "key-%d", n), Value: fmt.Appendf(nil, "value-%d", n),
			Headers: []kgo.RecordHeader{{Key: "number", Value: fmt.Append(nil, n)}},
		}
	}
	return records
}

// Write appends records to a partition, in batches of the client's choosing.
func (s *Site) Write(topic string, partition int32, records ...*kgo.Record) {
	s.t.Helper()
	s.produce(s.Client, topic, partition, records)
}

func (s *Site) produce(client *kgo.Client, topic string, partition int32, records []*kgo.Record) {
	s.t.Helper()
	ctx, cancel := s.context()
	defer cancel()
	for _, record := range records {
		record.Topic, record.Partition = topic, partition
	}
	Must(s.t, "write to "+topic, client.ProduceSync(ctx, records...).FirstErr())
}

// Transactor is a transactional producer.
type Transactor struct {
	site   *Site
	client *kgo.Client
	open   bool
}

// NewTransactor gives a producer with a transactional ID of its own.
func (s *Site) NewTransactor(options ...kgo.Opt) *Transactor {
	s.t.Helper()
	defaults := []kgo.Opt{kgo.TransactionalID(Name(s.t)), kgo.TransactionTimeout(2 * Patience)}
	return &Transactor{site: s, client: s.NewClient(append(defaults, options...)...)}
}

// Write appends records, and begins a transaction if none is open.
func (p *Transactor) Write(topic string, partition int32, records ...*kgo.Record) *Transactor {
	p.site.t.Helper()
	if !p.open {
		Must(p.site.t, "begin a transaction", p.client.BeginTransaction())
		p.open = true
	}
	p.site.produce(p.client, topic, partition, records)
	return p
}

// Consume adds a group's commit to the open transaction, as an exactly-once application does.
func (p *Transactor) Consume(group, topic string, partition int32, offset int64) *Transactor {
	p.site.t.Helper()
	ctx, cancel := p.site.context()
	defer cancel()
	id, epoch, err := p.client.ProducerID(ctx)
	Must(p.site.t, "get the producer's ID", err)
	topics, err := p.site.Admin.ListTopics(ctx, topic)
	Must(p.site.t, "find the topic", err)
	transactionalID := p.client.OptValue(kgo.TransactionalID).(string)
	Eventually(p.site.t, "the commit to join the transaction", func() error {
		added, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: transactionalID, ProducerID: id, ProducerEpoch: epoch, Group: group}).RequestWith(ctx, p.client)
		if err == nil {
			err = kerr.ErrorForCode(added.ErrorCode)
		}
		if err != nil {
			return err
		}
		reply, err := (&kmsg.TxnOffsetCommitRequest{
			TransactionalID: transactionalID, ProducerID: id, ProducerEpoch: epoch, Group: group, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{
				Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: -1}},
			}},
		}).RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	})
	return p
}

// Commit ends the open transaction. Its markers land a moment later: see [Site.DecidedEnds].
func (p *Transactor) Commit() {
	p.site.t.Helper()
	p.end(kgo.TryCommit)
}

// Abort is like Commit.
func (p *Transactor) Abort() {
	p.site.t.Helper()
	p.end(kgo.TryAbort)
}

func (p *Transactor) end(how kgo.TransactionEndTry) {
	p.site.t.Helper()
	ctx, cancel := p.site.context()
	defer cancel()
	Must(p.site.t, "end a transaction", p.client.EndTransaction(ctx, how))
	p.open = false
}
