package align

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// advanceTombstones moves a history that is being filled on to its next stage, if the logs show that the present one is over.
func (j Job) advanceTombstones(ctx context.Context, record *ledger.Partition, found inspection) error {
	if record.Tombstones.Stage == "" || record.FillTo > 0 {
		return nil
	}
	if record.Tombstones.Stage != ledger.Superseding {
		if err := j.advanceCleaning(ctx, record, found); err != nil || record.Tombstones.Stage != "" {
			return err
		}
	}
	var awaited bool
	if last := found.tail.data; last != nil && found.position < found.source.To {
		err := EachRecord(ctx, j.Destination, lifecycle.Range{From: last.LastOffset(), To: last.LastOffset() + 1}, func(record batch.Record) error {
			awaited = record.Value() == nil
			return nil
		})
		if err != nil && !EndsInHole(true, err) {
			return fmt.Errorf("looking whether the copy ends in a tombstone: %w", err)
		}
	}
	record.AwaitRecord(awaited)
	return nil
}

// advanceCleaning takes a stretch of filler from filling to clean.
func (j Job) advanceCleaning(ctx context.Context, record *ledger.Partition, found inspection) error {
	if found.tail.data != nil {
		record.SeeTimestamp(found.tail.data.MaxTimestamp())
	}
	// A source that has lost its tail may never reach the planned end.
	planDone := func() bool {
		return record.Tombstones.Ended || found.position >= min(record.Tombstones.Below, found.source.To)
	}
	if t := record.Tombstones; t.Outdated(j.Extent.To) {
		record.ReopenTombstones()
	} else if t.Stage != ledger.Filling {
		clean, err := j.isClean(ctx, lifecycle.Range{From: max(t.Dirty.From, j.Extent.From), To: min(t.Dirty.To, j.Extent.To)})
		switch {
		case err != nil:
			return fmt.Errorf("looking for filler that the cleaner has yet to remove: %w", err)
		case clean:
			record.TombstonesCleaned()
		case j.RollAgain || t.Stage == ledger.Cleaning && j.Extent.To == t.Dirty.To:
			// The log may also have lost the write that closed the segment.
			record.RollAgain()
		}
	}
	if t := record.Tombstones; t.Stage == ledger.Filling && planDone() && j.Plan != nil && record.MayResample(found.position) {
		// The source may have compacted further while this part was copied, and so have gaps that the plan knows nothing of.
		if err := j.Plan(ctx, record, lifecycle.Range{From: max(found.position, found.source.From), To: found.source.To}); err != nil {
			return fmt.Errorf("sampling the rest of the source's history: %w", err)
		}
	}
	if t := record.Tombstones; t.Stage == ledger.Filling && (planDone() || t.Written >= t.Stride) {
		return j.seal(ctx, record, planDone())
	}
	return nil
}

func (j Job) seal(ctx context.Context, record *ledger.Partition, last bool) error {
	if t, end := record.Tombstones, j.Extent.To; t.Written > 0 && t.Last == end-1 && t.Last > j.Extent.From {
		preceded, err := hasFiller(ctx, j.Destination, lifecycle.Range{From: t.Last - 1, To: end})
		if err != nil {
			return fmt.Errorf("reading the record before the last tombstone: %w", err)
		}
		if !preceded {
			record.EndInLoneTombstone()
		}
	}
	record.SealTombstones(j.Extent.To, last)
	return nil
}

// isClean reports whether no replica in sync has a tombstone in the range that the next record supersedes. Each replica cleans by itself.
func (j Job) isClean(ctx context.Context, offsets lifecycle.Range) (bool, error) {
	replicas, err := j.Destination.Client.InSync(ctx, j.Destination.Log)
	if err != nil {
		return false, err
	}
	for _, replica := range replicas {
		side := j.Destination
		side.Log.Leader = replica
		switch found, err := hasFiller(ctx, side, offsets); {
		case found:
			return false, nil
		case errors.Is(err, kerr.NotLeaderForPartition) && replica != j.Destination.Log.Leader:
			// This broker does not serve consumers from a follower.
		case err != nil:
			return false, err
		}
	}
	return true, nil
}

// hasFiller reports whether a range has a tombstone that the next record supersedes. One that is followed by another key is the source's own.
func hasFiller(ctx context.Context, side Side, offsets lifecycle.Range) (bool, error) {
	var tombstone []byte
	var at int64
	err := EachRecord(ctx, side, offsets, func(record batch.Record) error {
		if tombstone != nil && record.Offset == at+1 && bytes.Equal(record.Key(), tombstone) {
			return errFound
		}
		if tombstone, at = nil, record.Offset; record.Value() == nil {
			tombstone = bytes.Clone(record.Key())
		}
		return nil
	})
	if found := errors.Is(err, errFound); found || EndsInHole(true, err) {
		return found, nil
	}
	return false, err
}
