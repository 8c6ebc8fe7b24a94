package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/mirror"
)

const (
	mirrorName = "soak"
	hostCount  = 3
	// Only restartedHost is ever restarted. The others must live through the whole run, or a restart would hide their leaks.
	restartedHost = 2
	onlyBroker    = 1
	// shortestRound keeps the churn the same on a fast machine.
	shortestRound = 15 * time.Second
)

// soak is one run.
type soak struct {
	length   time.Duration
	dir      string
	progress io.Writer

	source, destination site
	hosts               [hostCount]hostProcess
	admin               *mirror.Admin
	// standing holds the topics that last, and are written to all the time.
	standing []*topic
	state    stateReader
	began    time.Time

	samples                      []sample
	hostRestarts, brokerRestarts int
	compared                     atomic.Int64
}

func (s *soak) run(ctx context.Context) (err error) {
	defer func() { err = multierr.Append(err, s.close()) }()
	if err := s.start(ctx); err != nil {
		return err
	}
	samples, err := os.Create(filepath.Join(s.dir, "samples.jsonl"))
	if err != nil {
		return err
	}
	defer multierr.AppendInvoke(&err, multierr.Close(samples))

	var load sync.WaitGroup
	defer load.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, t := range s.standing {
		load.Go(func() { s.source.keepWriting(ctx, t.name, t.kind, len(t.last)) })
	}
	for s.began = time.Now(); time.Since(s.began) < s.length; {
		number, next := len(s.samples), time.Now().Add(shortestRound)
		if err := s.round(ctx, number); err != nil {
			return fmt.Errorf("round %d: %w", number, err)
		}
		pause(ctx, time.Until(next))
		now, err := s.sample(ctx)
		if err != nil {
			return err
		}
		s.samples = append(s.samples, now)
		_, _ = fmt.Fprintf(s.progress, "round %d: %+v\n", number, now)
		if err := json.NewEncoder(samples).Encode(now); err != nil {
			return err
		}
	}
	return nil
}

func (s *soak) start(ctx context.Context) (err error) {
	var both errgroup.Group
	both.Go(func() error { return s.source.start(ctx) })
	both.Go(func() error { return s.destination.start(ctx) })
	if err := both.Wait(); err != nil {
		return err
	}
	for _, k := range []kind{plain, compacted, translated, atomicSet} {
		t := newTopic("standing", k, 3)
		if err := s.source.create(ctx, t); err != nil {
			return err
		}
		s.standing = append(s.standing, t)
	}
	if s.admin, err = mirror.NewAdmin(mirror.Cluster(s.destination.cluster.ClientOpts()...)); err != nil {
		return err
	}
	order := hostOrder{Source: s.source.cluster.Addrs(), Destination: s.destination.cluster.Addrs()}
	for i := range s.hosts {
		s.hosts[i] = hostProcess{order: order, files: filepath.Join(s.dir, fmt.Sprint("host", i))}
		if err := s.hosts[i].start(); err != nil {
			return err
		}
		// The first host alone takes on the syncs, so that a host which lives long does that work.
		if _, err := s.destination.stableEnds(ctx, s.standing[0].name, len(s.standing[0].last)); err != nil {
			return err
		}
	}
	return nil
}

// sample is called between rounds, when only the standing topics exist, so that all samples are alike.
func (s *soak) sample(ctx context.Context) (now sample, err error) {
	now.At = time.Since(s.began).Round(time.Second)
	// Each sample replaces the profiles, which leaves those from the end of each half.
	profiles := "middle"
	if now.At > s.length/2 {
		profiles = "end"
	}
	for i := range s.hosts {
		if now.Hosts[i], err = s.hosts[i].usage(ctx, profiles); err != nil {
			return now, err
		}
	}
	now.State, err = s.state.measure(ctx, &s.destination)
	return now, err
}

func (s *soak) close() (err error) {
	for i := range s.hosts {
		err = multierr.Append(err, s.hosts[i].kill())
	}
	if s.admin != nil {
		s.admin.Close()
	}
	return multierr.Combine(err, s.source.close(), s.destination.close())
}
