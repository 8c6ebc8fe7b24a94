package check

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// liveWatch is how long the check watches a log grow.
const liveWatch = 2 * time.Second

// watchTransactions measures how many gaps a second the logs with transactions gain, each of which costs padding a round trip.
func (c *check) watchTransactions(ctx context.Context, forecasts [][]forecast) {
	var watched []*forecast
	for i, t := range c.Topics {
		for n := range forecasts[i] {
			o := &forecasts[i][n]
			if seen := o.gaps.Transactional > 0 || c.before.Stored(t.partition(o.partition)).Value.Transactional; seen && o.err == nil && !t.Translated {
				watched = append(watched, o)
			}
		}
	}
	if len(watched) == 0 {
		return
	}
	client, logs := c.Source.Client, lists.Map(watched, func(o *forecast) cluster.Log { return o.log })
	began, before := time.Now(), client.StableEnds(ctx, logs...)
	retry.Wait(ctx, liveWatch, nil)
	took, after := time.Since(began), client.StableEnds(ctx, logs...)
	// A log that cannot be sampled now keeps the warning that its history gives.
	parallel.AtMost(logsAtOnce, watched, func(o *forecast) (err error) {
		from, to := before[o.log.TopicPartition], after[o.log.TopicPartition]
		if from.Err == nil && to.Err == nil {
			var gained sample.Estimate
			gained, err = sample.Gaps(ctx, client, o.log, lifecycle.Range{From: from.Offset, To: to.Offset}, nil)
			o.liveGapsPerSecond = float64(gained.Gaps) / took.Seconds()
		}
		return err
	})
}
