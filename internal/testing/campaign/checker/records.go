package checker

import (
	"cmp"
	"slices"
	"time"
)

// none stands for the offset of a record that a log does not have.
const none = -1

// retryTime is how long before an election a record can have been made that reached the source only during it.
const retryTime = 30 * time.Second

// pair is a record that the destination is to have, with its offset on each cluster.
type pair struct {
	Record
	source, destination int64
	// old says that the destination had it from the start, at Offset.
	old bool
	// cleaned says that it is absent as compaction allows.
	cleaned bool
}

// matching is a destination's log, laid against what it should be.
type matching struct {
	*Copy
	v *Verdict
	// pairs is in the order that the destination must keep.
	pairs []pair
	// first gives the index of the first pair with a Sum. The source can hold a record twice, if it forgot its producer before a retry.
	first map[uint64]int
	// newest gives the ID of each key's last record on the destination, and alive whether that has a value.
	newest map[uint64]Stamp
	alive  map[uint64]bool
}

func (c *Copy) compacted() bool { return c.TombstonesKept > 0 }

// doubtful reports whether an unclean election may have taken the record from the source.
func (c *Copy) doubtful(r Record) bool {
	return slices.ContainsFunc(c.SourceElections, func(e Election) bool {
		if r.ID <= e.Began.Add(-retryTime) || r.ID >= e.Ended {
			return false
		}
		acked := c.ackedAt(r)
		return acked == 0 || acked > e.Began
	})
}

// ackedAt also answers for a record that a consumer has read. It gives 0 if the producer never learnt the outcome.
func (c *Copy) ackedAt(r Record) Stamp {
	if c.acked == nil {
		c.acked = make(map[uint64]Stamp, len(c.SourceBefore)+len(c.Acknowledged))
		for _, old := range c.SourceBefore {
			c.acked[old.Sum] = old.ID
		}
		for _, known := range c.Acknowledged {
			c.acked[known.Sum] = known.Acked
		}
	}
	return c.acked[r.Sum]
}

