package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

const (
	// patience bounds each wait for something that must come to pass.
	patience = 2 * time.Minute
	// tick is the unit of the campaign's short waits.
	tick = 100 * time.Millisecond
)

var clusterOptions = kafkatest.Options{Brokers: brokerCount, Properties: map[string]string{
	"min.insync.replicas":           "2",
	"transaction.state.log.min.isr": "2",
	"broker.session.timeout.ms":     fmt.Sprint(lease.Milliseconds()),
	"replica.lag.time.max.ms":       fmt.Sprint(lease.Milliseconds()),
	"producer.id.expiration.ms":     "600000",
	// Without this a broker that has had a fault would lead nothing, and its next would hit no write.
	"auto.leader.rebalance.enable":            "true",
	"leader.imbalance.check.interval.seconds": "5",
	// A quota bites sooner, and an episode's data goes with its topics.
	"quota.window.num":            "3",
	"log.segment.delete.delay.ms": "1000",
	"offsets.topic.segment.bytes": "1048576",
}}

// closers run in reverse.
type closers []func() error

func (c *closers) onClose(closer func()) {
	*c = append(*c, func() error { closer(); return nil })
}

func (c *closers) close() (err error) {
	for _, closer := range slices.Backward(*c) {
		err = multierr.Append(err, closer())
	}
	*c = nil
	return err
}

// startSides starts the two clusters, and leaves their closing to c.
func startSides(ctx context.Context, c *closers, options kafkatest.Options) ([2]*side, error) {
	sides := [2]*side{{name: "east"}, {name: "west"}}
	var starts errgroup.Group
	for _, s := range sides {
		*c = append(*c, s.close)
		starts.Go(func() error { return s.start(ctx, options) })
	}
	return sides, starts.Wait()
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// await repeats a check until it passes.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; pause(ctx, 2*tick) {
		attempt, cancel := context.WithTimeout(ctx, patience/4)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}
