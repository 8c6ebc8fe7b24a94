package fetch

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// reader keeps one fetch in flight, for some of the streams that one source broker leads.
type reader struct {
	sources *sources
	broker  *sourceBroker
	// quiet is set for the one reader of a broker that serves all streams with few records.
	quiet      bool
	client     cluster.Client
	replyLimit int64
	// loop runs the reader while it has streams, and wake ends its wait for room in their queues.
	loop   *retry.Loop
	wake   retry.Signal
	idling *idling
	// streams needs env.mu, and so does behind, which counts those that lagged at the last fetch.
	streams []*stream
	behind  int
	// unchanged is set while the next fetch is the same as the last, as it is for idle streams. It needs env.mu too.
	unchanged bool
	// confirmed is when such a fetch was last answered, and told is when the machines last heard of one. Both need env.mu.
	confirmed, told time.Time

	session cluster.Session
	poll    time.Duration
	// turn moves the start of each request, since a broker serves a request in order until the reply is full.
	turn  int
	empty pacing.EmptyFetches
	// oversize is the size of the last reply with records, if one batch made that larger than was asked for.
	oversize int64
	dropped  droppedReply
	// wants is what the last fetch asked for, and asked holds the streams that they were for.
	wants []cluster.Want
	asked []*stream

	// These are for status: see [partition.Activity].
	answerDue                atomic.Pointer[time.Time]
	rateLimited, outOfMemory atomic.Bool
}

// run fetches until the reader has no streams, or they are idle.
func (r *reader) run() time.Duration {
	ctx, delays := r.broker.ctx, retry.Backoff()
	for ctx.Err() == nil && r.hasStreams() {
		reply, err := r.fetchOnce()
		if err != nil {
			r.idling.stir()
		}
		switch {
		case errors.Is(err, kerr.FetchSessionIDNotFound), errors.Is(err, kerr.InvalidFetchSessionEpoch):
			retry.Wait(ctx, pacing.ShortestPoll, nil)
		case err != nil:
			r.sources.env.tell(&r.streams, partition.FetchFailed{Err: err})
			r.sources.outage.Wake()
			retry.Wait(ctx, delays.NextBackOff(), nil)
			r.client.Rediscover(ctx)
		case reply == nil:
			retry.Wait(ctx, pacing.LongestPoll, r.wake)
		case reply.Throttled && reply.Bytes == 0:
			delays.Reset()
			retry.Wait(ctx, max(cluster.ThrottledPause, r.broker.quota(cluster.FetchQuota).Remaining), nil)
		default:
			delays.Reset()
			r.sources.rate.waitOff(ctx, reply.Bytes, &r.rateLimited)
			if r.rests(reply.UnderQuota) {
				return idleCheck
			}
		}
	}
	r.idling.stir()
	return retry.UntilWoken
}

func (r *reader) hasStreams() bool {
	r.sources.env.mu.Lock()
	defer r.sources.env.mu.Unlock()
	return len(r.streams) > 0
}

// fetchOnce makes one fetch and hands the result to the machines. The reply is nil if there was nothing to ask for.
func (r *reader) fetchOnce() (*partition.Reply, error) {
	env, memory := r.sources.env, r.sources.memory
	size, room := r.sizeOfFetch()
	r.outOfMemory.Store(true)
	reserved := memory.reserve(r.broker.ctx, room)
	if r.outOfMemory.Store(false); !reserved {
		return nil, nil
	}
	defer memory.charge(-room)

	again := r.plan()
	streams, wants := r.asked, r.wants
	if len(wants) == 0 {
		return nil, nil
	}
	reply := &partition.Reply{Asked: time.Now(), MaxBytes: size}
	parts, err := r.ask(reply, again)
	reply.Throttled = r.session.Throttled
	if errors.Is(err, cluster.ErrReplyTooLarge) {
		// This is no outage: one of the streams in the fetch has a damaged or huge batch.
		env.tell(&streams, partition.FetchFailed{Err: err})
		return reply, nil
	}
	if err != nil {
		return nil, err
	}
	if r.overruns(parts, reply, room) {
		return reply, nil
	}
	answered := time.Now()
	var deliveries map[int]*delivery
	deliveries, reply.Bytes = r.scan(parts)
	quota := r.broker.quota(cluster.FetchQuota)
	if reply.UnderQuota = quota.Binding != ""; !reply.Throttled {
		r.empty.Served(r.broker.allowance, reply.Bytes)
	} else if r.empty.Throttled(r.broker.allowance, size, quota, answered) {
		r.session.Reset()
	}

	env.mu.Lock()
	defer env.mu.Unlock()
	if took := answered.Sub(reply.Asked); reply.Bytes > 0 && !r.quiet {
		r.broker.roundTrip = min(cmp.Or(r.broker.roundTrip, took), took)
	}
	if r.unchanged = r.unchanged && len(parts) == 0 && !reply.Throttled; r.unchanged {
		// Telling thousands of machines that nothing has happened is most of what an idle host does.
		if r.confirmed = answered; answered.Sub(r.told) < partition.IdleEndsInterval(len(streams))-partition.EndsInterval {
			return reply, nil
		}
	}
	r.told = answered
	// Thousands of idle streams share one event, which saves an allocation for each.
	var shared partition.Event
	for i, s := range streams {
		if s.reader != r || !s.inSession {
			// The stream has left this reader since the fetch was planned, and may have been fed by another.
			continue
		}
		event := partition.Fetched{Reply: reply, MaxBytes: wants[i].MaxBytes}
		if d := deliveries[i]; d != nil {
			if event.Part = &d.Part; len(d.Spans) > 0 {
				s.hold(d.chunks)
				r.poll = 0
			}
		}
		if reply.QuietStreams = len(r.broker.readers[0].streams); shared != event {
			shared = event
		}
		s.handle(shared, answered)
	}
	return reply, nil
}

