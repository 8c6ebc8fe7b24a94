package compare

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// reachedEvery is how many records lie between two calls of Job.Reached.
const reachedEvery = 64

// cursor is a Reader with its next record, which is nil at the end.
type cursor struct {
	Reader
	head *kgo.Record
	// offset is where reading would go on.
	offset, end int64
}

func openCursor(log Log, offsets lifecycle.Range) *cursor {
	return &cursor{Reader: log.Read(offsets), end: max(offsets.From, offsets.To)}
}

func (c *cursor) advance(ctx context.Context) (err error) {
	c.offset = c.end
	if c.head, err = c.Next(ctx); c.head != nil {
		c.offset = c.head.Offset
	}
	return err
}

// walker merges both logs in the order of source offsets.
type walker struct {
	Job
	Result
	shared   lifecycle.Range
	cursors  [2]*cursor
	suspects *suspects
}

func (j Job) walk(ctx context.Context, shared lifecycle.Range, open *suspects) (Result, error) {
	from, _ := j.Map.Translate(shared.From)
	w := walker{Job: j, shared: shared, suspects: open, cursors: [2]*cursor{
		openCursor(j.Source.Log, shared),
		openCursor(j.Destination.Log, lifecycle.Range{From: max(from, j.Destination.Start), To: j.Destination.End}),
	}}
	if err := w.merge(ctx); err != nil {
		return Result{}, err
	}
	for reading, log := range []Log{j.Source.Log, j.Destination.Log} {
		if err := w.readOn(ctx, side(reading), log); err != nil {
			return Result{}, err
		}
	}
	w.Difference = earlier(w.Difference, open.earliest())
	return w.Result, nil
}

func (w *walker) merge(ctx context.Context) error {
	defer w.cursors[source].Close()
	defer w.cursors[destination].Close()
	steps := 0
	for used := [2]bool{true, true}; w.Difference == nil && used != [2]bool{}; used = w.step() {
		for i, c := range w.cursors {
			if !used[i] {
				continue
			}
			if err := c.advance(ctx); err != nil {
				return err
			}
		}
		if err := w.pairThinnedSegments(ctx); err != nil {
			return err
		}
		if steps%reachedEvery == 0 && w.Reached != nil {
			w.Reached(w.cursors[destination].offset)
		}
		steps++
	}
	return nil
}

// pairThinnedSegments takes a compacted topic past the thinned segments that come next.
func (w *walker) pairThinnedSegments(ctx context.Context) (err error) {
	for judged := w.Compacted; judged && err == nil; {
		var offsets [2]lifecycle.Range
		if offsets, judged = w.thinnedAhead(); judged {
			if judged, err = w.pairThinned(ctx, offsets); w.Reached != nil {
				w.Reached(w.cursors[destination].offset)
			}
		}
	}
	return err
}

// step judges the next record of whichever log is earlier, or pairs the next records of both. It says which it has used up.
func (w *walker) step() (used [2]bool) {
	original, copied := w.cursors[source].head, w.cursors[destination].head
	var from lifecycle.Range
	if copied != nil {
		from = origin(w.Map, copied.Offset)
	}
	switch {
	case original == nil && copied == nil:
		return used
	case copied == nil || original != nil && original.Offset < from.From:
		at, _ := w.Map.Translate(original.Offset)
		w.oneSided(source, original, place{original.Offset, at})
		return [2]bool{source: true}
	case original == nil || original.Offset >= from.To:
		w.oneSided(destination, copied, place{from.From, copied.Offset})
		return [2]bool{destination: true}
	}
	at := place{original.Offset, copied.Offset}
	switch detail := disagreement(original, copied); {
	case detail == "":
		w.equal(original.Key)
	case from.Len() > 1 && w.unordered(original.Offset):
		w.oneSided(source, original, at)
		return [2]bool{source: true}
	default:
		w.Difference = &Difference{SourceOffset: at.source, DestinationOffset: at.destination, Detail: detail}
	}
	return [2]bool{true, true}
}

func (w *walker) equal(key []byte) {
	w.Compared++
	w.suspects.clear(source, key)
	w.suspects.clear(destination, key)
}

// oneSided takes a record that has found no partner.
func (w *walker) oneSided(holder side, record *kgo.Record, at place) {
	if !w.unordered(at.source) {
		w.judgeOneSided(holder, record, at)
		return
	}
	w.suspects.clear(holder.other(), record.Key)
	w.NotCompared.Unmapped++
}

// judgeOneSided takes a record that the other side is known to lack.
func (w *walker) judgeOneSided(holder side, record *kgo.Record, at place) {
	// If the other side still has an older record of this key, its cleaner cannot have removed a later tombstone.
	olderRemains := w.suspects.clear(holder.other(), record.Key)
	switch {
	case holder == source && at.destination < w.start(destination), holder == destination && at.source < w.start(source):
		w.NotCompared.Trimmed++
	case holder == source && w.touchesLost(lifecycle.Range{From: at.source, To: at.source + 1}):
		// Job.overlap has counted the lost range already.
	case !w.Compacted:
		w.Difference = at.onlyOn(holder)
	case holder == destination && w.Masked:
		// The source's cleaner may have removed it for a later record that the mask drops.
		w.NotCompared.Compacted++
	case record.Key == nil, w.expiredTombstone(record) && !olderRemains:
		// Cleaners also drop the keyless records of a topic that was not always compacted.
		w.NotCompared.Compacted++
		w.suspects.clear(holder, record.Key)
	default:
		w.NotCompared.Compacted++
		w.suspects.add(holder, record.Key, at)
	}
}

