package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"
	"golang.org/x/sync/semaphore"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const alignersPerQueue = 16

// aligners runs alignments. Each pair of leaders has its own queue and goroutines, so that a silent broker holds up no other.
type aligners struct {
	env *env
	// largeBatches makes alignments take turns with very large batches.
	largeBatches *semaphore.Weighted
	// queues needs env.mu.
	queues map[partition.Pair[int32]]*alignQueue
}

type alignQueue struct {
	waiting []*assignment
	running int
}

func (l *aligners) add(a *assignment, logs partition.Pair[cluster.Log]) {
	leaders := partition.Pair[int32]{Source: logs.Source.Leader, Destination: logs.Destination.Leader}
	queue := cmp.Or(l.queues[leaders], new(alignQueue))
	l.queues[leaders], queue.waiting = queue, append(queue.waiting, a)
	if queue.running < alignersPerQueue {
		queue.running++
		l.env.running.Go(func() { l.serve(leaders, queue) })
	}
}

func (l *aligners) serve(leaders partition.Pair[int32], queue *alignQueue) {
	l.env.mu.Lock()
	defer l.env.mu.Unlock()
	for len(queue.waiting) > 0 {
		a := queue.waiting[0]
		queue.waiting = queue.waiting[1:]
		if plan, ok := a.handle(partition.AlignerReady{}, partition.NoStream, time.Now()).(*partition.Align); ok {
			run := &alignment{env: l.env, plan: plan}
			a.call = &run.call
			l.env.mu.Unlock()
			outcome := run.align(l.largeBatches)
			l.env.mu.Lock()
			a.handle(outcome, partition.NoStream, time.Now())
		}
	}
	if queue.running--; queue.running == 0 {
		delete(l.queues, leaders)
	}
}

// alignment makes the requests of one [partition.Align], and leaves each decision to it.
type alignment struct {
	env  *env
	plan *partition.Align
	call call
}

func (a *alignment) align(largeBatches *semaphore.Weighted) partition.Event {
	ctx, plan, clients, logs := a.env.ctx, a.plan, a.env.clients, a.plan.Logs
	job := align.Job{
		Source:      align.Side{Client: clients.Source, Log: logs.Source},
		Destination: align.Side{Client: clients.Destination, Log: logs.Destination},
		Records:     a.env.book.Partitions, Translated: plan.Task.Translated, Compacted: plan.Task.TombstoneRetention > 0,
		Pages: a.env.book.Pages, Checkpoints: plan.Task.Checkpoints, Plan: a.planHistory,
		MayWrite: a.env.mayWrite, LargeBatches: largeBatches,
	}
	a.call.begin(theStore)
	stored, err := align.Load(ctx, job.Records, logs.Destination)
	if err == nil {
		// No stream opens without an alignment, so this keeps every record from passing under another mask, or none.
		err = cmp.Or(a.env.masks.Check(plan.Task.Names(), plan.Task.Partition, plan.Task.MaskVersion), plan.CheckRecord(stored.Value))
	}
	if err == nil {
		job.Start, err = a.start()
	}
	if err != nil {
		return a.fail(job, stored, err)
	}

	a.call.begin(partition.AnswerFrom(cluster.Destination, logs.Destination.Leader))
	extent := align.Settled(ctx, clients.Destination, logs.Destination)[plan.Task.TopicPartition]
	if outcome := plan.CheckExtent(stored.Value, extent, time.Now()); outcome != nil {
		return outcome
	}
	if offset, ok := plan.BatchToReadBack(extent.Range); ok {
		want := cluster.Want{Log: logs.Destination, Offset: offset, MaxBytes: 1}
		if err := plan.CheckTimestamps(clients.Destination.Fetch(ctx, want, cluster.ReadUncommitted)); err != nil {
			return plan.Failed(err)
		}
	}

	a.call.begin(fmt.Sprintf("the comparison of the two logs, which needs source broker %d, destination broker %d and the store",
		logs.Source.Leader, logs.Destination.Leader))
	job.Extent, job.NewEpoch, job.Remembered = extent.Range, plan.NeedsNewEpoch(extent.To), plan.Remembered(stored.Version)
	job.RollAgain = plan.MustRollAgain(time.Now())
	if plan.KnownToDiverge() {
		return a.fail(job, stored, plan.LowerFork(job.Inspect(ctx, stored.Value)))
	}
	result, err := job.Run(ctx, stored)
	if err != nil {
		return a.fail(job, stored, err)
	}
	if stored.Value.Divergence != nil {
		noteAppended(ctx, a.env.book, a.env.config.Logger, plan.Task, stored.Value.Failure)
	}
	if err := a.prepareStream(result); err != nil {
		return plan.Failed(err)
	}
	if outcome := a.awaitCleaning(result); outcome != nil {
		return outcome
	}
	return partition.Aligned{Result: result, UnderQuota: clients.Source.Throttles.Binding(logs.Source.Leader) != ""}
}

