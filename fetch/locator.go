package fetch

import (
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// locator finds the leaders of all partitions that are due, with one request to each cluster.
type locator struct {
	env  *env
	loop *retry.Loop
	// due needs env.mu.
	due []*assignment
}

func (l *locator) add(a *assignment) {
	l.due = append(l.due, a)
	l.loop.Wake()
}

func (l *locator) run() time.Duration {
	l.env.mu.Lock()
	due := l.due
	l.due = nil
	l.env.mu.Unlock()
	if len(due) == 0 {
		return retry.UntilWoken
	}

	located := partition.Located{Metadata: new(partition.Pair[cluster.Metadata])}
	var asking sync.WaitGroup
	for _, side := range []cluster.Side{cluster.Source, cluster.Destination} {
		asking.Go(func() { *located.Metadata.On(side), *located.Errs.On(side) = l.env.describe(side, due) })
	}
	asking.Wait()

	l.env.mu.Lock()
	defer l.env.mu.Unlock()
	for _, a := range due {
		a.handle(located, partition.NoStream, time.Now())
	}
	return retry.UntilWoken
}