// unordered reports whether their order cannot pair the records at a source offset, as in a thinned segment of which either side may lack some.
func (w *walker) unordered(offset int64) bool {
	segment, offsets := segmentAt(w.Map, offset)
	return segment.Thinned && (w.Compacted || w.partlyGone(segment, offsets))
}

func (w *walker) partlyGone(segment offsetmap.Segment, offsets lifecycle.Range) bool {
	return w.touchesLost(offsets) || w.start(source) > segment.Source || w.start(destination) > segment.Destination
}

func (w *walker) start(of side) int64 {
	return max([2]int64{w.Source.Start, w.Destination.Start}[of], w.cursors[of].Start())
}

func (w *walker) touchesLost(offsets lifecycle.Range) bool {
	return slices.ContainsFunc(w.Lost, func(lost lifecycle.Range) bool { return intersect(lost, offsets).Len() > 0 })
}

func (w *walker) expiredTombstone(record *kgo.Record) bool {
	return record.Value == nil && !record.Timestamp.After(w.TombstonesExpire)
}

// readOn looks through the rest of a log for later records of the suspects' keys. A cleaner may have
// removed a record because of one that lies beyond the compared range, even one written a moment ago.
func (w *walker) readOn(ctx context.Context, reading side, log Log) error {
	if w.suspects.len() == 0 {
		return nil
	}
	end, err := log.End(ctx)
	if err != nil {
		return err
	}
	reader := log.Read(lifecycle.Range{From: w.cursors[reading].offset, To: end})
	defer reader.Close()
	for w.suspects.len() > 0 {
		record, err := reader.Next(ctx)
		if record == nil {
			return err
		}
		w.suspects.clear(reading.other(), record.Key)
		// A tombstone that was not copied yet cannot have removed anything on the destination.
		if w.expiredTombstone(record) && (reading == destination || record.Offset < w.shared.To) {
			w.suspects.clear(reading, record.Key)
		}
	}
	return nil
}

// origin gives the source offsets that a destination record may come from: one,
// several in a thinned segment, or none if the record is stranded.
func origin(m offsetmap.Map, destination int64) lifecycle.Range {
	source, known := m.Origin(destination)
	if !known {
		_, offsets := segmentAt(m, source)
		return offsets
	}
	if back, _ := m.Translate(source); back != destination {
		return lifecycle.Range{From: source, To: source}
	}
	return lifecycle.Range{From: source, To: source + 1}
}

// segmentAt gives the segment that holds a source offset, and all of its source offsets.
func segmentAt(m offsetmap.Map, source int64) (segment offsetmap.Segment, offsets lifecycle.Range) {
	next := sort.Search(len(m), func(i int) bool { return m[i].Source > source })
	if next > 0 {
		segment = m[next-1]
	}
	offsets = lifecycle.Range{From: segment.Source, To: math.MaxInt64}
	if next < len(m) {
		offsets.To = m[next].Source
	}
	return segment, offsets
}

// disagreement says how two records differ, or gives "". It never shows their contents, which may be confidential.
func disagreement(source, destination *kgo.Record) string {
	switch {
	case !sameBytes(source.Key, destination.Key):
		return contrast("the key", size(source.Key), size(destination.Key))
	case !sameBytes(source.Value, destination.Value):
		return contrast("the value", size(source.Value), size(destination.Value))
	case timestamp(source) != timestamp(destination):
		return contrast("the timestamp", timestamp(source), timestamp(destination))
	case len(source.Headers) != len(destination.Headers):
		return contrast("the number of headers", len(source.Headers), len(destination.Headers))
	}
	for i, header := range source.Headers {
		if other := destination.Headers[i]; header.Key != other.Key || !sameBytes(header.Value, other.Value) {
			return fmt.Sprintf("header %d differs", i)
		}
	}
	return ""
}

// timestamp is -1 for message format 0, which has none, as in Kafka's own client and in the copy.
func timestamp(record *kgo.Record) int64 {
	if record.Attrs.TimestampType() < 0 {
		return -1
	}
	return record.Timestamp.UnixMilli()
}

// sameBytes tells null from empty: only a null value deletes a key.
func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func size(field []byte) string {
	if field == nil {
		return "null"
	}
	return fmt.Sprintf("%d bytes", len(field))
}

func contrast[T comparable](field string, source, destination T) string {
	if source == destination {
		return fmt.Sprintf("%s differs (%v on both sides)", field, source)
	}
	return fmt.Sprintf("%s differs (%v on the source, %v on the destination)", field, source, destination)
}
