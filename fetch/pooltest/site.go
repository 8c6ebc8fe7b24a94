package pooltest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// site is one cluster, with one topic of one partition.
type site struct {
	rig       *rig
	id, topic string
	cluster   *kfake.Cluster
	options   []kgo.Opt
	client    *kgo.Client
	admin     *kadm.Client
}

func (r *rig) newSite(id, topic string) *site {
	network := new(kfake.VirtualNetwork)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.Ports(9092), kfake.ListenFn(network.Listen), kfake.ClusterID(id))
	r.must("starting a cluster", err)
	r.atEnd(cluster.Close)
	s := &site{rig: r, id: id, topic: topic, cluster: cluster, options: []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.Dialer(network.DialContext)}}
	s.client = s.dial()
	s.admin = kadm.NewClient(s.client)
	return s
}

func (s *site) dial(options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.DefaultProduceTopic(s.topic), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond), kgo.DisableClientMetrics())
	client, err := kgo.NewClient(append(options, s.options...)...)
	s.rig.must("making a client", err)
	s.rig.atEnd(client.Close)
	return client
}

// createTopic gives the topic's ID, and may be called again.
func (s *site) createTopic() [16]byte {
	if s.cluster.TopicInfo(s.topic) == nil {
		_, err := s.admin.CreateTopic(s.rig.ctx, 1, 1, nil, s.topic)
		s.rig.must("creating a topic", err)
	}
	return s.cluster.TopicInfo(s.topic).TopicID
}

func (s *site) end() int64 { return s.cluster.PartitionInfo(s.topic, 0).HighWatermark }

// records makes records that differ from all others of the check.
func (r *rig) records(count int) []*kgo.Record {
	records := make([]*kgo.Record, count)
	for i := range records {
		r.written++
		records[i] = &kgo.Record{
			Key: fmt.Appendf(nil, "key-%d", r.written), Value: fmt.Appendf(nil, "value-%d", r.written),
			Headers: []kgo.RecordHeader{{Key: "number", Value: fmt.Append(nil, r.written)}}, Timestamp: time.Now().Add(-time.Minute),
		}
	}
	return records
}

func (s *site) write(records ...*kgo.Record) {
	s.rig.must("writing to "+s.id, s.client.ProduceSync(s.rig.ctx, records...).FirstErr())
}

// begin writes records in a transaction, and gives the function that ends it.
func (s *site) begin(count int) (end func(kgo.TransactionEndTry)) {
	r := s.rig
	client := s.dial(kgo.TransactionalID(fmt.Sprint("pooltest-", r.written)), kgo.TransactionTimeout(5*patience))
	r.must("beginning a transaction", client.BeginTransaction())
	r.must("writing in a transaction", client.ProduceSync(r.ctx, r.records(count)...).FirstErr())
	return func(how kgo.TransactionEndTry) { r.must("ending a transaction", client.EndTransaction(r.ctx, how)) }
}

// writeWithGaps leaves gaps between records, and one at the log's end.
func (s *site) writeWithGaps() {
	s.write(s.rig.records(3)...)
	s.begin(2)(kgo.TryCommit)
	s.begin(3)(kgo.TryAbort)
	s.write(s.rig.records(2)...)
	s.begin(2)(kgo.TryCommit)
	s.begin(1)(kgo.TryAbort)
}

// read gives the committed records.
func (s *site) read() (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(s.rig.ctx, patience)
	defer cancel()
	log := s.cluster.PartitionInfo(s.topic, 0)
	consumer := s.dial(kgo.ConsumeTopics(s.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer consumer.Close()
	for next := log.LogStartOffset; next < log.LastStableOffset; {
		fetches := consumer.PollFetches(ctx)
		s.rig.must("reading "+s.id, fetches.Err())
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}

// heldWrite is the next Produce request that a cluster gets. It is not served until the check says so, even if its sender has gone by then.
type heldWrite struct {
	site    *site
	arrived atomic.Bool
	letGo   func()
}

func (s *site) holdNextWrite() *heldWrite {
	free := make(chan struct{})
	held := &heldWrite{site: s, letGo: sync.OnceFunc(func() { close(free) })}
	s.rig.atEnd(held.letGo)
	s.cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if held.arrived.CompareAndSwap(false, true) {
			s.cluster.SleepControl(func() { <-free })
		}
		return nil, nil, false
	})
	return held
}

func (w *heldWrite) await() {
	w.site.rig.await("a write to the destination", func() error {
		if !w.arrived.Load() {
			return errors.New("none has come")
		}
		return nil
	})
}

// land serves the write, which must add to the log.
func (w *heldWrite) land() {
	before := w.site.end()
	w.letGo()
	w.site.rig.await("the write in flight to land", func() error {
		if w.site.end() == before {
			return errors.New("the destination's log has not grown")
		}
		return nil
	})
}
