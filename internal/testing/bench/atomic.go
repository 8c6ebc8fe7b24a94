package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/mirror"
)

// overlapping is how many producers have transactions open at once, each in every partition.
const overlapping = 4

// measureOverlapping mirrors transactions as they are written, with or without an atomic set. The
// producers go as fast as they can, unless the source is far away: then it is the delay that counts.
func (b *bench) measureOverlapping(ctx context.Context, t task) (_ sample, err error) {
	options := []mirror.Option{mirror.WithTopics(topic)}
	if t.Entrant.Atomic {
		options = append(options, mirror.WithAtomicTopics(topic))
	}
	host, err := mirror.New("bench", mirror.Cluster(kgo.SeedBrokers(t.Source...), new(wires).dialer(t.Link, 0)), mirror.Cluster(b.destination.kafka.ClientOpts()...), options...)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- host.Run(running) }()
	defer func() {
		stop()
		err = multierr.Append(err, <-done)
	}()
	if err := host.WaitCaughtUp(ctx); err != nil {
		return nil, err
	}
	for t.Entrant.Atomic && !host.Status().Transactions.Whole && retry.Wait(ctx, 20*time.Millisecond, nil) {
	}
	var looks, whole atomic.Int64
	go func() {
		for ; retry.Wait(running, 100*time.Millisecond, nil); looks.Add(1) {
			if host.Status().Transactions.Whole {
				whole.Add(1)
			}
		}
	}()

	w, began := t.Trial.Log, time.Now()
	committed := make([]time.Time, w.Records/w.perTransaction())
	var arrived []time.Time
	work, ctx := errgroup.WithContext(ctx)
	for producer := range overlapping {
		work.Go(func() error { return b.transactAcross(ctx, t, producer, committed) })
	}
	if t.Entrant.Linked {
		work.Go(func() (err error) {
			arrived, err = b.awaitTransactions(ctx, w)
			return err
		})
	}
	if err := cmp.Or(work.Wait(), host.WaitCaughtUp(running)); err != nil {
		return nil, err
	}
	s := sample{seconds: time.Since(began).Seconds()}
	if t.Entrant.Linked {
		s = delaysOf(committed[len(committed)/6:], arrived[len(committed)/6:])
	} else {
		s[speed] = float64(w.Records) / s[seconds]
	}
	if t.Entrant.Atomic {
		s[wholeShare] = 100 * float64(whole.Load()) / float64(max(1, looks.Load()))
	}
	return s, nil
}

// transactAcross writes one producer's share of the transactions, each with its number as the key, and notes when it has committed each.
func (b *bench) transactAcross(ctx context.Context, t task, producer int, committed []time.Time) error {
	// Like an application that commits every 100 ms.
	const farPace = 100 * time.Millisecond / overlapping
	w, random, began := t.Trial.Log, newRandom(), time.Now()
	client, err := b.source.producer(w, kgo.TransactionalID(fmt.Sprint(topic, producer)), kgo.ProducerLinger(time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	// The values are made once, so that the producers' own work does not hide the mirror's.
	values := make([][]byte, w.perTransaction())
	for i := range values {
		values[i] = w.record(random, int64(i)).Value
	}
	for n := producer; n < len(committed) && err == nil; n += overlapping {
		records := make([]*kgo.Record, len(values))
		for i, value := range values {
			records[i] = &kgo.Record{Topic: topic, Partition: int32(i) % w.Partitions, Key: fmt.Append(nil, n), Value: value}
		}
		if err = client.BeginTransaction(); err == nil {
			err = client.ProduceSync(ctx, records...).FirstErr()
		}
		if t.Entrant.Linked {
			retry.Wait(ctx, time.Until(began.Add(time.Duration(n+overlapping)*farPace)), nil)
		}
		err = multierr.Append(err, client.EndTransaction(ctx, kgo.TryCommit))
		committed[n] = time.Now()
	}
	return err
}

// awaitTransactions gives when a consumer of the destination had the last record of each transaction.
func (b *bench) awaitTransactions(ctx context.Context, w workload) ([]time.Time, error) {
	consumer, err := kgo.NewClient(append(b.destination.kafka.ClientOpts(), kgo.ConsumeTopics(topic))...)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	arrived := make([]time.Time, w.Records/w.perTransaction())
	for left := int64(len(arrived)) * w.perTransaction(); left > 0 && ctx.Err() == nil; {
		fetches, now := consumer.PollFetches(ctx), time.Now()
		for r := range fetches.RecordsAll() {
			n, err := strconv.Atoi(string(r.Key))
			if err != nil || n >= len(arrived) {
				return nil, fmt.Errorf("the destination has a record with the key %q", r.Key)
			}
			arrived[n], left = now, left-1
		}
	}
	return arrived, ctx.Err()
}
