package fetch

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// retireAfter is how long a broker may have no streams before it is forgotten. It is far longer than the pause
// between two attempts at a partition, so that what has been learnt about the broker's quota and limits outlasts a fault.
const retireAfter = time.Minute

// broker is what the readers of one source broker, or the writers of one destination broker, share.
type broker struct {
	env  *env
	side cluster.Side
	id   int32
	// ctx ends with the engine's, or when the broker is retired.
	ctx       context.Context
	allowance *pacing.Allowance
	// streams and lastUsed need env.mu.
	streams  map[*stream]bool
	lastUsed time.Time
	ends     endWatch
}

// startBroker starts the watch over a broker. When that retires the broker, it calls forget under env.mu.
func startBroker(env *env, side cluster.Side, id int32, allowance *pacing.Allowance, forget func()) *broker {
	ctx, cancel := context.WithCancel(env.ctx)
	b := &broker{env: env, side: side, id: id, ctx: ctx, allowance: allowance, streams: make(map[*stream]bool)}
	retry.StartLoop(ctx, &env.running, partition.EndsInterval, func() time.Duration {
		if b.retire(forget) {
			cancel()
		} else {
			b.readEnds()
		}
		return partition.EndsInterval
	})
	return b
}

func (b *broker) add(s *stream) { b.streams[s], b.lastUsed = true, time.Now() }

func (b *broker) quota(kind cluster.Quota) pacing.Quota {
	throttles := b.env.clients.On(b.side).Throttles
	return pacing.Quota{Binding: throttles.Binding(b.id), Remaining: throttles.Remaining(b.id, kind)}
}

func (b *broker) retire(forget func()) (retired bool) {
	b.env.mu.Lock()
	defer b.env.mu.Unlock()
	if len(b.streams) > 0 {
		b.lastUsed = time.Now()
	} else if retired = time.Since(b.lastUsed) >= retireAfter; retired {
		forget()
	}
	return retired
}

// sources holds the readers of each source broker, and the limits that they share.
type sources struct {
	env     *env
	clients []cluster.Client
	memory  *budget
	rate    rateLimit
	// outage is woken when a fetch fails, to have the leaders checked at once.
	outage *retry.Loop
	// brokers needs env.mu.
	brokers map[int32]*sourceBroker
}

type sourceBroker struct {
	*broker
	// readers has the quiet reader first, and then the busy ones.
	readers []*reader
	// roundTrip is the least time that a busy reader's fetch has taken. It needs env.mu.
	roundTrip time.Duration
}

func newSources(env *env, clients []cluster.Client) *sources {
	return &sources{
		env: env, clients: clients, memory: newBudget(env.config.BufferMemory, env.shared), rate: newRateLimit(env.config.RateLimit, env.shared),
		brokers: make(map[int32]*sourceBroker),
	}
}

// place gives a stream to its leader's quiet reader, or to the busy reader with the fewest streams.
func (all *sources) place(s *stream, busy bool) {
	id := s.logs.Source.Leader
	b := all.brokers[id]
	if b == nil {
		b = &sourceBroker{broker: startBroker(all.env, cluster.Source, id, pacing.ForFetches(), func() { delete(all.brokers, id) })}
		all.brokers[id] = b
		for i, client := range all.clients {
			r := &reader{sources: all, broker: b, quiet: i == 0, client: client, replyLimit: client.ReplyLimit(), wake: retry.NewSignal()}
			b.readers = append(b.readers, r)
			r.loop = retry.StartLoop(b.ctx, &all.env.running, retry.UntilWoken, r.run)
			if r.quiet && all.env.shared != nil {
				r.startIdling()
			}
		}
	}
	s.leaveReader()
	r := b.readers[0]
	if busy {
		r = slices.MinFunc(b.readers[1:], func(x, y *reader) int { return cmp.Compare(len(x.streams), len(y.streams)) })
	}
	b.add(s)
	s.reader, s.inSession, r.streams, r.unchanged = r, false, append(r.streams, s), false
	r.wake.Fire()
	r.loop.Wake()
}

// memoryPerBroker needs env.mu.
func (all *sources) memoryPerBroker() int64 {
	return all.memory.limit() / int64(max(1, len(all.brokers)))
}

// destinations holds the writers of each destination broker.
type destinations struct {
	env     *env
	clients []cluster.Client
	shaping *route.Shared
	mergers *mergers
	// noteUnanswered names a partition with an unanswered write, so that a stop fences it.
	noteUnanswered func(lifecycle.TopicPartition)
	// brokers needs env.mu.
	brokers map[int32]*destinationBroker
}

type destinationBroker struct {
	*broker
	all *destinations
	// offersMarkers is set once the broker has listed WriteTxnMarkers.
	offersMarkers atomic.Bool
	// requestLimit is the broker's socket.request.max.bytes once a request has run into it, and else 0.
	requestLimit atomic.Int64
	// ready lists the streams that wait for a writer, and taken counts those that writers have. Both need env.mu.
	ready []*stream
	taken int
	// gathered counts the rounds in flight that further large writes wait for. It needs env.mu too, and so does times.
	gathered int
	times    pacing.BrokerTimes
	// wake calls one of the writers that are running, and writers starts those that are not.
	wake    retry.Signal
	writers []*retry.Loop
}

func newDestinations(env *env, clients []cluster.Client) *destinations {
	all := &destinations{env: env, clients: clients, noteUnanswered: ownership.AttachUnansweredHook(env.ctx), brokers: make(map[int32]*destinationBroker)}
	if all.shaping = new(route.Shared); env.shared != nil {
		all.shaping = &env.shared.Shaping
	}
	all.mergers = &mergers{env: env, shaping: all.shaping}
	return all
}

func (all *destinations) add(s *stream) {
	id := s.logs.Destination.Leader
	if all.brokers[id] == nil {
		b := &destinationBroker{all: all, wake: retry.NewSignal()}
		b.broker = startBroker(all.env, cluster.Destination, id, pacing.ForWrites(), func() { delete(all.brokers, id) })
		all.brokers[id] = b
		all.env.running.Go(func() {
			if all.env.clients.Destination.LacksQuota(b.ctx, id, cluster.ProduceQuota) {
				b.allowance.Unmeter()
			}
		})
		for i, client := range all.clients {
			w := &writer{env: all.env, broker: b, spare: i > 0, client: client, shaper: route.NewShaper(all.shaping), noteUnanswered: all.noteUnanswered}
			b.writers = append(b.writers, retry.StartLoop(b.ctx, &all.env.running, retry.UntilWoken, w.run))
		}
	}
	s.destination = all.brokers[id]
	s.destination.add(s)
}

// sharing counts the streams that have something to write.
func (b *destinationBroker) sharing() int { return len(b.ready) + b.taken }

// window needs env.mu.
func (b *destinationBroker) window() int64 { return b.allowance.Window(b.times.RoundTrip()) }

func (b *destinationBroker) offer(s *stream) {
	b.ready = append(b.ready, s)
	b.wake.Fire()
	for _, w := range b.writers {
		w.Wake()
	}
}

func (b *destinationBroker) largestRequest() int {
	return int(cmp.Or(b.requestLimit.Load(), math.MaxInt32))
}
