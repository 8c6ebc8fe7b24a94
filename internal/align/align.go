// Package align finds where a partition's copy stands and proves that it may go
// on from there. It runs at every start and after every write with an unknown
// outcome, so nothing is ever resent blind.
package align

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/appender"
	"github.com/clustermirror/clustermirror/internal/batch"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/failure"
	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/route"
)

const (
	// fillStride is how much filler is written between two trims: about 30 MB.
	fillStride      = 50_000_000
	fillerTimestamp = 1
)

// Side is a partition on one cluster.
type Side struct {
	Client cluster.Client
	Log    cluster.Log
}

// ErrUnsettled means that the destination's log still has writes under way.
var ErrUnsettled = errors.New("the destination's log has writes that are not replicated yet")

// Settled gives a log's offsets if its high watermark has met its true end.
func Settled(ctx context.Context, side Side) (lifecycle.Range, error) {
	tp := side.Log.TopicPartition
	start := side.Client.Starts(ctx, side.Log)[tp]
	if start.Err != nil {
		return lifecycle.Range{}, start.Err
	}
	high := side.Client.HighWatermarks(ctx, side.Log)[tp]
	if high.Err != nil {
		return lifecycle.Range{}, high.Err
	}
	end := side.Client.Ends(ctx, side.Log)[tp]
	if end.Err == nil && end.Offset != high.Offset {
		end.Err = ErrUnsettled
	}
	return lifecycle.Range{From: start.Offset, To: end.Offset}, end.Err
}