// ask makes the request. Again says that its wants are the same as last time.
func (r *reader) ask(reply *partition.Reply, again bool) (map[lifecycle.TopicPartition]cluster.Fetched, error) {
	ctx, fetch, wait := r.broker.ctx, r.session.Fetch, r.poll
	if again {
		fetch = r.session.FetchAgain
	} else {
		defer r.sources.rate.count()()
	}
	r.answerDue.Store(new(reply.Asked.Add(wait)))
	defer r.answerDue.Store(nil)
	if r.idling.onlyChecks(again) {
		done, err := r.idling.alarm.AwaitCheck(ctx)
		if err != nil {
			return nil, err
		}
		defer done()
		wait = 0
	}
	return fetch(ctx, r.client, r.wants, int32(reply.MaxBytes), wait)
}

// watchesEnds reports whether the reader's own fetches show that its streams' ends stand still. It needs env.mu.
func (r *reader) watchesEnds(now time.Time) bool {
	return r.unchanged && now.Sub(r.confirmed) < partition.EndsInterval
}

// scan gives a delivery for each want that the reply answers, by its index, and the reply's size.
func (r *reader) scan(parts map[lifecycle.TopicPartition]cluster.Fetched) (map[int]*delivery, int64) {
	if len(parts) == 0 {
		return nil, 0
	}
	reply, deliveries := &buffer{budget: r.sources.memory, reply: true}, make(map[int]*delivery, len(parts))
	var fed []int
	for i := range r.wants {
		if part, answered := parts[r.wants[i].TopicPartition]; answered {
			deliveries[i], reply.bytes = &delivery{Part: partition.Part{Fetched: part}}, reply.bytes+int64(len(part.Batches))
			if part.Err == nil && len(part.Batches) > 0 {
				fed = append(fed, i)
			}
		}
	}
	r.sources.env.mu.Lock()
	now := time.Now()
	merging := lists.Map(fed, func(i int) route.Merging { return r.asked[i].merging(now) })
	r.sources.env.mu.Unlock()
	for j, i := range fed {
		deliveries[i].scan(r.wants[i].Offset, &merging[j], reply, r.asked[i])
	}
	return deliveries, reply.bytes
}

// plan picks the streams that have room for more, and reports whether they want the same as last time.
func (r *reader) plan() (again bool) {
	r.sources.env.mu.Lock()
	defer r.sources.env.mu.Unlock()
	if r.unchanged {
		return true
	}
	r.behind = 0
	for _, s := range r.streams {
		if s.owner.machine.Behind() {
			r.behind++
		}
	}
	behind, slowRead := 0, false
	for _, reader := range r.broker.readers {
		behind += reader.behind
	}
	streams, wants := make([]*stream, 0, len(r.streams)), slices.Grow(r.wants[:0], len(r.streams))
	r.turn++
	for i := range r.streams {
		s := r.streams[(i+r.turn)%len(r.streams)]
		bytes := pacing.ReadAheadFor(r.sources.memoryPerBroker(), behind, r.broker.roundTrip, s.destination.window()).Next(s.heldBytes)
		want, slow, ok := s.owner.machine.NextFetch(bytes)
		if !ok || bytes == 0 {
			continue
		}
		if !s.inSession {
			// The session would keep quiet about a partition that it has already described to an earlier stream.
			s.inSession = true
			r.session.Renew(want.TopicPartition)
		}
		streams, wants, slowRead = append(streams, s), append(wants, want), slowRead || slow
	}
	r.poll = pacing.Poll(r.poll, slowRead, len(streams) < len(r.streams), r.quiet)
	r.asked, r.wants, r.unchanged = streams, wants, r.behind == 0 && len(streams) == len(r.streams)
	return false
}
