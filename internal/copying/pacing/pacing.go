// Package pacing decides how large the requests to a broker are, and which of its readers fetches a stream. It does no I/O.
//
// Large requests do badly under a quota on bytes. A broker serves a fetch only if all of it fits into what is left
// of the quota, so a large one may never be served. It takes any write, and then throttles the client until the
// excess is paid off, which also holds up the renewal of the host's lease if the store lies on that broker.
package pacing

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

const (
	// BusyReaders is how many large fetches are in flight to one source broker, which hides a long link's delay.
	BusyReaders = 3
	// Writers is the most requests that are in flight to one destination broker.
	Writers = 3
	// LongestPoll is how long the quiet reader's fetch waits for records, and so how long a new stream may wait to join it.
	LongestPoll = 250 * time.Millisecond
	// ShortestPoll is used while a full queue keeps a stream out of the fetch.
	ShortestPoll = 2 * time.Millisecond
	busyPoll     = 25 * time.Millisecond

	maxFetchBytes, maxWriteBytes, maxUnmeteredBytes, leastAllowance = 16 << 20, 2 << 20, 4 << 20, 16 << 10
	maxWindowBytes                                                  = 16 << 20
	// WorthARequest is the size below which a broker spends more on a request than on its batches.
	WorthARequest = 16 << 10
)

// Allowance is the size of the requests to one broker. It halves when one is throttled, and grows with those that are not.
// Several goroutines may use it.
type Allowance struct {
	bytes        atomic.Int64
	most, growth int64
	// The broker's word that it has no quota counts only until a request has been too much.
	unmetered, shrunk atomic.Bool
}

// ForFetches starts at the full size, since a fetch cannot exceed a quota.
func ForFetches() *Allowance { return newAllowance(maxFetchBytes, maxFetchBytes, 8) }

// ForWrites starts small, since a writer learns of a quota only by exceeding it. A broker allows a burst of ten seconds' worth.
// Growing by 1/64 of the bytes moved, the writes with which three writers end the burst exceed it by about half a second's worth.
func ForWrites() *Allowance { return newAllowance(leastAllowance, maxWriteBytes, 64) }

func newAllowance(first, most, growth int64) *Allowance {
	a := &Allowance{most: most, growth: growth}
	a.bytes.Store(first)
	return a
}

// Unmeter follows a broker's word that it has no quota on writes. They may then be large at once, until one is throttled all the same.
func (a *Allowance) Unmeter() { a.unmetered.Store(true) }

// Bytes gives the present size.
func (a *Allowance) Bytes() int64 {
	if a.unmetered.Load() && !a.shrunk.Load() {
		return maxUnmeteredBytes
	}
	return a.bytes.Load()
}

// Window gives the bytes that one round may have in flight, as batches behind batches. Nothing is sent during
// a round's last round trip, so the longer that is, the more a round must hold. A quota leaves no room for that.
func (a *Allowance) Window(roundTrip time.Duration) int64 {
	const bytesPerMillisecond = 800 << 10
	if !a.unmetered.Load() || a.shrunk.Load() {
		return a.Bytes()
	}
	return min(max(roundTrip.Milliseconds()*bytesPerMillisecond, a.Bytes()), maxWindowBytes)
}

// Shrink follows a request whose size was too much.
func (a *Allowance) Shrink(size int64) {
	a.bytes.Store(max(leastAllowance, min(a.bytes.Load(), size)/2))
	a.shrunk.Store(true)
}

func (a *Allowance) grow(moved int64) { a.bytes.Store(min(a.most, a.bytes.Load()+moved/a.growth)) }

// Quota is how a broker throttles the mirror.
type Quota struct {
	// Binding is the quota that the broker has enforced of late, if any.
	Binding cluster.Quota
	// Remaining is how much longer the broker wants requests of the kind at hand to wait.
	Remaining time.Duration
}

// AfterWrite follows a Produce request. Under a quota on request time, smaller requests would only cost more.
func (a *Allowance) AfterWrite(bytes int64, quota Quota) {
	if quota.Remaining > 0 && quota.Binding != cluster.RequestQuota {
		a.Shrink(bytes)
	} else {
		a.grow(bytes)
	}
}

// Rounds gives how many requests to one broker should be in flight, for streams whose writes each have at least so many bytes.
// Each request costs every follower a fetch or two. Large writes show a backlog, which is better served by full requests than by prompt ones.
// So do batches behind batches, of which a request takes only one for each stream.
func (a *Allowance) Rounds(streams int, writeBytes int64, pipelined bool) int {
	const largeWrite = 512 << 10
	if pipelined && int64(streams)*writeBytes < Writers*WorthARequest {
		return Writers - 1
	}
	if writeBytes < largeWrite {
		return Writers
	}
	full := a.Bytes()
	return int(min(max((int64(streams)*writeBytes+full/2)/full, 1), Writers))
}

// Depth gives how many batches each of a round's streams may have in flight. A request takes one batch of each, so if some
// streams went on far beyond the others' queues, the round would end in many requests that hold little.
func Depth(streams int) int {
	const mostInAll, leastEach = 512, 64
	return max(mostInAll/max(1, streams), leastEach)
}

// WriterPause gives how long a writer must rest. While a quota on bytes binds, one
// writer can fill it, and the spare ones would only overshoot it further.
func WriterPause(spare bool, quota Quota) time.Duration {
	if spare && quota.Binding == cluster.ProduceQuota {
		return time.Second
	}
	return quota.Remaining
}

