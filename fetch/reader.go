package fetch

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/batch"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/failure"
	"github.com/clustermirror/clustermirror/internal/retry"
	"github.com/clustermirror/clustermirror/internal/route"
)

const (
	maxFetchBytes = 16 << 20
	// longestPoll is also how long a newly aligned partition may wait to join a fetch.
	longestPoll = 250 * time.Millisecond
	// shortestPoll is used while a full queue keeps a partition out of the fetch.
	shortestPoll = 2 * time.Millisecond
)

// reader fetches for all streams whose source leader is one broker.
type reader struct {
	*engine
	streams []*stream
	wake    retry.Signal
	session cluster.Session
	poll    time.Duration
	// turn moves the start of each request, since a broker serves it in order until it is full.
	turn int
	// lastBytes is the size of the last reply.
	lastBytes int64
	// throttled is set while the reader waits off those bytes.
	throttled atomic.Bool
}

func (e *engine) readerFor(broker int32) *reader {
	if e.readers[broker] == nil {
		r := &reader{engine: e, wake: retry.NewSignal()}
		e.readers[broker] = r
		e.running.Go(r.run)
		e.running.Go(r.watchEnds)
	}
	return e.readers[broker]
}

func (r *reader) add(s *stream) {
	r.streams = append(r.streams, s)
	r.wake.Fire()
}

func (r *reader) remove(s *stream) {
	if i := slices.Index(r.streams, s); i >= 0 {
		r.streams = slices.Delete(r.streams, i, i+1)
	}
}

func (r *reader) run() {
	delays := retry.Backoff()
	for r.ctx.Err() == nil {
		fetched, err := r.fetchOnce()
		switch {
		case errors.Is(err, kerr.FetchSessionIDNotFound), errors.Is(err, kerr.InvalidFetchSessionEpoch):
			retry.Wait(r.ctx, shortestPoll, nil)
		case err != nil:
			r.noteOutage(err)
			retry.Wait(r.ctx, delays.NextBackOff(), nil)
			r.fetcher.Rediscover(r.ctx)
		case fetched && r.config.RateLimit() == 0:
			delays.Reset()
		case fetched:
			delays.Reset()
			r.throttled.Store(true)
			r.throttle(r.lastBytes)
			r.throttled.Store(false)
		default:
			retry.Wait(r.ctx, longestPoll, r.wake)
		}
	}
}

func (r *reader) fetchOnce() (fetched bool, err error) {
	r.mu.Lock()
	size := min(maxFetchBytes, r.config.BufferMemory/int64(4*len(r.readers))+1, r.fetcher.ReplyLimit()/2)
	r.mu.Unlock()
	if size = r.throttledSize(size); !r.memory.reserve(r.ctx, size) {
		return false, nil
	}
	defer r.memory.charge(-size)

	streams, wants := r.plan()
	if len(wants) == 0 {
		return false, nil
	}
	asked := time.Now()
	parts, err := r.session.Fetch(r.ctx, r.fetcher, wants, int32(size), r.poll)
	if errors.Is(err, cluster.ErrReplyTooLarge) {
		r.suspectAll(streams)
		return true, nil
	}
	if err != nil {
		return false, err
	}
	deliveries := r.scan(wants, parts)

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range streams {
		d := deliveries[s.logs[sourceSide].TopicPartition]
		// A reply that a quota has emptied says nothing of what it leaves out.
		if !s.live() || s.ending != nil || d == nil && r.session.Throttled {
			continue
		}
		before := s.fetchOffset
		if r.deliver(s, d, asked); s.live() && s.fetchOffset == before && r.lastBytes < size/2 && s.starves(asked, int32(size)) {
			r.end(s, errSuspect)
		}
	}
	return true, nil
}

// readAhead is how much a stream may have queued and still be fetched, and how much
// it then gets. Streams that are behind thus hold at most half of the budget
// between them, and a slow one leaves room for the rest.
func readAhead(memory int64, behind int) int64 {
	share := min(max(memory/int64(4*max(1, behind)), 128<<10), 4<<20)
	// Few distinct values keep the fetch session's requests short.
	return 1 << (bits.Len64(uint64(share)) - 1)
}

// plan picks the streams that have room.
func (r *reader) plan() ([]*stream, []cluster.Want) {
	r.mu.Lock()
	defer r.mu.Unlock()
	behind := 0
	for _, s := range r.streams {
		if s.partition.position < s.partition.source.Offset {
			behind++
		}
	}
	share := readAhead(r.config.BufferMemory/int64(len(r.readers)), behind)
	streams := make([]*stream, 0, len(r.streams))
	wants := make([]cluster.Want, 0, len(r.streams))
	r.turn++
	for i := range r.streams {
		s := r.streams[(i+r.turn)%len(r.streams)]
		if s.queuedBytes >= share {
			continue
		}
		if !s.listed {
			// The session would keep quiet about a partition that it has described to an earlier stream.
			s.listed = true
			r.session.Renew(s.partition.task.TopicPartition)
		}
		if s.fetchBytes == 0 {
			s.fetchBytes = int32(max(share, int64(s.largestBatch)))
		}
		streams = append(streams, s)
		wants = append(wants, cluster.Want{Log: s.logs[sourceSide], Offset: s.fetchOffset, MaxBytes: s.fetchBytes})
	}
	// Idle partitions must not keep a fetch waiting while a busy one's queue runs dry.
	switch {
	case len(streams) == len(r.streams):
		r.poll = longestPoll
	case r.poll == longestPoll:
		r.poll = shortestPoll
	default:
		r.poll = min(r.poll*2, longestPoll/5)
	}
	return streams, wants
}

