package fetch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/copying/shared"
)

// othersFreeWithin is how often a reader that waits for memory looks whether other mirrors have given some back.
const othersFreeWithin = 50 * time.Millisecond

// budget is the memory that all of a mirror's fetches share. A reader reserves what it asks for, and is then charged what came.
// One large batch can exceed the reservation, which is why a semaphore would not do.
type budget struct {
	own int64
	// pinned is the part of used that lies in whole replies.
	pinned atomic.Int64

	mu sync.Mutex
	// common is charged as well. It is nil unless the mirror shares memory with others.
	common *shared.Memory
	used   int64
	freed  chan struct{}
}

// newBudget uses about half of a large allowance, since Go's collector lets as much garbage pile up as there is in use.
func newBudget(allowed int64, resources *shared.Resources) *budget {
	b := &budget{own: min(allowed, allowed/2+20<<20)}
	if resources != nil {
		b.common = resources.Memory
	}
	return b
}

// limit changes with what other mirrors hold.
func (b *budget) limit() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limitLocked()
}

func (b *budget) limitLocked() int64 {
	if b.common == nil {
		return b.own
	}
	return min(b.own, b.common.Share(b.used))
}

// mayPin keeps whole replies to a third of the budget, since one slow partition can keep a whole reply alive for long.
func (b *budget) mayPin(bytes int64) bool { return b.pinned.Load()+bytes <= b.limit()/3 }

// reserve waits until the bytes fit, and is false if ctx ends first. More than half of the limit counts
// as fitting once that half is free, since smaller reservations could otherwise keep it waiting for ever.
func (b *budget) reserve(ctx context.Context, bytes int64) bool {
	for {
		b.mu.Lock()
		if limit := b.limitLocked(); b.used == 0 || b.used+min(bytes, limit/2) <= limit {
			b.add(bytes)
			b.mu.Unlock()
			return true
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed, again := b.freed, (<-chan time.Time)(nil)
		if b.common != nil {
			again = time.After(othersFreeWithin)
		}
		b.mu.Unlock()
		select {
		case <-freed:
		case <-again:
		case <-ctx.Done():
			return false
		}
	}
}

// charge never waits. Negative bytes are given back.
func (b *budget) charge(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.add(bytes); bytes < 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func (b *budget) add(bytes int64) {
	if b.used += bytes; b.common != nil {
		b.common.Charge(bytes)
	}
}

// close gives other mirrors all that is still charged.
func (b *budget) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(-b.used)
	b.common = nil
}

// buffer is memory that stays charged, whole, while any chunk points into it. It needs env.mu.
type buffer struct {
	budget *budget
	bytes  int64
	// reply is set for a fetch's own buffer, which several partitions share.
	reply bool
	users int
	// merged is set for the memory of what a run has become.
	merged *route.Merged
}

func (b *buffer) charge(bytes int64) {
	if b.reply {
		b.budget.pinned.Add(bytes)
	}
	b.budget.charge(bytes)
}

// chunk is the memory of what one fetch brought for one stream, which ends at the source offset to.
type chunk struct {
	to     int64
	bytes  int64
	buffer *buffer
}

func (b *buffer) use() {
	if b.users++; b.users == 1 {
		b.charge(b.bytes)
	}
}

func (b *buffer) leave() {
	if b.users--; b.users == 0 {
		b.charge(-b.bytes)
	}
}

func (s *stream) hold(chunks []chunk) {
	for _, c := range chunks {
		s.chunks, s.heldBytes = append(s.chunks, c), s.heldBytes+c.bytes
		c.buffer.use()
	}
}

// exchange puts the memory of what a run has become in place of the run's.
func (s *stream) exchange(merged route.Merged) {
	to := merged.Spans[len(merged.Spans)-1].To
	c := &s.chunks[slices.IndexFunc(s.chunks, func(c chunk) bool { return c.to == to })]
	run := *c
	*c = chunk{to: to, bytes: merged.Bytes, buffer: &buffer{budget: run.buffer.budget, bytes: merged.Bytes, merged: &merged}}
	s.heldBytes += c.bytes - run.bytes
	c.buffer.use()
	run.buffer.leave()
}

// free gives back the chunks that lie wholly below a source offset, and wakes the reader that may be waiting for room.
// Written says that all of their batches are acknowledged. Otherwise a client may yet read one.
func (s *stream) free(below int64, written bool) {
	for len(s.chunks) > 0 && s.chunks[0].to <= below {
		c := s.chunks[0]
		s.chunks[0], s.chunks, s.heldBytes = chunk{}, s.chunks[1:], s.heldBytes-c.bytes
		if c.buffer.leave(); written && c.buffer.merged != nil {
			s.destination.all.shaping.Recycle(*c.buffer.merged)
		}
		if s.reader != nil {
			s.reader.wake.Fire()
		}
	}
}
