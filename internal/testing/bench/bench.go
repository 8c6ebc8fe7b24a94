package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// bench is the clusters, the programs and the MirrorMaker 2 that all runs share.
type bench struct {
	plan
	// dir holds the key store, the commands and their settings.
	dir, keyStore, certificate string
	commands                   map[copier]string

	source, destination site
	// layout is the destination's.
	layout      layout
	mirrorMaker *connectWorker
}

// newBench builds the commands first, so that no compiler runs between two copies. The caller must close it.
func newBench(ctx context.Context, p plan) (b *bench, err error) {
	b = &bench{plan: p, commands: make(map[copier]string)}
	if b.dir, err = os.MkdirTemp("", "bench-"); err != nil {
		return nil, err
	}
	b.keyStore = filepath.Join(b.dir, "broker.pem")
	b.certificate, err = writeKeyStore(b.keyStore)
	for _, t := range p.trials {
		for _, e := range t.entrants {
			if c := e.Copier; err == nil && (c == byCommand || c == byRelease) && b.commands[c] == "" {
				b.commands[c], err = buildCommand(ctx, c, b.dir)
			}
		}
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// prepare starts what a trial needs and is not running yet.
func (b *bench) prepare(ctx context.Context, t trial) (err error) {
	wanted := layout{t.Replicas, t.ReplicationTime}
	if b.layout == wanted && !t.Fresh {
		return nil
	}
	b.stopClusters()
	log.Printf("starting a source of 1 broker and a destination of %d", t.Replicas)
	if b.source, err = startSite(ctx, layout{brokers: 1}, b.keyStore); err == nil {
		b.destination, err = startSite(ctx, wanted, b.keyStore)
	}
	b.layout = wanted
	return err
}

func (b *bench) stopClusters() {
	b.mirrorMaker.close()
	b.source.close()
	b.destination.close()
	b.mirrorMaker, b.source, b.destination, b.layout = nil, site{}, site{}, layout{}
}

func (b *bench) close() {
	b.stopClusters()
	if err := os.RemoveAll(b.dir); err != nil {
		log.Print(err)
	}
}

func (b *bench) measure(ctx context.Context, t trial) (r result, err error) {
	r = result{trial: t, samples: make(map[entrant][]sample)}
	var original digest
	if !t.Fresh {
		if err := b.warmUp(ctx, *t.warmUp); err != nil {
			return r, fmt.Errorf("warming up: %w", err)
		}
		if r.volume, original, err = b.load(ctx, t); err != nil {
			return r, err
		}
	}
	run := func(next task) (_ sample, err error) {
		if t.Fresh {
			if r.volume, original, err = b.load(ctx, t); err != nil {
				return nil, err
			}
		}
		next.Trial, next.StoredBytes = t, r.volume.storedBytes
		return b.copyOnce(ctx, next, original)
	}
	order := slices.Clone(t.entrants)
	for round := 1; round <= b.runs; round++ {
		for _, e := range order {
			if e.Once && round > 1 {
				continue
			}
			s, err := run(task{Entrant: e})
			if err != nil {
				return r, fmt.Errorf("%s: %w", e.Name, err)
			}
			log.Printf("%s: round %d, %s: %.2f s, %.2f s of CPU", t.Name, round, e.Name, s[seconds], s[cpuSeconds])
			if e.Stall > 0 {
				s = sample{peakMiB: s[peakMiB]}
			}
			r.samples[e] = append(r.samples[e], s)
		}
		// The brokers go on getting faster, so no entrant may always be first.
		slices.Reverse(order)
	}
	if e, found := t.profiled(); found && b.profile != "" {
		if _, err := run(task{Entrant: e, Profile: b.profile + "-" + t.Name + ".prof"}); err != nil {
			return r, fmt.Errorf("profiling: %w", err)
		}
	}
	return r, b.source.deleteTopic(ctx, topic)
}

// warmUp runs a round that is not counted, for the sake of the Java compilers.
func (b *bench) warmUp(ctx context.Context, t trial) error {
	v, original, err := b.load(ctx, t)
	if err != nil {
		return err
	}
	for _, e := range t.entrants {
		// A stall warms nothing, and the others take minutes.
		if e.Stall > 0 || e.Times > 0 {
			continue
		}
		if _, err := b.copyOnce(ctx, task{Trial: t, Entrant: e, StoredBytes: v.storedBytes}, original); err != nil {
			return fmt.Errorf("%s: %w", e.Name, err)
		}
	}
	return b.source.deleteTopic(ctx, topic)
}

// load readies the clusters and the source's log. A fresh source is read only after the copy, since that would warm it.
func (b *bench) load(ctx context.Context, t trial) (v volume, d digest, err error) {
	if err := b.prepare(ctx, t); err != nil || t.Live {
		return v, d, err
	}
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	log.Printf("%s: preloading %d records", t.Name, t.Log.Records)
	if v, err = preload(ctx, b.source, t.Log); err == nil && !t.Fresh {
		d, err = digestOf(ctx, b.source)
	}
	if err != nil {
		return v, d, fmt.Errorf("preloading: %w", err)
	}
	return v, d, nil
}

// copyOnce starts from an empty destination, and leaves one.
func (b *bench) copyOnce(ctx context.Context, t task, original digest) (s sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	if err := b.createTopics(ctx, t); err != nil {
		return nil, err
	}
	t.Source, t.Destination = b.source.kafka.Addrs(), b.destination.kafka.Addrs()
	switch {
	case t.Trial.TLS:
		t.Source, t.Destination, t.Certificate = b.source.kafka.ListenerAddrs(tlsListener), b.destination.kafka.ListenerAddrs(tlsListener), b.certificate
	case t.Trial.SlowAnswers:
		t.Destination = b.destination.kafka.ListenerAddrs(slowListener)
	}
	t.Brokers = append(b.source.processes(), b.destination.processes()...)
	if s, err = b.dispatch(ctx, t); err != nil {
		return nil, err
	}
	if t.Trial.Live || t.Trial.Fresh {
		if original, err = digestOf(ctx, b.source); err != nil {
			return nil, err
		}
		defer func() { err = multierr.Append(err, b.source.deleteTopic(ctx, topic)) }()
	}
	if err := b.verify(ctx, t, original); err != nil {
		return nil, fmt.Errorf("verifying the copy: %w", err)
	}
	if !t.Trial.Live {
		s[speed] = float64(t.Trial.Log.Records+t.Trial.Log.Start) / s[seconds]
	}
	return s, multierr.Append(b.destination.deleteTopic(ctx, topic), b.destination.deleteTopic(ctx, coordinator.DefaultTopic))
}

func (b *bench) verify(ctx context.Context, t task, original digest) error {
	// Reading a copy takes longer than making it, so the other copiers show only in the warm-up that they are right.
	if warmingUp := t.Trial.warmUp == nil; t.partial() || !t.Entrant.isOurs() && !warmingUp && !t.Trial.Fresh {
		return nil
	}
	copied, err := digestOf(ctx, b.destination)
	if err != nil {
		return err
	}
	return original.check(copied, !t.Trial.Translated && !t.Trial.Packed)
}

// createTopics keeps the brokers' work on new logs out of every copier's time. Idle topics stay from run to run.
func (b *bench) createTopics(ctx context.Context, t task) error {
	for _, s := range []site{b.source, b.destination} {
		if err := s.createTopic(ctx, topic, t.Trial.Log.Partitions, t.Trial.Log.configs()); err != nil {
			return err
		}
		for name, partitions := range idleTopics(t.Entrant.Idle) {
			if err := s.createTopic(ctx, name, partitions, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// dispatch has the task's copier do it, with whatever runs beside it.
func (b *bench) dispatch(ctx context.Context, t task) (_ sample, err error) {
	switch {
	case t.Entrant.Copier == byMirrorMaker:
		if b.mirrorMaker == nil {
			if b.mirrorMaker, err = startConnectWorker(ctx, b.destination.kafka.Addrs()); err != nil {
				return nil, err
			}
		}
		return b.mirrorMaker.copy(ctx, t, b.destination.client)
	case t.Entrant.Linked:
		link, err := proxy.StartDelayLine(t.Source[0], t.Entrant.RoundTrip)
		if err != nil {
			return nil, err
		}
		defer link.Close()
		if t.Link = link.Addr(); t.Trial.Overlapping {
			return b.measureOverlapping(ctx, t)
		}
	case t.Entrant.Watched:
		return b.copyWatched(ctx, t)
	case t.Trial.Overlapping:
		return b.measureOverlapping(ctx, t)
	case t.Entrant.Times > 0:
		return b.measureState(ctx, t)
	case t.Trial.Packed || t.Trial.Log.Holes > 0:
		return b.copyHistory(ctx, t)
	case t.Trial.Live:
		return b.copyLive(ctx, t)
	}
	return spawn(ctx, t)
}

func (b *bench) copyLive(ctx context.Context, t task) (sample, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	copied := make(chan sample, 1)
	go func() {
		s, err := spawn(ctx, t)
		if copied <- s; err != nil {
			fail(err)
		}
	}()
	delays, err := measureDelay(ctx, b.source, b.destination, t.Trial.Log)
	if err != nil {
		fail(err)
	}
	s := <-copied
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	maps.Copy(s, delays)
	return s, nil
}
