package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// resume aligns the partition, and hands it to the producer.
func (c *Copy) resume(ctx context.Context, producer *kgo.Client) (*session, error) {
	t, task, began := c.tracker, c.task, time.Now()
	if task.Atomic {
		return nil, failure.NeedsBuiltInPool(task.TopicPartition, "it is in the atomic set")
	}
	mask, err := t.config.maskOf(task)
	if err = cmp.Or(err, checkProducer(producer), t.mayWrite()); err != nil {
		return nil, err
	}
	if err := c.storeMisplacement(ctx); err != nil {
		return nil, err
	}
	logs, err := t.locate(ctx, task)
	if err != nil {
		return nil, err
	}
	job := t.job(task, logs)
	stored, err := align.Load(ctx, job.Records, logs.Destination)
	if err != nil {
		return nil, err
	}
	if stored.Value.Stop != nil {
		return nil, errors.New("the partition has been stopped")
	}
	if found := stored.Value.Divergence; found != nil && found.Policy != lifecycle.Append {
		return nil, t.halt(ctx, task, stored, &align.Diverged{Divergence: *found, Failure: stored.Value.Failure})
	}
	if task.Start > 0 {
		// The task's start can be too high, since a divergence lowers it.
		topic, err := t.book.Topics.Get(ctx, task.Topic)
		if err != nil {
			return nil, err
		}
		job.Start = topic.Value.Start(task.Partition)
	}
	id, err := producerOf(ctx, producer)
	if err != nil {
		return nil, err
	}
	if job.Extent, err = quietExtent(ctx, job.Destination, len(stored.Value.ProducerIDs) > 0); err != nil {
		return nil, err
	}
	result, err := job.HandOver(ctx, stored, id)
	if found, diverged := errors.AsType[*align.Diverged](err); diverged {
		return nil, t.halt(ctx, task, stored, found)
	} else if err != nil {
		return nil, err
	}
	if stored.Value.Divergence != nil {
		noteAppended(ctx, t.book, t.config.Logger, partition.Task(task), stored.Value.Failure)
	}
	return &session{
		tracker: t, task: task, job: job, mask: mask, producer: producer, appender: result.Appender, version: result.Version, located: began,
		source: lifecycle.Reading{Offset: result.SourceEnd, At: began}, destination: lifecycle.Reading{Offset: job.Extent.To, At: began},
	}, nil
}

func (t *Tracker) job(task Task, logs partition.Pair[cluster.Log]) align.Job {
	compacted := task.TombstoneRetention > 0
	return align.Job{
		Source:      align.Side{Client: t.clients.Source, Log: logs.Source, Compacted: compacted},
		Destination: align.Side{Client: t.clients.Destination, Log: logs.Destination, Compacted: compacted},
		Records:     t.book.Partitions, Pages: t.book.Pages, Compacted: compacted, MayWrite: t.mayWrite,
	}
}

// checkProducer refuses a client that could put a record in another partition, write one twice, or go on after a stop has fenced it.
func checkProducer(producer *kgo.Client) error {
	if producer == nil {
		return errors.New("fetch: Resume needs a producer")
	}
	partitioner, _ := producer.OptValue(kgo.RecordPartitioner).(kgo.Partitioner)
	const probe = 12345
	switch on := func(value any) bool { return value == true }; {
	case reflect.TypeOf(partitioner) != reflect.TypeOf(kgo.ManualPartitioner()) ||
		partitioner.ForTopic("").Partition(&kgo.Record{Partition: probe}, 2*probe) != probe:
		return errors.New("fetch: the producer needs kgo.RecordPartitioner(kgo.ManualPartitioner())")
	case !on(producer.OptValue(kgo.StopProducerOnDataLossDetected)):
		return errors.New("fetch: the producer needs kgo.StopProducerOnDataLossDetected(), or it would write on after a stop has fenced it")
	case on(producer.OptValue(kgo.DisableIdempotentWrite)), on(producer.OptValue(kgo.ManualFlushing)), slices.ContainsFunc(producer.OptValues(kgo.TransactionalID), on):
		return errors.New("fetch: the producer must not have kgo.DisableIdempotentWrite, kgo.ManualFlushing or kgo.TransactionalID")
	}
	return nil
}

