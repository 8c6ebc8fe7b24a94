package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/mirror"
)

// subject is a running mirror with default options. Among idle partitions its pool gets the busy topic only when the benchmark says so.
type subject struct {
	task task
	// Pool is set before busy gets its first value.
	fetch.Pool
	// busy gets the copied topic's partitions when the host first assigns them.
	busy     chan []fetch.Task
	assigned atomic.Bool
	// watch starts the stopwatch at its first call.
	watch func() (stopwatch, error)
	// written counts acknowledged offsets, and reached fires when they are at least goal.
	written, goal atomic.Int64
	reached       chan struct{}
	wires         wires
}

func (m *subject) Assign(tasks []fetch.Task) {
	for i := range tasks {
		tasks[i].Tombstones = tasks[i].Tombstones && !m.task.Entrant.Padded
	}
	isBusy := func(t fetch.Task) bool { return t.Topic == topic }
	busy := slices.DeleteFunc(slices.Clone(tasks), func(t fetch.Task) bool { return !isBusy(t) })
	if len(busy) > 0 && !m.assigned.Swap(true) {
		if m.task.Trial.IdleWatch > 0 {
			tasks = slices.DeleteFunc(tasks, isBusy)
		} else if !m.task.Entrant.Linked {
			// measureCopy gets the error.
			_, _ = m.watch()
		}
		m.busy <- busy
	}
	m.Pool.Assign(tasks)
}

func (m *subject) newPool(ctx context.Context, config fetch.Config) (_ fetch.Pool, err error) {
	if m.Pool != nil {
		return nil, errors.New("the mirror lost its lease")
	}
	counted := config.Observer.Wrote
	config.Observer.Wrote = func(route fetch.Route, offsets, bytes int64) {
		if counted(route, offsets, bytes); m.written.Add(offsets) >= m.goal.Load() {
			select {
			case m.reached <- struct{}{}:
			default:
			}
		}
	}
	// Only the pool's writes stall: the lease needs the state topic.
	config.Destination = append(slices.Clone(config.Destination), m.wires.dialer("", m.task.Entrant.Stall))
	m.Pool, err = fetch.NewPool(ctx, config)
	return m, err
}

func copyByMirror(ctx context.Context, t task) (sample, error) {
	m := &subject{task: t, busy: make(chan []fetch.Task, 1), reached: make(chan struct{}, 1), wires: wires{certificate: t.Certificate}}
	m.watch = sync.OnceValues(func() (stopwatch, error) { return startStopwatch(t) })
	options := []mirror.Option{mirror.WithTopics(append(slices.Collect(maps.Keys(idleTopics(t.Entrant.Idle))), topic)...), mirror.WithPool(m.newPool)}
	if t.Trial.Translated {
		options = append(options, mirror.WithTranslatedTopics(topic))
	}
	if t.Trial.Packed && !t.Entrant.Padded {
		options = append(options, mirror.WithPackedTopics(topic))
	}
	host, err := mirror.New("bench", mirror.Cluster(kgo.SeedBrokers(t.Source...), m.wires.dialer(t.Link, 0)),
		mirror.Cluster(kgo.SeedBrokers(t.Destination...), m.wires.dialer("", 0)), options...)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	began := time.Now()
	go func() {
		defer stop()
		done <- host.Run(running)
	}()
	s, err := m.measure(running, began)
	stop()
	return s, multierr.Append(err, <-done)
}

func (m *subject) measure(ctx context.Context, began time.Time) (sample, error) {
	var busy []fetch.Task
	select {
	case busy = <-m.busy:
	case <-ctx.Done():
		return nil, errors.New("the mirror never began to copy")
	}
	if m.task.Trial.IdleWatch > 0 {
		return m.measureAmongIdle(ctx, began, busy)
	}
	return m.measureCopy(ctx)
}

// measureCopy counts the partitions' alignment, unless the source is far away.
func (m *subject) measureCopy(ctx context.Context) (sample, error) {
	var missed int64
	if m.task.Entrant.Linked {
		if err := m.await(ctx, 1); err != nil {
			return nil, err
		}
		missed = m.written.Load()
	}
	watch, err := m.watch()
	if err != nil {
		return nil, err
	}
	w := m.task.Trial.Log
	goal := w.ends()
	switch {
	case m.task.Entrant.Padded:
		return m.measureStart(ctx, watch)
	case m.task.Trial.Translated:
		goal = w.Records
	case w.Holes > 0:
		// The last record comes after the filler, and closes its segment.
		goal--
	}
	if err := m.await(ctx, goal); err != nil {
		return nil, err
	}
	s, err := watch.stopLate(missed, w.ends())
	if err == nil && w.Holes > 0 {
		err = m.awaitClean(ctx)
		s[cleanSeconds] = time.Since(watch.began).Seconds()
	}
	return s, err
}

// paddedOffsets is how much of a history is padded to find the rate, since all of it would take up to an hour.
const paddedOffsets = 10_000

func (m *subject) measureStart(ctx context.Context, watch stopwatch) (sample, error) {
	whole := m.task.Trial.Log.ends()
	if err := m.await(ctx, min(paddedOffsets, whole)); err != nil {
		return nil, err
	}
	s, err := watch.stop()
	delete(s, fromStart)
	if s = s.scaled(float64(whole) / float64(m.written.Load())); m.task.Trial.Log.Holes > 0 {
		s[cleanSeconds] = s[seconds]
	}
	return s, err
}

// awaitClean returns once the partition has caught up, which it does only after the destination's cleaner has been.
func (m *subject) awaitClean(ctx context.Context) error {
	for ; ctx.Err() == nil; retry.Wait(ctx, 20*time.Millisecond, nil) {
		for _, p := range m.Progress() {
			if lag, known := p.Lag(); p.Failure != nil {
				return p.Failure
			} else if known && lag == 0 && p.State == mirror.Mirroring {
				return nil
			}
		}
	}
	return ctx.Err()
}

// await returns once the destination has acknowledged that many offsets.
func (m *subject) await(ctx context.Context, offsets int64) error {
	checks := time.NewTicker(5 * time.Second)
	defer checks.Stop()
	for m.goal.Store(offsets); m.written.Load() < offsets; {
		select {
		case <-m.reached:
		case <-ctx.Done():
			return ctx.Err()
		case <-checks.C:
			for _, p := range m.Progress() {
				if p.Failure != nil {
					return p.Failure
				}
			}
		}
	}
	return nil
}
