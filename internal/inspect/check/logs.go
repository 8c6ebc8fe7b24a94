package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// logsAtOnce bounds the memory of a check, as each log that is being read holds a batch or two.
const logsAtOnce = 8

// forecast is what the copy of one partition would meet.
type forecast struct {
	partition int32
	// leadIn is the gap below the source's start, and resumed says that it follows records that were copied.
	leadIn  route.Span
	resumed bool
	// log is the source's, ahead its offsets that are still to copy, and gaps those among them that have no record.
	log               cluster.Log
	ahead             lifecycle.Range
	gaps              sample.Estimate
	mode              mode
	liveGapsPerSecond float64
	misfits           sample.Misfits
	// failure is why the copy would halt, and stranded the destination offsets that the source does not share.
	failure  *lifecycle.Failure
	stranded lifecycle.Range
	// divergence is set if the failure is a divergence.
	divergence ledger.Divergence
	err        error
}

// checkLogs samples each partition on the source, and compares it with its copy if there is one.
func (c *check) checkLogs(ctx context.Context) {
	forecasts := make([][]forecast, len(c.Topics))
	// The first time-out ends all reading, or a silent broker would cost a time-out for each of its partitions.
	reading, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var group errgroup.Group
	group.SetLimit(logsAtOnce)
	for i, t := range c.Topics {
		if t.refusal == nil && t.Plan == PlanContinue {
			t.refusal = c.replaced(t.Topic)
		}
		to := c.Destination.Topics[t.Topic]
		t.grows = to.Err == nil && len(to.Logs) < int(t.Partitions)
		forecasts[i] = make([]forecast, t.Partitions)
		for partition := range t.Partitions {
			group.Go(func() error {
				attempt, cancel := context.WithTimeout(reading, stateTimeout)
				defer cancel()
				found := c.lookAhead(attempt, t, t.partition(partition))
				if errors.Is(found.err, context.DeadlineExceeded) || errors.Is(found.err, cluster.ErrThrottled) {
					giveUp(fmt.Errorf("the check gave up on all logs after one took too long: %w", found.err))
				} else if errors.Is(found.err, context.Canceled) {
					found.err = context.Cause(reading)
				}
				forecasts[i][partition] = found
				return nil
			})
		}
	}
	_ = group.Wait()
	c.watchTransactions(reading, forecasts)
	for i, t := range c.Topics {
		t.sumUp(forecasts[i], c.Policy, c.PaddingBudget)
		c.checkRecords(ctx, t, forecasts[i])
	}
	c.find(totalCostFindings(c.Topics)...)
	c.Choices = choices(c.Topics, c.PackedTopics, c.TranslatedTopics)
	// Some refusals show only on a write, which the check never sends. A running host has met them.
	for _, p := range c.running {
		i, found := slices.BinarySearchFunc(c.Topics, p.Topic, func(t *Topic, name string) int { return cmp.Compare(t.Topic, name) })
		if !found || p.Failure == nil || int(p.Partition) >= len(forecasts[i]) {
			continue
		}
		if t := c.Topics[i]; t.Plan == PlanContinue && t.refusal == nil && forecasts[i][p.Partition].failure == nil {
			t.find(failureFinding(p.Failure))
		}
	}
}

// replaced gives the failure of a mirrored topic that one of the clusters has deleted or re-created, or nil.
func (c *check) replaced(name string) error {
	topic, whole := c.before.Topics[name].Value, failure.Whole(name)
	from, listed := c.Source.Topics[name]
	switch to := c.Destination.Topics[name]; {
	case topic.Rebuild != nil:
		return errors.New("it is being rebuilt")
	case !listed:
		return failure.Deleted(whole, cluster.Source)
	case topic.SourceID.Replaced(from.ID):
		return failure.Recreated(whole, cluster.Source, topic.SourceID, from.ID)
	case errors.Is(to.Err, kerr.UnknownTopicOrPartition):
		return failure.Deleted(whole, cluster.Destination)
	case topic.DestinationID.Replaced(to.ID):
		return failure.Recreated(whole, cluster.Destination, topic.DestinationID, to.ID)
	}
	return nil
}

