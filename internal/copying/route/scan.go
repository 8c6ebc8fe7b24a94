// Package route turns fetched batches into writes, by the cheapest correct
// route. It does no I/O. Start with [Scan], which splits a fetch into spans, and then [Shaper.Next].
package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// Kind is what a stretch of source offsets holds.
type Kind uint8

// The kinds. All but Data and Run are gaps: they have offsets and no record to copy.
const (
	// Data is a committed batch. It may have holes of its own.
	Data Kind = iota
	// Transactional is markers and aborted records.
	Transactional
	// Hole is what compaction removed.
	Hole
	// Lost is what the source dropped while the destination holds earlier records.
	Lost
	// Trimmed lies below the source's start while the destination is empty.
	Trimmed
	// Dropped is records that the topic's mask leaves out.
	Dropped
	// Run is small batches in a row, which [Shaper.Merge] must turn into Data before a writer has them.
	Run
)

// Span is the source offsets from From up to To.
type Span struct {
	Kind Kind
	// Merged marks a batch that was made from a Run, and Final one that is not to be merged any further.
	Merged, Final bool
	// InTransaction says that some of its records were written in a transaction. Markers alone do not count, since a stop's headroom is markers.
	InTransaction bool
	Epoch         int32
	From, To      int64
	// Batch is set for Data, and may start before From. For a Run it has all of the batches.
	Batch batch.Batch
}

// StartsInsideItsBatch reports whether the batch begins below From. Formats 0 and 1 do not show that, and give false.
func (s Span) StartsInsideItsBatch() bool {
	return s.Kind == Data && s.Batch.Magic() == 2 && s.Batch.BaseOffset() < s.From
}

// Scan splits a fetch at an offset into adjacent spans, the first of which starts
// at that offset. With an error it also gives the spans before the bad batch.
// A fetch may end inside any batch but its first. No span reaches past the reply's stable end.
func Scan(offset int64, fetched cluster.Fetched) ([]Span, error) {
	return new(Merging).Scan(offset, fetched)
}

// Scan is the package's [Scan], and also sets runs aside.
func (m *Merging) Scan(offset int64, fetched cluster.Fetched) ([]Span, error) {
	spans := make([]Span, 0, m.expectedSpans(fetched.Batches))
	aborted := newAbortedSet(fetched.Aborted)
	var small row
	for rest := fetched.Batches; len(rest) > 0; {
		b, after, err := batch.Next(rest)
		if errors.Is(err, batch.ErrTruncated) && len(rest) < len(fetched.Batches) {
			break
		}
		if errors.Is(err, batch.ErrTruncated) {
			size, _ := batch.DeclaredSize(rest)
			return nil, fmt.Errorf("%w: %w: it claims %d bytes", batch.ErrCorrupt, err, size)
		}
		if err != nil {
			return spans, err
		}
		fromHere := rest
		rest = after
		committed := aborted.admit(b)
		end := b.LastOffset() + 1
		if end <= offset {
			small = row{}
			continue
		}
		if fetched.StableEnd >= 0 && offset >= fetched.StableEnd {
			// A broker notes the log's ends before it reads, so a reply can hold newer batches. They wait for the next fetch.
			break
		}
		if fetched.StableEnd >= 0 && end > fetched.StableEnd {
			// The CRC does not cover a batch's base offset, so a damaged base offset shows only in this way.
			// A new batch after a compaction hole looks the same, but only on the first read.
			return spans, fmt.Errorf("%w: its last offset, %d, lies beyond the end of the log", batch.ErrCorrupt, b.LastOffset())
		}
		// A compressed message of format 0 or 1 does not show its first offset, so a hole before it is found when it is opened.
		if b.Magic() == 2 && b.BaseOffset() > offset {
			spans = appendGap(spans, Span{Kind: Hole, Epoch: b.LeaderEpoch(), From: offset, To: b.BaseOffset()})
			offset = b.BaseOffset()
		}
		span := Span{Kind: Transactional, InTransaction: b.IsTransactional() && !b.IsControl(), Epoch: b.LeaderEpoch(), From: offset, To: end}
		switch {
		case !committed:
			spans = appendGap(spans, span)
		case b.Count() == 0:
			span.Kind = Hole
			spans = appendGap(spans, span)
		default:
			span.Kind, span.Batch = Data, b
			spans = small.add(spans, span, fromHere, m)
		}
		offset = end
	}
	return spans, nil
}

// expectedSpans counts the batches by their length fields alone, so that a reply of tiny batches takes one allocation.
// It stops at what looks like a run, since a log that has one is likely to go on so.
func (m *Merging) expectedSpans(batches []byte) (count int) {
	for afterMarker, inRow := false, 0; ; {
		size, ok := batch.DeclaredSize(batches)
		if !ok || size > len(batches) || inRow > LeastRunBytes {
			return count
		}
		if inRow += size; size == cluster.MarkerBytes || size >= m.Below[batch.None] {
			inRow = 0
		}
		// Markers in a row become one span.
		if size != cluster.MarkerBytes || !afterMarker {
			count++
		}
		batches, afterMarker = batches[size:], size == cluster.MarkerBytes
	}
}

func appendGap(spans []Span, gap Span) []Span {
	if n := len(spans); n > 0 && spans[n-1].Kind == gap.Kind && spans[n-1].Epoch == gap.Epoch {
		spans[n-1].To, spans[n-1].InTransaction = gap.To, spans[n-1].InTransaction || gap.InTransaction
		return spans
	}
	return append(spans, gap)
}

// abortedSet follows which producers are inside an aborted transaction as a log is read.
type abortedSet struct {
	upcoming []cluster.Aborted
	inside   map[int64]bool
}

func newAbortedSet(aborted []cluster.Aborted) abortedSet {
	if len(aborted) == 0 {
		return abortedSet{}
	}
	byOffset := func(a, b cluster.Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) }
	return abortedSet{upcoming: slices.SortedFunc(slices.Values(aborted), byOffset), inside: make(map[int64]bool)}
}

// admit takes the log's next batch and reports whether it holds committed data.
func (s *abortedSet) admit(b batch.Batch) bool {
	for len(s.upcoming) > 0 && s.upcoming[0].FirstOffset <= b.LastOffset() {
		s.inside[s.upcoming[0].ProducerID] = true
		s.upcoming = s.upcoming[1:]
	}
	if b.IsControl() {
		if b.IsAbortMarker() {
			delete(s.inside, b.ProducerID())
		}
		return false
	}
	return !b.IsTransactional() || !s.inside[b.ProducerID()]
}
