// Package align finds where a partition's copy stands, and proves that it may go on from there. An alignment runs at every start and
// after every write with an unknown outcome, so nothing is ever resent blind.
//
// Start at [Job.Run], and follow it into inspect.go, which checks the destination's tail (tail.go), the source's leader epochs
// (epochs.go) and the last records on both (compare.go). join.go is for a log that others have written to. rules.go has the
// decisions that need no I/O, and read.go the ways to read a log.
package align

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"golang.org/x/sync/semaphore"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Job is the alignment of one partition.
type Job struct {
	Source, Destination Side
	Records             ledger.Table[ledger.Partition]
	Pages               ledger.Pages
	// Extent is the destination's settled log.
	Extent     lifecycle.Range
	Translated bool
	// Compacted says that the topic is compacted, so either log can have holes, even at its end.
	Compacted bool
	// Start is the source offset below which records are left out.
	Start int64
	// Checkpoints lets the copy leave the offset map open, where a host of format 1 would need each gap stored before it is closed.
	Checkpoints bool
	// Remembered, if it is set, is the offset map that the last stream had beyond the stored one.
	Remembered offsetmap.Map
	// Plan, if it is set, plans the copy of the source's history. It is called at the first look, and when a plan for tombstones has run out.
	Plan func(ctx context.Context, record *ledger.Partition, history lifecycle.Range) error
	// RollAgain asks once more for the segment to be closed that holds a history's tombstones.
	RollAgain bool
	// NewEpoch starts a new producer epoch. That is the way on when a broker refuses the very sequence that it reports.
	NewEpoch bool
	// MayWrite returns an error once the lease is gone.
	MayWrite func() error
	// LargeBatches, if set, is held while batches of an unusual size are open. It bounds the memory of all jobs that share it.
	LargeBatches *semaphore.Weighted
}

// Result is a partition that is ready for its next write.
type Result struct {
	Appender *appender.Appender
	Version  coordinator.Version
	// LeadIn is a gap to cross before the first fetch, unless it is empty.
	// After one of kind Trimmed the partition must be aligned again.
	LeadIn    route.Span
	SourceEnd int64
}

// Load reads the record of a destination partition.
func Load(ctx context.Context, records ledger.Table[ledger.Partition], log cluster.Log) (ledger.Row[ledger.Partition], error) {
	row, err := records.Get(ctx, ledger.PartitionName(log.TopicPartition))
	row.Value = row.Value.For(log.TopicID)
	return row, err
}

// Run aligns the partition and stores what must be stored before its next write. Its error wraps a *lifecycle.Failure if the copy
// must not go on. Any other error is a passing fault.
func (j Job) Run(ctx context.Context, stored ledger.Row[ledger.Partition]) (Result, error) {
	landed, err := j.landed(ctx, stored.Value)
	if err != nil {
		return Result{}, err
	}
	record := landed
	fresh := len(record.ProducerIDs) == 0 && record.Join == nil && record.Divergence == nil
	if divergence := record.Divergence; divergence != nil && divergence.Policy == lifecycle.Append {
		if record, err = j.keepStranded(ctx, record); err != nil {
			return Result{}, err
		}
		j.NewEpoch = true
	}
	found, err := j.inspect(ctx, record)
	if _, diverged := errors.AsType[*Diverged](err); diverged && found.onlyFiller && stored.Value.FillTo > 0 {
		// A stop trims only up to the fork, and would leave the filler above that to consumers.
		err = cmp.Or(j.trim(ctx), err)
	}
	if err != nil {
		return Result{}, err
	}
	if len(found.record.Segments) < len(record.Segments) && !record.Segments.Open() {
		// The segments beyond the log's end describe a batch that may still land.
		found.record.Supersede(record.Segments, j.Extent.To)
	}
	record = found.record
	record.MeetLeaders(j.Destination.Log.Epoch, ledger.EpochStart{Epoch: j.Source.Log.Epoch, Offset: found.position}, j.Compacted)
	if record.FillTo > 0 && stored.Value.FillTo > 0 {
		if err := j.trim(ctx); err != nil {
			return Result{}, err
		}
	}
	if found.position < j.Start {
		record.LeaveOut(j.Start)
		found.source.From = max(found.source.From, j.Start)
	}
	// A copy that was stopped before its first look is not fresh, and has no plan yet either.
	if j.Plan != nil && len(record.ProducerIDs) == 0 && (fresh || j.Extent.To == 0) {
		if err := j.Plan(ctx, &record, found.source); err != nil {
			return Result{}, fmt.Errorf("sampling the source's history: %w", err)
		}
	}
	// Only a write under an open map can have gaps that are not recorded, and such a write may still be on its way.
	open := landed.Segments.Open() && landed.Join == nil && landed.Divergence == nil
	if record.Segments.Open() {
		record.CloseMap(ledger.Point{Source: found.position, Destination: j.Extent.To})
	}
	cursor, leadIn := resume(&record, found.position, found.source.From, j.Extent, fresh, j.Translated)
	if leadIn.Kind == route.Trimmed && stored.Value.FillTo == 0 && record.FenceBelow > 0 {
		// The log was emptied while this gap was being padded. No marker follows now that would shut out a late one.
		j.NewEpoch = true
	}
	if fresh {
		record.SeeOrigin(j.Source.Log.Epoch, found.source.To)
	}
	if err := j.advanceTombstones(ctx, &record, found); err != nil {
		return Result{}, err
	}
	result := Result{Version: stored.Version, SourceEnd: found.source.To, LeadIn: leadIn}
	producer, err := j.producer(ctx, &record, found.tail.last)
	if err != nil {
		return Result{}, err
	}
	if err := j.checkEnd(ctx); err != nil {
		return Result{}, err
	}
	result.Appender = &appender.Appender{Record: record, Cursor: cursor, Producer: producer}
	packing := !j.Translated && cursor.Source < record.Packing.Horizon && record.FillTo == 0 && cursor.Destination >= record.PadTo
	if packing || j.Translated && (j.Checkpoints || open) {
		result.Appender.UseCheckpoints(open, packing)
	}
	aligned, pages := result.Appender.ToStore()
	if landed.Segments.Open() {
		// What pairing has found is stored at once, while the source still shows it.
		landed.RecallMap(aligned.Segments)
	} else if len(pages) > 0 {
		landed = aligned
	}
	toStore := landed.AfterAlignment(aligned)
	result.Appender.Unstored = !reflect.DeepEqual(aligned, toStore)
	if !reflect.DeepEqual(toStore, stored.Value) {
		if result.Version, err = j.Store(ctx, stored.Version, toStore, pages...); err != nil {
			return Result{}, err
		}
	}
	if found.tail.data != nil {
		result.Appender.DataEnd = found.tail.data.LastOffset() + 1
	}
	return result, nil
}

