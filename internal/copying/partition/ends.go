package partition

import (
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// EndsInterval is how often the ends of logs are read where the copy's own requests do not show them.
const EndsInterval = time.Second

// IdleEndsInterval is how often the ends are taken up from a broker that leads so many of the host's partitions. Each costs
// the host and the broker a little, so thousands are read less often, though in good time before a reading goes stale.
func IdleEndsInterval(partitions int) time.Duration {
	const partitionsPerInterval, mostIntervals = 1000, 3
	return EndsInterval * time.Duration(min(1+(partitions-1)/partitionsPerInterval, mostIntervals))
}

// EndToRead reports whether the end of one of a stream's logs is due to be read, and gives the reading so far.
//
// The source's end is read while a full queue keeps the stream out of the fetches, so that its lag stays known.
// The destination's is read while nothing is written, so that a foreign write or a lost tail cannot pass for "caught up".
func (m *Machine) EndToRead(side cluster.Side, underQuota bool, now time.Time) (before lifecycle.Reading, due bool) {
	if source := m.offsets.source; side == cluster.Source {
		return source, source.Known() && now.Sub(source.At) > EndsInterval
	}
	s, destination := m.stream(), m.offsets.destination
	// A stream that has asked for a writer is about to be written, unless a quota makes it wait.
	idle := s != nil && !s.busy() && (s.offeredAt.IsZero() || underQuota)
	return destination, idle && now.Sub(destination.At) > EndsInterval/2
}

func (m *Machine) endRead(s *stream, e EndRead) {
	o, reading := &m.offsets, lifecycle.Reading{Offset: e.End.Offset, At: e.Asked}
	switch {
	case e.Side == cluster.Source:
		if e.End.Err == nil && o.source.At.Before(e.Asked) {
			o.source = reading
		}
	case s.busy() || o.destination != e.Before:
		// A write has overtaken the question.
	case e.End.Err != nil:
		m.stop(s, faultf("reading the destination's end: %w", e.End.Err))
	case e.End.Offset != e.Before.Offset:
		m.stop(s, faultf("the destination's log ends at %d and should end at %d", e.End.Offset, e.Before.Offset))
	default:
		o.destination = reading
		// An idle compacted topic needs a writer too, to store that its copy is still complete, and so does an offset map that is behind.
		complete := o.source.Known() && appender.WorthStoring(s.shape.appender.Record.CompleteAsOf, o.source.At, m.task.TombstoneRetention)
		if !is[stopping](m.state) && (complete || s.shape.appender.WorthResting(m.now)) {
			m.offer(s)
		}
	}
}
