// Package sample estimates what padding a log will need, from a few small fetches.
package sample

import (
	"context"
	"sync"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/parallel"
	"github.com/clustermirror/clustermirror/internal/route"
)

const (
	strata     = 32
	fetchBytes = 32 << 10
)

// Holes estimates the offsets that compaction has emptied, in each log that spans
// more offsets than above. A log that cannot be read is left out.
func Holes(ctx context.Context, client cluster.Client, logs []cluster.Log, above int64) map[lifecycle.TopicPartition]int64 {
	starts, ends := client.Starts(ctx, logs...), client.HighWatermarks(ctx, logs...)
	estimates := make(map[lifecycle.TopicPartition]int64)
	var mu sync.Mutex
	_ = parallel.Each(logs, func(log cluster.Log) error {
		start, end := starts[log.TopicPartition], ends[log.TopicPartition]
		if start.Err != nil || end.Err != nil || end.Offset-start.Offset <= above {
			return nil
		}
		holes, err := estimate(ctx, client, log, lifecycle.Range{From: start.Offset, To: end.Offset})
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			estimates[log.TopicPartition] = holes
		}
		return err
	})
	return estimates
}

func estimate(ctx context.Context, client cluster.Client, log cluster.Log, extent lifecycle.Range) (holes int64, err error) {
	width := extent.Len()/strata + 1
	for from := extent.From; from < extent.To; from += width {
		fetched, err := client.Fetch(ctx, cluster.Want{Log: log, Offset: from, MaxBytes: fetchBytes}, cluster.ReadCommitted)
		if err != nil {
			return 0, err
		}
		spans, err := route.Scan(from, fetched)
		if err != nil {
			return 0, err
		}
		holes += holesIn(lifecycle.Range{From: from, To: min(from+width, extent.To)}, spans)
	}
	return holes, nil
}

// holesIn takes the spans at the start of a stratum to stand for all of it.
func holesIn(stratum lifecycle.Range, spans []route.Span) int64 {
	var seen, holes float64
	for _, span := range spans {
		offsets := float64(lifecycle.Range{From: span.From, To: min(span.To, stratum.To)}.Len())
		seen += offsets
		switch b := span.Batch; {
		case span.Kind == route.Hole:
			holes += offsets
		case span.Kind == route.Data && b.Magic() == 2:
			holes += offsets * (1 - float64(b.Count())/float64(b.LastOffset()-b.BaseOffset()+1))
		}
	}
	if seen == 0 {
		return 0
	}
	return int64(holes / seen * float64(stratum.Len()))
}
