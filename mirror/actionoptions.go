package mirror

import (
	"os"
	"os/user"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/pattern"
)

// ActionOption shapes one call of an [Admin], [Mirror.Check] or [Mirror.Verify]. A call ignores those that do not concern it.
type ActionOption interface{ applyTo(*action) }

type actionOption func(*action)

func (o actionOption) applyTo(a *action) { o(a) }

type action struct {
	control.Order
	selected pattern.List
	headroom int64
	policy   Policy
	quiet    time.Duration
}

// OnTopics limits an action to the topics that match, each of whose states must allow it. Without
// this option the action takes all of the mirror's topics whose states do.
func OnTopics(expressions ...string) ActionOption {
	expressions = slices.Clone(expressions)
	return actionOption(func(a *action) { a.Patterns = expressions })
}

// DryRun has an action tell what it would do, and change nothing.
func DryRun() ActionOption { return actionOption(func(a *action) { a.DryRun = true }) }

// By names who acts, for the history. The default is the process's user and host name.
func By(actor string) ActionOption { return actionOption(func(a *action) { a.Actor = actor }) }

// Because gives a reason, for the history.
func Because(reason string) ActionOption { return actionOption(func(a *action) { a.Reason = reason }) }

// Headroom has [Admin.Stop] leave that many offsets unused in each partition. If no more were stranded on the
// source, a failback keeps new records at identical offsets. Each offset costs a marker, of 78 bytes.
func Headroom(offsets int64) ActionOption {
	return actionOption(func(a *action) { a.headroom = offsets })
}

// UsingPolicy says how [Admin.Recover] reconciles a divergence: [Append] or [Rebuild].
func UsingPolicy(policy Policy) ActionOption {
	return actionOption(func(a *action) { a.policy = policy })
}

// QuietFor sets how long [Admin.Promote] must see the source stand still. The default is 1 s where
// the writers can be shut out, and 10 s elsewhere. Make it longer than any producer's pauses.
func QuietFor(period time.Duration) ActionOption {
	return actionOption(func(a *action) { a.quiet = period })
}

// OnStep has [Mirror.Verify], or an action that changes state, tell what it is doing and how far that has come.
// Calls come often and one at a time, and must not block.
func OnStep(tell func(Step)) ActionOption {
	return actionOption(func(a *action) { a.OnStep = tell })
}

func newAction(mirror string, options []ActionOption) (action, error) {
	act := action{Order: control.Order{Mirror: mirror, Actor: defaultActor()}, policy: Halt}
	errs := validateName(mirror)
	for _, option := range options {
		if option == nil {
			return act, invalid("an option", "is nil")
		}
		option.applyTo(&act)
	}
	var err error
	if act.selected, err = pattern.Compile(act.Patterns); err != nil {
		errs = multierr.Append(errs, invalid("the topics", "have a bad pattern: %v", err))
	}
	if act.headroom < 0 || act.headroom > maxHeadroom || act.quiet < 0 {
		errs = multierr.Append(errs, invalid("the headroom", "must be from 0 to %d, and the quiet period not negative", maxHeadroom))
	}
	return act, multierr.Append(errs, checkPolicy("the policy", act.policy))
}

// maxHeadroom already takes 78 GB of markers a partition.
const maxHeadroom = 1_000_000_000

func checkPolicy(key string, policy Policy) error {
	if !slices.Contains([]Policy{Halt, Append, Rebuild}, policy) {
		return invalid(key, "is %q and must be halt, append or rebuild", policy)
	}
	return nil
}

func defaultActor() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	hostname, _ := os.Hostname()
	return name + "@" + hostname
}
