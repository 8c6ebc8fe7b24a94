package lifecycle

import (
	"errors"
	"fmt"
	"time"
)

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
