package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
)

const (
	plainTopic         = "plain"
	transactionalTopic = "transactional"
	compactedTopic     = "compacted"
	monthOldTopic      = "month-old"
	// burstsTopic gets so many small batches at once that the mirror merges them, and has several of the results in flight.
	burstsTopic = "bursts"

	partitions = 4
	// beat is the time between two batches of one writer. Each gap costs the mirror round
	// trips, and it must be able to catch up between faults on a busy machine too.
	beat               = 200 * time.Millisecond
	tombstoneRetention = 5 * time.Minute
	month              = 31 * 24 * time.Hour
)

var topics = []string{plainTopic, transactionalTopic, compactedTopic, monthOldTopic, burstsTopic}

var topicConfigs = map[string]map[string]*string{
	monthOldTopic:      {"retention.ms": new("-1")},
	burstsTopic:        {"max.message.bytes": new("50000")},
	transactionalTopic: {"retention.ms": new("-1")},
	compactedTopic: {
		"cleanup.policy": new("compact"), "segment.ms": new("5000"), "min.cleanable.dirty.ratio": new("0.01"),
		"delete.retention.ms": new(fmt.Sprint(tombstoneRetention.Milliseconds())),
	},
}

// load writes to the source, and notes what became of each record.
type load struct {
	writers  errgroup.Group
	cancel   context.CancelFunc
	stopping atomic.Bool

	mu                    sync.Mutex
	acknowledged, aborted []checker.Record
}

func startLoad(ctx context.Context, source []kgo.Opt, seed uint64) *load {
	l := &load{}
	ctx, l.cancel = context.WithCancel(ctx)
	// Two transactional writers share their partitions, so that their transactions interleave.
	for i, topic := range append(slices.Clone(topics), transactionalTopic) {
		w := &writer{load: l, name: fmt.Sprint(topic, "-", i), topic: topic, random: rand.New(rand.NewPCG(seed, uint64(i+1)))}
		codec := []kgo.CompressionCodec{kgo.Lz4Compression(), kgo.NoCompression(), kgo.ZstdCompression()}[i%3]
		options := append(slices.Clone(source), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec), kgo.UnknownTopicRetries(-1))
		if topic == transactionalTopic {
			options = append(options, kgo.TransactionalID(w.name), kgo.WithHooks(w))
		}
		if topic == burstsTopic {
			options = append(options, kgo.ProducerBatchMaxBytes(12<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
		}
		l.writers.Go(func() error { return w.run(ctx, options) })
	}
	return l
}

// finish lets each writer end on a write whose outcome it knows, so that no transaction stays open.
func (l *load) finish(ctx context.Context) error {
	defer context.AfterFunc(ctx, l.cancel)()
	l.stopping.Store(true)
	return l.writers.Wait()
}

func (l *load) note(list *[]checker.Record, records []*kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		*list = append(*list, checker.RecordOf(r))
	}
}

type writer struct {
	load        *load
	name, topic string
	random      *rand.Rand
	sent        int
	// sourceDown is set if the source has refused a connection during the present transaction.
	sourceDown atomic.Bool
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (w *writer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		w.sourceDown.Store(true)
	}
}

// run takes a new client after each error, which also ends any transaction of the old one.
func (w *writer) run(ctx context.Context, options []kgo.Opt) error {
	step := w.writeBatch
	if w.topic == transactionalTopic {
		step = w.writeTransaction
	}
	for {
		client, err := kgo.NewClient(options...)
		if err != nil {
			return err
		}
		release := context.AfterFunc(ctx, client.Close)
		for err = step(ctx, client); err == nil && !w.load.stopping.Load(); {
			err = step(ctx, client)
		}
		if release() {
			client.Close()
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("writer %s: %w", w.name, err)
		}
	}
}

func (w *writer) writeBatch(ctx context.Context, client *kgo.Client) error {
	if pause(ctx, beat); w.topic == compactedTopic || w.topic == burstsTopic {
		// In a backlog each of their turns takes several writes.
		pause(ctx, beat)
	}
	results := client.ProduceSync(ctx, w.batch()...)
	for _, result := range results {
		if result.Err == nil {
			w.load.note(&w.load.acknowledged, []*kgo.Record{result.Record})
		}
	}
	return results.FirstErr()
}

func (w *writer) writeTransaction(ctx context.Context, client *kgo.Client) error {
	pause(ctx, beat)
	w.sourceDown.Store(false)
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for range 1 + w.random.IntN(3) {
		batch := w.batch()
		records = append(records, batch...)
		if err := client.ProduceSync(ctx, batch...).FirstErr(); err != nil {
			w.load.note(&w.load.aborted, records)
			return err
		}
		pause(ctx, beat)
	}
	if w.random.IntN(3) == 0 {
		w.load.note(&w.load.aborted, records)
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	err := client.EndTransaction(ctx, kgo.TryCommit)
	// Across a crash of the source's only broker, a commit can succeed for records that the source does not keep as committed.
	// The outcome then counts as unknown, and the copy is held to what the source has.
	if err == nil && !w.sourceDown.Load() {
		w.load.note(&w.load.acknowledged, records)
	}
	return err
}

// batch starts with a key that never comes again, so that no cleaner can excuse the loss of a whole batch.
func (w *writer) batch() []*kgo.Record {
	records := make([]*kgo.Record, 1+w.random.IntN(9))
	partition, at := w.random.Int32N(partitions), time.Now()
	repeats := 8
	if w.topic == burstsTopic {
		// Partition 0 gets most bursts, since a partition that has been still for a second sends its next batch alone.
		records, repeats = make([]*kgo.Record, 200), 100
		partition = max(0, w.random.Int32N(4*partitions)-3*partitions)
	}
	// Among transactions, an old batch makes the destination forget the producer just before a marker.
	if w.topic == monthOldTopic || w.topic == transactionalTopic && w.random.IntN(20) == 0 {
		at = at.Add(-month)
	}
	for i := range records {
		w.sent++
		id := fmt.Sprint(w.name, "/", w.sent)
		r := &kgo.Record{
			Topic: w.topic, Partition: partition, Timestamp: at, Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}},
			Key: []byte(id), Value: []byte(strings.Repeat(id, 1+w.random.IntN(repeats))),
		}
		if w.topic == compactedTopic && i > 0 {
			// Keys go out of use as time passes, so that some end on a tombstone that then expires.
			r.Key = fmt.Append(nil, "key-", w.sent/100+w.random.IntN(20))
			if w.random.IntN(5) == 0 {
				r.Value = nil
			}
		}
		records[i] = r
	}
	return records
}
