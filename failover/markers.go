package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// fence shuts a silent host out with one marker of a higher producer epoch. The broker refuses the host's writes from then on.
func (s *stopping) fence(ctx context.Context, partitions []*partitionPass) {
	each(partitions, func(p *partitionPass) error {
		record := p.row.Value
		if p.needsMarker = record.Stop.Fence; !p.needsMarker || p.extent.To == record.Stop.End {
			return nil
		}
		// The log has moved since the position was stored. That was an earlier run's marker, unless the leader still has an older epoch.
		known, err := s.Client.Producers(ctx, p.log)
		state, remembered := known[record.ProducerID()]
		p.needsMarker = remembered && state.Epoch < record.ProducerEpoch
		return err
	})
	partitions = lists.Filter(partitions, func(p *partitionPass) bool { return p.needsMarker })
	answers := s.Client.Pad(ctx, lists.Map(partitions, func(p *partitionPass) cluster.Padding {
		return cluster.Padding{Log: p.log, ProducerID: p.row.Value.ProducerID(), ProducerEpoch: p.row.Value.ProducerEpoch, Count: 1}
	}))
	for _, p := range partitions {
		if err := answers[p.log.TopicPartition].Err; cluster.MarkersRefused(err) {
			p.unfenced = true
		} else if err != nil && !errors.Is(err, kerr.InvalidProducerEpoch) {
			p.err = fmt.Errorf("fencing its host: %w", err)
		}
	}
}

// fenceFormer does the same for the producers that a user's pool has had before its present one, since each has an ID of its own.
func (s *stopping) fenceFormer(ctx context.Context, partitions []*partitionPass) {
	each(partitions, func(p *partitionPass) error {
		record := p.row.Value
		if !record.Stop.Fence || p.unfenced || len(record.Former) == 0 {
			return nil
		}
		known, err := s.Client.Producers(ctx, p.log)
		for _, former := range record.Former {
			if state, remembered := known[former.ID]; err == nil && (!remembered || state.Epoch <= former.Epoch) {
				padding := cluster.Padding{Log: p.log, ProducerID: former.ID, ProducerEpoch: former.Epoch + 1, Count: 1}
				err = s.Client.Pad(ctx, []cluster.Padding{padding})[p.log.TopicPartition].Err
			}
		}
		if err != nil {
			return fmt.Errorf("fencing its earlier producers: %w", err)
		}
		return nil
	})
}

// warnOfLateWrites finds a write of the host's that landed after the position was stored and before the fence.
func (s *stopping) warnOfLateWrites(ctx context.Context, partitions []*partitionPass) {
	partitions = slices.DeleteFunc(partitions, func(p *partitionPass) bool { return !p.row.Value.Stop.Fence })
	each(partitions, func(p *partitionPass) error {
		record := p.row.Value
		fetched, err := s.Client.Fetch(ctx, cluster.Want{Log: p.log, Offset: record.Stop.End, MaxBytes: 1}, cluster.ReadUncommitted)
		if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
			return fmt.Errorf("looking for a late write: %w", err)
		}
		next, _, err := batch.Next(fetched.Batches)
		p.lateWrite = err == nil && (slices.Contains(record.ProducerIDs, next.ProducerID()) && next.ProducerEpoch() < record.ProducerEpoch ||
			slices.Contains(record.Former, ledger.Producer{ID: next.ProducerID(), Epoch: next.ProducerEpoch()}))
		return nil
	})
	for _, p := range partitions {
		if p.lateWrite {
			p.topic.warn("partition %d took a late write of its host's at offset %d, beyond the position: "+
				"a failback copies any records in it as new ones", p.log.Partition, p.row.Value.Stop.End)
		}
	}
}

// padHeadroom pads each log up to its position plus the headroom. It goes by the log's end, and so resumes an earlier run's work.
func (s *stopping) padHeadroom(ctx context.Context, partitions []*partitionPass) {
	target := func(p *partitionPass) int64 { return p.row.Value.Stop.Destination + p.topic.record.Stop.Headroom }
	partitions = lists.Filter(partitions, (*partitionPass).hasHeadroom)
	if len(partitions) == 0 {
		return
	}
	producer, err := s.Client.NewProducerID(ctx, partitions[0].log.Leader)
	tell := s.Countdown("padding the headroom")
	for len(partitions) > 0 {
		var left int64
		highs, ends := s.Client.HighWatermarks(ctx, logsOf(partitions)...), s.Client.Ends(ctx, logsOf(partitions)...)
		var paddings []cluster.Padding
		partitions = slices.DeleteFunc(partitions, func(p *partitionPass) bool {
			high, end := highs[p.log.TopicPartition], ends[p.log.TopicPartition]
			if p.err = multierr.Combine(err, high.Err, end.Err); p.err != nil || high.Offset >= target(p) {
				return true
			}
			if end.Offset >= target(p) {
				// Only the high watermark proves the headroom: a deposed leader keeps markers that will never be replicated.
				p.err = align.ErrUnsettled
				return true
			}
			left += target(p) - end.Offset
			paddings = append(paddings, cluster.Padding{Log: p.log, ProducerID: producer, Count: min(target(p)-end.Offset, cluster.MaxMarkers)})
			return false
		})
		tell(left)
		partitions = afterPadding(partitions, s.Client.Pad(ctx, paddings))
	}
}

// afterPadding gives the partitions whose padding may go on. A destination that refuses markers must not block a failover.
func afterPadding(partitions []*partitionPass, answers cluster.Offsets) []*partitionPass {
	return slices.DeleteFunc(partitions, func(p *partitionPass) bool {
		err := answers[p.log.TopicPartition].Err
		if err != nil && !cluster.MarkersRefused(err) {
			p.err = fmt.Errorf("padding the headroom: %w", err)
		} else if err != nil && !slices.Contains(p.topic.warnings, noHeadroom) {
			p.topic.warn(noHeadroom)
		}
		return err != nil
	})
}
