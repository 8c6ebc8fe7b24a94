package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/fetch"
)

// Pool gives each partition a goroutine, a consumer and a producer. It heeds neither Config.BufferMemory nor Config.RateLimit.
type Pool struct {
	ctx     context.Context
	cancel  context.CancelFunc
	config  fetch.Config
	tracker *fetch.Tracker
	running sync.WaitGroup

	mu      sync.Mutex
	workers map[lifecycle.TopicPartition]*worker
}

type worker struct {
	task   fetch.Task
	copy   *fetch.Copy
	cancel context.CancelFunc
	done   chan struct{}
	// fault is the consumer's error, of which the copy knows nothing.
	fault atomic.Pointer[string]
}

// NewPool is a [fetch.Factory].
func NewPool(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
	ctx, cancel := context.WithCancel(ctx)
	tracker, err := fetch.NewTracker(ctx, config)
	if err != nil {
		cancel()
		return nil, err
	}
	return &Pool{ctx: ctx, cancel: cancel, config: config, tracker: tracker, workers: make(map[lifecycle.TopicPartition]*worker)}, nil
}

// Assign implements [fetch.Pool].
func (p *Pool) Assign(tasks []fetch.Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, task := range tasks {
		if p.workers[task.TopicPartition] == nil {
			ctx, cancel := context.WithCancel(p.ctx)
			w := &worker{task: task, copy: p.tracker.Track(task), cancel: cancel, done: make(chan struct{})}
			p.workers[task.TopicPartition] = w
			p.running.Go(func() { p.run(ctx, w) })
		}
	}
}

// Release implements [fetch.Pool].
func (p *Pool) Release(ctx context.Context, partitions []lifecycle.TopicPartition) error {
	var leaving []*worker
	p.mu.Lock()
	for _, tp := range partitions {
		if w := p.workers[tp]; w != nil {
			w.cancel()
			leaving = append(leaving, w)
		}
	}
	p.mu.Unlock()
	for _, w := range leaving {
		select {
		case <-w.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Progress implements [fetch.Pool].
func (p *Pool) Progress() (all []lifecycle.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		progress := w.copy.Progress()
		if fault := w.fault.Load(); fault != nil {
			progress.Fault = cmp.Or(progress.Fault, *fault)
		}
		all = append(all, progress)
	}
	return all
}

// Close implements [fetch.Pool].
func (p *Pool) Close() {
	p.cancel()
	p.running.Wait()
	p.tracker.Close()
}

// run copies a partition until it is released. Every error has the same remedy, which is to begin again.
func (p *Pool) run(ctx context.Context, w *worker) {
	for ctx.Err() == nil {
		if err := p.copy(ctx, w); ctx.Err() == nil && p.config.Logger != nil {
			p.config.Logger.Debug("the copy begins again", "partition", w.task.TopicPartition, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(min(1+w.copy.Progress().RetryAttempt, 20)) * 250 * time.Millisecond):
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.workers, w.task.TopicPartition)
	close(w.done)
}

func (p *Pool) copy(ctx context.Context, w *worker) error {
	producer, err := kgo.NewClient(append(slices.Clone(p.config.Destination),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected(), kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(min(max(w.task.MaxBatchBytes, 1<<20), 64<<20)))...)
	if err != nil {
		return w.note(err)
	}
	defer producer.Close()
	offset, err := w.copy.Resume(ctx, producer)
	if err != nil {
		return err
	}

	from := map[string]map[int32]kgo.Offset{cmp.Or(w.task.SourceTopic, w.task.Topic): {w.task.Partition: kgo.NewOffset().At(offset)}}
	consumer, err := kgo.NewClient(append(slices.Clone(p.config.Source), kgo.ConsumePartitions(from), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	if err != nil {
		return w.note(err)
	}
	defer consumer.Close()
	for {
		poll, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		fetches := consumer.PollFetches(poll)
		cancel()
		if err := fetches.Err(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return w.note(fmt.Errorf("consuming: %w", err))
		}
		w.fault.Store(nil)
		if err := w.copy.Write(ctx, fetches.Records()); err != nil {
			return err
		}
	}
}

func (w *worker) note(err error) error {
	w.fault.Store(new(err.Error()))
	return err
}
