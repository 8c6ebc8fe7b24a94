package command

import (
	"context"
	"strings"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
)

var changeColumns = []string{"MIRROR", "TOPIC", "FROM", "TO"}

type changeRow struct {
	mirror string
	Topic  string       `json:"topic"`
	From   mirror.State `json:"from"`
	To     mirror.State `json:"to"`
}

func (r changeRow) cells() []any { return []any{r.mirror, r.Topic, r.From, r.To} }

// heading begins the JSON object of each action that changes state. For an error that left no result, it is the whole object.
type heading struct {
	Mirror string `json:"mirror"`
	Action string `json:"action"`
	DryRun bool   `json:"dryRun"`
	// ErrorMessage is set if the action failed.
	ErrorMessage string `json:"errorMessage"`
}

func (c *command) heading(err error) heading {
	h := heading{Mirror: c.mirror, Action: c.action.name, DryRun: c.dryRun}
	if err != nil {
		h.ErrorMessage = err.Error()
	}
	return h
}

type changes struct {
	Hosts  int         `json:"hosts"`
	Topics []changeRow `json:"topics"`
}

func (c *command) changesOf(outcome mirror.Outcome) changes {
	rows := mapped(outcome.Topics, func(t mirror.TopicChange) changeRow { return changeRow{c.mirror, t.Topic, t.From, t.To} })
	return changes{Hosts: outcome.Hosts, Topics: rows}
}

func (c *command) actionOptions() []mirror.ActionOption {
	options := c.topics.options(mirror.Because(c.reason))
	if c.quietPeriod != 0 {
		options = append(options, mirror.QuietFor(c.quietPeriod))
	}
	if c.dryRun {
		options = append(options, mirror.DryRun())
	}
	if c.acceptLoss {
		options = append(options, mirror.AcceptLoss())
	}
	if c.headroom != nil {
		options = append(options, mirror.Headroom(*c.headroom))
	}
	if c.policy != "" {
		options = append(options, mirror.UsingPolicy(c.policy))
	}
	return options
}

// adminMethod is a method of Admin that changes state, such as Pause. sourceMethod is one that also takes the source, such as Promote.
type (
	adminMethod[T any]  func(*mirror.Admin, context.Context, string, ...mirror.ActionOption) (T, error)
	sourceMethod[T any] func(*mirror.Admin, context.Context, string, mirror.ClusterConfig, ...mirror.ActionOption) (T, error)
)

// withSource fills in the source of --mirror-config.
func withSource[T any](c *command, method sourceMethod[T]) (adminMethod[T], error) {
	_, source, err := c.newMirror()
	return func(admin *mirror.Admin, ctx context.Context, name string, options ...mirror.ActionOption) (T, error) {
		return method(admin, ctx, name, source, options...)
	}, err
}

// applyChange calls a method with the options of the flags, and shows what the method waits for.
func applyChange[T any](ctx context.Context, c *command, method adminMethod[T]) (T, error) {
	return withAdmin(ctx, c, changeTimeout, func(ctx context.Context, admin *mirror.Admin) (T, error) {
		bar := c.progress("reading the mirror's state")
		defer bar.finish()
		steps := bar.option()
		if c.policy != "" {
			steps = mirror.OnStep(func(s mirror.Step) { bar.step(whileRecovering(s.Name), s.Done, s.Total) })
		}
		return method(admin, ctx, c.mirror, append(c.actionOptions(), steps)...)
	})
}

// whileRecovering words a step of a recovery with a policy. Until a host has applied that, the step
// quotes the old failure, whose remedy is the very command that is running.
func whileRecovering(step string) string {
	if strings.Contains(step, mirror.ErrDiverged.Error()) || strings.Contains(step, mirror.ErrForeignWrite.Error()) {
		return "waiting for a host to apply the policy"
	}
	return step
}

func change(method adminMethod[mirror.Outcome]) func(context.Context, *command) error {
	return func(ctx context.Context, c *command) error { return c.printOutcome(applyChange(ctx, c, method)) }
}

func create(ctx context.Context, c *command) error {
	method, err := withSource(c, (*mirror.Admin).Create)
	if err != nil {
		return err
	}
	return change(method)(ctx, c)
}

// printOutcome prints what an action did, and returns the action's error with any of its own.
func (c *command) printOutcome(outcome mirror.Outcome, failed error) error {
	if failed != nil && len(outcome.Topics) == 0 {
		return failed
	}
	var err error
	switch done := c.changesOf(outcome); {
	case c.json:
		err = c.printJSON(struct {
			heading
			changes
		}{c.heading(failed), done})
	// A failed action gets no table, because the TO column would show states that were asked for and not reached.
	case failed == nil && len(done.Topics) > 0 && c.action.name != "delete":
		err = printRows(c.output, changeColumns, done.Topics)
	}
	if failed == nil {
		c.noteOutcome(outcome)
	}
	return multierr.Append(failed, err)
}

func (c *command) noteOutcome(outcome mirror.Outcome) {
	is := "is"
	if c.dryRun {
		is = "would be"
		c.notef("Dry run: nothing was changed.")
	}
	switch name := c.action.name; {
	case name == "create":
		c.notef("Mirror %s %s registered.", c.mirror, is)
	case name == "delete" && len(c.topics.expressions) > 0:
		topics := mapped(outcome.Topics, func(t mirror.TopicChange) string { return t.Topic })
		c.notef("Mirror %s %s without %s from now on. The records stay.", c.mirror, is, some(topics))
		return
	case name == "delete":
		c.notef("Mirror %s %s deleted. Its records, its history and the positions to fail back from stay.", c.mirror, is)
		if outcome.Hosts > 0 {
			c.notef("A host still runs it. End its hosts: one that starts again registers the mirror anew.")
		}
		return
	case name == "start" && len(c.topics.expressions) > 0 && (c.dryRun || outcome.Hosts == 0):
		c.notef("Topics that are new to the mirror are not listed: a host finds them on the source.")
	case name == "recover" && len(outcome.Topics) == 0:
		c.notef("No partition is FAILED.")
	case len(outcome.Topics) == 0:
		c.notef("Mirror %s has no topics.", c.mirror)
	}
	if outcome.Hosts == 0 {
		c.notef("No host runs mirror %s, so nothing is being copied. To start one: %s", c.mirror, c.runAHost(c.mirror))
	}
}
