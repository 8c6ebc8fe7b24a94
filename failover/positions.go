package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// maxQuietReadings bounds the wait for a log to stand still, at about 3 s. A log that keeps moving for that long
// has another writer, which must not hold up a failover. The fence and the search for late writes still follow.
const maxQuietReadings = 10

// isSilent reports whether a host's write could still move a position that is not stored yet. With no producer ID, none was sent.
func (s *stopping) isSilent(p *partitionPass) bool {
	// An unanswered write is noted under the partition's own slot, whichever host has sent it.
	slots := ownership.SlotOf(p.log.TopicPartition) | ownership.OwnerOf(p.log.TopicPartition, p.topic.record)
	if p.topic.record.Handover {
		slots |= ownership.MetadataSlot
	}
	return p.row.Value.Stop == nil && len(p.row.Value.ProducerIDs) > 0 && s.silent.Has(slots)
}

// settle reads the extent of each log, and where the host is silent reads it again until the end stands still.
func (s *stopping) settle(ctx context.Context, partitions []*partitionPass) {
	for reading := 1; ; reading++ {
		extents := align.Settled(ctx, s.Client, logsOf(partitions)...)
		partitions = slices.DeleteFunc(partitions, func(p *partitionPass) bool {
			extent := extents[p.log.TopicPartition]
			// Once a position is stored applications may be writing, so the log need not be fully replicated.
			// Nor need it be in a dry run, during which the hosts write on.
			if p.extent = extent.Range; p.row.Value.Stop == nil && !s.DryRun || !errors.Is(extent.Err, align.ErrUnsettled) {
				p.err = extent.Err
			}
			if p.row.Value.Deposed(p.log) {
				p.err = kerr.FencedLeaderEpoch
			}
			return p.err != nil || !s.isSilent(p) || p.quiet.Observe(extent.To, time.Now())
		})
		if len(partitions) == 0 || reading == maxQuietReadings {
			return
		}
		retry.Wait(ctx, align.QuietPeriod, nil)
	}
}

// position finds a partition's last mirrored position. It also gives the record, with the offset map of the batch that landed last.
// It looks for foreign writes at the log's end, unless a host has reported that very end as its own.
func (s *stopping) position(ctx context.Context, p *partitionPass) (ledger.StopMark, ledger.Partition, error) {
	side := align.Side{Client: s.Client, Log: p.log}
	mark := ledger.StopMark{End: p.extent.To, Epoch: p.log.Epoch, Unconfirmed: p.topic.unconfirmed, Fence: s.isSilent(p)}
	record, err := align.Landed(ctx, side, p.extent, p.row.Value)
	if seen := s.reported[p.log.TopicPartition].Destination; err != nil || !seen.At.IsZero() && seen.Offset == p.extent.To {
		mark.Point = record.Mirrored(p.extent.To)
	} else {
		mark.Point, err = align.Mirrored(ctx, side, p.extent, record)
	}
	end := offsetmap.Place{Offset: mark.Destination, OnDestination: true}
	if err != nil || record.Segments.ExactAt(end) || record.Divergence != nil && record.Divergence.Fork == mark.Point || record.Join != nil && !record.Join.SourceEstimated {
		return mark, record, err
	}
	// The host has not stored where its last records came from. It may have said so in its report.
	record, err = s.Book().Pages.Around(ctx, p.log.TopicPartition, record, end)
	checkpoint, _ := record.Segments.Around(end)
	if seen := s.reported[p.log.TopicPartition]; seen.Destination.Offset == end.Offset && seen.Position-checkpoint.Source >= end.Offset-checkpoint.Destination && !seen.Destination.At.IsZero() {
		mark.Source = seen.Position
	} else {
		mark.Source, _ = record.Segments.Position(end.Offset)
		mark.Estimated = !record.Segments.ExactAt(end)
	}
	return mark, record, err
}

// storePositions keeps a position that an earlier run has stored, since applications may have written after it.
func (s *stopping) storePositions(ctx context.Context, partitions []*partitionPass) {
	each(partitions, func(p *partitionPass) error {
		if p.row.Value.Stop != nil {
			return nil
		}
		mark, record, err := s.position(ctx, p)
		if err != nil {
			return err
		}
		record.StopAt(mark)
		p.row, err = s.Book().Partitions.Put(ctx, ledger.PartitionName(p.log.TopicPartition), p.row.Version, record)
		return err
	})
}

// trimFiller deletes the filler of a copy that was still being filled. It never cuts beyond the position, where applications write.
func (s *stopping) trimFiller(ctx context.Context, partitions []*partitionPass) {
	fillerEnd := func(p *partitionPass) int64 { return min(p.row.Value.Stop.Destination, p.row.Value.FillTo) }
	partitions = lists.Filter(partitions, func(p *partitionPass) bool { return p.extent.From < fillerEnd(p) })
	cuts := lists.Map(partitions, func(p *partitionPass) cluster.Cut { return cluster.Cut{Log: p.log, Before: fillerEnd(p)} })
	answers := s.Client.Trim(ctx, cuts...)
	for _, p := range partitions {
		if err := answers[p.log.TopicPartition].Err; errors.Is(err, kerr.UnsupportedVersion) {
			p.topic.warn("partition %d keeps empty filler records below offset %d, which consumers must skip: %v", p.log.Partition, fillerEnd(p), err)
		} else if err != nil {
			p.err = fmt.Errorf("trimming filler: %w", err)
		}
	}
}
