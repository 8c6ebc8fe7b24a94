package checker

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// travelTime is more than a campaign ever delays a reply.
	travelTime = time.Second
	// noticeTime is how long a host may take to learn of a new leader: it asks every 5 s, and the faults can hold that up.
	noticeTime = 10 * time.Second
	// forkTime is how long the faults can keep the hosts from finding a fork and the operator from answering it.
	forkTime = 90 * time.Second
)

// Figure is an offset in a status, with the time at which it is said to have held. At is 0 if status has it as unknown.
type Figure struct {
	Offset int64
	At     Stamp
}

// Sample is a partition's status, and where the brokers said that the logs ended afterwards.
type Sample struct {
	// Asked is before the status was taken, and Read after the brokers had answered.
	Asked, Read         Stamp
	Position, SourceEnd Figure
	// DestinationEnd is as of Position's time.
	DestinationEnd int64
	// WholeAsOf is what the lag in time goes by.
	RecoveryPoint, WholeAsOf Stamp
	// Dropped counts the offsets that status has as lost or missing.
	Dropped                   int64
	SourceLog, DestinationLog int64
}

// highest answers "what is the highest value among the entries whose key is below this?"
type highest []struct{ key, value int64 }

func (h *highest) add(key, value int64) { *h = append(*h, struct{ key, value int64 }{key, value}) }

func (h highest) seal() {
	slices.SortFunc(h, func(a, b struct{ key, value int64 }) int { return cmp.Compare(a.key, b.key) })
	for i := 1; i < len(h); i++ {
		h[i].value = max(h[i].value, h[i-1].value)
	}
}

func (h highest) below(key int64) int64 {
	i, _ := slices.BinarySearchFunc(h, key, func(e struct{ key, value int64 }, key int64) int { return cmp.Compare(e.key, key) })
	if i == 0 {
		return none
	}
	return h[i-1].value
}

// checkFigures holds each claim against where the records that it covers turned out to lie.
func (m *matching) checkFigures() {
	const never = math.MaxInt64
	var copiedByTime, copiedByAck, copiedByOffset, writtenByTime highest
	for _, p := range m.pairs {
		if p.old || p.cleaned {
			continue
		}
		copied := p.destination
		if copied == none {
			copied = never
		}
		// Nothing says when a write was decided whose producer never learnt its outcome.
		if p.Acked > 0 || p.source < m.SourceStart {
			copiedByTime.add(int64(p.Acked), copied)
			writtenByTime.add(int64(p.Acked), p.source)
		}
		if p.Acked > 0 {
			copiedByAck.add(int64(p.Acked), copied)
		}
		// A cut passes over records only in its last step, which checkAbsent judges.
		if copied != never || !m.Report.Cut {
			copiedByOffset.add(p.source, copied)
		}
	}
	copiedByTime.seal()
	copiedByAck.seal()
	copiedByOffset.seal()
	writtenByTime.seal()

	if point := m.Report.RecoveryPoint; point > 0 {
		if m.v.Count(CountPoints, 1); copiedByTime.below(int64(point)) == never {
			m.v.Harm(FalsePoint, m.Partition, "the report's is %v, and the destination lacks a record that was acknowledged before", point)
		}
	}
	for _, s := range m.Samples {
		if s.Dropped > 0 {
			m.v.Harm(FalseFigure, m.Partition, "at %v status had %d offsets as lost or missing, and nothing drops any", s.Asked, s.Dropped)
		}
		if s.RecoveryPoint > 0 {
			m.judgePoint(s, copiedByTime.below(int64(s.RecoveryPoint)))
		}
		if s.WholeAsOf > 0 {
			m.judgeLagTime(s, copiedByAck.below(int64(s.WholeAsOf.Add(-travelTime))))
		}
		if s.Position.At > 0 {
			m.judgePosition(s, copiedByOffset.below(s.Position.Offset))
		}
		if s.SourceEnd.At > 0 {
			m.judgeSourceEnd(s, writtenByTime.below(int64(s.SourceEnd.At.Add(-travelTime))))
		}
	}
}

