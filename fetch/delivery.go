package fetch

import (
	"slices"
	"unsafe"

	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
)

// delivery is one partition's part of a reply, with the memory that it stays in.
type delivery struct {
	partition.Part
	chunks []chunk
}

// scan checks every batch, without the lock. It copies the batches out of the reply if they would keep
// it alive for long or for little: padding is slow to write, and a small part would pin a large buffer.
func (d *delivery) scan(offset int64, merging *route.Merging, reply *buffer, s *stream) {
	const tinyBytes, smallShare = 512, 64
	task := &s.owner.task
	if s.mask == nil {
		d.Spans, d.Damage = merging.Scan(offset, d.Fetched)
	} else {
		d.Spans, d.Damage = s.owner.engine.destinations.shaping.Mask(offset, d.Fetched, s.mask)
	}
	if len(d.Spans) == 0 {
		return
	}
	var bytes int64
	padded := false
	for _, span := range d.Spans {
		if span.Kind == route.Run {
			// A run keeps the reply only until it is merged.
			d.chunks = append(d.chunks, chunk{to: span.To, bytes: int64(len(span.Batch)), buffer: reply})
			continue
		}
		bytes, d.LargestBatch = bytes+int64(len(span.Batch)), max(d.LargestBatch, len(span.Batch))
		padded = padded || span.Kind != route.Data && !task.Translated && !task.Packed
	}
	to := d.Spans[len(d.Spans)-1].To
	own := func(bytes int64) chunk {
		bytes += int64(cap(d.Spans)) * int64(unsafe.Sizeof(route.Span{}))
		return chunk{to: to, bytes: bytes, buffer: &buffer{budget: reply.budget, bytes: bytes}}
	}
	// Copying would then free next to nothing.
	nearlyAll := bytes >= reply.bytes-reply.bytes/4
	switch {
	case s.mask != nil:
		d.chunks = []chunk{own(bytes)}
	case nearlyAll && d.chunks != nil:
		d.chunks = append(d.chunks, chunk{to: to, bytes: bytes, buffer: reply})
	case nearlyAll:
		d.chunks = []chunk{own(reply.bytes)}
	case d.chunks == nil && !padded && bytes >= int64(len(d.Spans))*tinyBytes && bytes*smallShare >= reply.bytes && reply.budget.mayPin(reply.bytes):
		d.chunks = []chunk{{to: to, bytes: bytes, buffer: reply}}
	default:
		d.copyOut(bytes)
		d.chunks = append(d.chunks, own(bytes))
	}
}

func (d *delivery) copyOut(bytes int64) {
	copied := make([]byte, 0, bytes)
	for i, span := range d.Spans {
		if span.Kind == route.Data {
			copied = append(copied, span.Batch...)
			d.Spans[i].Batch = slices.Clip(copied[len(copied)-len(span.Batch):])
		}
	}
}