// EmptyFetches follows one reader's run of fetches that a quota has emptied.
type EmptyFetches struct{ since, shrunk time.Time }

// Served ends the run with a fetch that was not throttled.
func (e *EmptyFetches) Served(a *Allowance, bytes int64) {
	a.grow(bytes)
	e.since = time.Time{}
}

// Throttled follows a fetch that asked for so many bytes, and reports whether the reader needs a new fetch session.
// The first partition of a session may have a batch that never fits the quota, and a new session starts with another.
func (e *EmptyFetches) Throttled(a *Allowance, asked int64, quota Quota, now time.Time) (newSession bool) {
	// shrinkEvery keeps a run from taking the allowance far below what the quota allows. stuckAfter
	// is longer than the time over which a broker measures, so that by then the whole quota has been free.
	const shrinkEvery, stuckAfter = 500 * time.Millisecond, 15 * time.Second
	if quota.Binding == cluster.FetchQuota && now.Add(quota.Remaining).Sub(e.shrunk) > shrinkEvery {
		// A long throttle time means that much less would have fitted, and there is no other try until it is over.
		a.Shrink(asked >> (quota.Remaining / time.Second))
		e.shrunk = now
	}
	if e.since.IsZero() {
		e.since = now
	} else if newSession = now.Sub(e.since) > stuckAfter; newSession {
		e.since = time.Time{}
	}
	return newSession
}

// FetchBytes is the size of one fetch, from the broker's part of the memory and the largest reply that the client reads.
// The fetches in flight take a third of that memory, or on a long link up to two thirds.
func FetchBytes(memory, replyLimit int64, roundTrip time.Duration, quiet bool) int64 {
	const bytesPerMillisecond = 160 << 10
	third := memory/(3*BusyReaders) + 1
	if quiet {
		// The quiet reader keeps its memory reserved through every empty poll.
		return min(maxFetchBytes, third, replyLimit/2) / 4
	}
	return min(max(roundTrip.Milliseconds()*bytesPerMillisecond, third), 2*third, maxFetchBytes, replyLimit/2)
}

// ReadAhead is how far a stream is fetched ahead of its writes.
type ReadAhead struct {
	// wanted would keep the link busy, and share is what the memory allows.
	wanted, share int64
}

// ReadAheadFor has the streams that are behind hold at most two thirds of the memory between them, so that a slow one leaves room for the rest.
// Window is that of the destination's rounds, the next of which should be ready when one ends.
func ReadAheadFor(memory int64, behind int, roundTrip time.Duration, window int64) ReadAhead {
	const bytesPerMillisecond, leastEach, leastInAll = 50 << 10, 1 << 20, 6 << 20
	streams := int64(max(1, behind))
	wanted := min(max(roundTrip.Milliseconds()*bytesPerMillisecond, leastEach, leastInAll/streams), maxFetchBytes/2)
	return ReadAhead{wanted, min(max(memory/(3*streams), 128<<10), max(wanted, min(window*3/2, memory/4)/streams))}
}

// Next gives what to fetch for a stream that holds so many bytes, or 0 if it must write some first. It then holds at most twice its share.
func (r ReadAhead) Next(held int64) int64 {
	const worthAFetch = 3 << 20
	room := 2*r.share - held
	if room <= min(r.share, worthAFetch) {
		return 0
	}
	bytes := min(r.wanted, room)
	// Rounding leaves few distinct values, which keeps a fetch session's requests short.
	dropped := bits.Len64(uint64(bytes)) - 4
	return bytes >> dropped << dropped
}

// Poll gives how long a fetch may wait for records. Last is the wait that the previous fetch was allowed, or 0 if it brought records.
func Poll(last time.Duration, slowRead, leavesOut, quiet bool) time.Duration {
	switch {
	case slowRead:
		return cluster.SlowReadWait
	case leavesOut:
		// Idle streams must not keep the fetch waiting while the queue of a stream that it leaves out runs dry.
		return min(max(ShortestPoll, last*2), busyPoll)
	case quiet:
		return LongestPoll
	}
	return busyPoll
}

const (
	// backlogOffsets is the lag with which a stream starts out as busy.
	backlogOffsets = 1000
	// crowd is how many partitions make a fetch slow: a broker looks at every one, each time.
	crowd = 100
	// A stream is hot after hotStreak fetches with records, at most hotWithin apart, and busy until it has had none for coolAfter.
	hotStreak, hotWithin, coolAfter = 4, 100 * time.Millisecond, time.Second
)

// Placement says whether a stream has left the one long poll that a broker's quiet streams share. Under a quota
// none does: a broker serves the partitions of one fetch in turn, but among several fetches the smallest would always win.
type Placement struct {
	Busy bool
	// Fed is when a fetch last brought records, and streak counts the fetches that did so in quick succession.
	Fed    time.Time
	streak int
}

// Place gives a new stream's placement.
func Place(lag int64, underQuota bool) Placement {
	return Placement{Busy: lag >= backlogOffsets && !underQuota}
}

// Moves follows a fetch, which fed the stream records or did not, and reports whether Busy has changed.
func (p *Placement) Moves(fed, backlog, underQuota bool, quietStreams int, now time.Time) bool {
	was, silent := p.Busy, now.Sub(p.Fed)
	if silent > hotWithin {
		p.streak = 0
	}
	if fed {
		p.Fed, p.streak, silent = now, p.streak+1, 0
	}
	hotInCrowd := p.streak >= hotStreak && quietStreams > crowd
	p.Busy = !underQuota && (backlog || hotInCrowd || was && silent < coolAfter)
	return p.Busy != was
}
