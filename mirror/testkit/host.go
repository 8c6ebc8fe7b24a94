package testkit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// Host is a running mirror.
type Host struct {
	*mirror.Mirror
	t      T
	cancel context.CancelFunc
	ended  chan error
	ending sync.Once
}

// Start makes a mirror and runs it until [Host.End] or the end of the test. Unless the options say
// otherwise, it looks for new topics and commits every 100 ms. Start it again with the same name for a second host.
func Start(t T, name string, source, destination *Cluster, options ...mirror.Option) *Host {
	t.Helper()
	const often = 100 * time.Millisecond
	quick := []mirror.Option{mirror.WithMetadataRefreshInterval(often), mirror.WithGroupsRefreshInterval(often)}
	m, err := mirror.New(name, source.Config(), destination.Config(), slices.Concat(quick, options)...)
	if err != nil {
		t.Fatalf("testkit: making mirror %s: %v", name, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	h := &Host{Mirror: m, t: t, cancel: cancel, ended: make(chan error, 1)}
	go func() { h.ended <- m.Run(ctx) }()
	t.Cleanup(h.End)
	return h
}

// Sync returns once the destination has all records, commits and configs that the source has now. It is
// [mirror.Mirror.WaitSynced], and so fails the test if a partition is FAILED.
func (h *Host) Sync() {
	h.t.Helper()
	try(h.t, "waiting for mirror "+h.Name(), h.WaitSynced)
}

// End shuts the host down, as the end of a service would, and fails the test if Run has returned an error.
// It does not fail over: for that, call Stop on [Cluster.Admin].
func (h *Host) End() {
	h.t.Helper()
	h.ending.Do(func() {
		h.cancel()
		try(h.t, "running mirror "+h.Name(), func(ctx context.Context) error {
			select {
			case err := <-h.ended:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
}
