package compare

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// Between two checkpoints the offset map has forgotten the gaps, so only their order pairs the records. In a compacted topic either
// side may lack some of them, so the records of such a segment are paired by their contents.

// mostThinned bounds the records that are held of each log. Only a map of the first release has longer segments.
const mostThinned = 25_000

// digest stands for a record, of which it keeps no value and no headers.
type digest struct {
	*kgo.Record
	content uint64
	paired  bool
}

func digestOf(record *kgo.Record, seed maphash.Seed) digest {
	var hash maphash.Hash
	hash.SetSeed(seed)
	field := func(data []byte) {
		maphash.WriteComparable(&hash, size(data))
		_, _ = hash.Write(data)
	}
	maphash.WriteComparable(&hash, timestamp(record))
	field(record.Key)
	field(record.Value)
	for _, header := range record.Headers {
		field([]byte(header.Key))
		field(header.Value)
	}
	small := &kgo.Record{Offset: record.Offset, Timestamp: record.Timestamp, Key: bytes.Clone(record.Key)}
	if record.Value != nil {
		small.Value = []byte{}
	}
	return digest{Record: small, content: hash.Sum64()}
}

// thinnedAhead gives the offsets on each side of the thinned segment in which the next record lies, if it is to be paired by contents.
func (w *walker) thinnedAhead() (offsets [2]lifecycle.Range, found bool) {
	next := w.cursors[source].offset
	if copied := w.cursors[destination].head; copied != nil {
		from := origin(w.Map, copied.Offset).From
		if w.cursors[source].head == nil || from < next {
			next = from
		}
	} else if w.cursors[source].head == nil {
		return offsets, false
	}
	segment, originals := segmentAt(w.Map, next)
	copies := lifecycle.Range{From: segment.Destination, To: min(w.Map.Ceiling(segment.Source+1), w.Destination.End)}
	return [2]lifecycle.Range{source: originals, destination: copies}, segment.Thinned && copies.Len() <= mostThinned && !w.partlyGone(segment, originals)
}

// pairThinned judges all records of a thinned segment, and reports whether there were any.
func (w *walker) pairThinned(ctx context.Context, offsets [2]lifecycle.Range) (judged bool, err error) {
	var held [2][]digest
	seed := maphash.MakeSeed()
	for of, c := range w.cursors {
		for c.head != nil && c.head.Offset < offsets[of].To && len(held[of]) < mostThinned {
			held[of] = append(held[of], digestOf(c.head, seed))
			if err := c.advance(ctx); err != nil {
				return false, err
			}
		}
	}
	originals, copies := held[source], held[destination]
	markPairs(originals, copies)
	for judged = len(originals)+len(copies) > 0; len(originals)+len(copies) > 0; {
		switch {
		case len(originals) > 0 && !originals[0].paired:
			w.judgeOneSided(source, originals[0].Record, place{originals[0].Offset, offsets[destination].From})
			originals = originals[1:]
		case !copies[0].paired:
			w.judgeOneSided(destination, copies[0].Record, place{offsets[source].From, copies[0].Offset})
			copies = copies[1:]
		default:
			w.equal(originals[0].Key)
			originals, copies = originals[1:], copies[1:]
		}
	}
	return judged, nil
}

// markPairs pairs equal records in their order. It goes backwards, since of two equal records a cleaner keeps the later.
func markPairs(originals, copies []digest) {
	byContent := make(map[uint64][]int, len(copies))
	for i, copied := range copies {
		byContent[copied.content] = append(byContent[copied.content], i)
	}
	below := len(copies)
	for i, original := range slices.Backward(originals) {
		equal := byContent[original.content]
		if n, _ := slices.BinarySearch(equal, below); n > 0 {
			below = equal[n-1]
			originals[i].paired, copies[below].paired = true, true
		}
	}
}
