package main

import (
	"cmp"
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/clustermirror/clustermirror/mirror"
)

func stop(ctx context.Context, c *command) error {
	report, err := applyChange(ctx, c, func(ctx context.Context, admin *mirror.Admin, options []mirror.ActionOption) (mirror.FailoverReport, error) {
		return admin.Stop(ctx, c.mirror, options...)
	})
	return errors.Join(err, c.printReport(report, nil, err))
}

func promote(ctx context.Context, c *command) error {
	report, err := cutOver(ctx, c, (*mirror.Admin).Promote)
	return errors.Join(err, c.printReport(report, nil, err))
}

func reverse(ctx context.Context, c *command) error {
	reversal, err := cutOver(ctx, c, (*mirror.Admin).Reverse)
	if err != nil || len(reversal.Promotion.Topics) == 0 {
		return errors.Join(err, c.printReport(reversal.Promotion, nil, err))
	}
	err = c.printReport(reversal.Promotion, new(c.changesOf(reversal.Opposite)), nil)
	switch {
	case reversal.Opposite.Hosts == 0:
		c.notef("No host runs the opposite mirror, so nothing is copied back. Start one with --run --mirror %s, "+
			"with the old source as --bootstrap-server and this cluster in --mirror-config.", c.mirror)
	case !c.dryRun:
		c.notef("The opposite mirror %s is copying the topics back to the old source.", c.mirror)
	}
	return err
}

// cutOver calls Promote or Reverse, which shut the source's writers out and must get the chance to let them in again.
func cutOver[T any](ctx context.Context, c *command, method func(*mirror.Admin, context.Context, string, mirror.ClusterConfig, ...mirror.ActionOption) (T, error)) (none T, _ error) {
	if limit := cmp.Or(c.timeout, changeTimeout); c.quietPeriod >= limit {
		return none, usagef("--quiet-period must be shorter than --timeout, which is %v", limit)
	}
	_, source, err := c.newMirror()
	if err != nil {
		return none, err
	}
	// A lost terminal counts as an interruption, except under nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		var restore context.CancelFunc
		ctx, restore = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer restore()
	}
	defer context.AfterFunc(ctx, func() {
		c.notef("Interrupted: winding up. A second signal ends this at once, and may leave the source's writers shut out.")
	})()
	return applyChange(ctx, c, func(ctx context.Context, admin *mirror.Admin, options []mirror.ActionOption) (T, error) {
		return method(admin, ctx, c.mirror, source, options...)
	})
}
