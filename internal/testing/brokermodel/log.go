package brokermodel

import (
	"maps"
	"slices"
	"sort"
)

// A log is a partition as one leader has it.
type log struct {
	start, highWatermark, end int64
	// batches can begin below the start, since only whole segments are deleted.
	batches   []batch
	segments  []segment
	epochs    []epochStart
	producers map[int64]producer
	// spans is ordered by first offset. The first few, as many as settled, lie below the high watermark.
	spans   []span
	settled int
	// cleanedBelow is where the cleaner's last pass ended.
	cleanedBelow int64
}

// A segment matters to lookups by time, to retention and to how much one fetch returns.
type segment struct {
	base          int64
	bytes         int
	first, newest int64 // The first batch's timestamp, and the highest.
	created       int64
}

type epochStart struct {
	epoch  int32
	offset int64
}

// A span is the part of a transaction that lies in one log.
type span struct {
	owner         *Transaction
	first, marker int64
	aborted       bool
}

// undecided is the marker offset of an open span.
const undecided = 1<<63 - 1

func newLog() *log {
	g := &log{producers: make(map[int64]producer)}
	g.roll()
	return g
}

func (g *log) clone() *log {
	copied := *g
	copied.batches, copied.segments, copied.epochs = slices.Clone(g.batches), slices.Clone(g.segments), slices.Clone(g.epochs)
	copied.producers, copied.spans = maps.Clone(g.producers), slices.Clone(g.spans)
	return &copied
}

func (g *log) active() *segment { return &g.segments[len(g.segments)-1] }

func (g *log) roll() {
	if len(g.segments) == 0 || g.active().base < g.end {
		g.segments = append(g.segments, segment{base: g.end, first: noTimestamp, newest: noTimestamp, created: nowMillis()})
	}
}

func (s *segment) add(b batch) {
	if s.bytes == 0 {
		s.first = b.MaxTimestamp
	}
	s.bytes, s.newest = s.bytes+b.size(), max(s.newest, b.MaxTimestamp)
}

func (s *segment) fullFor(b batch, rules *rules) bool {
	age := b.MaxTimestamp - s.first
	if s.first < 0 {
		age = nowMillis() - s.created
	}
	return s.bytes > 0 && (int64(s.bytes+b.size()) > rules.segmentBytes || age > rules.segmentMs)
}

// segmentEnd returns the offset at which the segment of that index ends.
func (g *log) segmentEnd(i int) int64 {
	if i+1 < len(g.segments) {
		return g.segments[i+1].base
	}
	return g.end
}

func (g *log) segmentOf(offset int64) int {
	return sort.Search(len(g.segments), func(i int) bool { return g.segments[i].base > offset }) - 1
}

// remeasure brings the segments up to date after batches were removed or rewritten.
func (g *log) remeasure() {
	for i, s := range g.segments {
		g.segments[i] = segment{base: s.base, first: noTimestamp, newest: noTimestamp, created: s.created}
	}
	for _, b := range g.batches {
		g.segments[g.segmentOf(b.FirstOffset)].add(b)
	}
}

// from returns the batches that end after an offset.
func (g *log) from(offset int64) []batch {
	return g.batches[sort.Search(len(g.batches), func(i int) bool { return g.batches[i].end() > offset }):]
}

func (g *log) append(b batch, leaderEpoch int32, rules *rules) {
	if g.active().fullFor(b, rules) {
		g.roll()
	}
	b.FirstOffset, b.PartitionLeaderEpoch = g.end, leaderEpoch
	g.batches, g.end = append(g.batches, b), b.end()
	g.active().add(b)
	g.remember(b)
	if open := g.openSpan(b.ProducerID); open != nil && b.is(controlBit) {
		m, _ := b.marker()
		open.marker, open.aborted = b.FirstOffset, !m.commit
	}
}

func (g *log) openSpan(producerID int64) *span {
	for i := g.settled; i < len(g.spans); i++ {
		if s := &g.spans[i]; s.marker == undecided && s.owner.producerID == producerID {
			return s
		}
	}
	return nil
}

// stableEnd is the last stable offset. A transaction holds it back until its marker is replicated.
func (g *log) stableEnd() int64 {
	for g.settled < len(g.spans) && g.spans[g.settled].marker < g.highWatermark {
		g.settled++
	}
	if g.settled == len(g.spans) {
		return g.highWatermark
	}
	return min(max(g.spans[g.settled].first, g.start), g.highWatermark)
}

func (g *log) readableEnd(isolation int8) int64 {
	if isolation == readCommitted {
		return g.stableEnd()
	}
	return g.highWatermark
}

// abortedIn returns the aborted spans that touch a range of offsets, in the order of their markers.
func (g *log) abortedIn(from, to int64) (aborted []span) {
	for _, s := range g.spans {
		if s.aborted && s.marker >= from && s.first < to {
			aborted = append(aborted, s)
		}
	}
	sort.Slice(aborted, func(i, j int) bool { return aborted[i].marker < aborted[j].marker })
	return aborted
}

func (s span) holds(b batch) bool {
	return b.is(transactionalBit) && s.owner.producerID == b.ProducerID && s.first <= b.FirstOffset && b.FirstOffset < s.marker
}

func inAny(spans []span, b batch) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return s.holds(b) })
}

// truncate leaves what a replica has whose log ends at an offset, or at the start of the batch that holds it.
func (g *log) truncate(end int64) {
	lost := g.from(end)
	if len(lost) > 0 {
		end = min(end, lost[0].FirstOffset)
	}
	end = max(end, g.start)
	// A follower learns of an epoch only from its batches.
	g.epochs = slices.DeleteFunc(g.epochs, func(e epochStart) bool { return e.offset >= end })
	if end >= g.end {
		return
	}
	g.batches = g.batches[:len(g.batches)-len(lost)]
	g.end, g.highWatermark = end, min(g.highWatermark, end)
	g.segments = g.segments[:g.segmentOf(end)+1]
	g.cleanedBelow = min(g.cleanedBelow, g.active().base)
	g.remeasure()
	g.forgetWrites(lost)

	g.spans, g.settled = slices.DeleteFunc(g.spans, func(s span) bool { return s.first >= end }), 0
	for i := range g.spans {
		if s := &g.spans[i]; s.marker >= end {
			s.marker, s.aborted = undecided, false
		}
	}
}

func (g *log) raiseStart(start int64) {
	g.start = max(g.start, start)
	for len(g.epochs) > 1 && g.epochs[1].offset <= g.start {
		g.epochs = g.epochs[1:]
	}
	if len(g.epochs) > 0 {
		g.epochs[0].offset = max(g.epochs[0].offset, g.start)
	}
}

// epochEnd answers OffsetForLeaderEpoch: the highest known epoch up to the one asked for, and where it ends.
func (g *log) epochEnd(asked int32) (epoch int32, end int64) {
	next := slices.IndexFunc(g.epochs, func(e epochStart) bool { return e.epoch > asked })
	switch {
	case asked == g.epochs[len(g.epochs)-1].epoch:
		return asked, g.end
	case asked == -1 || next < 0:
		return -1, -1
	case next == 0:
		return asked, g.epochs[0].offset
	}
	return g.epochs[next-1].epoch, g.epochs[next].offset
}
