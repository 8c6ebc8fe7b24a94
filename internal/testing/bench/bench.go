package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// bench is the clusters and the MirrorMaker 2 that all runs share.
type bench struct {
	plan
	source, destination site
	mirrorMaker         *connectWorker
}

// prepare starts what a trial needs and is not running yet.
func (b *bench) prepare(ctx context.Context, t trial) (err error) {
	if b.destination.kafka != nil && len(b.destination.kafka.BrokerIDs()) != int(t.Replicas) {
		b.close()
	}
	if b.source.kafka != nil {
		return nil
	}
	log.Printf("starting a source of 1 broker and a destination of %d", t.Replicas)
	if b.source, err = startSite(ctx, 1); err == nil {
		b.destination, err = startSite(ctx, t.Replicas)
	}
	return err
}

func (b *bench) close() {
	b.mirrorMaker.close()
	b.source.close()
	b.destination.close()
	*b = bench{plan: b.plan}
}

func (b *bench) measure(ctx context.Context, t trial) (r result, err error) {
	r = result{trial: t, samples: make(map[entrant][]sample)}
	if err := b.prepare(ctx, t); err != nil {
		return r, err
	}
	var original digest
	if !t.Live {
		if r.volume, original, err = b.load(ctx, t); err != nil {
			return r, fmt.Errorf("preloading: %w", err)
		}
	}
	// Round 0 is not counted: it warms up the Java compilers and the page cache.
	order := slices.Clone(t.entrants)
	for round := range b.runs + 1 {
		// The brokers go on getting faster, so no entrant may always be first.
		slices.Reverse(order)
		for _, e := range order {
			// A stall is watched once, and only for its memory. A run of minutes is made once too.
			if (e.Stall > 0 || e.Times > 0) && round != 1 {
				continue
			}
			s, err := b.copyOnce(ctx, task{Trial: t, Entrant: e, StoredBytes: r.volume.storedBytes}, original)
			if err != nil {
				return r, fmt.Errorf("%s: %w", e.Name, err)
			}
			log.Printf("%s: round %d, %s: %.2f s, %.2f s of CPU", t.Name, round, e.Name, s[seconds], s[cpuSeconds])
			if e.Stall > 0 {
				s = sample{peakMiB: s[peakMiB]}
			}
			if round > 0 {
				r.samples[e] = append(r.samples[e], s)
			}
		}
	}
	if err := b.profileMirror(ctx, t, original); err != nil {
		return r, fmt.Errorf("profiling: %w", err)
	}
	return r, b.source.deleteTopic(ctx, topic)
}

func (b *bench) load(ctx context.Context, t trial) (v volume, d digest, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	log.Printf("%s: preloading %d records", t.Name, t.Log.Records)
	if v, err = preload(ctx, b.source, t.Log); err == nil {
		d, err = digestOf(ctx, b.source)
	}
	return v, d, err
}

// profileMirror profiles the trial's last entrant that is a mirror at work.
func (b *bench) profileMirror(ctx context.Context, t trial, original digest) error {
	profiled := task{Trial: t, Profile: b.profile + "-" + t.Name + ".prof"}
	for _, e := range t.entrants {
		if e.Copier == byMirror && e.Stall == 0 && !e.Padded && e.Times == 0 {
			profiled.Entrant = e
		}
	}
	if b.profile == "" || profiled.Entrant.Copier == "" {
		return nil
	}
	_, err := b.copyOnce(ctx, profiled, original)
	return err
}

// copyOnce starts from an empty destination, and leaves one.
func (b *bench) copyOnce(ctx context.Context, t task, original digest) (s sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	if err := b.createTopics(ctx, t); err != nil {
		return nil, err
	}
	t.Source, t.Destination = b.source.kafka.Addrs(), b.destination.kafka.Addrs()
	t.Brokers = append(b.source.processes(), b.destination.processes()...)
	if s, err = b.dispatch(ctx, t); err != nil {
		return nil, err
	}
	if t.Trial.Live {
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
	if t.partial() {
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
			if b.mirrorMaker, err = startConnectWorker(ctx, t.Destination); err != nil {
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
	case t.Entrant.AnswerTime > 0:
		link, err := proxy.StartDelayLine(t.Destination[0], t.Entrant.AnswerTime)
		if err != nil {
			return nil, err
		}
		defer link.Close()
		t.DestinationLink = link.Addr()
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
