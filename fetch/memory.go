package fetch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// budget is the memory that all of a mirror's fetches share. A reader reserves what it asks for, and is then charged what came.
// One large batch can exceed the reservation, which is why a semaphore would not do.
type budget struct {
	mu    sync.Mutex
	limit int64
	used  int64
	freed chan struct{}
	// pinned is the part of used that lies in whole replies.
	pinned atomic.Int64
}

// newBudget uses about half of a large allowance, since Go's collector lets as much garbage pile up as there is in use.
func newBudget(allowed int64) *budget { return &budget{limit: min(allowed, allowed/2+20<<20)} }

// mayPin keeps whole replies to a third of the budget, since one slow partition can keep a whole reply alive for long.
func (b *budget) mayPin(bytes int64) bool { return b.pinned.Load()+bytes <= b.limit/3 }

// reserve waits until the bytes fit, and is false if ctx ends first.
func (b *budget) reserve(ctx context.Context, bytes int64) bool {
	for {
		b.mu.Lock()
		if b.used == 0 || b.used+bytes <= b.limit {
			b.used += bytes
			b.mu.Unlock()
			return true
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return false
		}
	}
}

// charge never waits. Negative bytes are given back.
func (b *budget) charge(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += bytes
	if bytes < 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// buffer is memory that stays charged, whole, while any chunk points into it. It needs env.mu.
type buffer struct {
	budget *budget
	bytes  int64
	// reply is set for a fetch's own buffer, which several partitions share.
	reply bool
	users int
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

func (s *stream) hold(c chunk) {
	s.chunks, s.heldBytes = append(s.chunks, c), s.heldBytes+c.bytes
	if c.buffer.users++; c.buffer.users == 1 {
		c.buffer.charge(c.buffer.bytes)
	}
}

// free gives back the chunks that lie wholly below a source offset, and wakes the reader that may be waiting for room.
func (s *stream) free(below int64) {
	for len(s.chunks) > 0 && s.chunks[0].to <= below {
		c := s.chunks[0]
		s.chunks, s.heldBytes = s.chunks[1:], s.heldBytes-c.bytes
		if c.buffer.users--; c.buffer.users == 0 {
			c.buffer.charge(-c.buffer.bytes)
		}
		if s.reader != nil {
			s.reader.wake.Fire()
		}
	}
}

// delivery is one partition's part of a reply, with the memory that it stays in.
type delivery struct {
	partition.Part
	chunk chunk
}

// scan checks every batch of a reply, without the lock. A stream that the reply leaves out gets a nil delivery.
func scan(memory *budget, streams []*stream, wants []cluster.Want, parts map[lifecycle.TopicPartition]cluster.Fetched) ([]*delivery, int64) {
	reply, deliveries := &buffer{budget: memory, reply: true}, make([]*delivery, len(wants))
	for _, part := range parts {
		reply.bytes += int64(len(part.Batches))
	}
	for i := range wants {
		if part, answered := parts[wants[i].TopicPartition]; answered {
			d := &delivery{Part: partition.Part{Fetched: part}}
			if deliveries[i] = d; part.Err == nil {
				d.Spans, d.Damage = route.Scan(wants[i].Offset, part)
			}
			if len(d.Spans) > 0 {
				d.pack(reply, streams[i])
			}
		}
	}
	return deliveries, reply.bytes
}

// pack copies the batches out of the reply if they would keep it alive for long or for
// little: padding is slow to write, and a small part would pin a large buffer.
func (d *delivery) pack(reply *buffer, s *stream) {
	const tinyBytes, manySpans, smallShare = 2 << 10, 32, 64
	task, spans := &s.owner.task, int64(len(d.Spans))
	var bytes int64
	padded := false
	for _, span := range d.Spans {
		bytes += int64(len(span.Batch))
		d.LargestBatch = max(d.LargestBatch, len(span.Batch))
		padded = padded || span.Kind != route.Data && !task.Translated && !task.Packed
	}
	to := d.Spans[spans-1].To
	own := func(bytes int64) chunk {
		bytes += int64(cap(d.Spans)) * int64(unsafe.Sizeof(route.Span{}))
		return chunk{to: to, bytes: bytes, buffer: &buffer{budget: reply.budget, bytes: bytes}}
	}
	if bytes < spans*tinyBytes && spans >= manySpans {
		if condensed, bytes, ok := route.Condense(d.Spans, min(task.BatchLimit(), int(s.destination.allowance.Bytes()))); ok {
			d.Spans = condensed
			d.chunk = own(bytes)
			return
		}
	}
	switch {
	case bytes >= reply.bytes-reply.bytes/4:
		// Copying would free next to nothing.
		d.chunk = own(reply.bytes)
	case !padded && bytes*4 >= spans*tinyBytes && bytes*smallShare >= reply.bytes && reply.budget.mayPin(reply.bytes):
		d.chunk = chunk{to: to, bytes: bytes, buffer: reply}
	default:
		copied := make([]byte, 0, bytes)
		for i, span := range d.Spans {
			if span.Batch != nil {
				copied = append(copied, span.Batch...)
				d.Spans[i].Batch = slices.Clip(copied[len(copied)-len(span.Batch):])
			}
		}
		d.chunk = own(bytes)
	}
}
