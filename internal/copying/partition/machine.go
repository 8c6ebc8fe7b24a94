// Package partition holds every rule of one partition's copy, as a state machine: an [Event] and the time go into
// [Machine.Handle], and each [Action] that comes out is for package fetch to carry out. It has no I/O, lock or clock.
//
// Start with states.go and events.go. fetching.go and writing.go follow a batch, and alignment.go follows a restart.
package partition

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// Task is the partition to copy. Its fields are those of the public fetch.Task.
type Task struct {
	lifecycle.TopicPartition
	SourceTopic                       string
	SourceTopicID, DestinationTopicID [16]byte
	Translated                        bool
	MaxBatchBytes                     int32
	TombstoneRetention                time.Duration
	Start                             int64
	Packed, Checkpoints, Tombstones   bool
	CompactionLag                     time.Duration
	Atomic, Pipelined                 bool
	MaskVersion                       string
}

// Names gives what each cluster calls the task's topic.
func (t Task) Names() cluster.Names {
	return cluster.Names{Source: cluster.SourceTopic(cmp.Or(t.SourceTopic, t.Topic)), Destination: cluster.DestinationTopic(t.Topic)}
}

// BatchLimit is the size of the largest batch that the destination takes: a broker's default, if the task names none.
func (t Task) BatchLimit() int { return int(cmp.Or(max(0, t.MaxBatchBytes), 1<<20)) }

func (t Task) compacted() bool { return t.TombstoneRetention > 0 }

// Pair has one value for each cluster.
type Pair[T any] struct{ Source, Destination T }

// On points to the value for one side.
func (p *Pair[T]) On(side cluster.Side) *T {
	if side == cluster.Source {
		return &p.Source
	}
	return &p.Destination
}

// Machine is the copy of one partition, from its assignment to its release. It is not safe for concurrent use.
type Machine struct {
	task       Task
	clusterIDs Pair[string]
	state      state
	// accepted lists the events that the table of transitions has for the state.
	accepted []reflect.Type
	// releasing is set once the partition is to be given up. An alignment or a write that is under way finishes first.
	releasing  bool
	lastStream StreamID

	// These parts outlive the states.
	leaders Pair[leader]
	offsets offsets
	health  health
	notes   notes

	// now is the time of the event that is being handled, and actions is the answer to it so far.
	now     time.Time
	actions []Action
}

// New gives a machine that waits for its first [Due]. The clusters must have the given IDs.
func New(task Task, clusterIDs Pair[string]) *Machine {
	m := &Machine{task: task, clusterIDs: clusterIDs}
	// The partition's last owner may have left a write in flight.
	m.notes.lateWrite.possible = true
	m.enter(waiting{bothMetadata})
	return m
}

// Handle takes an event and gives the actions to carry out, in order. The slice is valid until the next call.
// An event is ignored if the state has no transition for it, if it is about an earlier stream, or if it answers no write.
func (m *Machine) Handle(event Event, about StreamID, now time.Time) []Action {
	s := m.stream()
	if !slices.Contains(m.accepted, reflect.TypeOf(event)) || about != NoStream && (s == nil || s.id != about) || s.unexpected(event) {
		return nil
	}
	m.now, m.actions = now, m.actions[:0]
	switch e := event.(type) {
	case Due:
		m.restart(setback{})
	case Located:
		m.located(e)
	case AlignerReady:
		m.enter(aligning{began: now})
		m.do(&Align{Task: m.task, Logs: m.Logs(), notes: &m.notes})
	case Aligned:
		m.aligned(e)
	case NotAligned:
		m.restart(e.cause)
	case Fetched:
		m.fetched(s, e)
	case FetchFailed:
		m.fetchFailed(s, e.Err)
	case Merged:
		m.merged(s, e)
	case WriterReady:
		m.shape(s)
	case Shaped:
		m.shaped(s, e)
	case MarkersChecked:
		m.markersChecked(s, e.Refusal)
	case Stored:
		m.stored(s, e)
	// With one case for these four, every event would escape to the heap.
	case Acknowledged:
		m.answered(s, e)
	case Refused:
		m.answered(s, e)
	case NoAnswer:
		m.answered(s, e)
	case NotSent:
		m.answered(s, e)
	case EndRead:
		m.endRead(s, e)
	case LeadersRead:
		m.leadersRead(s, e)
	case Release:
		m.release(s)
	}
	return m.actions
}

func (m *Machine) do(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) release(s *stream) {
	m.releasing = true
	if s != nil {
		m.stop(s, setback{})
	} else if !is[aligning](m.state) {
		m.restart(setback{})
	}
}