// truth gives all that the source has, and all that it had before its cleaner came, in order.
func (c *Copy) truth(v *Verdict) []Record {
	truth := slices.Clone(c.Source)
	var cleaned []Record
	for _, r := range slices.Concat(c.SourceBefore, c.Acknowledged) {
		switch i, taken := at(truth, r.Offset); {
		case taken && truth[i].Sum == r.Sum:
			truth[i].Acked = r.Acked
		case r.Acked > 0 && c.doubtful(r):
			if taken || !c.compacted() {
				v.Count(CountElected, 1)
			}
		case !taken && c.compacted():
			cleaned = append(cleaned, r)
		default:
			v.Harm(SourceBroken, c.Partition, "it lacks %v", r)
		}
	}
	truth = slices.DeleteFunc(append(truth, cleaned...), func(r Record) bool { return r.ID == 0 && r.Tombstone && c.compacted() })
	slices.SortFunc(truth, func(a, b Record) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, r := range truth {
		if c.Aborted[r.ID] {
			v.Harm(SourceBroken, c.Partition, "it shows %v, which was aborted", r)
		}
	}
	return truth
}

// expect lists what the destination is to have: what it had and then what is new, or after a rebuild all of the source.
func (c *Copy) expect(truth []Record) (pairs []pair) {
	start := 0
	if !c.Rebuilt {
		start, _ = at(truth, c.SourceStart)
		shared := make(map[uint64][]int64, start)
		for _, r := range truth[:start] {
			shared[r.Sum] = append(shared[r.Sum], r.Offset)
		}
		for _, r := range c.DestinationBefore {
			p := pair{Record: r, source: none, destination: none, old: true}
			if offsets := shared[r.Sum]; len(offsets) > 0 {
				p.source, shared[r.Sum] = offsets[0], offsets[1:]
			}
			if r.ID != 0 {
				pairs = append(pairs, p)
			}
		}
	}
	for _, r := range truth[start:] {
		pairs = append(pairs, pair{Record: r, source: r.Offset, destination: none})
	}
	return pairs
}

// match finds each of the destination's records among those that it is to have.
func (c *Copy) match(v *Verdict) *matching {
	m := &matching{Copy: c, v: v, pairs: c.expect(c.truth(v)), newest: make(map[uint64]Stamp), alive: make(map[uint64]bool)}
	m.first = make(map[uint64]int, len(m.pairs))
	for i, p := range slices.Backward(m.pairs) {
		m.first[p.Sum] = i
	}
	// lastOffset shows whether a tombstone that fills a gap is superseded, as it must be.
	lastOffset := make(map[uint64]int64)
	if c.compacted() {
		for _, r := range c.Destination {
			if r.ID != 0 {
				m.newest[r.Key], m.alive[r.Key], lastOffset[r.Key] = r.ID, !r.Tombstone, r.Offset
			}
		}
	}
	next := 0
	for _, r := range c.Destination {
		switch {
		case c.fills(r) && lastOffset[r.Key] > r.Offset:
			v.Count(CountFiller, 1)
		case c.keptAsStranded(r):
			if !c.doubtful(r) {
				v.Harm(Misplaced, c.Partition, "%v is kept as stranded, and no election took it", r)
			}
		default:
			next = m.place(r, next)
		}
	}
	if !c.MayShift && c.Report.IdenticalFrom != 0 {
		v.Harm(FalseFigure, c.Partition, "offsets are said to be identical from %d on, and nothing has shifted any", c.Report.IdenticalFrom)
	}
	return m
}

func (c *Copy) fills(r Record) bool { return c.compacted() && r.ID == 0 && r.Tombstone }

// keptAsStranded reports whether the mirror has copied a record, and says that the source has dropped it since.
func (c *Copy) keptAsStranded(r Record) bool {
	return slices.ContainsFunc(c.Report.Stranded, func(s Range) bool { return s.From <= r.Offset && r.Offset < s.To }) &&
		(c.Rebuilt || !has(c.DestinationBefore, r))
}

// place pairs one record. Next is the index after the highest that is paired so far.
func (m *matching) place(r Record, next int) int {
	first, known := m.first[r.Sum]
	if !known {
		// In a compacted topic nobody can tell what the election took from what the cleaner did.
		if !m.compacted() || !m.doubtful(r) || has(m.Source, r) || !slices.ContainsFunc(m.Acknowledged, func(a Record) bool { return a.Key == r.Key && a.ID > r.ID }) {
			m.v.Harm(Misplaced, m.Partition, "%v is not the source's", r)
		}
		return next
	}
	i := first
	if m.pairs[i].destination != none {
		later := slices.IndexFunc(m.pairs[next:], func(p pair) bool { return p.Sum == r.Sum })
		if later < 0 {
			m.v.Harm(Duplicated, m.Partition, "%v is also at offset %d", r, m.pairs[i].destination)
			return next
		}
		i = next + later
	}
	p := &m.pairs[i]
	p.destination = r.Offset
	m.v.Count(CountCompared, 1)
	if i < next {
		m.v.Harm(Reordered, m.Partition, "%v comes after a later one", r)
	}
	if p.old && p.Offset != r.Offset {
		m.v.Harm(Misplaced, m.Partition, "%v was at offset %d before", r, p.Offset)
	} else if m.identical(*p) {
		if m.v.Count(CountIdentical, 1); p.source != r.Offset {
			m.v.Harm(Misplaced, m.Partition, "%v is at offset %d on the source (identical from %d)", r, p.source, m.Report.IdenticalFrom)
		}
	}
	return max(next, i+1)
}

// identical reports whether the record must have one offset on both clusters, by its mode or by the mirror's word.
func (m *matching) identical(p pair) bool {
	return p.source != none && (!m.MayShift || m.Report.IdenticalFrom >= 0 && p.source >= m.Report.IdenticalFrom)
}

// checkAbsent judges what the destination lacks, and returns what the failover has rightly left on the source.
func (m *matching) checkAbsent(now Stamp) (left []Record) {
	position := m.Report.Position
	for _, p := range m.pairs {
		if !p.old && p.destination != none && p.source >= position {
			if !m.Report.Estimated {
				m.v.Harm(FalseFigure, m.Partition, "the report's position is %d, and %v was copied", m.Report.Position, p.Record)
			}
			position = p.source + 1
		}
	}
	due := func(p pair) bool { return p.old || p.source < position || m.Report.Promoted }
	lastDue := make(map[uint64]int)
	for i, p := range m.pairs {
		if m.compacted() && due(p) {
			lastDue[p.Key] = i
		}
	}
	passedOver := int64(0)
	for i := range m.pairs {
		switch p := &m.pairs[i]; {
		case p.destination != none:
		case m.compacted() && m.mayBeCleaned(*p, lastDue[p.Key] > i, now):
			p.cleaned = true
			m.v.Count(CountCleaned, 1)
		case !due(*p):
			left = append(left, p.Record)
		case m.Report.Cut && !p.old && passedOver < m.Report.KnownLost:
			passedOver, left = passedOver+1, append(left, p.Record)
			m.v.excuse(PassedOver)
		default:
			m.v.Harm(Lost, m.Partition, "%v is absent (the destination had it before: %t), and the report's position is %d", p.Record, p.old, m.Report.Position)
		}
	}
	if lacks := m.SourceEnd - position + passedOver; m.Report.KnownLost > lacks || position > m.SourceEnd {
		m.v.Harm(FalseFigure, m.Partition, "the report has %d offsets as lost after position %d, and the source ends at %d", m.Report.KnownLost, position, m.SourceEnd)
	}
	m.v.Count(CountLeft, len(left))
	return left
}

// mayBeCleaned reports whether the cleaner of either cluster accounts for a record's absence.
func (m *matching) mayBeCleaned(p pair, superseded bool, now Stamp) bool {
	if superseded || m.newest[p.Key] > p.ID || p.Tombstone && p.ID.Add(m.TombstonesKept) < now && !m.alive[p.Key] {
		return true
	}
	// The source may have cleaned it for a record that a disaster or an election then kept from the destination.
	return !p.old && !has(m.Source, p.Record) && slices.ContainsFunc(m.Acknowledged, func(r Record) bool {
		return r.Key == p.Key && r.ID > p.ID && (r.Offset >= m.Report.Position || m.doubtful(r))
	})
}

// checkFollowed finds what a consumer was given, and that is no longer in its place to be judged.
func (m *matching) checkFollowed() {
	m.v.Count(CountFollowed, len(m.Followed))
	for _, r := range m.Followed {
		switch i, known := m.first[r.Sum]; {
		case has(m.Destination, r) || m.doubtful(r):
		case m.fills(r):
			m.v.Count(CountFiller, 1)
		case r.ID == 0 && len(m.Destination) > 0 && r.Offset < m.Destination[0].Offset:
			// The log of a packed or a trimmed topic starts above 0.
			m.v.excuse(TrimmedFiller)
		case !known:
			m.v.Harm(Misplaced, m.Partition, "a consumer got %v, which is not the source's", r)
		case m.identical(m.pairs[i]) && m.pairs[i].source != r.Offset && !has(m.Source, r):
			m.v.Harm(Misplaced, m.Partition, "a consumer got %v, which is at offset %d on the source", r, m.pairs[i].source)
		case !m.compacted() && len(m.DestinationElections) == 0:
			m.v.Harm(Misplaced, m.Partition, "a consumer got %v, which is no longer there", r)
		}
	}
}

// checkExported holds the mirror to giving back what the last disaster left on this destination, under either policy.
func (m *matching) checkExported() {
	// The cleaner may take a record for a later one of its key.
	lastOfKey := make(map[uint64]Stamp)
	if m.compacted() {
		for _, r := range slices.Concat(m.DestinationBefore, m.Source, m.Acknowledged) {
			lastOfKey[r.Key] = max(lastOfKey[r.Key], r.ID)
		}
	}
	for _, r := range m.LeftBehind {
		switch {
		case m.Exported[r.Sum]:
			m.v.Count(CountExported, 1)
		case !m.compacted() || !r.Tombstone && lastOfKey[r.Key] == r.ID:
			m.v.Harm(NotExported, m.Partition, "%v (rebuilt: %t)", r, m.Rebuilt)
		}
	}
}
