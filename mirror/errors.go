package mirror

import (
	"errors"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

var (
	// ErrInvalid is wrapped by every error about a bad name or option.
	ErrInvalid = errors.New("invalid configuration")
	// ErrRunning means that Run was called while an earlier call on the same Mirror had not returned.
	ErrRunning = errors.New("the mirror is already running")
	// ErrUnknownMirror means that the destination has no mirror of that name.
	ErrUnknownMirror = lifecycle.ErrUnknownMirror
	// ErrUnknownTopic means that a pattern matches none of the mirror's topics.
	ErrUnknownTopic = lifecycle.ErrUnknownTopic
	// ErrIllegalTransition is wrapped by every [TransitionError].
	ErrIllegalTransition = lifecycle.ErrIllegalTransition
)
