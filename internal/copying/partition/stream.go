package partition

import (
	"log/slog"

	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/route"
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
	if _, known := e.Appender.Record.Segments.Origin(e.Appender.Cursor.Destination - 1); !known {
		m.offsets.guesses++
	}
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
	if m.offsets.packsFrom = nil; m.offsets.filling && e.Appender.Record.Packing.Horizon > 0 {
		m.offsets.packsFrom = new(e.Appender.Record.Origin)
	}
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
	writable := m.offsets.position < s.writableEnd() && s.awaitsRecordAfter != s.writableEnd()
	if !is[stopping](m.state) && (writable || !s.busy() && s.shape.appender.StageEnded()) {
		m.offer(s)
		return
	}
	if s.busy() || len(s.runs) > 0 && !is[stopping](m.state) {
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
