package main

import (
	"context"
	"math"
	"runtime/debug"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// replayBytes bounds how much of a log the replay holds in memory.
const replayBytes = 2e9

// replayShare is how much of a log the replay sends. Its figures are scaled up for the rest.
func replayShare(storedBytes int64) float64 { return min(1, replayBytes/float64(storedBytes)) }

// copyByReplay makes all of the mirror's writes beforehand, and times only their sending.
func copyByReplay(ctx context.Context, t task) (sample, error) {
	// The default would let the heap grow to twice the scripts.
	debug.SetGCPercent(25)
	scripts, err := readScripts(ctx, t)
	if err != nil {
		return nil, err
	}
	p, err := newPlayer(ctx, t.Destination, scripts)
	if err != nil {
		return nil, err
	}
	defer p.close()
	debug.FreeOSMemory()
	if err := warmMemory(t); err != nil {
		return nil, err
	}
	watch, err := startStopwatch(t)
	if err != nil {
		return nil, err
	}
	playErr := p.play(ctx)
	s, err := watch.stop()
	// These would measure its preparation.
	delete(s, peakMiB)
	delete(s, fromStart)
	s = s.scaled(1 / replayShare(t.StoredBytes))
	if start := t.Trial.Log.Start; start > 0 && playErr == nil {
		playErr = trimTo(ctx, p.clients[0], start)
	}
	return s, multierr.Append(playErr, err)
}

func readScripts(ctx context.Context, t task) ([]script, error) {
	client, err := cluster.Dial(cluster.Source, []kgo.Opt{kgo.SeedBrokers(t.Source...)})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	logs, err := logsOf(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	w, scripts := t.Trial.Log, make([]script, len(logs))
	for i, log := range logs {
		var spans []route.Span
		offsets := lifecycle.Range{From: w.Start, To: int64(replayShare(t.StoredBytes) * float64(w.ends()/int64(w.Partitions)))}
		if err := align.Walk(ctx, align.Side{Client: client, Log: log}, offsets, func(span route.Span, _ int64) error {
			spans = append(spans, span)
			return nil
		}); err != nil {
			return nil, err
		}
		if scripts[i], err = scriptOf(spans, w); err != nil {
			return nil, err
		}
	}
	return scripts, nil
}

func scriptOf(spans []route.Span, w workload) (s script, _ error) {
	if w.Start > 0 {
		s = fillerScript(w.Start)
	}
	shaper := route.NewShaper(new(route.Shared))
	rules := route.Rules{MaxBatchBytes: 1 << 20, MergeBelow: pacing.UsualMergeBelow(int(w.Partitions))}
	if w.Holes > 0 {
		rules.Fill = &route.Fill{Below: w.ends(), Protected: math.MaxInt64, LastGapBefore: math.MaxInt64}
	}
	for at := (route.Cursor{Source: w.Start, Destination: w.Start}); len(spans) > 0; spans = route.Consume(spans, at.Source) {
		write, err := shaper.Next(spans, at, rules)
		if err != nil {
			return nil, err
		}
		if at = write.To; write.Route == route.Padding {
			s = append(s, slices.Repeat(script{marker}, int(write.Offsets()))...)
		} else {
			s = append(s, write.Batch)
		}
	}
	return s, nil
}
