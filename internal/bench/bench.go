package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/compare"
)

// bench is the two brokers that all runs share.
type bench struct{ source, destination site }

func startBench(ctx context.Context) (b bench, err error) {
	log.Print("starting two brokers")
	if b.source, err = startSite(ctx); err != nil {
		return b, err
	}
	if b.destination, err = startSite(ctx); err != nil {
		b.source.close()
	}
	return b, err
}

func (b bench) close() {
	b.source.close()
	b.destination.close()
}

func (b bench) measure(ctx context.Context, w workload, p plan) (r result, err error) {
	log.Printf("%s: preloading %d records", w.Name, w.Records)
	r = result{workload: w, samples: make(map[copier][]sample)}
	if r.volume, err = preload(ctx, b.source, w); err != nil {
		return r, fmt.Errorf("preloading: %w", err)
	}
	// Round 0 is not counted: it warms up the brokers' compilers and the page cache.
	for round := range p.runs + 1 {
		for _, c := range []copier{byMirror, byLoop} {
			s, err := b.copyOnce(ctx, task{Copier: c, Workload: w}, p)
			if err != nil {
				return r, fmt.Errorf("the %s: %w", c, err)
			}
			label := "warm-up"
			if round > 0 {
				label, r.samples[c] = fmt.Sprint("run ", round), append(r.samples[c], s)
			}
			log.Printf("%s: %s of the %s: %.2f s, %.2f s of CPU, verified", w.Name, label, c, s.Wall.Seconds(), s.CPU.Seconds())
		}
	}
	if p.profile != "" {
		path := p.profile + "-" + w.Name + ".prof"
		if _, err := b.copyOnce(ctx, task{Copier: byMirror, Workload: w, Profile: path}, p); err != nil {
			return r, fmt.Errorf("profiling: %w", err)
		}
		log.Printf("%s: wrote %s", w.Name, path)
	}
	return r, b.source.deleteTopic(ctx, w.Name)
}

// copyOnce starts from an empty destination, and leaves one.
func (b bench) copyOnce(ctx context.Context, t task, p plan) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	if t.Copier == byLoop {
		if err := b.destination.createTopic(ctx, t.Workload); err != nil {
			return sample{}, err
		}
	}
	t.Source, t.Destination = b.source.kafka.Addrs(), b.destination.kafka.Addrs()
	s, err := spawn(ctx, t)
	if err != nil {
		return s, err
	}
	if err := b.verify(ctx, t.Workload); err != nil {
		return s, fmt.Errorf("verifying the copy: %w", err)
	}
	return s, errors.Join(b.destination.deleteTopic(ctx, t.Workload.Name), b.destination.deleteTopic(ctx, coordinator.DefaultTopic))
}

// verify expects identical offsets of both copiers, since no workload has gaps.
func (b bench) verify(ctx context.Context, w workload) error {
	// The site's own client has cached that the last copy was deleted.
	fresh, err := cluster.Dial(b.destination.kafka.ClientOpts())
	if err != nil {
		return err
	}
	defer fresh.Close()
	originals := compare.Source(b.source.client, b.source.kafka.ClientOpts()).Survey(ctx, w.Name)
	copies := compare.Destination(fresh, b.destination.kafka.ClientOpts()).Survey(ctx, w.Name)
	var equal int64
	for partition := range w.Partitions {
		tp := lifecycle.TopicPartition{Topic: w.Name, Partition: partition}
		source, sourceErr := originals.Side(tp)
		destination, destinationErr := copies.Side(tp)
		if err := errors.Join(sourceErr, destinationErr); err != nil {
			return err
		}
		found, err := compare.Job{Source: source, Destination: destination}.Run(ctx)
		if err != nil {
			return err
		}
		if d := found.Difference; d != nil {
			return fmt.Errorf("%v at offset %d: %s", tp, d.SourceOffset, d.Detail)
		}
		equal += found.Compared
	}
	if equal != w.Records {
		return fmt.Errorf("it has %d of %d records", equal, w.Records)
	}
	return nil
}
