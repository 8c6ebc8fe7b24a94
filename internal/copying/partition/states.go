package partition

import (
	"reflect"
	"time"
)

// state is one of the types below. Each has the fields that mean something only while the machine is in it.
type state interface{ isState() }

type (
	// waiting has nothing under way until a timer sends [Due].
	waiting struct{ reason string }
	// locating waits for both clusters to name the partition's leader.
	locating struct{}
	// queued waits for its turn among the partitions that have the same two leaders.
	queued struct{}
	// aligning has lent the machine's notes to an aligner, which finds out where the copy stands.
	aligning struct{ began time.Time }
	// streaming fetches and writes.
	streaming struct{ *stream }
	// filling fetches nothing. It writes one stride of filler, which the next alignment trims.
	filling struct{ *stream }
	// draining has had trouble with the source. It still writes what it has fetched, which may be all that is left of the source.
	draining struct {
		*stream
		cause setback
	}
	// stopping has had trouble with the destination, or is being released. It waits for the writes that are under way.
	stopping struct {
		*stream
		cause setback
	}
	// released is the end: nothing is under way, and every event is ignored.
	released struct{}
)

func (waiting) isState()  {}
func (locating) isState() {}
func (queued) isState()   {}
func (aligning) isState() {}
func (*stream) isState()  {}
func (released) isState() {}

func is[S state](s state) bool {
	_, ok := s.(S)
	return ok
}

// transition says that in any of some states, any of some events is handled. The machine then stays, or enters one of the states in to.
type transition struct {
	from []state
	on   []Event
	to   []state
}

var (
	// writeResults are the events with which a writer reports each step of a write.
	writeResults = []Event{Shaped{}, MarkersChecked{}, Stored{}, Acknowledged{}, Refused{}, NoAnswer{}, NotSent{}}

	// transitions is all that may happen. Tests hold the code and the diagram in docs/contributing/architecture.md to it.
	transitions = []transition{
		{[]state{waiting{}}, []Event{Due{}}, []state{locating{}}},
		{[]state{locating{}}, []Event{Located{}}, []state{queued{}, waiting{}}},
		{[]state{queued{}}, []Event{AlignerReady{}}, []state{aligning{}}},
		{[]state{aligning{}}, []Event{Aligned{}}, []state{streaming{}, filling{}, released{}}},
		{[]state{aligning{}}, []Event{NotAligned{}}, []state{waiting{}, released{}}},
		{[]state{streaming{}}, []Event{Fetched{}, FetchFailed{}}, []state{draining{}, locating{}}},
		{[]state{streaming{}}, []Event{Fetched{}}, []state{waiting{}}},
		{[]state{streaming{}}, []Event{LeadersRead{}}, []state{draining{}}},
		{[]state{streaming{}, draining{}}, []Event{Merged{}}, nil},
		{[]state{streaming{}, filling{}, draining{}}, []Event{WriterReady{}}, nil},
		{[]state{streaming{}, filling{}, draining{}}, writeResults, []state{waiting{}, locating{}}},
		{[]state{streaming{}, filling{}, draining{}}, []Event{LeadersRead{}}, []state{stopping{}, waiting{}}},
		{[]state{streaming{}, filling{}, draining{}}, []Event{EndRead{}}, []state{waiting{}}},
		{[]state{streaming{}, filling{}, draining{}}, []Event{Release{}}, []state{stopping{}, released{}}},
		{[]state{stopping{}}, writeResults, []state{waiting{}, locating{}, released{}}},
		{[]state{stopping{}}, []Event{EndRead{}, FetchFailed{}, WriterReady{}}, nil},
		{[]state{aligning{}, stopping{}}, []Event{Release{}}, nil},
		{[]state{waiting{}, locating{}, queued{}}, []Event{Release{}}, []state{released{}}},
	}
)

func (m *Machine) enter(next state) { m.state, m.accepted = next, acceptedIn[reflect.TypeOf(next)] }

// acceptedIn lists the events in the table by state.
var acceptedIn = func() map[reflect.Type][]reflect.Type {
	accepted := make(map[reflect.Type][]reflect.Type)
	for _, t := range transitions {
		for _, from := range t.from {
			for _, on := range t.on {
				accepted[reflect.TypeOf(from)] = append(accepted[reflect.TypeOf(from)], reflect.TypeOf(on))
			}
		}
	}
	return accepted
}()
