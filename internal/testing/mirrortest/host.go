package mirrortest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// Lease is the session timeout of a mirror under test. With a shorter one,
// hosts on a starved machine lose it faster than they can work.
const Lease = 6 * time.Second

// Options makes a mirror quick to react, and selects the topics whose names begin with its own.
func Options(name string) []mirror.Option {
	return []mirror.Option{
		mirror.WithTopics(regexp.QuoteMeta(name) + ".*"),
		mirror.WithSessionTimeout(Lease),
		// Each round of the syncs takes some 50 requests, so a shorter interval costs more than the waiting that it saves.
		mirror.WithMetadataRefreshInterval(time.Second),
	}
}

// Host is a mirror that runs in the test's process.
type Host struct {
	*mirror.Mirror

	t                   testing.TB
	source, destination *Site
	cancel              context.CancelFunc
	done                chan struct{}
	err                 error
}

// Start runs a mirror with [Options], then the given ones, until Stop or the test's end.
func Start(t testing.TB, name string, source, destination *Site, options ...mirror.Option) *Host {
	t.Helper()
	logger := mirror.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil)))
	m, err := mirror.New(name, source.Cluster(), destination.Cluster(), slices.Concat(Options(name), []mirror.Option{logger}, options)...)
	Must(t, "make the mirror", err)
	ctx, cancel := context.WithCancel(context.Background())
	h := &Host{Mirror: m, t: t, source: source, destination: destination, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(h.done)
		h.err = m.Run(ctx)
	}()
	t.Cleanup(h.Stop)
	return h
}

// Stop ends the host cleanly, and fails the test if Run returned an error. It may be called again.
func (h *Host) Stop() {
	h.t.Helper()
	h.cancel()
	if err := h.AwaitExit(); err != nil {
		h.t.Errorf("Run: %v", err)
	}
}

// AwaitExit waits for Run to return, and gives its error once.
func (h *Host) AwaitExit() (err error) {
	h.t.Helper()
	select {
	case <-h.done:
	case <-time.After(Patience):
		h.t.Fatalf("Run has not returned after %v", Patience)
	}
	err, h.err = h.err, nil
	return err
}

// Await waits until check accepts the mirror's status, and gives that status.
func (h *Host) Await(what string, check func(mirror.Status) error) (status mirror.Status) {
	h.t.Helper()
	Eventually(h.t, what, func() error {
		select {
		case <-h.done:
			h.t.Fatalf("Run returned %v during the wait for %s", h.err, what)
		default:
		}
		status = h.Status()
		return check(status)
	})
	return status
}

// AwaitPartition waits until a partition's status is as wanted, and gives it.
func (h *Host) AwaitPartition(topic string, partition int32, what string, wanted func(mirror.PartitionStatus) bool) (found mirror.PartitionStatus) {
	h.t.Helper()
	h.Await(fmt.Sprintf("%s-%d %s", topic, partition, what), func(status mirror.Status) (err error) {
		if found, err = PartitionOf(status, topic, partition); err == nil && !wanted(found) {
			err = fmt.Errorf("it is %s", summary(found))
		}
		return err
	})
	return found
}

// AwaitCaughtUp waits until the given partitions, or all, have no lag at the ends
// that the test itself reads on the source. Nothing may be writing to them.
func (h *Host) AwaitCaughtUp(topic string, partitions ...int32) {
	h.t.Helper()
	for i, end := range h.source.DecidedEnds(topic) {
		partition := int32(i)
		if len(partitions) > 0 && !slices.Contains(partitions, partition) {
			continue
		}
		status := h.AwaitPartition(topic, partition, fmt.Sprint("to catch up with offset ", end), func(p mirror.PartitionStatus) bool {
			lag, known := p.Lag()
			return p.State == mirror.Mirroring && known && lag == 0 && p.Position == end
		})
		// Markers can be acknowledged a moment before consumers see them.
		h.destination.AwaitEnd(topic, partition, status.Destination.Offset)
	}
}

// AwaitFailure waits until a partition is FAILED with that cause, and checks that
// the failure has a detail and a remedy, and that its lag is unknown.
func (h *Host) AwaitFailure(topic string, partition int32, cause mirror.Cause) mirror.Failure {
	h.t.Helper()
	status := h.AwaitPartition(topic, partition, fmt.Sprintf("to fail with %q", cause), func(p mirror.PartitionStatus) bool {
		return p.State == mirror.Failed && p.Failure != nil && errors.Is(p.Failure, cause)
	})
	_, known := status.Lag()
	if failure := status.Failure; known || failure.Topic != topic || failure.Detail == "" || failure.Remedy == "" {
		h.t.Fatalf("a failure needs its topic, a detail, a remedy and no lag: %s", summary(status))
	}
	return *status.Failure
}

// PartitionOf finds one partition in a status.
func PartitionOf(status mirror.Status, topic string, partition int32) (mirror.PartitionStatus, error) {
	for _, p := range status.Partitions {
		if p.Topic == topic && p.Partition == partition {
			return p, nil
		}
	}
	return mirror.PartitionStatus{}, fmt.Errorf("the status has no %s-%d (fault %q, syncs %+v)", topic, partition, status.Fault, status.Syncs)
}

func summary(p mirror.PartitionStatus) string {
	lag, known := p.Lag()
	return fmt.Sprintf("%s at %d of %d, lag %d (known: %t), held back by %q, fault %q, failure: %v",
		p.State, p.Position, p.Source.Offset, lag, known, p.HeldBackBy, p.Fault, p.Failure)
}