// Job is the alignment of one partition.
type Job struct {
	Source, Destination Side
	Records             ledger.Table[ledger.Partition]
	// Extent is the destination's settled log.
	Extent     lifecycle.Range
	Translated bool
	// NewEpoch starts a new producer epoch, for a broker that refuses the sequence it seems to know.
	NewEpoch bool
	// MayWrite returns an error once the lease is gone.
	MayWrite func() error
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

// Load gives a partition's record. One that an earlier topic of the same name left counts as empty.
func Load(ctx context.Context, records ledger.Table[ledger.Partition], log cluster.Log) (ledger.Row[ledger.Partition], error) {
	row, err := records.Get(ctx, ledger.PartitionName(log.TopicPartition))
	if row.Value.DestinationID != log.TopicID {
		row.Value = ledger.Partition{DestinationID: log.TopicID}
	}
	return row, err
}

// Run returns a *lifecycle.Failure if the copy must not go on, and any other error for a passing fault.
func (j Job) Run(ctx context.Context, stored ledger.Row[ledger.Partition]) (Result, error) {
	tp := j.Source.Log.TopicPartition
	fresh := len(stored.Value.ProducerIDs) == 0
	if err := checkLeaders(stored.Value, j.Source.Log, j.Destination.Log); err != nil {
		return Result{}, err
	}
	record, position, exact := rewind(stored.Value, j.Extent.To)
	record.DestinationEpoch = j.Destination.Log.Epoch
	if !exact {
		return Result{}, failure.Diverged(tp, position, "the destination has lost more of its log than the offset map remembers")
	}
	end, err := readTail(ctx, j.Destination, j.Extent, record)
	if err != nil {
		return Result{}, fmt.Errorf("reading the destination's tail: %w", err)
	}
	if end.foreign.Len() > 0 {
		return Result{}, failure.ForeignWrite(tp, end.foreign)
	}
	source, err := j.checkSource(ctx, record, end, position)
	if err != nil {
		return Result{}, err
	}

	cursor := route.Cursor{Source: position, Destination: j.Extent.To}
	result := Result{Version: stored.Version, SourceEnd: source.To}
	filling := record.FillTo > 0
	if filling {
		if j.Extent.To > record.FillTo || end.data != nil && end.data.MaxTimestamp() != fillerTimestamp {
			return Result{}, failure.Diverged(tp, min(j.Extent.To, record.FillTo), "the destination has more than the filler that was to be trimmed")
		}
		if err := j.trim(ctx); err != nil {
			return Result{}, err
		}
		record.FillTo = 0
	}
	if position < source.From {
		result.LeadIn = leadIn(cursor, source.From, filling || j.Extent.Len() == 0, j.Translated)
		record = noteLeadIn(record, result.LeadIn, fresh)
		if result.LeadIn.Kind == route.Trimmed {
			result.LeadIn.To = min(source.From, position+fillStride)
		}
	}

	producer, err := j.producer(ctx, &record, end.last)
	if err != nil {
		return Result{}, err
	}
	if !reflect.DeepEqual(record, stored.Value) {
		if err := j.MayWrite(); err != nil {
			return Result{}, err
		}
		row, err := j.Records.Put(ctx, ledger.PartitionName(tp), stored.Version, record)
		if err != nil {
			return Result{}, err
		}
		result.Version = row.Version
	}
	result.Appender = &appender.Appender{Record: record, Cursor: cursor, Producer: producer}
	if end.data != nil {
		result.Appender.DataEnd = end.data.LastOffset() + 1
	}
	return result, nil
}

// checkSource proves that the source still has what was copied, and gives its offsets.
func (j Job) checkSource(ctx context.Context, record ledger.Partition, end tail, position int64) (lifecycle.Range, error) {
	client, log := j.Source.Client, j.Source.Log
	start := client.Starts(ctx, log)[log.TopicPartition]
	if start.Err != nil {
		return lifecycle.Range{}, fmt.Errorf("reading the source's first offset: %w", start.Err)
	}
	high := client.HighWatermarks(ctx, log)[log.TopicPartition]
	if high.Err != nil {
		return lifecycle.Range{}, fmt.Errorf("reading the source's end: %w", high.Err)
	}
	fork, err := j.fork(ctx, record.SourceEpochs, position, high.Offset)
	if err != nil {
		return lifecycle.Range{}, fmt.Errorf("reading the source's leader epochs: %w", err)
	}
	if fork < position {
		return lifecycle.Range{}, failure.Truncated(log.TopicPartition, lifecycle.Range{From: fork, To: position}, high.Offset)
	}
	err = compareTail(ctx, j.Source, end, record, lifecycle.Range{From: max(start.Offset, neverRead(record)), To: position})
	if differs, ok := errors.AsType[*mismatch](err); ok {
		return lifecycle.Range{}, failure.Diverged(log.TopicPartition, differs.offset, differs.what)
	}
	if errors.Is(err, batch.ErrCorrupt) {
		return lifecycle.Range{}, failure.Corrupt(log.TopicPartition, position, fmt.Errorf("just below, in what was copied last: %w", err))
	}
	if err != nil {
		return lifecycle.Range{}, fmt.Errorf("comparing the tail with the source: %w", err)
	}
	return lifecycle.Range{From: start.Offset, To: high.Offset}, nil
}

// fork gives the offset up to which the source's history is the one that was copied.
func (j Job) fork(ctx context.Context, epochs []ledger.EpochStart, position, highWatermark int64) (int64, error) {
	client, log := j.Source.Client, j.Source.Log
	if epoch := appender.EpochAt(epochs, position-1); epoch != route.NoEpoch {
		answer := client.EpochEnd(ctx, log, epoch)
		// Before Kafka 2.3 only brokers may ask this, and the tail's comparison has to do.
		if errors.Is(answer.Err, kerr.ClusterAuthorizationFailed) {
			return min(position, highWatermark), lagging(position, highWatermark)
		}
		if answer.Err != nil || answer.Offset >= 0 {
			return forkOf(epochs, answer), answer.Err
		}
	}
	if highWatermark >= position {
		return position, nil
	}
	// A new leader's high watermark can lag for a moment, and its true end cannot.
	end := client.Ends(ctx, log)[log.TopicPartition]
	return max(end.Offset, highWatermark), end.Err
}

// lagging is a passing fault for a source that cannot say whether a low high watermark is its true end.
func lagging(position, highWatermark int64) error {
	if highWatermark < position {
		return fmt.Errorf("the source ends at offset %d, below the %d that were copied; if that lasts, it has lost records", highWatermark, position)
	}
	return nil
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

// producer gives the identity for the next batch, and reserves it in the record.
func (j Job) producer(ctx context.Context, record *ledger.Partition, last header) (batch.Producer, error) {
	if len(record.ProducerIDs) == 0 || record.ProducerEpoch >= lastEpoch {
		id, err := j.Destination.Client.NewProducerID(ctx, j.Destination.Log.Leader)
		if err != nil {
			return batch.Producer{}, fmt.Errorf("getting a producer ID on the destination: %w", err)
		}
		record.ProducerIDs, record.ProducerEpoch = append(slices.Clone(record.ProducerIDs), id), 0
		return batch.Producer{ID: id}, nil
	}
	known, err := j.Destination.Client.Producers(ctx, j.Destination.Log)
	if err != nil {
		return batch.Producer{}, fmt.Errorf("reading the destination's producer state: %w", err)
	}
	producer := producerOf(*record, known, last)
	record.ProducerEpoch = max(record.ProducerEpoch, producer.Epoch)
	if j.NewEpoch {
		record.ProducerEpoch++
		producer.Epoch, producer.Sequence = record.ProducerEpoch, 0
	}
	return producer, nil
}
