package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/mirror"
)

const (
	idleTopicPartitions = 50
	// idleWatch is the interval of the mirror's rarest regular rounds, so it covers one of each.
	idleWatch = 30 * time.Second
)

// idleTopics deals empty partitions out to topics. The first is one short, so that a larger set holds a smaller one.
func idleTopics(partitions int32) map[string]int32 {
	topics := make(map[string]int32)
	for size := partitions % idleTopicPartitions; partitions > 0; partitions, size = partitions-size, idleTopicPartitions {
		if size > 0 {
			topics[fmt.Sprint(idlePrefix, len(topics))] = size
		}
	}
	return topics
}

// measureAmongIdle watches the mirror do nothing, and only then lets it copy the busy partition.
func (m *subject) measureAmongIdle(ctx context.Context, began time.Time, busy []fetch.Task) (sample, error) {
	for m.mirroring() < m.task.Entrant.Idle {
		if !retry.Wait(ctx, 50*time.Millisecond, nil) {
			return nil, ctx.Err()
		}
	}
	ready := time.Now()
	// The first round of each metadata sync is start-up too.
	retry.Wait(ctx, max(time.Second, m.task.Trial.IdleWatch/6), nil)
	idle := sample{startSeconds: ready.Sub(began).Seconds()}
	if m.task.Entrant.Idle > 0 {
		if err := m.watchIdle(ctx, idle); err != nil {
			return nil, err
		}
	}
	if err := warmMemory(m.task); err != nil {
		return nil, err
	}
	if _, err := m.watch(); err != nil {
		return nil, err
	}
	m.Pool.Assign(busy)
	s, err := m.measureCopy(ctx)
	if err != nil {
		return nil, err
	}
	maps.Copy(s, idle)
	// The waits in between are the benchmark's.
	s[fromStart] = ready.Sub(m.task.Spawned).Seconds() + s[seconds]
	return s, nil
}

// watchIdle adds its figures to s. With no record to copy, every Produce request is for the state topic.
// The topic's size would not do, since compaction lowers it.
func (m *subject) watchIdle(ctx context.Context, s sample) error {
	watched, produced := m.task.Trial.IdleWatch, m.wires.produced.Load()
	before, beforeErr := cpuTime(os.Getpid())
	retry.Wait(ctx, watched, nil)
	after, afterErr := cpuTime(os.Getpid())
	s[idleCPU] = 100 * (after - before).Seconds() / watched.Seconds()
	s[stateRate] = float64(m.wires.produced.Load()-produced) / 1000 / watched.Seconds()
	s[goroutines], s[connections] = float64(runtime.NumGoroutine()), float64(m.wires.open.Load())
	return multierr.Combine(beforeErr, afterErr, ctx.Err())
}

func (m *subject) mirroring() (count int32) {
	for _, p := range m.Progress() {
		if p.State == mirror.Mirroring {
			count++
		}
	}
	return count
}