func (c *check) lookAhead(ctx context.Context, t *Topic, tp lifecycle.TopicPartition) forecast {
	found := forecast{partition: tp.Partition}
	from := align.Side{Client: c.Source.Client}
	if from.Log, found.err = c.Source.Log(tp); found.err != nil {
		return found
	}
	var at route.Cursor
	empty := true
	if t.refusal == nil && t.Plan != PlanCopy && int(tp.Partition) < len(c.Destination.Topics[tp.Topic].Logs) {
		if at, empty, found.err = c.inspect(ctx, t, from, &found); found.err != nil {
			return found
		}
	}
	var source lifecycle.Range
	if source, found.err = align.Visible(ctx, from); found.err != nil {
		return found
	}
	source.From = max(source.From, c.after.Topics[t.Topic].Value.Start(tp.Partition))
	if at.Source < source.From {
		found.leadIn, found.resumed = align.LeadIn(at, source.From, empty, t.Translated), !empty || t.Plan == PlanFailback
	}
	ahead := lifecycle.Range{From: max(at.Source, source.From), To: source.To}
	if found.log, found.ahead = from.Log, ahead; ahead.Len() == 0 {
		// There is nothing to sample, but only a fetch shows whether the mirror may read.
		_, found.err = sample.Fetch(ctx, from.Client, cluster.Want{Log: from.Log, Offset: source.To, MaxBytes: 1})
		return found
	}
	inspect := func(spans []route.Span) { c.inspector.Inspect(spans, c.limitsOf(t), &found.misfits) }
	if found.gaps, found.err = sample.Gaps(ctx, from.Client, from.Log, ahead, inspect); errors.Is(found.err, kerr.OffsetOutOfRange) {
		// Retention has moved the log's start meanwhile, so the second try begins well above it.
		ahead.From += ahead.Len() / 2
		found.gaps, found.err = sample.Gaps(ctx, from.Client, from.Log, ahead, inspect)
	}
	found.mode = modeOf(c.after.Topics[t.Topic].Value, c.after.Partition(tp), at, found.gaps, c.PaddingBudget, time.Now())
	return found
}

// modeOf gives what a host has planned for a partition's history, or would at its first look.
func modeOf(topic ledger.Topic, record ledger.Row[ledger.Partition], at route.Cursor, gaps sample.Estimate, budget int64, now time.Time) mode {
	cleanable := now.Sub(gaps.Oldest) >= topicconfig.CompactionLag(topic.Settings.Source)
	switch fresh := !record.Exists() && at.Destination == 0; {
	case fresh && topic.Packed, at.Source < record.Value.Packing.Horizon:
		return packed
	case fresh && topic.Tombstones && cleanable && gaps.WorthTombstones(budget), record.Value.Tombstones.Stage != "":
		return tombstoned
	}
	return padded
}

// inspect does the reads of an alignment and none of its writes, and gives the offsets from which the copy would go on.
func (c *check) inspect(ctx context.Context, t *Topic, from align.Side, found *forecast) (at route.Cursor, empty bool, err error) {
	job := align.Job{Source: from, Records: c.draftBook().Partitions, Pages: c.draftBook().Pages, Translated: t.Translated, Compacted: t.compacted}
	job.Destination.Client = c.Destination.Client
	if job.Destination.Log, err = c.Destination.Log(from.Log.TopicPartition); err != nil {
		return at, false, err
	}
	if job.Extent, err = align.Visible(ctx, job.Destination); err != nil {
		return at, false, err
	}
	if t.Plan == PlanContinue {
		// A host may be copying, so the partition's record is read from the real store, after the log's end. The draft is too old.
		book := c.Destination.ledger().Book(c.Mirror)
		job.Records, job.Pages = book.Partitions, book.Pages
	}
	stored, err := align.Load(ctx, job.Records, job.Destination.Log)
	if err != nil {
		return at, false, err
	}
	at, empty = route.Cursor(stored.Value.Mirrored(job.Extent.To)), job.Extent.Len() == 0 || stored.Value.FillTo > 0
	if t.Plan == PlanContinue && (stored.Value.FillTo > 0 || len(stored.Value.ProducerIDs) == 0 && stored.Value.Join == nil && empty) {
		return at, empty, nil
	}
	if err = masking.From(ctx).Check(t.names, from.Log.Partition, c.after.Topics[t.Topic].Value.Mask); err == nil {
		err = job.Inspect(ctx, stored.Value)
	}
	if diverged, ok := errors.AsType[*align.Diverged](err); ok {
		found.stranded = lifecycle.Range{From: max(diverged.Fork.Destination, job.Extent.From), To: job.Extent.To}
		at, found.divergence = route.Cursor(diverged.Fork), diverged.Divergence
	}
	if failed, ok := errors.AsType[*lifecycle.Failure](err); ok {
		found.failure, err = failed, nil
	}
	return at, empty, err
}
