package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/shared"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// leadersInterval is how often the streams' leaders are checked against the clusters' metadata.
const leadersInterval = 5 * time.Second

// engine is the built-in Pool. It holds the partitions, the four parts that carry out their actions, and the atomic set.
// Its goroutines follow brokers, not partitions, and exist only while they have work, so that an idle partition costs next to nothing.
type engine struct {
	env        *env
	cancel     context.CancelFunc
	dialed     []cluster.Client
	partitions map[lifecycle.TopicPartition]*assignment
	// ordered is for inOrder.
	ordered      []*assignment
	locator      *locator
	aligners     *aligners
	sources      *sources
	destinations *destinations
	atomic       *atomicSet
}

// env is what all parts of an engine share.
type env struct {
	ctx    context.Context
	config Config
	book   ledger.Book
	masks  masking.Masks
	// shared is nil unless the mirror shares clients and limits with others.
	shared *shared.Resources
	// clients serve every request but the streams' fetches and writes.
	clients partition.Pair[cluster.Client]
	running sync.WaitGroup
	// mu guards the machines and the lists of their streams, and is never held during I/O or work on a batch.
	// It is one lock so that all streams of a reply become ready together, and can share a Produce request.
	mu sync.Mutex
}

func (e *env) mayWrite() error {
	if e.ctx.Err() != nil || !e.config.Held() {
		return lifecycle.ErrLeaseLost
	}
	return nil
}

func (e *env) dial(side cluster.Side, options []kgo.Opt) (cluster.Client, error) {
	if e.shared == nil {
		return cluster.Dial(side, options)
	}
	return e.shared.Clients.Dial(side, cluster.ForCopying, options)
}

func (e *env) describe(side cluster.Side, partitions []*assignment) (cluster.Metadata, error) {
	topics := make(map[cluster.Names]bool)
	for _, a := range partitions {
		topics[a.task.Names()] = true
	}
	return e.clients.On(side).Describe(e.ctx, slices.Collect(maps.Keys(topics))...)
}

