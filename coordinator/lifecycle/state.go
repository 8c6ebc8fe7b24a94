// Package lifecycle names the states and failures that every part of a mirror
// shares. Package mirror has aliases for them, so most hosts never import it.
package lifecycle

import (
	"errors"
	"fmt"
	"time"
)

// State is where a partition stands in its life.
type State string

// The states of a partition.
const (
	// LogAlignment finds where the destination stands, before any record is copied.
	LogAlignment State = "LOG_ALIGNMENT"
	// Mirroring copies records as they arrive.
	Mirroring State = "MIRRORING"
	// ULERecovery reconciles a destination that holds what the source does not.
	ULERecovery State = "ULE_RECOVERY"
	// Pausing waits for the last write before a pause.
	Pausing State = "PAUSING"
	// Paused copies nothing, and the topic stays read-only.
	Paused State = "PAUSED"
	// Stopping is a failover under way.
	Stopping State = "STOPPING"
	// Stopped is no longer mirrored, and applications may write to it.
	Stopped State = "STOPPED"
	// Failed needs a person. The partition's [Failure] says what to do.
	Failed State = "FAILED"
)

// TopicPartition names one partition.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// String gives Kafka's usual spelling, such as "orders-3".
func (tp TopicPartition) String() string { return fmt.Sprintf("%s-%d", tp.Topic, tp.Partition) }

// Range is the offsets from From up to, but not including, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Len is the number of offsets in the range.
func (r Range) Len() int64 { return max(0, r.To-r.From) }

// Contains reports whether the offset lies in the range.
func (r Range) Contains(offset int64) bool { return r.From <= offset && offset < r.To }

// Within gives the part of the range that lies in another.
func (r Range) Within(other Range) Range {
	return Range{From: max(r.From, other.From), To: min(r.To, other.To)}
}

// String gives the first and the last offset, such as "400-999".
func (r Range) String() string {
	if r.Len() == 0 {
		return "none"
	}
	return fmt.Sprintf("%d-%d", r.From, r.To-1)
}

// Action is something that an operator or a host does to a mirror.
type Action string

// The actions of operators.
const (
	Create  Action = "create"
	Start   Action = "start"
	Pause   Action = "pause"
	Resume  Action = "resume"
	Stop    Action = "stop"
	Promote Action = "promote"
	Recover Action = "recover"
	Delete  Action = "delete"
)

// Observe is a host's note of a change that nobody asked for, such as a failure.
const Observe Action = "observe"

// Errors about names and states. An action that returns one of them has changed nothing,
// except a promotion whose topic is stopped meanwhile: that topic's writers stay shut out on the source.
var (
	ErrIllegalTransition = errors.New("illegal transition")
	ErrUnknownMirror     = errors.New("unknown mirror")
	ErrUnknownTopic      = errors.New("unknown topic")
)

// TransitionError is an action that a topic's state does not allow. It wraps [ErrIllegalTransition].
type TransitionError struct {
	Topic  string
	Action Action
	State  State
}

// Error names the action that must come first.
func (e *TransitionError) Error() string {
	first := map[State]string{Pausing: "resume it", Paused: "resume it", Stopping: "run the stop again to finish it", Stopped: "start it"}[e.State]
	if e.Action == Delete {
		first = "stop it"
	}
	return fmt.Sprintf("cannot %s: topic %s is %s; %s first", e.Action, e.Topic, e.State, first)
}

// Unwrap gives [ErrIllegalTransition].
func (e *TransitionError) Unwrap() error { return ErrIllegalTransition }

// Transition is one entry of a mirror's history.
type Transition struct {
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"`
	Action Action    `json:"action"`
	// Subjects lists the topics or partitions concerned. It is empty for the mirror as a whole.
	Subjects []string `json:"subjects,omitempty"`
	// State is the state that they entered, if any.
	State  State  `json:"state,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Policy says what to do when the destination holds what the source does not.
type Policy string

// The policies.
const (
	// Halt leaves the partition FAILED until a person decides.
	Halt Policy = "halt"
	// Append keeps the stranded records and copies on after them, at shifted offsets if need be.
	// In a compacted topic their values stay visible until their keys are written again.
	Append Policy = "append"
	// Rebuild saves the stranded records, re-creates the destination's topic and copies it again.
	Rebuild Policy = "rebuild"
)
