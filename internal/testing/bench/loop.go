package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"
)

func partitionFetchBytes(w workload) int32 { return max(1<<20, 8<<20/w.Partitions) }

// copyByLoop is what one would write with franz-go alone, tuned for catching up, or for
// a short delay if the log is live. Fetching and producing overlap, and it keeps no checkpoint.
func copyByLoop(ctx context.Context, t task) (sample, error) {
	w, linger := t.Trial.Log, 10*time.Millisecond
	if t.Trial.Live {
		linger = 0
	}
	dialer := (&wires{certificate: t.Certificate}).dialer("", 0)
	reading := []kgo.Opt{kgo.SeedBrokers(t.Source...), dialer}
	// Idempotence and acks=all are franz-go's defaults, and so are batches of up to 1 MB, the most that a broker takes.
	writing := []kgo.Opt{kgo.SeedBrokers(t.Destination...), dialer, kgo.RecordPartitioner(kgo.ManualPartitioner())}
	if !t.Entrant.Untuned {
		reading = append(reading, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(16<<20), kgo.FetchMaxPartitionBytes(partitionFetchBytes(w)))
		writing = append(writing, w.Codec.option(), kgo.ProducerLinger(linger), kgo.MaxBufferedBytes(bufferBytes), kgo.MaxBufferedRecords(1<<20))
	}
	consumer, err := kgo.NewClient(reading...)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	producer, err := kgo.NewClient(writing...)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	_, _, err = producer.ProducerID(ctx)
	if err = multierr.Append(err, consumer.Ping(ctx)); err != nil {
		return nil, err
	}

	watch, err := startStopwatch(t)
	if err != nil {
		return nil, err
	}
	consumer.AddConsumeTopics(topic)
	copyErr := pump(ctx, consumer, producer, w.Records)
	s, err := watch.stop()
	return s, multierr.Append(copyErr, err)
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
			return multierr.Append(err, context.Cause(ctx))
		}
		for record := range fetches.RecordsAll() {
			producer.Produce(ctx, record, acknowledged)
			records--
		}
	}
	return multierr.Append(producer.Flush(ctx), context.Cause(ctx))
}