// delivery is one partition's part of a reply, scanned.
type delivery struct {
	cluster.Fetched
	spans   []route.Span
	corrupt error
	parcel  parcel
	largest int
}

// scan checks every batch, and decides whose memory it stays in.
func (r *reader) scan(wants []cluster.Want, parts map[lifecycle.TopicPartition]cluster.Fetched) map[lifecycle.TopicPartition]*delivery {
	reply := &buffer{budget: r.memory, reply: true}
	for _, part := range parts {
		reply.bytes += int64(len(part.Batches))
	}
	r.lastBytes = reply.bytes
	deliveries := make(map[lifecycle.TopicPartition]*delivery, len(parts))
	for _, want := range wants {
		part, answered := parts[want.TopicPartition]
		if !answered {
			continue
		}
		d := &delivery{Fetched: part}
		deliveries[want.TopicPartition] = d
		if part.Err == nil {
			d.spans, d.corrupt = route.Scan(want.Offset, part)
		}
		if len(d.spans) > 0 {
			d.pack(reply)
		}
	}
	return deliveries
}

// pack copies the batches out of the reply if they would keep it alive for long or
// for little: many spans are slow to write, and a small part would pin a large buffer.
func (d *delivery) pack(reply *buffer) {
	const slowBelowBytes, smallShare = 2 << 10, 64
	var bytes int64
	padded := false
	for _, span := range d.spans {
		bytes += int64(len(span.Batch))
		d.largest = max(d.largest, len(span.Batch))
		padded = padded || span.Kind != route.Data
	}
	d.parcel = parcel{to: d.spans[len(d.spans)-1].To, bytes: bytes, buffer: reply}
	if !padded && bytes >= int64(len(d.spans))*slowBelowBytes && bytes*smallShare >= reply.bytes && reply.budget.mayPin(reply.bytes) {
		return
	}
	own := make([]byte, 0, bytes)
	for i, span := range d.spans {
		if span.Batch != nil {
			own = append(own, span.Batch...)
			d.spans[i].Batch = own[len(own)-len(span.Batch) : len(own) : len(own)]
		}
	}
	d.parcel.bytes += int64(len(d.spans)) * int64(unsafe.Sizeof(route.Span{}))
	d.parcel.buffer = &buffer{budget: reply.budget, bytes: d.parcel.bytes}
}

// deliver queues what came for a stream. A nil delivery means that nothing has changed.
func (r *reader) deliver(s *stream, d *delivery, asked time.Time) {
	p := s.partition
	if d != nil && d.Err != nil {
		r.end(s, fetchFault(p.task.TopicPartition, s.fetchOffset, d.Err))
		return
	}
	if d != nil {
		p.source.Offset, s.stableEnd = d.HighWatermark, d.StableEnd
	}
	p.source.At, p.source.Stale = asked, false
	p.chase(time.Time{})
	if d != nil && len(d.spans) > 0 {
		d.parcel.buffer.hold()
		s.parcels, s.queuedBytes = append(s.parcels, d.parcel), s.queuedBytes+d.parcel.bytes
		s.inbox = join(s.inbox, d.spans)
		s.fetchOffset, s.fetchBytes, s.largestBatch, s.starvedSince = d.parcel.to, 0, d.largest, time.Time{}
		r.poll = longestPoll
		r.advance(s)
	}
	switch {
	case d != nil && errors.Is(d.corrupt, batch.ErrTruncated):
		r.end(s, errSuspect)
	case d != nil && d.corrupt != nil:
		r.end(s, failure.Corrupt(p.task.TopicPartition, s.fetchOffset, d.corrupt))
	case p.position >= s.stableEnd:
		p.recovered()
	}
}

func join(spans, more []route.Span) []route.Span {
	if len(spans) == 0 {
		return more
	}
	return append(spans, more...)
}

// noteOutage keeps the streams: their leader epoch is checked by the next fetch that gets through.
func (r *reader) noteOutage(err error) {
	if r.ctx.Err() != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.streams {
		destination := s.partition.destination
		r.noteFault(s.partition, fmt.Errorf("fetching from the source: %w", err))
		s.partition.destination = destination
	}
	r.suspicion.Fire()
}
