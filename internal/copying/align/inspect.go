package align

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// inspection is a copy that has been found sound.
type inspection struct {
	// record is the stored record, rewound to the end of the destination's log.
	record   ledger.Partition
	position int64
	tail     tail
	source   lifecycle.Range
	// onlyFiller says that the log holds nothing else. It is set even if the source then turns out to have diverged.
	onlyFiller bool
}

// Inspect makes the checks of an alignment, and changes nothing. It returns a *Diverged if the copy must not go on as it is.
func (j Job) Inspect(ctx context.Context, stored ledger.Partition) error {
	landed, err := j.landed(ctx, stored)
	if err == nil {
		_, err = j.inspect(ctx, landed)
	}
	return err
}

func (j Job) inspect(ctx context.Context, stored ledger.Partition) (inspection, error) {
	if j.LargeBatches == nil {
		return j.examine(ctx, stored)
	}
	smallOnly := j
	smallOnly.Source.smallOnly, smallOnly.Destination.smallOnly = true, true
	if found, err := smallOnly.examine(ctx, stored); !errors.Is(err, batch.ErrTooLarge) {
		return found, err
	}
	if err := j.LargeBatches.Acquire(ctx, 1); err != nil {
		return inspection{}, err
	}
	defer j.LargeBatches.Release(1)
	return j.examine(ctx, stored)
}

func (j Job) examine(ctx context.Context, stored ledger.Partition) (found inspection, err error) {
	tp := j.Source.Log.TopicPartition
	if err := checkLeaders(stored, j.Source.Log, j.Destination.Log); err != nil {
		return found, err
	}
	if stored.Divergence != nil {
		return found, &Diverged{Divergence: *stored.Divergence, Failure: stored.Failure}
	}
	if found.source, err = Visible(ctx, j.Source); err != nil {
		return found, fmt.Errorf("reading the source's offsets: %w", err)
	}
	if stored.Join != nil {
		if stored, err = j.join(ctx, stored, found.source); err != nil {
			return found, err
		}
	}
	stored, unpaired, err := j.completeMap(ctx, stored, j.Extent.To)
	if err != nil {
		return found, err
	}
	var exact bool
	found.record = stored
	if found.position, exact = found.record.Rewind(j.Extent.To); !exact {
		return found, beyondMap(tp, stored, found.position)
	}
	// Rewind drops an anchor beyond the log's end, but only that anchor shows which batches have landed too low.
	anchored := found.record
	anchored.KeepAnchorOf(stored)
	if found.tail, err = readTail(ctx, j.Destination, j.Extent, anchored); err != nil {
		return found, fmt.Errorf("reading the destination's tail: %w", err)
	}
	if err := checkTail(tp, stored, found.tail, j.Extent.To); err != nil {
		return found, err
	}
	found.onlyFiller = stored.FillTo > 0
	if j.Compacted || stored.HolesEnd > 0 {
		if err := j.checkSequence(ctx, stored); err != nil {
			return found, err
		}
	}
	if j.Extent.To < stored.PadTo {
		return found, nil
	}
	err = j.checkSource(ctx, found)
	if diverged, ok := errors.AsType[*Diverged](err); ok && mayHideLateBatches(found.record, found.position) {
		diverged.Doubtful, diverged.unplaced = true, false
	}
	if diverged, ok := errors.AsType[*Diverged](err); ok && (unpaired == nil || diverged.Fork.Destination <= unpaired.Destination) {
		return found, j.placeFork(ctx, found.record, diverged)
	} else if unpaired != nil && (ok || err == nil) {
		return found, unaccounted(j.Source.Log, *unpaired)
	}
	return found, err
}

// Mirrored gives the last mirrored position of a settled log. It reads only the destination, so it works when the source is gone.
func Mirrored(ctx context.Context, destination Side, extent lifecycle.Range, record ledger.Partition) (ledger.Point, error) {
	if record.Stop != nil || record.Divergence != nil || record.Join != nil {
		return record.Mirrored(extent.To), nil
	}
	rewound := record
	rewound.Rewind(extent.To)
	rewound.KeepAnchorOf(record)
	end, err := readTail(ctx, destination, extent, rewound)
	return record.Mirrored(end.mirroredEnd(record, extent.To)), err
}

// checkSource proves that the source still has what was copied.
func (j Job) checkSource(ctx context.Context, found inspection) error {
	log, record := j.Source.Log, found.record
	fork, err := forkIn(ctx, j.Source, record.SourceEpochs, found.position, found.source)
	if err != nil {
		return fmt.Errorf("reading the source's leader epochs: %w", err)
	}
	// If just below the position is a part that was not copied, no copied epoch can show whether the source has lost it and grown again.
	uncopied := record.SourceEpochs.At(found.position-1).Epoch == batch.NoEpoch
	if uncopied && (record.Adopted || log.Epoch > record.Shared.Epoch) {
		if fork, err = forkInShared(ctx, j.Source, record.Shared, fork); err != nil {
			return fmt.Errorf("reading the source's leader epochs: %w", err)
		}
	}
	if uncopied && record.Adopted {
		last := min(fork, found.position) - 1
		at, _ := record.Segments.Translate(last)
		if err := j.checkShared(ctx, record, ledger.Point{Source: last + 1, Destination: min(at+1, j.Extent.To)}, found.source); err != nil {
			return err
		}
	}
	if fork < found.position {
		return truncated(log, record, lifecycle.Range{From: fork, To: found.position}, found.source.To)
	}
	within := lifecycle.Range{From: max(found.source.From, record.NeverRead()), To: found.position}
	err = compareTail(ctx, j.Source, found.tail, record, within)
	if differs, ok := errors.AsType[*mismatch](err); ok {
		// Without a topic ID or epochs, nothing shows that the logs agree below the tail.
		doubtful := log.TopicID == cluster.TopicID{} || record.SourceEpochs.At(differs.offset-1).Epoch == batch.NoEpoch
		return divergedAt(record, failure.Diverged(log.TopicPartition, differs.offset, differs.what), doubtful)
	}
	if errors.Is(err, batch.ErrCorrupt) {
		return failure.Corrupt(log.TopicPartition, found.position, fmt.Errorf("just below, in what was copied last: %w", err))
	}
	if err != nil && !EndsInHole(j.Compacted, err) {
		return fmt.Errorf("comparing the tail with the source: %w", err)
	}
	return nil
}

// forkInShared lowers a fork to where the source has lost records that the two logs shared. Comparing records cannot show that loss
// where compaction or retention has removed them from the destination.
func forkInShared(ctx context.Context, source Side, shared ledger.Shared, fork int64) (int64, error) {
	if shared.End == 0 {
		return fork, nil
	}
	answer := source.Client.EpochEnd(ctx, source.Log, shared.Epoch)
	if errors.Is(answer.Err, kerr.ClusterAuthorizationFailed) {
		// Kafka 2.1.0 lets only brokers ask.
		return fork, nil
	}
	if answer.Err != nil || answer.Offset < 0 || answer.Offset >= shared.End {
		return fork, answer.Err
	}
	return min(fork, answer.Offset), nil
}
