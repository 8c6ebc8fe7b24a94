package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
)

const stateTopic, strandedTopic = "__clustermirror_state", "__clustermirror_stranded"

// leg is one direction of an episode's mirror, from its start to its failover.
type leg struct {
	*episode
	closers
	number              int
	source, destination *side
	// disaster says that it ends with a stop, and not with a promotion.
	disaster bool
	// last is how the leg before ended, or nil.
	last *outcome

	began   checker.Stamp
	admin   *mirror.Admin
	hosts   []*host
	traffic *traffic
	load    *load
	// policies has the operator's answer to a divergence, by topic.
	policies map[string]mirror.Policy
	seen     *observations
}

func (l *leg) String() string { return fmt.Sprintf("%s leg %d", l.names, l.number) }

func (l *leg) mirror() string { return string(l.names) }

// run injects at least that many faults, fails over, and judges the copy.
func (l *leg) run(ctx context.Context, share int) (_ *outcome, err error) {
	defer func() { err = multierr.Append(err, l.close()) }()
	l.log.Printf("%v: from %s to %s", l, l.source.name, l.destination.name)
	stopWatching, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.injectAll(ctx, share, false); err != nil {
		return nil, err
	}
	if err := l.settle(ctx); err != nil {
		return nil, err
	}
	end, err := l.failOver(ctx, min(faultsPerFailover, share/3))
	if err = multierr.Combine(err, stopWatching(), l.retireHosts(syscall.SIGTERM)); err != nil {
		return nil, err
	}
	return end, l.examine(ctx, end)
}

// open starts the applications, the hosts and those who watch them.
func (l *leg) open(ctx context.Context) (stopWatching func() error, err error) {
	l.began, l.seen, l.load = newID(), newObservations(), newLoad(l.names, l.source, &l.committed)
	l.policies = make(map[string]mirror.Policy)
	for _, r := range roles {
		// An exactly-once application needs a rebuild.
		if l.policies[l.topic(r)] = mirror.Append; r.key == atomicKey || l.random.IntN(4) == 0 {
			l.policies[l.topic(r)] = mirror.Rebuild
		}
	}
	if l.admin, err = mirror.NewAdmin(mirror.Cluster(l.destination.ClientOpts()...)); err != nil {
		return nil, err
	}
	l.onClose(l.admin.Close)
	switch {
	case l.last == nil:
		err = l.load.writeHistories(ctx, l.random)
	case l.number > 2 && !l.last.promoted:
		// This direction has been stopped before. After a promotion, Reverse has started it.
		err = await(ctx, "the mirror's start", func(ctx context.Context) error { _, err := l.admin.Start(ctx, l.mirror()); return err })
	}
	if err != nil {
		return nil, err
	}
	l.load.start(ctx, l.random)
	l.onClose(func() { l.load.cancel(); _ = l.load.running.Wait() })
	if err := l.startHosts(); err != nil {
		return nil, err
	}

	watching, cancel := context.WithCancel(ctx)
	var watchers errgroup.Group
	for _, watch := range []func(context.Context) error{l.watchClusters, l.watchStatus, l.operate} {
		watchers.Go(func() error { return watch(watching) })
	}
	stopWatching = sync.OnceValue(func() error { cancel(); return watchers.Wait() })
	l.onClose(func() { _ = stopWatching() })
	return stopWatching, nil
}

func (l *leg) startHosts() error {
	l.traffic = &traffic{brokers: l.destination.Addrs(), topics: l.topics(), writes: make(chan write)}
	for i := range hostCount {
		h := &host{proxy: proxy.New(), program: l.today, logPath: filepath.Join(l.dir, fmt.Sprintf("%s-leg-%d-host-%d.log", l.names, l.number, i+1))}
		l.onClose(h.proxy.Close)
		addr, err := h.proxy.Listen(slices.Concat(l.source.Addrs(), l.destination.Addrs()), l.traffic.observer(i))
		if err != nil {
			return err
		}
		if h.order = (hostOrder{Mirror: l.mirror(), Keys: l.keys(!l.outdated), Proxy: addr, Source: l.source.Addrs(), Destination: l.destination.Addrs()}); l.outdated {
			h.program = l.firstRelease
		}
		l.hosts, l.closers = append(l.hosts, h), append(l.closers, func() error { return h.retire(syscall.SIGKILL) })
		if err := h.start(); err != nil {
			return err
		}
	}
	return nil
}

func (l *leg) retireHosts(sig syscall.Signal) error {
	var ending errgroup.Group
	for _, h := range l.hosts {
		ending.Go(func() error { return h.retire(sig) })
	}
	return ending.Wait()
}

// settle waits until the mirror has got over the faults by itself, with the applications still running.
func (l *leg) settle(ctx context.Context) error {
	healed := time.Now()
	err := await(ctx, "the mirror to get over the faults", func(context.Context) error { return settled(l.seen.status(), len(l.partitions()), healed) })
	l.longestSettling = max(l.longestSettling, time.Since(healed))
	l.log.Printf("%v: settled after %.1f s", l, time.Since(healed).Seconds())
	return err
}

func settled(status mirror.Status, partitions int, since time.Time) error {
	for _, p := range status.Partitions {
		if p.State != mirror.Mirroring {
			return errors.New(p.String())
		}
	}
	groups := slices.IndexFunc(status.Syncs, func(s mirror.SyncStatus) bool { return s.Kind == mirror.SyncGroups })
	switch {
	case len(status.Partitions) != partitions:
		return fmt.Errorf("the status has %d partitions", len(status.Partitions))
	case !status.RecoveryPoint.At.After(since):
		return fmt.Errorf("the recovery points are %+v, and the partitions %v", status.Topics, status.Partitions)
	case groups < 0 || !status.Syncs[groups].InStepAt().After(since):
		return fmt.Errorf("the syncs are %+v", status.Syncs)
	case !status.Transactions.Whole:
		return fmt.Errorf("transactions are not whole: %s", status.Transactions.Reason)
	}
	return nil
}
