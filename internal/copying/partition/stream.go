package partition

import (
	"log/slog"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// stream is a partition between one source leader and one destination leader, from an alignment to the first surprise.
// No write is ever sent again: after any surprise the stream ends, and the next alignment goes on from what the log shows.
type stream struct {
	id StreamID
	fetching
	writing
}

// stream gives the present state's stream, or nil.
func (m *Machine) stream() *stream {
	if holder, ok := m.state.(interface{ self() *stream }); ok {
		return holder.self()
	}
	return nil
}

func (s *stream) self() *stream { return s }

// aligned opens a stream.
func (m *Machine) aligned(e Aligned) {
	if m.releasing {
		m.restart(setback{})
		return
	}
	cursor, leadIn, probed := e.Appender.Cursor, e.LeadIn, m.notes.probe.bytes
	m.lastStream++
	s := &stream{
		id:       m.lastStream,
		fetching: fetching{offset: max(cursor.Source, leadIn.To), stableEnd: e.SourceEnd, largestBatch: probed, slow: probed > 0},
		writing: writing{
			shape: Shape{task: &m.task, appender: e.Appender}, version: e.Version, stage: e.Appender.Record.Tombstones.Stage, packing: e.Appender.Packing(),
		},
	}
	e.Appender.SetTarget(m.notes.tombstoneTarget)
	m.offsets.aligned(cursor, e.SourceEnd, m.state.(aligning).began)
	m.health.recovering, m.offsets.filling = false, leadIn.Kind == route.Trimmed
	m.do(OpenStream{ID: s.id})

	if leadIn.To > leadIn.From {
		s.arrived = []route.Span{leadIn}
		if lost := e.Appender.Record.Lost; len(lost) > 0 && lost[len(lost)-1].To >= leadIn.To && m.health.attempts <= 1 {
			m.warn("the source dropped records before they were copied", slog.String("offsets", lost[len(lost)-1].String()))
		}
	}
	if m.offsets.filling {
		// One record goes first, because a topic that still compacts answers with an error for each record.
		m.notes.narrowing = narrowing{bytes: 1, until: cursor.Source + 1}
		m.enter(filling{s})
	} else {
		m.enter(streaming{s})
		s.placement = pacing.Place(s.stableEnd-s.offset, e.UnderQuota)
		m.do(Fetch{Busy: s.placement.Busy})
	}
	m.advance(s)
}

// drain stops fetching. The cause takes effect once all that was fetched is written.
func (m *Machine) drain(s *stream, cause setback) {
	if is[streaming](m.state) {
		m.enter(draining{s, cause})
		m.do(StopFetching{})
		m.advance(s)
	}
}

// stop begins no more writes. The cause takes effect once none is under way.
func (m *Machine) stop(s *stream, cause setback) {
	m.enter(stopping{s, cause})
	m.advance(s)
}

// advance asks for a writer if there is something to write, or ends a stream that has done its work.
func (m *Machine) advance(s *stream) {
	writable := m.offsets.position < s.offset && s.awaitsRecordAfter != s.offset
	if !is[stopping](m.state) && (writable || !s.busy() && s.shape.appender.StageEnded()) {
		m.offer(s)
		return
	}
	if s.busy() {
		return
	}
	if m.storesMapLast(s) {
		s.shape.last = true
		m.offer(s)
		return
	}
	switch state := m.state.(type) {
	case stopping:
		m.restart(state.cause)
	case draining:
		m.restart(state.cause)
	case filling:
		m.restart(setback{})
	}
}

// storesMapLast reports whether a stream that is ending has yet to store its offset map. It does so when the source may
// be gone or another host takes over, and only while no write's outcome is in doubt.
func (m *Machine) storesMapLast(s *stream) bool {
	ending := is[draining](m.state) || is[stopping](m.state) && m.releasing
	return ending && !s.troubled && (s.shape.appender.MapBehind() || s.shape.appender.StageEnded())
}

// EndsInterval is how often the ends of logs are read where the copy's own requests do not show them.
const EndsInterval = time.Second

// EndToRead reports whether the end of one of a stream's logs is due to be read, and gives the reading so far.
//
// The source's end is read while a full queue keeps the stream out of the fetches, so that its lag stays known.
// The destination's is read while nothing is written, so that a foreign write or a lost tail cannot pass for "caught up".
func (m *Machine) EndToRead(side cluster.Side, underQuota bool, now time.Time) (before lifecycle.Reading, due bool) {
	s, source, destination := m.stream(), m.offsets.source, m.offsets.destination
	if side == cluster.Source {
		return source, source.Known() && now.Sub(source.At) > EndsInterval
	}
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
