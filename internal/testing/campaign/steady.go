package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/mirror"
)

const samplePeriod = 100 * time.Millisecond

// steadyRun is a mirror under busy producers, with no fault at all. It must raise no alarm.
type steadyRun struct {
	closers
	watcher
	from, to *side
	busy     busyLoad
	length   time.Duration
	// copied counts the records that a consumer found on the destination.
	copied int64
}

// runSteady prints its figures to out, and the mirror's log to progress.
func runSteady(ctx context.Context, length time.Duration, seed uint64, out, progress io.Writer) (err error) {
	r := &steadyRun{length: length, watcher: watcher{findings: newFindings(progress)}}
	defer func() { err = multierr.Append(err, r.close()) }()
	if err := r.start(ctx); err != nil {
		return err
	}
	before := r.mirror.Totals()
	if err := r.produce(ctx, seed); err != nil {
		return err
	}
	// The figures are worth printing even if the copy never caught up.
	err = r.compare(ctx)
	after := r.mirror.Totals()
	if attempts := after.CopyErrors - before.CopyErrors; attempts > 0 {
		r.add(faultsSeen, "%d attempts ended in a fault, which may have passed between two samples", attempts)
	}
	if !maps.Equal(after.SyncErrors, before.SyncErrors) {
		r.add(faultsSeen, "rounds of sync have failed: %v", after.SyncErrors)
	}
	return multierr.Append(err, r.report(out))
}

// start returns once every partition of the empty topic is being copied. Until then a new topic's leaders may still be refusing requests.
func (r *steadyRun) start(ctx context.Context) (err error) {
	sides, err := startSides(ctx, &r.closers, kafkatest.Options{})
	if err != nil {
		return err
	}
	r.from, r.to = sides[0], sides[1]
	r.source, r.destination = kadm.NewClient(r.from.client), kadm.NewClient(r.to.client)
	if _, err := r.source.CreateTopic(ctx, steadyPartitions, 1, nil, steadyTopic); err != nil {
		return fmt.Errorf("create topic %s: %w", steadyTopic, err)
	}
	r.mirror, err = mirror.New("steady", mirror.Cluster(r.from.ClientOpts()...), mirror.Cluster(r.to.ClientOpts()...),
		mirror.WithLogger(slog.New(slog.NewTextHandler(r.findings, nil))))
	if err != nil {
		return err
	}
	running, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- r.mirror.Run(running) }()
	r.closers = append(r.closers, func() error { cancel(); return <-ended })
	return await(ctx, "the mirror to start", func(context.Context) error {
		syncs := r.mirror.Status().Syncs
		if slices.ContainsFunc(syncs, func(s mirror.SyncStatus) bool { return !s.LastSuccess.After(s.LastErrorAt) }) {
			return fmt.Errorf("its syncs are %+v", syncs)
		}
		return r.caughtUp(nil)
	})
}

// caughtUp takes nil for the ends of an empty topic.
func (r *steadyRun) caughtUp(ends checker.Ends) error {
	status := r.mirror.Status()
	behind := slices.ContainsFunc(status.Partitions, func(p mirror.PartitionStatus) bool {
		lag, known := p.Lag()
		return !known || lag > 0 || p.Fault != "" || p.Position != ends[checker.Partition{Topic: p.Topic, Number: p.Partition}]
	})
	if behind || len(status.Partitions) != steadyPartitions || status.Fault != "" {
		return fmt.Errorf("its partitions are %v, and its fault is %q", status.Partitions, status.Fault)
	}
	return nil
}

func (r *steadyRun) produce(ctx context.Context, seed uint64) error {
	until := time.Now().Add(r.length)
	ctx, cancel := context.WithDeadline(ctx, until.Add(patience))
	defer cancel()
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return r.busy.run(ctx, r.from.ClientOpts(), seed, until) })
	both.Go(func() error {
		for ; time.Now().Before(until); pause(ctx, samplePeriod) {
			if err := r.sample(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return both.Wait()
}

// compare waits for the copy, and then reads both clusters. The destination is read uncommitted, so that an aborted record would show.
func (r *steadyRun) compare(ctx context.Context) error {
	var ends checker.Ends
	if err := await(ctx, "the copy to catch up", func(ctx context.Context) (err error) {
		var copyEnds checker.Ends
		if ends, err = checker.ListEnds(ctx, r.from.client, []string{steadyTopic}); err != nil {
			return err
		}
		// With no lag no transaction is open, so the ends are final.
		if err := multierr.Append(r.sample(ctx), r.caughtUp(ends)); err != nil {
			return err
		}
		if copyEnds, err = checker.ListEnds(ctx, r.to.client, []string{steadyTopic}); err == nil && !maps.Equal(ends, copyEnds) {
			err = fmt.Errorf("the source ends at %v and the destination at %v", ends, copyEnds)
		}
		return err
	}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience+r.length)
	defer cancel()
	originals, err := checker.Digests(ctx, r.from.ClientOpts(), kgo.ReadCommitted(), steadyTopic, ends)
	if err != nil {
		return fmt.Errorf("reading the source: %w", err)
	}
	copies, err := checker.Digests(ctx, r.to.ClientOpts(), kgo.ReadUncommitted(), steadyTopic, ends)
	if err != nil {
		return fmt.Errorf("reading the destination: %w", err)
	}
	for p, original := range originals {
		if r.copied += copies[p].Records; copies[p] != original {
			r.add(differing, "partition %d has %d records on the source and %d on the destination, with other digests", p.Number, original.Records, copies[p].Records)
		}
	}
	if committed := r.busy.committed.Load(); r.copied != committed {
		return fmt.Errorf("the producers committed %d records, and the destination has %d", committed, r.copied)
	}
	return nil
}

// report returns an error for each kind of finding.
func (r *steadyRun) report(out io.Writer) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var text strings.Builder
	row := func(what string, figure any) { fmt.Fprintf(&text, "| %s | %v |\n", what, figure) }
	text.WriteString("| Steady run | |\n|---|--:|\n")
	row("Length", r.length)
	row("Committed records", r.busy.committed.Load())
	row("Records on the destination", r.copied)
	row("Aborted records", r.busy.aborted.Load())
	row("Transactions", r.busy.transactions.Load())
	row("Samples of the status", r.samples)
	if slices.Sort(r.lags); len(r.lags) > 0 {
		row("A partition's lag in offsets: median, 99th percentile, highest", fmt.Sprintf("%d, %d, %d", r.lags[len(r.lags)/2], r.lags[len(r.lags)*99/100], r.lags[len(r.lags)-1]))
	}
	row("Lags that were unknown", r.unknown)
	row("Log lines at warning level", r.warnings)
	for _, kind := range findingKinds {
		if row(kind, r.counts[kind]); r.counts[kind] > 0 {
			err = multierr.Append(err, fmt.Errorf("%s: %d, the first being: %s", kind, r.counts[kind], r.first[kind]))
		}
	}
	_, writeErr := io.WriteString(out, text.String())
	return multierr.Append(err, writeErr)
}
