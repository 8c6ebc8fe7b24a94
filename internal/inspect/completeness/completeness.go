// Package completeness finds records that the destination has dropped and the source still keeps.
//
// The copy only ever looks at a log's end, so it cannot notice a DeleteRecords or a retention setting of the
// destination's own. A start that is higher than the source's is no proof either: the two clusters
// cut their segments at different offsets, so the same retention drops records at different times.
//
// Start at [Auditor.Audit]. kept.go judges what lies below a log's start, and cleaned.go what compaction has removed.
package completeness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Kind is the kind of sync that runs the audit on a host. It changes neither cluster, and cannot be switched off, since status rests on it.
const Kind lifecycle.SyncKind = "completeness"

// ErrRecordsMissing is wrapped by the errors of a verification or a promotion whose audit has found a loss.
var ErrRecordsMissing = errors.New("the copy lacks records that the source holds")

// logsAtOnce bounds the memory, as each log that is being read holds a fetch.
const logsAtOnce = 8

// Cluster is one side, with metadata that has the topics to look at.
type Cluster struct {
	Client   cluster.Client
	Metadata cluster.Metadata
}

// Auditor compares what copies still hold with what their sources keep.
type Auditor struct {
	Source, Destination Cluster
	State               ledger.Snapshot
	Pages               ledger.Pages
	// trustStored skips a partition in which a stored audit found nothing missing, if its start has not moved since.
	trustStored bool
}

// Between gives an auditor with fresh metadata, and the topics that are [Auditor.Intact].
func Between(ctx context.Context, source, destination cluster.Client, state ledger.Snapshot, pages ledger.Pages, topics []string) (a Auditor, intact []string, err error) {
	a = Auditor{Source: Cluster{Client: source}, Destination: Cluster{Client: destination}, State: state, Pages: pages}
	if a.Source.Metadata, err = source.Describe(ctx, state.Names(topics...)...); err != nil {
		return a, nil, fmt.Errorf("reaching the source: %w", err)
	}
	if a.Destination.Metadata, err = destination.Describe(ctx, state.Names(topics...)...); err != nil {
		return a, nil, fmt.Errorf("reaching the destination: %w", err)
	}
	return a, a.Intact(topics), nil
}

// Intact leaves out the topics that either cluster has deleted or re-created. Those are FAILED, and cannot be audited.
func (a Auditor) Intact(topics []string) []string {
	return lists.Filter(topics, func(name string) bool {
		return a.State.Topics[name].Value.IntactIn(a.Source.Metadata.Topics[name], a.Destination.Metadata.Topics[name])
	})
}

// Finding is one topic's audit. A partition that could not be judged keeps what its stored audit says.
type Finding struct {
	ledger.Audit
	// Errs holds, by partition, why its start could not be judged, and ConfigErr why Compacts could not be.
	Errs      map[int32]error
	ConfigErr error
}

// Err joins all of a finding's errors.
func (f *Finding) Err() error {
	err := f.ConfigErr
	for _, partition := range slices.Sorted(maps.Keys(f.Errs)) {
		err = multierr.Append(err, f.Errs[partition])
	}
	return err
}

// Audit gives a finding for each topic, and changes nothing.
func (a Auditor) Audit(ctx context.Context, topics []string) map[string]*Finding {
	a.Source.Client.Masks = masking.From(ctx).Under(a.State)
	findings := make(map[string]*Finding, len(topics))
	var copies []cluster.Log
	for _, name := range topics {
		stored := a.State.Audit(name)
		findings[name] = &Finding{Errs: make(map[int32]error), Audit: ledger.Audit{
			DestinationID: a.State.Topics[name].Value.DestinationID, Compacts: stored.Compacts,
			Starts: maps.Collect(maps.All(stored.Starts)), Missing: maps.Collect(maps.All(stored.Missing)), Cleaned: maps.Collect(maps.All(stored.Cleaned)),
		}}
		logs := a.Destination.Metadata.Topics[name].Logs
		copies = append(copies, logs[:min(len(logs), len(a.Source.Metadata.Topics[name].Logs))]...)
	}
	// The destination's starts are read first. Starts only rise, so a record that the source has afterwards, it had at that moment too.
	starts := a.Destination.Client.Starts(ctx, copies...)
	var originals []cluster.Log
	for _, log := range copies {
		finding, start := findings[log.Topic], starts[log.TopicPartition]
		switch {
		case start.Err != nil:
			finding.fail(log.Partition, cluster.Destination, start.Err)
		case a.trustStored && start.Offset == finding.Starts[log.Partition] && finding.Missing[log.Partition].Len() == 0:
		case start.Offset == 0:
			finding.note(log.Partition, 0, lifecycle.Range{})
		default:
			originals = append(originals, a.Source.Metadata.Topics[log.Topic].Logs[log.Partition])
		}
	}
	suspects := a.suspects(ctx, originals, starts, findings)
	compacting := a.compacting(ctx, topics, findings)
	names := lists.Union(slices.Collect(maps.Keys(compacting)), lists.Map(suspects, func(s *suspect) string { return s.log.Topic }))
	configs := topicconfig.Describe(ctx, a.Source.Client, a.State.Names(names...))
	a.judge(ctx, suspects, configs, findings)
	a.judgeCompaction(ctx, compacting, configs, findings)
	return findings
}