// judgePoint takes the highest destination offset among the records that the point covers, and so does judgePosition.
func (m *matching) judgePoint(s Sample, covered int64) {
	switch m.v.Count(CountPoints, 1); {
	case covered < s.DestinationLog:
	case m.destinationLostTail(s, s.RecoveryPoint):
		m.v.excuse(DestinationLostTail)
	default:
		m.v.Harm(FalsePoint, m.Partition, "at %v it was %v, which covers offset %d, and the destination ended at %d", s.Asked, s.RecoveryPoint, covered, s.DestinationLog)
	}
}

func (m *matching) judgeLagTime(s Sample, covered int64) {
	switch m.v.Count(CountFigures, 1); {
	case covered < s.DestinationLog:
	case m.destinationLostTail(s, s.Position.At):
		m.v.excuse(DestinationLostTail)
	case m.sourceLostTail(s):
		m.v.excuse(SourceLostTail)
	case m.leaderMovedAround(s.WholeAsOf):
		m.v.excuse(DeposedLeader)
	default:
		m.v.Harm(FalseFigure, m.Partition, "at %v all was copied up to %v, which covers offset %d, and the destination ended at %d", s.Asked, s.WholeAsOf, covered, s.DestinationLog)
	}
}

func (m *matching) leaderMovedAround(at Stamp) bool {
	return slices.ContainsFunc(m.SourceMoves, func(seen Stamp) bool { return seen.Add(-noticeTime) < at && at < seen.Add(noticeTime) })
}

func (m *matching) judgePosition(s Sample, covered int64) {
	switch m.v.Count(CountFigures, 1); {
	case covered < s.DestinationLog && s.DestinationEnd <= s.DestinationLog && (m.MayShift || s.Position.Offset <= s.DestinationLog):
	case m.destinationLostTail(s, s.Position.At):
		m.v.excuse(DestinationLostTail)
	case m.sourceLostTail(s):
		m.v.excuse(SourceLostTail)
	default:
		m.v.Harm(FalseFigure, m.Partition, "at %v the position was %d and the end %d as of %v, which covers offset %d, and the destination ended at %d",
			s.Asked, s.Position.Offset, s.DestinationEnd, s.Position.At, covered, s.DestinationLog)
	}
}

// judgeSourceEnd takes the highest offset that the source had acknowledged before the figure's time.
func (m *matching) judgeSourceEnd(s Sample, written int64) {
	end := s.SourceEnd
	switch m.v.Count(CountFigures, 1); {
	case written < end.Offset && end.Offset <= s.SourceLog:
	case m.sourceLostTail(s):
		m.v.excuse(SourceLostTail)
	case written >= end.Offset && m.leaderMovedAround(end.At):
		m.v.excuse(DeposedLeader)
	default:
		m.v.Harm(FalseFigure, m.Partition, "at %v the source's end was %d as of %v; it had acknowledged offset %d before, and ended at %d afterwards",
			s.Asked, end.Offset, end.At, written, s.SourceLog)
	}
}

// destinationLostTail reports whether an election came between a figure's time and the look at the log, and not long before the sample.
func (m *matching) destinationLostTail(s Sample, asOf Stamp) bool {
	return slices.ContainsFunc(m.DestinationElections, func(e Election) bool {
		return s.Read > e.Began && asOf < e.Ended.Add(noticeTime) && s.Asked < e.Ended.Add(2*noticeTime)
	})
}

// sourceLostTail reports whether the sample's offsets may count records that an election has replaced. They do until the copy has got past that.
func (m *matching) sourceLostTail(s Sample) bool {
	return slices.ContainsFunc(m.SourceElections, func(e Election) bool {
		return s.Read > e.Began && s.RecoveryPoint < e.Ended && s.Asked < e.Ended.Add(forkTime)
	})
}
