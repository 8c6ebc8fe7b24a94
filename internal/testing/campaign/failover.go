package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/mirror"
)

// headroom is what half of the stops leave. It covers what a disaster strands in all but the busiest topic.
const headroom = 3000

// outcome is how a leg ended.
type outcome struct {
	promoted bool
	headroom int64
	report   mirror.FailoverReport

	// The rest is what examine has read afterwards.
	source, destination clusterState
	// left has the records that stayed on the source, and beyond counts its offsets past the report's position.
	left   checker.Logs
	beyond map[checker.Partition]int64
}

// failOver moves the applications off the source while that many faults strike. It returns once those are healed.
func (l *leg) failOver(ctx context.Context, faults int) (_ *outcome, err error) {
	end := &outcome{promoted: !l.disaster}
	if l.disaster && l.random.IntN(2) == 0 {
		end.headroom = headroom
	}
	hostsDie, warning := l.random.IntN(4) == 0, span{0, lease / 2}.draw(l.random)
	if end.promoted {
		if err := l.load.finish(ctx); err != nil {
			return nil, err
		}
	}
	// The first episode has one of each, so that a short run does too.
	if behind := l.disaster && (l.first && l.number == 1 || !l.first && l.random.IntN(2) == 0); behind {
		if err := l.fallBehind(ctx); err != nil {
			return nil, err
		}
		defer func() { err = multierr.Append(err, l.source.setQuota(ctx, "consumer_byte_rate", 0)) }()
	}
	both, during := errgroup.WithContext(ctx)
	both.Go(func() error { return l.injectAll(during, faults, true) })
	both.Go(func() error {
		if end.promoted {
			return l.promote(during, end)
		}
		pause(during, warning)
		return l.stop(during, end, hostsDie)
	})
	return end, both.Wait()
}

// fallBehind lets a disaster meet a copy with a backlog, in which a report has the most to get wrong.
func (l *leg) fallBehind(ctx context.Context) error {
	l.log.Printf("%v: a quota holds the copy back", l)
	l.verdict.Count(countBehind, 1)
	err := l.source.setQuota(ctx, "consumer_byte_rate", 40_000)
	pause(ctx, 2*lease)
	return err
}

func (l *leg) promote(ctx context.Context, end *outcome) error {
	l.log.Printf("%v: promoting", l)
	return l.insist(ctx, "the promotion", func(ctx context.Context) error {
		reversal, err := l.admin.Reverse(ctx, l.mirror(), mirror.Cluster(l.source.ClientOpts()...), mirror.QuietFor(time.Second))
		end.report = reversal.Promotion
		return err
	})
}

// stop cuts the source off from the hosts for good. Its applications go on for a moment, so they leave records behind.
func (l *leg) stop(ctx context.Context, end *outcome, hostsDie bool) (err error) {
	l.log.Printf("%v: disaster (the hosts die too: %t, headroom: %d)", l, hostsDie, end.headroom)
	l.refuse(goesTo(l.source))
	if hostsDie {
		l.verdict.Count(countHostsDied, 1)
		err = l.retireHosts(syscall.SIGKILL)
	}
	var finishing errgroup.Group
	finishing.Go(func() error { return l.load.finish(ctx) })
	return multierr.Combine(err, l.insist(ctx, "the stop", func(ctx context.Context) (err error) {
		end.report, err = l.admin.Stop(ctx, l.mirror(), mirror.Headroom(end.headroom))
		return err
	}), finishing.Wait())
}

// insist runs a failover again until it succeeds, as the manual says to.
func (l *leg) insist(ctx context.Context, what string, action func(context.Context) error) error {
	var fatal error
	err := await(ctx, what, func(ctx context.Context) error {
		err := action(ctx)
		if errors.Is(err, mirror.ErrLateWrite) || errors.Is(err, mirror.ErrRecordsMissing) {
			fatal = fmt.Errorf("%s: %w", what, err)
			return nil
		}
		if err != nil {
			l.verdict.Count(countReruns, 1)
			l.log.Printf("%v: %s must be run again: %v", l, what, err)
		}
		return err
	})
	l.log.Printf("%v: %s has ended", l, what)
	return multierr.Append(fatal, err)
}