// start gives the source offset below which records are left out. The task's can be too high, since a divergence lowers it.
func (a *alignment) start() (int64, error) {
	task := a.plan.Task
	if task.Start == 0 {
		return 0, nil
	}
	topic, err := a.env.book.Topics.Get(a.env.ctx, task.Topic)
	return topic.Value.Start(task.Partition), err
}

// lowerStart must come before a divergence is stored, since a rebuild may follow that at once.
func lowerStart(ctx context.Context, book ledger.Book, tp lifecycle.TopicPartition, fork int64, mayWrite func() error) error {
	_, err := book.Topics.Update(ctx, tp.Topic, func(row *ledger.Row[ledger.Topic]) error {
		return cmp.Or(ledger.StoreIf(row.Value.LowerStart(tp.Partition, fork)), mayWrite())
	})
	return err
}

// fail ends the alignment with an error. A divergence is stored with its policy first, since retention could remove
// the evidence. If the store is away, the next alignment finds the same divergence and tries again.
func (a *alignment) fail(job align.Job, stored ledger.Row[ledger.Partition], err error) partition.Event {
	found, diverged := errors.AsType[*align.Diverged](err)
	if !diverged {
		return a.plan.Failed(err)
	}
	if found.Fork.Source < job.Start {
		if err := lowerStart(a.env.ctx, a.env.book, a.plan.Task.TopicPartition, found.Fork.Source, a.env.mayWrite); err != nil {
			return a.plan.Failed(multierr.Append(found.Failure, err))
		}
	}
	record := stored.Value
	policy := record.Diverge(found.Divergence, found.Failure, a.env.config.Policy)
	if !reflect.DeepEqual(record, stored.Value) {
		if _, err := job.Store(a.env.ctx, stored.Version, record); err != nil {
			return a.plan.Failed(multierr.Append(found.Failure, err))
		}
		if observe := a.env.config.Observer.Diverged; observe != nil {
			observe(*found.Failure, cmp.Or(policy, lifecycle.Halt))
		}
	}
	return a.plan.Halted(policy, found.Failure)
}

// noteAppended tells the log and the mirror's history that the append policy has reconciled a divergence.
func noteAppended(ctx context.Context, book ledger.Book, logger *slog.Logger, task partition.Task, cause *lifecycle.Failure) {
	name, reason := task.String(), "policy append kept the stranded records: "+cause.Detail
	if task.TombstoneRetention > 0 {
		reason += "; the topic is compacted, so their values stay visible until their keys are written again"
	}
	logger.Warn("reconciled a divergence", "partition", name, "how", reason)
	entry := lifecycle.Transition{Actor: "host", Action: lifecycle.Recover, Subjects: []string{name}, State: lifecycle.ULERecovery, Reason: reason}
	if err := book.Record(ctx, entry); err != nil {
		logger.Warn("could not add to the history", "error", err)
	}
}

// prepareStream does what the stream that follows a good alignment depends on.
func (a *alignment) prepareStream(result align.Result) error {
	ctx, plan, position := a.env.ctx, a.plan, result.Appender.Cursor.Source
	if plan.HasNeed(position) {
		a.call.begin(theStore)
		if _, err := a.env.book.Topics.Update(ctx, plan.Task.Topic, func(row *ledger.Row[ledger.Topic]) error {
			return cmp.Or(ledger.StoreIf(plan.NoteNeed(&row.Value, result.SourceEnd)), a.env.mayWrite())
		}); err != nil {
			return err
		}
	}
	if result.LeadIn.Kind == route.Trimmed {
		// Filler that cannot be trimmed would stay in the log, and rule out topics.translated too.
		if err := a.env.clients.Destination.Require(ctx, plan.Logs.Destination.Leader, kmsg.DeleteRecords); err != nil {
			return fmt.Errorf("preparing to trim filler on the destination: %w", err)
		}
	}
	if !plan.MustProbe(result) {
		return nil
	}
	a.call.begin(partition.AnswerFrom(cluster.Source, plan.Logs.Source.Leader))
	fetched, err := a.env.clients.Source.Fetch(ctx, cluster.Want{Log: plan.Logs.Source, Offset: position, MaxBytes: 1}, cluster.ReadCommitted)
	return plan.CheckProbe(position, fetched, err)
}
