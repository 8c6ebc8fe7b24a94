package route

import (
	"slices"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

// LeastRunBytes is what makes small batches in a row worth another goroutine's while. The writer merges fewer by itself.
const LeastRunBytes = 32 << 10

// MergeBelow gives, for each codec, the size below which a batch is opened to be merged. The zero value merges nothing.
type MergeBelow [batch.Zstd + 1]int

func (m *MergeBelow) holds(b batch.Batch) bool { return len(b) < m[b.Codec()] }

// Merging says which of a fetch's batches are set aside as runs.
type Merging struct {
	Below MergeBelow
	// BatchBytes bounds a merged batch, before compression.
	BatchBytes int
}

// runBytes sizes a run to make one batch, or a few if it is compressed. Records can grow a little when they are merged.
func (m *Merging) runBytes(codec batch.Codec) int {
	built := min(m.BatchBytes, maxBuiltBytes)
	if codec == batch.None {
		return built - built/16
	}
	return built / 2
}

// row is the small batches that a scan has met last, which may become a run.
type row struct {
	// bytes is the batches, and spans counts the spans that stand for them.
	bytes []byte
	spans int
}

// add appends the span of a committed batch, which is the first in rest. It puts one run in place of a row that has grown long enough.
func (r *row) add(spans []Span, span Span, rest []byte, rules *Merging) []Span {
	b := span.Batch
	if !rules.Below.holds(b) || !b.CanPassThrough() || b.BaseOffset() != span.From {
		*r = row{}
		return append(spans, span)
	}
	first := len(spans) - r.spans
	// A gap since the row's last batch ends the row.
	follows := r.spans > 0 && spans[len(spans)-1].Batch != nil && spans[first].Epoch == span.Epoch && spans[first].Batch.Codec() == b.Codec()
	if !follows || len(r.bytes)+len(b) > rules.runBytes(b.Codec()) {
		*r = row{bytes: rest[:len(b)], spans: 1}
		return append(spans, span)
	}
	if r.bytes = r.bytes[:len(r.bytes)+len(b)]; len(r.bytes) < LeastRunBytes {
		r.spans++
		return append(spans, span)
	}
	run := &spans[first]
	run.InTransaction = span.InTransaction || slices.ContainsFunc(spans[first:], func(s Span) bool { return s.InTransaction })
	run.Kind, run.To, run.Batch, r.spans = Run, span.To, r.bytes, 1
	return spans[:first+1]
}

// Merged is what has become of a run.
type Merged struct {
	// Spans covers the run's offsets, in memory of their own, which has so many Bytes.
	Spans []Span
	Bytes int64
	// Batches and OpenedBytes are how much of the run was worked on.
	Batches, OpenedBytes int
}

// mostInflated ends the work on a run, so that one that is compressed a thousandfold holds up no other partition's.
const mostInflated = 16 << 20

// Merge makes a run's batches into fewer, of at most batchBytes before compression. It leaves them as they are if one cannot be
// opened, or if they compress far worse than their producer made them. Whatever is wrong with a batch is then found at its own offset.
func (s *Shaper) Merge(run Span, batchBytes int) (merged Merged) {
	codec, limit, from, inflated := run.Batch.Codec(), min(batchBytes, maxBuiltBytes), run.From, 0
	finish := func() (ok bool) {
		inflated += s.builder.Size()
		span := Span{Merged: true, Final: true, InTransaction: run.InTransaction, Epoch: run.Epoch, From: from, To: from + int64(s.builder.Count())}
		span.Batch = s.takeMerged(codec)
		span.Batch.SetBaseOffset(from)
		merged.Spans, merged.Bytes, from = append(merged.Spans, span), merged.Bytes+int64(cap(span.Batch)), span.To
		return len(span.Batch) <= limit && merged.Bytes <= 4*int64(len(run.Batch))
	}
	if s.builder.Reset(); codec == batch.None {
		s.builder.Use(s.shared.plainBuffer(len(run.Batch)))
	}
	rest, ok := run.Batch, true
	for ok && len(rest) > 0 && inflated < mostInflated {
		size, _ := batch.DeclaredSize(rest)
		// reader.Err returns the same error below.
		_ = s.reader.Reset(rest[:size])
		for record, more := s.reader.Next(); more; record, more = s.reader.Next() {
			if ok = s.builder.Fits(record.Timestamp, record.Body, limit) || finish(); !ok {
				break
			}
			s.builder.Add(record.Timestamp, record.Body)
		}
		merged.Batches, merged.OpenedBytes, rest, ok = merged.Batches+1, merged.OpenedBytes+size, rest[size:], ok && s.reader.Err() == nil
	}
	if !ok || !finish() {
		merged.Spans, merged.Bytes, rest = nil, 0, run.Batch
	}
	merged.addAsTheyAre(rest, run, s.reader.Err() == nil)
	return merged
}

// addAsTheyAre copies batches that were not merged. Final keeps a writer from trying again.
func (m *Merged) addAsTheyAre(batches batch.Batch, run Span, final bool) {
	m.Bytes += int64(len(batches))
	for rest := slices.Clone(batches); len(rest) > 0; {
		size, _ := batch.DeclaredSize(rest)
		b := rest[:size:size]
		span := Span{Final: final, InTransaction: run.InTransaction, Epoch: run.Epoch, From: b.BaseOffset(), To: b.LastOffset() + 1, Batch: b}
		m.Spans, rest = append(m.Spans, span), rest[size:]
	}
}

func (s *Shaper) takeMerged(codec batch.Codec) batch.Batch {
	if codec == batch.None {
		return s.builder.Take()
	}
	defer s.builder.Reset()
	s.compressed = s.builder.Finish(s.compressed, codec)
	return slices.Clone(s.compressed)
}

// fullBuffer holds one merged batch. Uncompressed records are merged so fast that clearing new memory for them would show.
type fullBuffer [maxBuiltBytes]byte

func (s *Shared) plainBuffer(bytes int) []byte {
	if bytes < maxBuiltBytes*3/4 {
		return make([]byte, 0, bytes+bytes/16)
	}
	buffer, found := s.full.Get().(*fullBuffer)
	if !found {
		buffer = new(fullBuffer)
	}
	return buffer[:0]
}

// Recycle takes back the memory of a run's batches. Nothing may read them any more.
func (s *Shared) Recycle(merged Merged) {
	for _, span := range merged.Spans {
		if span.Merged && cap(span.Batch) == maxBuiltBytes {
			s.full.Put((*fullBuffer)(span.Batch[:maxBuiltBytes]))
		}
	}
}
