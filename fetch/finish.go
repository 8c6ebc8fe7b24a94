package fetch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/cut"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// finishTimeout bounds how long the last cut may hold up a stop.
const finishTimeout = 30 * time.Second

// finish follows the release of the set's last machine. It writes what the destination still lacks of the cut, and stores the cut
// for the stop. The source may be gone, so it asks only the destination. It passes over other transactions only if the whole set is being stopped.
func (c *cutter) finish() error {
	if !c.cut.Whole() {
		return errStarting
	}
	ctx, cancel := context.WithTimeout(c.env.ctx, finishTimeout)
	defer cancel()
	topics, err := c.env.book.Topics.List(ctx)
	if err != nil {
		return err
	}
	stopping := !slices.ContainsFunc(c.members, func(m *cutMember) bool { return topics[m.task.Topic].Value.State != lifecycle.Stopping })
	shaping := c.set.engine.destinations.shaping
	if err := parallel.Each(c.members, func(m *cutMember) error {
		rest := c.cut.Remainder(m.task.TopicPartition)
		if !stopping {
			rest = cut.Remainder{End: c.cut.Prefix(m.task.TopicPartition)}
		}
		f := finisher{cutter: c, cutMember: m, rest: rest, shaper: route.NewShaper(shaping)}
		var last error
		if retry.Forever(ctx, func() error { last = f.attempt(ctx); return last }, nil) != nil {
			return fmt.Errorf("the last cut could not be written to partition %s: %w", m.task.TopicPartition, last)
		}
		return nil
	}); err != nil {
		return multierr.Errors(err)[0]
	}
	record, complete := c.record()
	if !complete {
		return errLetGo
	}
	return retry.Forever(ctx, func() error { return c.set.store(record) }, nil)
}

// finisher writes the rest of the cut to one partition, one write at a time.
type finisher struct {
	*cutter
	*cutMember
	rest   cut.Remainder
	shaper *route.Shaper
}

// attempt goes on from what the destination's log shows, so no write is sent twice.
func (f finisher) attempt(ctx context.Context) error {
	tp := f.task.TopicPartition
	if f.written >= f.rest.End {
		return nil
	}
	job, err := f.settle(ctx)
	if err != nil {
		return err
	}
	stored, err := align.Load(ctx, job.Records, job.Destination.Log)
	if err != nil {
		return err
	}
	result, err := job.Resume(ctx, stored)
	if errors.Is(err, align.ErrNeedsSource) {
		return backoff.Permanent(err)
	} else if err != nil {
		return err
	}
	a := result.Appender
	if !f.cut.Has(tp, a.Cursor.Source) {
		return backoff.Permanent(errors.New("the destination has lost records that were copied"))
	}
	spans, err := f.spansFrom(a.Cursor.Source)
	if err != nil {
		return backoff.Permanent(err)
	}
	a.Unstored = a.Record.Omit(f.rest.Omitted) || a.Unstored
	store := func(step appender.Step) (err error) {
		if step.StoreFirst {
			record, pages := a.ToStore()
			result.Version, err = job.Store(ctx, result.Version, record, pages...)
		}
		return err
	}
	rules := route.Rules{Translated: f.task.Translated, MaxBatchBytes: f.task.BatchLimit()}
	if !f.env.config.PassThrough {
		rules.MergeBelow = pacing.UsualMergeBelow(1)
	}
	limits := appender.Limits{Markers: cluster.MaxMarkers, Budget: f.env.config.PaddingBudget}
	for ; len(spans) > 0; spans = route.Consume(spans, a.Cursor.Source) {
		var step appender.Step
		write, err := f.shaper.Next(spans, a.Cursor, rules)
		if err == nil {
			step, err = a.Prepare(write, limits, time.Now())
		}
		if err != nil {
			return backoff.Permanent(err)
		}
		if err := store(step); err != nil {
			return err
		}
		if err := f.send(ctx, job.Destination.Log, a, step); err != nil {
			return err
		}
	}
	if err := store(a.Rest(true, time.Now())); err != nil {
		return err
	}
	f.written = a.Cursor.Source
	return nil
}

// spansFrom gives the rest of the cut as the destination is to have it.
func (f finisher) spansFrom(offset int64) (spans []route.Span, _ error) {
	tp, masks := f.task.TopicPartition, f.env.masks
	if err := masks.Check(f.task.Names(), tp.Partition, f.task.MaskVersion); err != nil {
		return nil, err
	}
	rest := f.cut.Serve(tp, offset, f.rest.End, math.MaxInt)
	for mask := masks.OfLog(f.reader.log(tp)); ; offset = spans[len(spans)-1].To {
		more, err := f.set.engine.destinations.shaping.Mask(offset, rest, mask)
		if err != nil || len(more) == 0 {
			return spans, err
		}
		spans = append(spans, more...)
	}
}

// settle finds the destination's leader, and waits until no late write is likely to move its log.
func (f finisher) settle(ctx context.Context) (job align.Job, _ error) {
	client, tp := f.env.clients.Destination, f.task.TopicPartition
	metadata, err := client.Describe(ctx, f.task.Names())
	if err != nil {
		return job, err
	}
	log, err := metadata.Log(tp)
	if err != nil {
		return job, err
	}
	if log.TopicID != f.task.DestinationTopicID {
		return job, backoff.Permanent(lifecycle.ErrTopicRecreated)
	}
	job = align.Job{
		Destination: align.Side{Client: client, Log: log}, Records: f.env.book.Partitions, Pages: f.env.book.Pages,
		Translated: f.task.Translated, MayWrite: f.env.mayWrite,
	}
	var quiet align.Quiet
	for {
		extent := align.Settled(ctx, client, log)[tp]
		if job.Extent = extent.Range; extent.Err != nil || quiet.Observe(extent.To, time.Now()) {
			return job, extent.Err
		}
		retry.Wait(ctx, align.QuietPeriod, nil)
	}
}

func (f finisher) send(ctx context.Context, log cluster.Log, a *appender.Appender, step appender.Step) error {
	if err := f.env.mayWrite(); err != nil {
		return backoff.Permanent(err)
	}
	client, tp := f.env.clients.Destination, log.TopicPartition
	var answer cluster.Offset
	switch step.Route {
	case route.Skip:
	case route.Padding:
		padding := cluster.Padding{Log: log, ProducerID: a.Producer.ID, ProducerEpoch: a.Producer.Epoch, Count: step.Offsets()}
		if answer = client.Pad(ctx, []cluster.Padding{padding})[tp]; answer.Err == nil && step.ReadEnd {
			answer = client.Ends(ctx, log)[tp]
		}
	default:
		answer = client.Produce(ctx, []cluster.Append{{Log: log, Batch: step.Batch}})[tp]
	}
	if f.shaper.Reclaim(answer.Err == nil); answer.Err != nil {
		f.set.engine.destinations.noteUnanswered(tp)
		return answer.Err
	}
	if err := a.Acknowledge(step, answer.Offset); err != nil {
		// Only the source could tell what the log holds now.
		return backoff.Permanent(err)
	}
	return nil
}