// Store audits the topics and stores each audit that has changed, for as long as held reports that the host may write.
func (a Auditor) Store(ctx context.Context, book ledger.Book, topics []string, held func() bool, logger *slog.Logger) error {
	a.trustStored = true
	findings := a.Audit(ctx, topics)
	return parallel.Each(topics, func(name string) error {
		before, after := a.State.Audit(name), findings[name]
		err := after.Err()
		if !before.Same(after.Audit) {
			if !held() {
				return lifecycle.ErrLeaseLost
			}
			_, storing := book.Audits.Set(ctx, name, after.Audit)
			err = multierr.Combine(err, storing, a.prunePages(ctx, name, before, after.Audit))
		}
		if len(after.Lacking()) > len(before.Lacking()) {
			logger.Error("the copy lacks records", "topic", name, "found", Describe(after.Audit))
		} else if after.Compacts && !before.Compacts {
			logger.Warn("the destination compacts a topic that the source does not", "topic", name)
		}
		if err != nil {
			return fmt.Errorf("topic %s: %w", name, err)
		}
		return nil
	})
}

// prunePages drops the pages of the offset maps whose logs have a new start. It is done here because this sync cannot be switched off.
func (a Auditor) prunePages(ctx context.Context, topic string, before, after ledger.Audit) (err error) {
	for _, log := range a.Destination.Metadata.Topics[topic].Logs {
		paged := slices.ContainsFunc(a.State.Partition(log.TopicPartition).Value.Segments, func(s offsetmap.Segment) bool { return s.Level > 0 })
		if start := after.Starts[log.Partition]; paged && start != before.Starts[log.Partition] {
			err = multierr.Append(err, a.Pages.Prune(ctx, log, start))
		}
	}
	return err
}

// suspect is a partition whose copy starts above its source.
type suspect struct {
	log cluster.Log
	// start is the destination's log start, and dropped the offsets below it that the source still has.
	// Missing is the part of those that its retention keeps.
	start            int64
	dropped, missing lifecycle.Range
}

func (a Auditor) suspects(ctx context.Context, originals []cluster.Log, starts cluster.Offsets, findings map[string]*Finding) (suspects []*suspect) {
	sourceStarts := a.Source.Client.Starts(ctx, originals...)
	for _, log := range originals {
		tp, finding := log.TopicPartition, findings[log.Topic]
		record, mapErr := a.recordAt(ctx, tp, starts[tp].Offset)
		switch dropped := Dropped(record.Value, sourceStarts[tp].Offset, starts[tp].Offset); {
		case sourceStarts[tp].Err != nil:
			finding.fail(log.Partition, cluster.Source, sourceStarts[tp].Err)
		case mapErr != nil:
			finding.fail(log.Partition, cluster.Source, mapErr)
		case !record.Exists() || record.Err != nil:
			// Nothing can be judged without the partition's offset map. Its status shows already that it is not copied.
		case dropped.Len() == 0:
			finding.note(log.Partition, starts[tp].Offset, lifecycle.Range{})
		default:
			suspects = append(suspects, &suspect{log: log, start: starts[tp].Offset, dropped: dropped})
		}
	}
	return suspects
}

