package completeness

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// compacting has a key for each topic that the destination compacts, or did in an earlier audit. The value says whether it still does.
func (a Auditor) compacting(ctx context.Context, topics []string, findings map[string]*Finding) map[string]bool {
	configs, compacting := topicconfig.Describe(ctx, a.Destination.Client, cluster.OnDestination(topics...)), make(map[string]bool)
	for _, name := range topics {
		if have, finding := configs[name], findings[name]; have.Err != nil {
			finding.ConfigErr = fmt.Errorf("reading its configs on the destination: %w", have.Err)
		} else if have.Config.Compacts() || finding.Compacts || len(finding.Cleaned) > 0 {
			compacting[name] = have.Config.Compacts()
		}
	}
	return compacting
}

// judgeCompaction looks for records that only the destination's cleaner has removed.
// It goes on looking after the destination has stopped compacting, since that brings no record back.
func (a Auditor) judgeCompaction(ctx context.Context, compacting map[string]bool, configs map[string]topicconfig.Described, findings map[string]*Finding) {
	for name, compacts := range compacting {
		source, finding := configs[name], findings[name]
		switch {
		case source.Err != nil:
			finding.ConfigErr = fmt.Errorf("reading its configs on the source: %w", source.Err)
		case source.Config.Compacts():
			finding.Compacts, finding.Cleaned = false, nil
		default:
			// Compacts stays set while a partition could not be read, so that the next audit looks again.
			finding.Compacts = !a.findCleaned(ctx, name, finding) && finding.Compacts || compacts
		}
	}
}

// findCleaned samples each of a topic's partitions, and reports whether it could read them all.
func (a Auditor) findCleaned(ctx context.Context, topic string, finding *Finding) (read bool) {
	originals, copies := a.Source.Metadata.Topics[topic].Logs, a.Destination.Metadata.Topics[topic].Logs
	read = true
	for i := range min(len(originals), len(copies)) {
		source, destination := align.Side{Client: a.Source.Client, Log: originals[i]}, align.Side{Client: a.Destination.Client, Log: copies[i]}
		cleaned, err := a.sampleCleaned(ctx, source, destination, a.State.Partition(copies[i].TopicPartition).Value)
		switch partition := int32(i); {
		case err != nil:
			finding.Errs[partition], read = fmt.Errorf("looking for records that compaction has removed from partition %d: %w", partition, err), false
		case cleaned.Len() > 0:
			finding.Cleaned[partition] = cleaned
		default:
			delete(finding.Cleaned, partition)
		}
	}
	return read
}

// sampleCleaned counts both logs' records in a few windows, and gives the source offsets of the first in which the copy has fewer.
func (a Auditor) sampleCleaned(ctx context.Context, source, destination align.Side, record ledger.Partition) (lifecycle.Range, error) {
	const windows, width = 16, 64
	copied, err := align.Visible(ctx, destination)
	if err != nil {
		return lifecycle.Range{}, err
	}
	kept, err := align.Visible(ctx, source)
	if err != nil {
		return lifecycle.Range{}, err
	}
	copied.To = record.Mirrored(copied.To).Destination
	for from := copied.From; from < copied.To; from += max(width, copied.Len()/windows) {
		window := lifecycle.Range{From: from, To: min(from+width, copied.To)}
		if record, err = a.Pages.Around(ctx, destination.Log.TopicPartition, record, offsetmap.Place{Offset: from, OnDestination: true}); err != nil {
			return lifecycle.Range{}, err
		}
		if checkpoint, next := record.Segments.Around(offsetmap.Place{Offset: from, OnDestination: true}); checkpoint.Thinned && checkpoint.Destination >= copied.From {
			// Only between two checkpoints are both ends of the window known on the source.
			window = lifecycle.Range{From: checkpoint.Destination, To: min(next.Destination, checkpoint.Destination+offsetmap.CheckpointRecords, copied.To)}
		}
		first, firstExact := record.Segments.Position(window.From)
		end, endExact := record.Segments.Position(window.To)
		original := lifecycle.Range{From: max(first, kept.From), To: min(end, kept.To)}
		if !firstExact || !endExact || original.Len() == 0 {
			continue
		}
		// The source can hold stranded records from when it was a destination. Those are left out of the copy on purpose.
		want, sourceErr := countRecords(ctx, source, original, record.SourceStranded)
		have, destinationErr := countRecords(ctx, destination, window, nil)
		if err := multierr.Append(sourceErr, destinationErr); err != nil {
			return lifecycle.Range{}, err
		}
		if have < want {
			return original, nil
		}
	}
	return lifecycle.Range{}, nil
}

func countRecords(ctx context.Context, side align.Side, offsets lifecycle.Range, except []lifecycle.Range) (count int, err error) {
	err = align.EachRecord(ctx, side, offsets, func(record batch.Record) error {
		if !slices.ContainsFunc(except, func(r lifecycle.Range) bool { return r.Contains(record.Offset) }) {
			count++
		}
		return nil
	})
	return count, err
}