// NewPool is the built-in [Factory].
func NewPool(ctx context.Context, config Config) (Pool, error) {
	if config.Store == nil || config.Held == nil || config.BufferMemory <= 0 {
		return nil, errors.New("fetch: a Config needs a Store, Held and a positive BufferMemory")
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.RateLimit == nil {
		config.RateLimit = func() int64 { return 0 }
	}
	atomicGroups, err := pattern.Compile(config.AtomicGroups)
	if err != nil {
		return nil, fmt.Errorf("fetch: AtomicGroups has a bad pattern: %w", err)
	}
	masks, err := config.masks()
	if err != nil {
		return nil, fmt.Errorf("fetch: %w", err)
	}
	env := &env{config: config, shared: shared.Offered(ctx), masks: masks, book: ledger.Open(config.Store, config.DestinationClusterID).Book(config.Mirror)}
	e := &engine{env: env, partitions: make(map[lifecycle.TopicPartition]*assignment)}
	env.ctx, e.cancel = context.WithCancel(ctx)
	readers, sourceErr := e.dial(cluster.Source, config.Source, 1+pacing.BusyReaders)
	writers, destinationErr := e.dial(cluster.Destination, config.Destination, pacing.Writers)
	if err := cmp.Or(sourceErr, destinationErr); err != nil {
		e.Close()
		return nil, err
	}
	env.clients.Source.Masks = masks.OfLog
	e.locator = &locator{env: env}
	e.aligners = &aligners{env: env, largeBatches: semaphore.NewWeighted(1), queues: make(map[partition.Pair[int32]]*alignQueue)}
	e.sources, e.destinations = newSources(env, readers), newDestinations(env, writers)
	e.atomic = &atomicSet{engine: e, groups: atomicGroups, wake: retry.NewSignal(), members: make(map[lifecycle.TopicPartition]*assignment)}
	e.locator.loop = retry.StartLoop(env.ctx, &env.running, retry.UntilWoken, e.locator.run)
	e.sources.outage = e.watchLeaders(cluster.Source)
	e.watchLeaders(cluster.Destination)
	return e, nil
}

// dial makes a cluster's common client, and gives one more for each of a broker's readers or writers, because a
// broker serves the requests of one connection in turn. All share what they learn of quotas, which bind them together.
// A client that mirrors share is the same each time, and lends its requests their connections.
func (e *engine) dial(side cluster.Side, options []kgo.Opt, workers int) ([]cluster.Client, error) {
	clients, throttles := make([]cluster.Client, 1+workers), new(cluster.Throttles)
	for i := range clients {
		client, err := e.env.dial(side, options)
		if err != nil {
			return nil, err
		}
		if e.env.shared == nil {
			client.Throttles = throttles
		}
		clients[i], e.dialed = client, append(e.dialed, client)
	}
	*e.env.clients.On(side) = clients[0]
	return clients[1:], nil
}

func (e *engine) Assign(tasks []Task) {
	e.env.mu.Lock()
	defer e.env.mu.Unlock()
	clusterIDs := partition.Pair[string]{Source: e.env.config.SourceClusterID, Destination: e.env.config.DestinationClusterID}
	// Machines that are made in order lie in memory in order, which speeds up every later pass over thousands of them.
	for _, task := range slices.SortedStableFunc(slices.Values(tasks), func(a, b Task) int { return comparePartitions(a.TopicPartition, b.TopicPartition) }) {
		if e.partitions[task.TopicPartition] == nil {
			a := &assignment{engine: e, task: partition.Task(task), gone: make(chan struct{})}
			a.machine, e.partitions[task.TopicPartition] = partition.New(a.task, clusterIDs), a
			e.ordered = nil
			if task.Atomic {
				e.atomic.join(a)
			}
			a.handle(partition.Due{}, partition.NoStream, time.Now())
		}
	}
}

func (e *engine) Release(ctx context.Context, partitions []lifecycle.TopicPartition) error {
	var leaving []*assignment
	e.env.mu.Lock()
	for _, tp := range partitions {
		if a := e.partitions[tp]; a != nil {
			a.handle(partition.Release{}, partition.NoStream, time.Now())
			leaving = append(leaving, a)
		}
	}
	e.env.mu.Unlock()
	for _, a := range leaving {
		select {
		case <-a.gone:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return e.atomic.awaitWoundUp(ctx)
}

// inOrder gives the partitions by topic and number, and sorts them only when some have come or gone. It needs env.mu.
func (e *engine) inOrder() []*assignment {
	if len(e.ordered) != len(e.partitions) {
		e.ordered = slices.SortedFunc(maps.Values(e.partitions), func(a, b *assignment) int {
			return comparePartitions(a.task.TopicPartition, b.task.TopicPartition)
		})
	}
	return e.ordered
}

func (e *engine) Progress() []lifecycle.Progress { return e.AppendProgress([]lifecycle.Progress{}) }

// AppendProgress is Progress for a caller that asks every second, and reuses its slice.
func (e *engine) AppendProgress(progress []lifecycle.Progress) []lifecycle.Progress {
	e.env.mu.Lock()
	defer e.env.mu.Unlock()
	quota := func(side cluster.Side, broker int32) cluster.Quota {
		return e.env.clients.On(side).Throttles.Binding(broker)
	}
	progress, now := slices.Grow(progress, len(e.partitions)), time.Now()
	for _, a := range e.inOrder() {
		activity := partition.Activity{Quota: quota}
		if a.call != nil {
			activity.Call = a.call.Load()
		}
		if a.stream != nil && a.stream.reader != nil {
			r := a.stream.reader
			activity.AnswerDue, activity.RateLimited, activity.OutOfMemory = r.answerDue.Load(), r.rateLimited.Load(), r.outOfMemory.Load()
		}
		progress = append(progress, a.machine.Progress(activity, now))
	}
	return progress
}

func (e *engine) Close() {
	// Work is started under the lock, so none can start once the wait has begun.
	e.env.mu.Lock()
	e.cancel()
	e.env.mu.Unlock()
	e.env.running.Wait()
	e.env.mu.Lock()
	for _, a := range e.partitions {
		a.handle(partition.Release{}, partition.NoStream, time.Now())
	}
	clear(e.partitions)
	e.ordered = nil
	e.env.mu.Unlock()
	if e.sources != nil {
		e.sources.memory.close()
	}
	for _, client := range e.dialed {
		client.Close()
	}
}

// watchLeaders shows every stream one cluster's metadata, at intervals and whenever the loop is woken.
func (e *engine) watchLeaders(side cluster.Side) *retry.Loop {
	return retry.StartLoop(e.env.ctx, &e.env.running, leadersInterval, func() time.Duration {
		var streams []*stream
		e.env.mu.Lock()
		for _, a := range e.inOrder() {
			if a.stream != nil {
				streams = append(streams, a.stream)
			}
		}
		e.env.mu.Unlock()
		if len(streams) == 0 {
			return leadersInterval
		}
		// An error is dropped, since an unreachable cluster shows in the streams' own requests.
		if metadata, err := e.env.describe(side, lists.Map(streams, func(s *stream) *assignment { return s.owner })); err == nil {
			e.env.tell(&streams, partition.LeadersRead{Side: side, Metadata: &metadata})
		}
		return leadersInterval
	})
}
