package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/mirror"
)

// progressInterval bounds by how much the mirror's time is overstated.
const progressInterval = 5 * time.Millisecond

// watchedPool is the default pool. It tells when start-up is over: the host
// has joined its group, the topic exists, and nothing has been fetched yet.
type watchedPool struct {
	fetch.Pool
	assigned chan<- fetch.Pool
	timing   <-chan struct{}
}

func (p watchedPool) Assign(tasks []fetch.Task) {
	if len(tasks) > 0 {
		select {
		case p.assigned <- p.Pool:
			<-p.timing
		case <-p.timing:
		}
	}
	p.Pool.Assign(tasks)
}

func copyByMirror(ctx context.Context, t task) (sample, error) {
	assigned := make(chan fetch.Pool)
	timing, beginTiming := context.WithCancel(ctx)
	defer beginTiming()
	m, err := mirror.New("bench", mirror.Cluster(kgo.SeedBrokers(t.Source...)), mirror.Cluster(kgo.SeedBrokers(t.Destination...)),
		mirror.WithTopics(t.Workload.Name),
		mirror.WithPool(func(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
			pool, err := fetch.NewPool(ctx, config)
			return watchedPool{pool, assigned, timing.Done()}, err
		}))
	if err != nil {
		return sample{}, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() {
		defer stop()
		done <- m.Run(running)
	}()

	var pool fetch.Pool
	select {
	case pool = <-assigned:
	case err := <-done:
		return sample{}, errors.Join(errors.New("the mirror never began to copy"), err)
	}
	watch, err := startStopwatch(t.Profile)
	beginTiming()
	if err != nil {
		return sample{}, err
	}
	copyErr := awaitCopy(running, pool, t.Workload.Records)
	s, err := watch.stop()
	stop()
	return s, errors.Join(copyErr, err, <-done)
}

// awaitCopy returns once the destination has acknowledged every record.
func awaitCopy(ctx context.Context, pool fetch.Pool, records int64) error {
	for ; ctx.Err() == nil; time.Sleep(progressInterval) {
		var copied int64
		for _, p := range pool.Progress() {
			if p.Failure != nil {
				return p.Failure
			}
			copied += p.Destination.Offset
		}
		if copied >= records {
			return nil
		}
	}
	return ctx.Err()
}
