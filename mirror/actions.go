package mirror

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/pattern"
)

// ActionOption shapes one call of an [Admin]. A call ignores those that do not concern it.
type ActionOption interface{ applyTo(*action) }

type actionOption func(*action)

func (o actionOption) applyTo(a *action) { o(a) }

type action struct {
	control.Order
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

// ProgressFunc is told what a long call is doing, and how far that step has come. A total of 0 is unknown.
// The step is a phrase for people, and may quote a cluster. Calls come often and one at a time, and must not block.
type ProgressFunc func(step string, done, total int64)

// OnProgress has an action that changes state tell what it is waiting for.
func OnProgress(report ProgressFunc) ActionOption {
	return actionOption(func(a *action) { a.Progress = report })
}

func (a *Admin) action(ctx context.Context, mirror string, options []ActionOption) (action, error) {
	act := action{Order: control.Order{Client: a.site.client, Mirror: mirror, Actor: defaultActor()}, policy: Halt}
	errs := validateName(mirror)
	for _, option := range options {
		if option == nil {
			return act, invalid("an option", "is nil")
		}
		option.applyTo(&act)
	}
	if _, err := pattern.Compile(act.Patterns); err != nil {
		errs = multierr.Append(errs, invalid("the topics", "have a bad pattern: %v", err))
	}
	if act.headroom < 0 || act.headroom > maxHeadroom || act.quiet < 0 {
		errs = multierr.Append(errs, invalid("the headroom", "must be from 0 to %d, and the quiet period not negative", maxHeadroom))
	}
	if errs = multierr.Append(errs, checkPolicy("the policy", act.policy)); errs != nil {
		return act, errs
	}
	var err error
	act.Ledger, err = a.site.ledger(ctx)
	return act, err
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

// Outcome is what an action did, or in a dry run would do.
type Outcome struct {
	Topics []TopicChange
	// Hosts counts the mirror's running hosts. With none, the change is stored and takes effect once one runs.
	Hosts int
}

// TopicChange is one topic's part of an [Outcome]. From is empty for a topic that is new to the mirror.
type TopicChange struct {
	Topic    string
	From, To State
}

func (a *Admin) do(ctx context.Context, mirror string, options []ActionOption, run func(action) (control.Outcome, error)) (Outcome, error) {
	act, err := a.action(ctx, mirror, options)
	if err != nil {
		return Outcome{}, err
	}
	done, err := run(act)
	outcome := Outcome{Hosts: done.Hosts}
	for _, move := range done.Moves {
		outcome.Topics = append(outcome.Topics, TopicChange(move))
	}
	return outcome, err
}

// Create registers a mirror, which [Mirror.Run] also does. Registering it again is no error.
func (a *Admin) Create(ctx context.Context, mirror string, source ClusterConfig, options ...ActionOption) (Outcome, error) {
	from, err := a.openSource(source)
	if err != nil {
		return Outcome{}, err
	}
	defer from.close()
	return a.do(ctx, mirror, options, func(act action) (control.Outcome, error) { return create(ctx, act.Order, from, a.site) })
}

func create(ctx context.Context, order control.Order, source, destination *site) (control.Outcome, error) {
	definition, err := register(ctx, order, source, destination)
	if err != nil {
		return control.Outcome{}, err
	}
	if id, err := source.clusterID(ctx); err != nil {
		return control.Outcome{}, fmt.Errorf("reaching the source: %w", err)
	} else if id != definition.SourceClusterID {
		return control.Outcome{}, fmt.Errorf("%w: mirror %s exists, from cluster %s and not %s: choose another name", ErrClusterChanged, order.Mirror, definition.SourceClusterID, id)
	}
	hosts, err := order.Book().Hosts.List(ctx)
	return control.Outcome{Hosts: ledger.Snapshot{Hosts: hosts}.LiveHosts(time.Now())}, err
}

// Start has stopped topics mirrored again, and with [OnTopics] also the source's other topics that match,
// whatever the hosts' patterns say. A stopped topic that has been written to since is a divergence.
// If a host is running, Start returns once each partition is aligned, with the failures of any that are not.
func (a *Admin) Start(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, options, func(act action) (control.Outcome, error) { return act.Start(ctx) })
}

// Pause returns once nothing more is copied or synced for the topics. They stay read-only, and no restart resumes them.
func (a *Admin) Pause(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, options, func(act action) (control.Outcome, error) { return act.Pause(ctx) })
}

// Resume undoes [Admin.Pause].
func (a *Admin) Resume(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, options, func(act action) (control.Outcome, error) { return act.Resume(ctx) })
}

// Recover retries FAILED partitions, and has a topic that the destination has lost copied again. A diverged
// partition needs [UsingPolicy]: without it Recover returns that [Failure] and changes nothing.
// If a host is running, Recover returns once the partitions are sound.
func (a *Admin) Recover(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, options, func(act action) (control.Outcome, error) { return act.Recover(ctx, act.policy) })
}

// Delete unregisters a mirror whose topics are all STOPPED. It leaves the data, the history, and the positions to fail back from.
func (a *Admin) Delete(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, options, func(act action) (control.Outcome, error) { return act.Delete(ctx) })
}

// History gives who changed what, when and why, oldest first. It outlives [Admin.Delete].
func (a *Admin) History(ctx context.Context, mirror string) ([]Transition, error) {
	act, err := a.action(ctx, mirror, nil)
	if err != nil {
		return nil, err
	}
	rows, err := act.Book().History.List(ctx)
	if err == nil && len(rows) == 0 {
		_, err = act.Ledger.Definition(ctx, mirror)
	}
	var history []lifecycle.Transition
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if !multierr.AppendInto(&err, rows[name].Err) {
			history = append(history, rows[name].Value)
		}
	}
	return history, err
}
