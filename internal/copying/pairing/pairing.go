// Package pairing works out the part of an offset map that was not stored, from the records of the two logs. It does no I/O.
//
// From a checkpoint on, the copy holds the source's committed records in their order. So the two are paired one by one, and
// their contents prove each pair. Retention or compaction may have removed records from either log since. A record
// may therefore go without a partner, but only if the other log has a hole in its place. Start with [Pair].
package pairing

import (
	"slices"

	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Record is what pairing needs of a committed record.
type Record struct {
	Offset int64
	// Content is a hash of the timestamp, key, value and headers, and Key one of the key alone.
	Content, Key uint64
	// Transient is set for a tombstone or a record with no key, which a cleaner removes although nothing has replaced it.
	Transient bool
	Gap
}

// Gap describes the offsets before a record, or before the end of a window.
type Gap struct {
	// Holes counts the offsets since the start of the window whose records, if they had any, are gone.
	Holes int64
	// ClearFrom is the offset from which on only markers and aborted records lie before this place.
	ClearFrom int64
}

// Window is the records of one log from a checkpoint on.
type Window struct {
	Records []Record
	// End is the offset up to which the log was read, and Last is what lies before it.
	End  int64
	Last Gap
	// Trimmed says that the log's start has passed the checkpoint, and Ends that the log has nothing beyond the range that was asked for.
	Trimmed, Ends bool
}

// at gives a record, or for the index after the last one the end of the window.
func (w Window) at(i int) Record {
	if i < len(w.Records) {
		return w.Records[i]
	}
	return Record{Offset: w.End, Gap: w.Last}
}

// holesAfter counts the holes between the record before index from and the one at index to.
func (w Window) holesAfter(from, to int) int64 {
	if from == 0 {
		return w.at(to).Holes
	}
	return w.at(to).Holes - w.Records[from-1].Holes
}

// Result is how far two windows pair.
type Result struct {
	// Segments is the offset map from the checkpoint on. It ends in a checkpoint after the last pair.
	Segments offsetmap.Map
	Pairs    int
	// Unpaired counts the copy's records after the last pair.
	Unpaired int64
	// Dropped says that the source has holes in which all of those can have stood.
	Dropped bool
	// Next is the source's next record after the last pair, or the end of its window.
	Next Record
}

// End gives the checkpoint after the last pair.
func (r Result) End() offsetmap.Segment { return r.Segments[len(r.Segments)-1] }

// pair is an index into each window.
type pair struct{ source, copy int }

// Pair pairs two windows that begin at a checkpoint. Whole says that the copy's window reaches the end of its log.
func Pair(from offsetmap.Segment, source, copy Window, whole bool) Result {
	pairs := match(source, copy)
	if whole && !copy.Trimmed {
		pairs = justified(pairs, source)
	}
	var next pair
	at := offsetmap.Segment{Source: from.Source, Destination: from.Destination}
	segments := offsetmap.Map{at}
	for _, p := range pairs {
		original, copied := source.Records[p.source], copy.Records[p.copy]
		// Where a hole may have held a record that the other log has or had, nothing is known up to the end of that hole.
		if p != next || copy.holesAfter(next.copy, p.copy) > 0 {
			at.Thinned = true
			segments = mark(segments, at)
			segments = mark(segments, offsetmap.Segment{Source: original.ClearFrom, Destination: copied.ClearFrom})
			segments = mark(segments, offsetmap.Segment{Source: original.ClearFrom, Destination: copied.Offset})
		}
		segments = mark(segments, offsetmap.Segment{Source: original.Offset, Destination: copied.Offset})
		at, next = offsetmap.Segment{Source: original.Offset + 1, Destination: copied.Offset + 1}, pair{p.source + 1, p.copy + 1}
	}
	at.Thinned = true
	result := Result{Segments: mark(segments, at), Pairs: len(pairs), Unpaired: int64(len(copy.Records) - next.copy), Next: source.at(next.source)}
	result.Dropped = fitsHoles(source, copy, next, whole)
	return result
}

// fitsHoles reports whether each of the copy's records from next on has a hole of the source to stand in. If the copy's log goes on,
// later writes may have had its cleaner remove records that the source still has, so the holes after those count too.
func fitsHoles(source, copy Window, next pair, whole bool) bool {
	before := next.source
	for i := next.copy; i < len(copy.Records); i++ {
		for source.holesAfter(next.source, before) <= int64(i-next.copy) {
			if before++; whole || before > len(source.Records) || int64(before-next.source) > copy.holesAfter(next.copy, i) {
				return false
			}
		}
	}
	return true
}

// mark appends a segment unless the map implies it. One that begins at the same offsets as the last takes its place.
func mark(m offsetmap.Map, s offsetmap.Segment) offsetmap.Map {
	switch last := &m[len(m)-1]; {
	case last.Source == s.Source && last.Destination == s.Destination:
		*last = s
	case s.Thinned || !m.Continues(s.Source, s.Destination):
		return append(m, s)
	}
	return m
}

// match gives each of the source's records the first equal record of the copy that the holes allow.
func match(source, copy Window) (pairs []pair) {
	var byContent map[uint64][]int
	var next pair
	for i, original := range source.Records {
		candidate := next.copy
		if candidate == len(copy.Records) {
			break
		}
		if copy.Records[candidate].Content != original.Content {
			if byContent == nil {
				byContent = index(copy)
			}
			equal := byContent[original.Content]
			first, _ := slices.BinarySearch(equal, candidate)
			if first == len(equal) {
				continue
			}
			candidate = equal[first]
		}
		if spare := source.holesAfter(next.source, i) - int64(candidate-next.copy); spare >= 0 && int64(i-next.source) <= copy.holesAfter(next.copy, candidate) {
			if spare > 0 {
				candidate += int(min(spare, droppedRepeats(source.Records[i:], copy.Records[candidate:], source.Trimmed && i == 0)))
			}
			pairs, next = append(pairs, pair{i, candidate}), pair{i + 1, candidate + 1}
		}
	}
	return pairs
}

// droppedRepeats is for two logs that go on with equal records after a hole in the source. It gives how many more of those the copy has
// in a row, which must have been in the hole. If the copy ends among them, retention is taken to have dropped as many as it can have:
// a wrong guess then copies a record twice, and skips none.
func droppedRepeats(source, copy []Record, trimmed bool) int64 {
	repeats := func(records []Record) int {
		if n := slices.IndexFunc(records, func(r Record) bool { return r.Content != records[0].Content }); n >= 0 {
			return n
		}
		return len(records)
	}
	copied := repeats(copy)
	if trimmed && copied == len(copy) {
		return int64(copied - 1)
	}
	return int64(max(0, copied-repeats(source)))
}

func index(w Window) map[uint64][]int {
	byContent := make(map[uint64][]int, len(w.Records))
	for i, record := range w.Records {
		byContent[record.Content] = append(byContent[record.Content], i)
	}
	return byContent
}

// justified cuts the pairs before the first source record that they pass over without cause. A cleaner removes a record only
// for a later one of its key. Otherwise the pair after it is two records that merely look alike, and it was never copied.
func justified(pairs []pair, source Window) []pair {
	laterKeys, kept := make(map[uint64]bool), len(pairs)
	for n, p := range slices.Backward(pairs) {
		laterKeys[source.Records[p.source].Key] = true
		from := 0
		if n > 0 {
			from = pairs[n-1].source + 1
		}
		if slices.ContainsFunc(source.Records[from:p.source], func(r Record) bool { return !r.Transient && !laterKeys[r.Key] }) {
			kept = n
		}
	}
	return pairs[:kept]
}
