package command

import (
	"cmp"
	"context"
	"os/signal"
	"syscall"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
)

func stop(ctx context.Context, c *command) error {
	report, err := applyChange(ctx, c, (*mirror.Admin).Stop)
	return multierr.Append(err, c.printReport(report, nil, err))
}

func promote(ctx context.Context, c *command) error {
	report, err := cutOver(ctx, c, (*mirror.Admin).Promote)
	return multierr.Append(err, c.printReport(report, nil, err))
}

// oppositeError is an error of a reversal whose topics are stopped. A FAILED partition in it is the opposite mirror's.
type oppositeError struct{ error }

func (e oppositeError) Unwrap() error { return e.error }

func reverse(ctx context.Context, c *command) error {
	reversal, err := cutOver(ctx, c, (*mirror.Admin).Reverse)
	if err != nil && len(reversal.Promotion.Topics) > 0 && everyTopicStopped(reversal.Promotion) {
		err = oppositeError{err}
	}
	if err != nil || len(reversal.Promotion.Topics) == 0 {
		return multierr.Append(err, c.printReport(reversal.Promotion, nil, err))
	}
	err = c.printReport(reversal.Promotion, new(c.changesOf(reversal.Opposite)), nil)
	switch {
	case reversal.Opposite.Hosts == 0:
		c.notef("No host runs the opposite mirror, so nothing is copied back. Start one with --run --mirror %s, with %s.", c.mirror, c.oppositeFlags())
	case !c.dryRun:
		c.notef("Mirror %s now copies the topics in the other direction, from this cluster to the old source.", c.mirror)
	}
	return err
}

// cutOver calls Promote or Reverse. Both deny writes on the source, so an interruption must leave them time to undo that.
func cutOver[T any](ctx context.Context, c *command, method sourceMethod[T]) (none T, _ error) {
	if limit := cmp.Or(c.timeout, changeTimeout); c.quietPeriod >= limit {
		return none, usagef("--quiet-period must be shorter than --timeout, which is %v", limit)
	}
	bound, err := withSource(c, method)
	if err != nil {
		return none, err
	}
	// SIGHUP, as from a closed terminal, counts as an interruption too, unless nohup has it ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		var restore context.CancelFunc
		ctx, restore = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer restore()
	}
	defer context.AfterFunc(ctx, func() {
		c.notef("Interrupted: winding up. A second signal ends this at once, and may leave the source's writers shut out.")
	})()
	return applyChange(ctx, c, bound)
}
