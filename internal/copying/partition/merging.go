package partition

import (
	"cmp"
	"slices"

	"github.com/clustermirror/clustermirror/internal/copying/route"
)

// A fetch can bring runs of small batches, which mergers work on while the next fetch and earlier writes are under way.
// They finish in any order. A writer gets only the spans below the first run that is still theirs.

// Batching is what merging can do for a stream.
type Batching struct {
	// Pipelined says that the stream may send several batches in one round.
	Pipelined bool
	// Ahead says that batches may be merged before a writer has them. Those of a planned history may not: a stage can end between two.
	Ahead bool
}

// Batching describes the stream, which must be open.
func (m *Machine) Batching() Batching {
	s := m.stream()
	ahead := s.stage == "" && !s.packing
	return Batching{Ahead: ahead, Pipelined: ahead && m.task.Pipelined && !m.task.Translated && s.recentPadding == 0}
}

// queue takes the spans of a fetch.
func (m *Machine) queue(s *stream, spans []route.Span) {
	for i := range spans {
		if spans[i].Kind == route.Run {
			s.runs = append(s.runs, spans[i].From)
			m.do(Merge{Run: spans[i]})
			// The queue must not keep the reply alive once the run is merged.
			spans[i].Batch = nil
		}
	}
	s.arrived = join(s.arrived, spans)
}

func (m *Machine) merged(s *stream, e Merged) {
	from := e.Spans[0].From
	if run := slices.Index(s.runs, from); run >= 0 {
		i := s.arrivedFrom(from)
		s.runs, s.arrived = slices.Delete(s.runs, run, run+1), slices.Replace(s.arrived, i, i+1, e.Spans...)
		m.advance(s)
	}
}

// writableEnd gives the source offset up to which a writer may have the spans.
func (s *stream) writableEnd() int64 {
	if len(s.runs) > 0 {
		return s.runs[0]
	}
	return s.offset
}

// takeWritable removes the spans that a writer may have from those that have arrived.
func (s *stream) takeWritable() (spans []route.Span) {
	if len(s.runs) == 0 {
		spans, s.arrived = s.arrived, nil
		return spans
	}
	i := s.arrivedFrom(s.runs[0])
	spans, s.arrived = s.arrived[:i:i], s.arrived[i:]
	return spans
}

func (s *stream) arrivedFrom(offset int64) int {
	i, _ := slices.BinarySearchFunc(s.arrived, offset, func(span route.Span, offset int64) int { return cmp.Compare(span.From, offset) })
	return i
}