// keepStranded carries out the append policy on a diverged record.
func (j Job) keepStranded(ctx context.Context, record ledger.Partition) (_ ledger.Partition, err error) {
	if err := j.awaitTransactions(ctx); err != nil {
		return record, err
	}
	if j.Extent.To < record.Divergence.Fork.Destination {
		if record, _, err = j.completeMap(ctx, record, j.Extent.To); err != nil {
			return record, err
		}
	}
	record.KeepStranded(j.Extent.To, j.Translated)
	return record, nil
}

// landed gives the stored record with the offset map that goes with the destination's log, as far as this host can tell without the source.
func (j Job) landed(ctx context.Context, record ledger.Partition) (ledger.Partition, error) {
	if j.Remembered != nil {
		record.RecallMap(j.Remembered)
	}
	return Landed(ctx, j.Destination, j.Extent, record)
}

// checkEnd must come after the reading of the producer's state. If a late write had landed since the log's end was read, that state
// would include its sequence, and the broker would accept its records a second time.
func (j Job) checkEnd(ctx context.Context) error {
	log := j.Destination.Log
	end := j.Destination.Client.Ends(ctx, log)[log.TopicPartition]
	if end.Err != nil {
		return fmt.Errorf("reading the destination's end again: %w", end.Err)
	}
	if end.Offset != j.Extent.To {
		return fmt.Errorf("the destination's end moved from %d to %d during the alignment", j.Extent.To, end.Offset)
	}
	return nil
}

// Store replaces the partition's record, under the lease.
func (j Job) Store(ctx context.Context, expected coordinator.Version, record ledger.Partition, pages ...offsetmap.Page) (coordinator.Version, error) {
	if err := j.MayWrite(); err != nil {
		return expected, err
	}
	if err := j.Pages.Store(ctx, j.Destination.Log.TopicPartition, record.DestinationID, pages); err != nil {
		return expected, err
	}
	row, err := j.Records.Put(ctx, ledger.PartitionName(j.Destination.Log.TopicPartition), expected, record)
	return row.Version, err
}

// trim deletes the filler written so far. While a fill is pending the log holds nothing else.
func (j Job) trim(ctx context.Context) error {
	if j.Extent.Len() == 0 {
		return nil
	}
	if err := j.MayWrite(); err != nil {
		return err
	}
	log := j.Destination.Log
	if answer := j.Destination.Client.Trim(ctx, cluster.Cut{Log: log, Before: j.Extent.To})[log.TopicPartition]; answer.Err != nil {
		return fmt.Errorf("trimming filler on the destination: %w", answer.Err)
	}
	return nil
}

// producer gives the producer ID, epoch and sequence for the next batch, and reserves the epoch in the record.
func (j Job) producer(ctx context.Context, record *ledger.Partition, last header) (batch.Producer, error) {
	if record.NeedsProducer() {
		first, inherited := record.InheritedProducer()
		if !inherited {
			var err error
			if first.ID, err = j.Destination.Client.NewProducerID(ctx, j.Destination.Log.Leader); err != nil {
				return batch.Producer{}, fmt.Errorf("getting a producer ID on the destination: %w", err)
			}
		}
		record.BeginProducer(first)
		return batch.Producer{ID: first.ID, Epoch: first.Epoch}, nil
	}
	known, err := j.Destination.Client.Producers(ctx, j.Destination.Log)
	if err != nil {
		return batch.Producer{}, fmt.Errorf("reading the destination's producer state: %w", err)
	}
	producer := producerOf(*record, known, last)
	record.ResumeProducer(producer.Epoch)
	if j.NewEpoch || fenceOvertaken(*record, producer.Epoch, last) {
		producer.Epoch, producer.Sequence = record.BeginBatchEpoch(), 0
	}
	return producer, nil
}