// recordAt gives a partition's record, with an offset map that is exact at a destination offset if the logs allow.
func (a Auditor) recordAt(ctx context.Context, tp lifecycle.TopicPartition, offset int64) (ledger.Row[ledger.Partition], error) {
	record, place := a.State.Partition(tp), offsetmap.Place{Offset: offset, OnDestination: true}
	if record.Value.Segments.ExactAt(place) {
		return record, nil
	}
	destination := align.Side{Client: a.Destination.Client, Log: a.Destination.Metadata.Topics[tp.Topic].Logs[tp.Partition]}
	end := a.Destination.Client.HighWatermarks(ctx, destination.Log)[tp]
	refiner, err := align.NewRefiner(a.Source.Client, a.Source.Metadata, destination, a.State.Topics[tp.Topic].Value, a.Pages)
	if err = cmp.Or(err, end.Err); err == nil {
		record.Value, err = refiner.Refine(ctx, record.Value, place, record.Value.Mirrored(end.Offset).Destination)
	}
	return record, err
}

// Dropped gives the source offsets, at or above from, that were copied and lie below the destination's start.
func Dropped(record ledger.Partition, from, destinationStart int64) lifecycle.Range {
	below, _ := record.Segments.Position(destinationStart)
	if record.Stop != nil {
		below = min(below, record.Stop.Source)
	}
	// Offsets that the source dropped before the mirror read them were never copied, so the destination has not lost them.
	dropped := lifecycle.Range{From: max(from, record.Origin, record.FillTo), To: below}
	// Nor has it lost a gap that was closed just before its first record.
	if at, _ := record.Segments.Translate(dropped.From); at >= destinationStart {
		dropped.To = min(dropped.To, dropped.From)
	}
	for _, lost := range record.Lost {
		if lost.From <= dropped.From {
			dropped.From = max(dropped.From, lost.To)
		}
	}
	return dropped
}

// judge finds which of each suspect's dropped records the source's retention keeps.
func (a Auditor) judge(ctx context.Context, suspects []*suspect, configs map[string]topicconfig.Described, findings map[string]*Finding) {
	failed := parallel.AtMost(logsAtOnce, suspects, func(s *suspect) (err error) {
		if err = configs[s.log.Topic].Err; err == nil {
			s.missing, err = kept(ctx, align.Side{Client: a.Source.Client, Log: s.log}, retentionOf(configs[s.log.Topic].Config), s.dropped)
		}
		return err
	})
	for i, s := range suspects {
		if finding := findings[s.log.Topic]; failed[i] != nil {
			finding.fail(s.log.Partition, cluster.Source, fmt.Errorf("the destination has dropped offsets %s, which may count: %w", s.dropped, failed[i]))
		} else {
			finding.note(s.log.Partition, s.start, s.missing)
		}
	}
}

func (f *Finding) note(partition int32, start int64, missing lifecycle.Range) {
	if f.Starts[partition] = start; start == 0 {
		delete(f.Starts, partition)
	}
	if f.Missing[partition] = missing; missing.Len() == 0 {
		delete(f.Missing, partition)
	}
}

func (f *Finding) fail(partition int32, side cluster.Side, err error) {
	f.Errs[partition] = fmt.Errorf("reading partition %d on the %s: %w", partition, side, err)
}

// Remedy says how to get missing records back.
const Remedy = "remove what dropped them. To have them copied again, save any stranded records with --export-stranded, and then, " +
	"only if the source still has every other record that you need, delete the destination's topic and run --recover"

// Losses words what an audit has found, if anything.
func Losses(audit ledger.Audit) (losses []string) {
	if len(audit.Missing) > 0 {
		losses = append(losses, "the destination has dropped records that the source keeps: "+List(audit.Missing))
	}
	if len(audit.Cleaned) > 0 {
		losses = append(losses, "the destination's cleaner has removed records that the source keeps, such as some within "+List(audit.Cleaned))
	}
	if audit.Compacts {
		losses = append(losses, "the destination compacts it and the source does not, so the copy can lose older values: give both the same cleanup.policy")
	}
	return losses
}

// Describe is Losses with the remedy, for a topic that is still mirrored.
func Describe(audit ledger.Audit) []string {
	losses := Losses(audit)
	if len(audit.Lacking()) > 0 {
		losses[0] += ". To mend that, " + Remedy
	}
	return losses
}

// List words ranges by partition, and only the first few if there are many.
func List(ranges map[int32]lifecycle.Range) string {
	const most = 5
	var words []string
	for i, partition := range slices.Sorted(maps.Keys(ranges)) {
		if i == most {
			words = append(words, fmt.Sprintf("and some of %d more partitions", len(ranges)-most))
			break
		}
		words = append(words, fmt.Sprintf("offsets %s of partition %d", ranges[partition], partition))
	}
	return strings.Join(words, ", ")
}
