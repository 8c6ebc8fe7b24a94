package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/inspect/completeness"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// ErrRecordsMissing means that the destination has dropped records that the source still keeps, so a promotion would lose them.
var ErrRecordsMissing = completeness.ErrRecordsMissing

// checkComplete looks for missing records on both clusters itself, since the hosts' last audit may be half a minute old.
func (p *promotion) checkComplete(ctx context.Context) error {
	if len(p.pending) == 0 {
		return nil
	}
	auditor, topics, err := completeness.Between(ctx, p.source, p.Client, p.snapshot, p.Book().Pages, p.pending)
	if err != nil {
		return err
	}
	var missing error
	findings := auditor.Audit(ctx, topics)
	for _, name := range topics {
		p.audits[name] = findings[name].Audit
		if losses := completeness.Losses(findings[name].Audit); len(losses) > 0 {
			missing = multierr.Append(missing, fmt.Errorf("topic %s: %s", name, strings.Join(losses, "; ")))
		}
		if unknown := findings[name].Err(); unknown != nil && !transient(unknown) {
			// An operator need not have the right to read the source, and has no masks. The hosts have both, so their last audit counts instead.
			running, _ := p.snapshot.RunningSyncs()
			_, hostsAudit := running[completeness.Kind]
			p.unaudited = !hostsAudit
		} else if unknown != nil {
			err = multierr.Append(err, fmt.Errorf("finding out whether the copy of topic %s is complete: %w", name, unknown))
		}
	}
	switch {
	case p.AcceptLoss:
		return nil
	case missing != nil:
		return fmt.Errorf("%w (%w). Promote with --accept-loss, or %s", ErrRecordsMissing, missing, completeness.Remedy)
	}
	return err
}

const unaudited = "it is not known whether the destination has dropped records that the source keeps: " +
	"the hosts are of a release that does not look, and to look itself the promotion needs Read and DescribeConfigs on the source's topics"

// awaitComplete repeats checkComplete while it meets transient faults.
func (p *promotion) awaitComplete(ctx context.Context) error {
	return p.keepTrying(ctx, func() error { return p.checkComplete(ctx) },
		func(err error) bool { return transient(err) && !errors.Is(err, ErrRecordsMissing) })
}

// ErrLateWrite means that the source has offsets beyond the last mirrored position of a promoted topic. They are stranded
// there. The cause is an earlier [Stop], or a writer that could not be shut out and paused for the whole quiet period.
var ErrLateWrite = errors.New("the source was written to after the mirror had stopped")

// checkNothingFollowed reads the source's ends a last time, after the stop, and puts them into the reports.
// A later run does not check a topic that has passed, since a failback may be writing to the source by then.
func (p *promotion) checkNothingFollowed(ctx context.Context, topics []TopicReport) (err error) {
	if err := p.refresh(ctx); err != nil {
		return err
	}
	p.pending = slices.DeleteFunc(slices.Clone(p.selected), func(name string) bool {
		stop := p.snapshot.Topics[name].Value.Stop
		return stop == nil || stop.Lossless
	})
	if len(p.pending) > 0 {
		_, err = p.dropDeleted(ctx)
	}
	if len(p.pending) == 0 {
		return nil
	}
	p.deciding = true
	var logs []cluster.Log
	if err == nil {
		logs, err = p.sourceLogs(ctx)
	}
	if err != nil {
		return fmt.Errorf("the topics are stopped, but the source could not be checked for later writes, so run the promotion again: %w", err)
	}
	asked, answers := time.Now().UTC(), p.sourceEnds(ctx, logs)
	found := make(map[string]ledger.TopicStop)
	for i := range topics {
		if topic := &topics[i]; lists.Has(p.pending, topic.Topic) {
			// Whether this look was confirmed replaces what an earlier run has stored.
			topic.Warnings = slices.DeleteFunc(topic.Warnings, func(warning string) bool { return warning == sourceUnconfirmed })
			if p.unconfirmed {
				topic.Warnings = append(topic.Warnings, sourceUnconfirmed)
			}
			ends, late := compareEnds(*topic, logs, answers, asked, func(log cluster.Log, end int64) (bool, error) { return p.copiedAll(ctx, log, end) })
			found[topic.Topic], err = ledger.TopicStop{SourceEnds: ends, Lossless: late == nil}, multierr.Append(err, late)
		}
	}
	return multierr.Append(err, p.UpdateTopics(ctx, p.pending, func(name string, topic *ledger.Topic) error {
		if topic.State != lifecycle.Stopped || topic.Stop == nil {
			return ledger.ErrUnchanged
		}
		topic.Stop.SourceEnds, topic.Stop.Lossless, topic.Stop.SourceUnconfirmed = found[name].SourceEnds, found[name].Lossless, p.unconfirmed
		return nil
	}))
}

// compareEnds fails if the source ends beyond a stored position, and sets SourceEnd in the topic's partitions.
// A partition that only the source has counts as copied up to offset 0. Where the position is an estimate, copiedAll decides.
func compareEnds(topic TopicReport, logs []cluster.Log, answers cluster.Offsets, asked time.Time, copiedAll func(cluster.Log, int64) (bool, error)) (
	ends []lifecycle.Reading, errs error,
) {
	for _, log := range logs {
		if log.Topic != topic.Topic {
			continue
		}
		end, partition := answers[log.TopicPartition], &PartitionReport{}
		if int(log.Partition) < len(topic.Partitions) {
			partition = &topic.Partitions[log.Partition]
		}
		late := end.Offset > partition.Position
		if end.Err == nil && late && partition.PositionEstimated {
			copied, err := copiedAll(log, end.Offset)
			late, end.Err = !copied, err
		}
		if end.Err != nil {
			errs = multierr.Append(errs, fmt.Errorf("checking partition %s on the source for later writes: %w", log, end.Err))
		} else if partition.SourceEnd = (lifecycle.Reading{Offset: end.Offset, At: asked}); late {
			errs = multierr.Append(errs, fmt.Errorf("%w: offsets %s of partition %s are stranded; stop the writer, and export them at failback",
				ErrLateWrite, lifecycle.Range{From: partition.Position, To: end.Offset}, log))
		}
		ends = append(ends, partition.SourceEnd)
	}
	return ends, errs
}

// copiedAll pairs a stopped partition's two logs, and reports whether the copy has every record of the source below an offset.
func (p *promotion) copiedAll(ctx context.Context, source cluster.Log, end int64) (bool, error) {
	tp := source.TopicPartition
	record := p.snapshot.Partitions[ledger.PartitionName(tp)].Value
	metadata, err := p.Client.Describe(ctx, source.Names())
	if err != nil || record.Stop == nil {
		return false, err
	}
	destination, err := metadata.Log(tp)
	if err != nil {
		return false, err
	}
	compacted := topicconfig.TombstoneRetention(p.snapshot.Topics[tp.Topic].Value.Settings.Source) > 0
	refiner := align.Refiner{
		Source:      align.Side{Client: p.source, Log: source, Compacted: compacted},
		Destination: align.Side{Client: p.Client, Log: destination, Compacted: compacted}, Pages: p.Book().Pages,
	}
	return refiner.CopiedAll(ctx, record, ledger.Point{Source: end, Destination: record.Stop.Destination})
}