func producerOf(ctx context.Context, producer *kgo.Client) (ledger.Producer, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	id, epoch, err := producer.ProducerID(ctx)
	if err == nil && id < 0 {
		err = errors.New("it offers no idempotent writes")
	}
	if err != nil {
		return ledger.Producer{}, fmt.Errorf("getting a producer ID on the destination: %w", err)
	}
	return ledger.Producer{ID: id, Epoch: epoch}, nil
}

// quietExtent gives the offsets of the destination's log. If an earlier producer's write may be on its way, it waits until the end stands still.
func quietExtent(ctx context.Context, side align.Side, mayMove bool) (lifecycle.Range, error) {
	const mostReadings = 10
	var quiet align.Quiet
	for reading := 1; ; reading++ {
		extent := align.Settled(ctx, side.Client, side.Log)[side.Log.TopicPartition]
		if extent.Err != nil {
			return extent.Range, fmt.Errorf("reading the destination's end: %w", extent.Err)
		}
		// A log that keeps moving has another writer, which the alignment will name.
		if !mayMove || quiet.Observe(extent.To, time.Now()) || reading == mostReadings {
			return extent.Range, nil
		}
		if !retry.Wait(ctx, align.QuietPeriod, nil) {
			return extent.Range, ctx.Err()
		}
	}
}

// halt stores a divergence with its policy, since retention could remove the evidence. It gives the error with which the attempt ends.
func (t *Tracker) halt(ctx context.Context, task Task, stored ledger.Row[ledger.Partition], found *align.Diverged) error {
	policy, err := t.storeDivergence(ctx, task, stored, found)
	if err == nil && policy != "" {
		// The next Resume or the topic sync carries it out, so the partition has not failed.
		return fmt.Errorf("recovering by policy %s from: %s", policy, found.Failure.Detail)
	}
	return multierr.Append(found.Failure, err)
}

func (t *Tracker) storeDivergence(ctx context.Context, task Task, stored ledger.Row[ledger.Partition], found *align.Diverged) (lifecycle.Policy, error) {
	record := stored.Value
	policy := record.Diverge(found.Divergence, found.Failure, t.config.Policy)
	if reflect.DeepEqual(record, stored.Value) {
		return policy, nil
	}
	if found.Fork.Source < task.Start {
		if err := lowerStart(ctx, t.book, task.TopicPartition, found.Fork.Source, t.mayWrite); err != nil {
			return "", err
		}
	}
	if err := t.mayWrite(); err != nil {
		return "", err
	}
	if _, err := t.book.Partitions.Put(ctx, ledger.PartitionName(task.TopicPartition), stored.Version, record); err != nil {
		return "", err
	}
	if observe := t.config.Observer.Diverged; observe != nil {
		observe(*found.Failure, cmp.Or(policy, lifecycle.Halt))
	}
	return policy, nil
}

// misplacement is a divergence that a session has found. An alignment might place it too high, or not find it again.
type misplacement struct {
	*align.Diverged
	log      cluster.Log
	producer int64
}

// storeMisplacement stores what a session has found, unless the partition has been halted, stopped or resumed elsewhere since.
func (c *Copy) storeMisplacement(ctx context.Context) error {
	found := c.unstored
	if found == nil {
		return nil
	}
	stored, err := align.Load(ctx, c.tracker.book.Partitions, found.log)
	if record := stored.Value; err == nil && record.Divergence == nil && record.Stop == nil && slices.Contains(record.ProducerIDs, found.producer) {
		_, err = c.tracker.storeDivergence(ctx, c.task, stored, found.Diverged)
	}
	if err != nil {
		return multierr.Append(found.Failure, err)
	}
	c.unstored = nil
	return nil
}
