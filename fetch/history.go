package fetch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// planHistory samples the source before a partition's first copy, and at the end of a filling, if its history is not copied as it comes.
func (a *alignment) planHistory(ctx context.Context, record *ledger.Partition, history lifecycle.Range) error {
	task, source, log := a.plan.Task, a.env.clients.Source, a.plan.Logs.Source
	if task.Translated || !task.Packed && !task.Tombstones || history.Len() == 0 {
		return nil
	}
	a.call.begin(fmt.Sprintf("samples of the history from source broker %d", log.Leader))
	end := source.StableEnds(ctx, log)[task.TopicPartition]
	if history.To = end.Offset; end.Err != nil || history.Len() == 0 {
		return end.Err
	}
	if task.Packed {
		gaps, err := sample.AtLeast(ctx, source, log, history)
		record.BeginPacking(history, gaps)
		return err
	}
	plan, worthIt, err := sample.PlanTombstones(ctx, source, log, history, a.env.config.PaddingBudget, task.CompactionLag)
	if worthIt {
		record.BeginTombstones(plan)
	}
	return err
}

// awaitCleaning gives nil unless the partition must wait for the destination to remove its tombstones.
func (a *alignment) awaitCleaning(result align.Result) partition.Event {
	ctx, client, log := a.env.ctx, a.env.clients.Destination, a.plan.Logs.Destination
	overridden := partition.MayCloseSegment(result)
	var replicas []int32
	var err error
	if overridden {
		replicas, err = client.InSync(ctx, log)
	}
	for _, replica := range replicas {
		settings, unread := client.ConfigAt(ctx, replica, kmsg.ConfigResourceTypeTopic, log.NameOnCluster, topicconfig.SegmentMs)
		overridden, err = overridden && settings[topicconfig.SegmentMs] == "1", cmp.Or(err, unread)
	}
	if err != nil {
		return a.plan.Failed(fmt.Errorf("reading the destination's segment.ms: %w", err))
	}
	return a.plan.CheckCleaning(result, overridden, time.Now())
}
