package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
)

// lastID makes IDs unique.
var lastID atomic.Int64

func newID() checker.Stamp {
	for {
		last := lastID.Load()
		if id := max(last+1, int64(checker.Now())); lastID.CompareAndSwap(last, id) {
			return checker.Stamp(id)
		}
	}
}

// load is an episode's applications while they run on one cluster. It notes what each was told.
type load struct {
	names
	cluster *side
	// committed counts the records of the whole campaign.
	committed *atomic.Int64

	running  errgroup.Group
	cancel   context.CancelFunc
	stopping atomic.Bool

	mu           sync.Mutex
	acknowledged checker.Logs
	aborted      map[checker.Stamp]bool
	commits      map[checker.Partition][]checker.Commit
}

func newLoad(n names, cluster *side, committed *atomic.Int64) *load {
	return &load{
		names: n, cluster: cluster, committed: committed, cancel: func() {},
		acknowledged: make(checker.Logs), aborted: make(map[checker.Stamp]bool), commits: make(map[checker.Partition][]checker.Commit),
	}
}

func (l *load) start(ctx context.Context, random *rand.Rand) {
	ctx, l.cancel = context.WithCancel(ctx)
	for _, r := range roles {
		for i := range r.writers {
			w := l.newWriter(r, i, random)
			l.running.Go(func() error { return l.keepRunning(ctx, w.connect) })
		}
	}
	l.running.Go(func() error { return l.keepRunning(ctx, l.connectReader) })
	l.running.Go(func() error { return l.keepRunning(ctx, l.connectBank) })
}

// finish lets each application end on a step whose outcome it knows, so that no transaction stays open.
func (l *load) finish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(ctx, l.cancel)()
	l.stopping.Store(true)
	return l.running.Wait()
}

// A step is one round of an application's work.
type step func(context.Context) error

// keepRunning takes a new client after each error, which also ends any transaction of the old one.
func (l *load) keepRunning(ctx context.Context, connect func() (*kgo.Client, step, error)) error {
	for {
		client, step, err := connect()
		if err != nil {
			return err
		}
		release := context.AfterFunc(ctx, client.Close)
		for err = step(ctx); err == nil && !l.stopping.Load(); {
			err = step(ctx)
		}
		if release() {
			client.Close()
		}
		if err == nil {
			return nil
		}
		if pause(ctx, tick); ctx.Err() != nil {
			return fmt.Errorf("an application on %s could not finish: %w", l.cluster.name, err)
		}
	}
}

func (l *load) producing(more ...kgo.Opt) []kgo.Opt {
	return append(l.cluster.direct(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.MaxBufferedRecords(1<<20)), more...)
}

func (l *load) noteCommitted(records []*kgo.Record) {
	now := checker.Now()
	l.committed.Add(int64(len(records)))
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		p, record := checker.Partition{Topic: r.Topic, Number: r.Partition}, checker.RecordOf(r)
		record.Acked = now
		l.acknowledged[p] = append(l.acknowledged[p], record)
	}
}

func (l *load) noteAborted(records []*kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		l.aborted[checker.RecordOf(r).ID] = true
	}
}

// produce is for records outside a transaction.
func (l *load) produce(ctx context.Context, client *kgo.Client, records ...*kgo.Record) error {
	results := client.ProduceSync(ctx, records...)
	var written []*kgo.Record
	for _, result := range results {
		if result.Err == nil {
			written = append(written, result.Record)
		}
	}
	l.noteCommitted(written)
	return results.FirstErr()
}

// readTime is how long the reader and the bank let their input gather.
const readTime = 700 * time.Millisecond

func (l *load) consuming(group string, topics ...string) []kgo.Opt {
	return l.producing(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(6*time.Second),
		kgo.FetchMaxWait(500*time.Millisecond), kgo.FetchMinBytes(256<<10))
}

func poll(ctx context.Context, fetch func(context.Context) kgo.Fetches) kgo.Fetches {
	pause(ctx, readTime)
	ctx, cancel := context.WithTimeout(ctx, tick)
	defer cancel()
	return fetch(ctx)
}

// connectReader gives an at-least-once application. It writes one receipt for all that it has read, and then commits.
func (l *load) connectReader() (*kgo.Client, step, error) {
	client, err := kgo.NewClient(append(l.consuming(l.readerGroup(), l.topicsWhere((*role).isRead)...), kgo.DisableAutoCommit())...)
	return client, func(ctx context.Context) error {
		var lasts []*kgo.Record
		poll(ctx, client.PollFetches).EachPartition(func(p kgo.FetchTopicPartition) {
			if len(p.Records) > 0 {
				lasts = append(lasts, p.Records[len(p.Records)-1])
			}
		})
		if len(lasts) == 0 {
			return ctx.Err()
		}
		receipt := newID()
		if err := l.produce(ctx, client, &kgo.Record{Topic: l.topic(receipts), Value: []byte("read"), Headers: checker.Label(receipt, 0)}); err != nil {
			return err
		}
		commit := checker.Commit{Output: receipt}
		err := client.CommitRecords(ctx, lasts...)
		if err == nil {
			commit.Acked = checker.Now()
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, r := range lasts {
			p := checker.Partition{Topic: r.Topic, Number: r.Partition}
			commit.Offset = r.Offset + 1
			l.commits[p] = append(l.commits[p], commit)
		}
		return err
	}, err
}

// connectBank gives an exactly-once application. It writes a posting for each transfer, in a transaction with its commit.
func (l *load) connectBank() (*kgo.Client, step, error) {
	session, err := kgo.NewGroupTransactSession(append(l.consuming(l.bankGroup(), l.topic(transfers)), transactional(l.bankGroup())...)...)
	if err != nil {
		return nil, nil, err
	}
	return session.Client(), func(ctx context.Context) error {
		// This aborts what an earlier client has left open, whose commit would keep the group from reading.
		if _, _, err := session.Client().ProducerID(ctx); err != nil {
			return err
		}
		var outputs []*kgo.Record
		for input := range poll(ctx, session.PollFetches).RecordsAll() {
			outputs = append(outputs, &kgo.Record{
				Topic: l.topic(postings), Partition: int32(len(outputs)) % postings.partitions,
				Value: input.Value, Headers: checker.Label(newID(), checker.RecordOf(input).ID),
			})
		}
		if len(outputs) == 0 {
			return ctx.Err()
		}
		if err := session.Begin(); err != nil {
			return err
		}
		if err := session.ProduceSync(ctx, outputs...).FirstErr(); err != nil {
			l.noteAborted(outputs)
			return err
		}
		committed, err := session.End(ctx, kgo.TryCommit)
		if committed && err == nil {
			l.noteCommitted(outputs)
		}
		return err
	}, nil
}

func transactional(id string) []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(id), kgo.TransactionTimeout(30 * time.Second)}
}
