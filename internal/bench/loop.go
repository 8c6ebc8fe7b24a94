package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// loopBuffer is the mirror's default budget too.
const loopBuffer = 128 << 20

// copyByLoop is what one would write with franz-go alone, tuned for catching up.
// Fetching and producing overlap, and it keeps no checkpoint.
func copyByLoop(ctx context.Context, t task) (sample, error) {
	w, err := findWorkload(t.Workload.Name)
	if err != nil {
		return sample{}, err
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(t.Source...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxBytes(16<<20), kgo.FetchMaxPartitionBytes(max(1<<20, 8<<20/w.Partitions)))
	if err != nil {
		return sample{}, err
	}
	defer consumer.Close()
	// Idempotence is franz-go's default, and so are batches of up to 1 MB, the most that a broker takes.
	producer, err := kgo.NewClient(kgo.SeedBrokers(t.Destination...),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(w.codec), kgo.ProducerLinger(10*time.Millisecond),
		kgo.MaxBufferedBytes(loopBuffer), kgo.MaxBufferedRecords(1<<20))
	if err != nil {
		return sample{}, err
	}
	defer producer.Close()
	_, _, err = producer.ProducerID(ctx)
	if err = errors.Join(err, consumer.Ping(ctx)); err != nil {
		return sample{}, err
	}

	watch, err := startStopwatch(t.Profile)
	if err != nil {
		return sample{}, err
	}
	consumer.AddConsumeTopics(w.Name)
	copyErr := pump(ctx, consumer, producer, t.Workload.Records)
	s, err := watch.stop()
	return s, errors.Join(copyErr, err)
}

// pump returns once the destination has acknowledged every record.
func pump(ctx context.Context, consumer, producer *kgo.Client, records int64) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	acknowledged := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
	}
	for records > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		for record := range fetches.RecordsAll() {
			producer.Produce(ctx, record, acknowledged)
			records--
		}
	}
	return errors.Join(producer.Flush(ctx), context.Cause(ctx))
}
