package align

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// searchFork is for a broker that will not say where an epoch ended. From the epochs in the batches, it finds the offset up to which
// the range was written by the same leaders as the copy. Logs that agree at an offset agree below it, so a sound log takes one read
// and any other a bisection.
func searchFork(copied ledger.Epochs, within lifecycle.Range, read func(offset int64) (header, error)) (int64, error) {
	if within.Len() <= 0 {
		return within.To, nil
	}
	// An epoch below the copy's proves no fork. The copy notes a hole under the epoch of the batch after it, and this replica may
	// still have the older record from that hole.
	last, err := read(within.To - 1)
	if err != nil || last.offsets.From >= within.To || last.compareEpoch(copied) <= 0 {
		return within.To, err
	}
	for within.Len() > 0 {
		offset := within.From + within.Len()/2
		found, err := read(offset)
		if err != nil {
			return 0, err
		}
		if found.offsets.From >= within.To || found.compareEpoch(copied) != 0 {
			within.To = min(found.offsets.From, offset)
		} else {
			within.From = max(found.offsets.To, offset+1)
		}
	}
	return within.From, nil
}

// compareEpoch compares the batch's epoch with the copy's. It is 0 where either is unknown, as in message formats 0 and 1.
func (h header) compareEpoch(copied ledger.Epochs) int {
	epoch := copied.At(h.offsets.From).Epoch
	if epoch == batch.NoEpoch || h.leaderEpoch == batch.NoEpoch {
		return 0
	}
	return cmp.Compare(h.leaderEpoch, epoch)
}

// forkIn gives the offset up to which a log still has the history that was copied from it, which is given by its epochs up to
// position. A result below position means that the log has lost records.
func forkIn(ctx context.Context, side Side, epochs ledger.Epochs, position int64, visible lifecycle.Range) (int64, error) {
	highWatermark := visible.To
	// Kafka 2.1.0 lets only brokers ask about epochs.
	forbidden := func(answer cluster.Offset) bool { return errors.Is(answer.Err, kerr.ClusterAuthorizationFailed) }
	if epoch := epochs.At(position - 1).Epoch; epoch != batch.NoEpoch {
		answer := side.Client.EpochEnd(ctx, side.Log, epoch)
		if !forbidden(answer) && (answer.Err != nil || answer.Offset >= 0) {
			return epochs.Fork(answer), answer.Err
		}
		if forbidden(answer) {
			shown := lifecycle.Range{From: visible.From, To: min(position, highWatermark)}
			fork, err := searchFork(epochs, shown, func(offset int64) (header, error) { return headerAt(ctx, side, offset) })
			if err != nil || fork < shown.To {
				return fork, err
			}
		}
	}
	if highWatermark >= position {
		return position, nil
	}
	// A new leader's high watermark can lag for a moment, so only its true end shows a loss.
	end := side.Client.Ends(ctx, side.Log)[side.Log.TopicPartition]
	if forbidden(end) {
		// A fetch is out of range only beyond the true end, so that error proves where the log ends.
		if _, err := batchAt(ctx, side, highWatermark+1); errors.Is(err, kerr.OffsetOutOfRange) {
			return highWatermark, nil
		}
		return 0, fmt.Errorf("the log ends at offset %d, below the %d that were copied; if that lasts, it has lost records", highWatermark, position)
	}
	return max(end.Offset, highWatermark), end.Err
}
