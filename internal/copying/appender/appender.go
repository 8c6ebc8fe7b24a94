// Package appender decides what one partition may write next, and what must be
// stored first, so that no write can land twice. It does no I/O. Start with [Appender.Prepare].
package appender

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// checkpointMarkers bounds, at about 8 MB, the markers that an alignment must read back over.
const checkpointMarkers = 100_000

// Appender is one partition's producer, from an alignment to the first write that is not acknowledged as expected.
type Appender struct {
	// Record is the partition's stored record, with any change that Prepare asked to store.
	Record ledger.Partition
	// Unstored says that Record has changes which the store must have before the next write.
	Unstored bool
	Cursor   route.Cursor
	Producer batch.Producer
	// DataEnd is the offset after the last data batch, or 0.
	DataEnd int64

	// fenced is set once a marker has raised the producer epoch, which shuts out late writes from before the alignment.
	fenced bool
	// wrote is set once a write is acknowledged. Until then a late write from an earlier appender may take the next offsets.
	wrote bool
	// copied is set once a batch is acknowledged.
	copied          bool
	sinceCheckpoint int64
	// target is an end of the source that the cursor has yet to reach.
	target lifecycle.Reading
	// checkpoints is nil if each change of the offset map is stored before the write that makes it.
	checkpoints *checkpointing
	stageEnded  bool
	// firstWrite is when the first write of a stream that is to close a segment was prepared.
	firstWrite time.Time
	// inRow counts the batches that were acknowledged since the last marker, and lastPrepared is when the last was made.
	inRow        int
	lastPrepared time.Time
}

// Limits bounds one write's padding.
type Limits struct {
	// Markers is the partition's share of one request.
	Markers int64
	// Budget is padding.max.offsets.
	Budget int64
	// PipelinedBytes is the partition's share of what a writer may have in flight, and BuiltBytes of what it may build for that.
	PipelinedBytes, BuiltBytes int
	// Depth bounds the partition's batches in flight.
	Depth int
}

// Step is a write that is ready to be sent.
type Step struct {
	route.Write
	// StoreFirst means that Record must be in the store before the write is sent.
	StoreFirst bool
	// ReadEnd means that the reply proves too little, and the log's end must be read.
	ReadEnd bool
	// MayDiffer means that the write is the first from a source leader epoch, or follows a compaction that has
	// changed its records. Either way it may differ from an earlier attempt, and be acknowledged as its duplicate.
	MayDiffer bool
	prepared  time.Time
}

// BudgetError means that a gap would take more markers than are allowed.
type BudgetError struct {
	Kind            route.Kind
	Markers, Budget int64
}

func (e BudgetError) Error() string {
	return fmt.Sprintf("it takes at least %d markers and the budget is %d", e.Markers, e.Budget)
}

// Prepare stamps a batch, or cuts padding down to what may be sent at once.
func (a *Appender) Prepare(write route.Write, limits Limits, now time.Time) (Step, error) {
	if a.endsFilling(write) {
		a.Record.EndTombstones()
		a.stageEnded = true
		return Step{Write: route.Write{Route: route.Skip, From: a.Cursor, To: a.Cursor}}, nil
	}
	if t := a.Record.Tombstones; t.Stage == ledger.Rolling && !t.Again && write.Route == route.Padding {
		// One marker ends this stage, and the rest of its gap may take tombstones again.
		write.To = route.Cursor{Source: write.From.Source + 1, Destination: write.From.Destination + 1}
	}
	if a.Record.Tombstones.Stage != "" && write.Batch != nil && a.Record.WriteTombstones(write.Filled, write.LastFilled, write.Batch.MaxTimestamp()) {
		a.Unstored = true
	}
	step := Step{Write: write, prepared: now, MayDiffer: write.Epoch != a.Record.SourceEpochs.At(write.From.Source).Epoch}
	// The padding after a packed history lies at source offsets that were copied. Only their epochs can show that the source has lost them.
	afterPacking := a.Record.Packing.Horizon > 0 && write.Route == route.Padding && write.From.Destination < a.Record.PadTo
	if !afterPacking && a.Record.EnterSourceEpoch(write.Epoch, write.From.Source) {
		a.Unstored, a.inRow = true, 0
	}
	if write.Route != route.Skip {
		a.keepAnchor(write)
	}
	if (write.Transactional || a.endsTransaction(write.Kind, write.Epoch)) && a.Record.SeeTransaction() {
		a.Unstored = true
	}
	switch write.Route {
	case route.Skip:
		// Nothing lands, so a change can wait for the next write.
		return step, nil
	case route.Padding:
		if err := a.checkBudget(write, limits.Budget); err != nil {
			// The markers spent so far are stored, or a restart would grant that part of the budget again.
			return Step{StoreFirst: a.sinceCheckpoint > 0}, err
		}
		if write.Kind == route.Hole && a.Record.ReserveHole(write.To.Source) {
			a.Unstored = true
		}
		a.preparePadding(&step, limits.Markers)
	default:
		if step.MayDiffer {
			a.leaveSourceEpoch()
		}
		write.Batch.Stamp(a.Producer)
	}
	switch {
	case write.Route == route.Filler:
		// The offset map already says where the first record will land.
	case a.Checkpointing():
		a.checkpointBefore(write, now)
	default:
		a.noteSegments(write)
	}
	if write.Batch != nil && !a.wrote {
		offsets := lifecycle.Range{From: write.From.Destination, To: write.To.Destination}
		if a.Record.NoteRetry(offsets, func() uint32 { return checksumOf(write.Batch) }) {
			a.Unstored = true
		}
		step.MayDiffer = step.MayDiffer || a.Record.AttemptsDiffer()
	}
	step.StoreFirst, a.Unstored = a.Unstored, false
	return step, nil
}

// Rest is for a partition with nothing left to write. It notes the gaps that were
// skipped last, so that a restart does not take them for lost records. Last says that the stream is about to end.
func (a *Appender) Rest(last bool, now time.Time) Step {
	if !a.Checkpointing() {
		a.noteSegments(route.Write{From: a.Cursor})
	} else if last && a.MapBehind() || a.WorthResting(now) {
		a.restCheckpoints(now)
	}
	step := Step{StoreFirst: a.Unstored || a.stageEnded}
	a.Unstored = false
	return step
}

func (a *Appender) checkBudget(write route.Write, budget int64) error {
	markers := write.Offsets()
	if write.Kind == route.Hole {
		markers += a.Record.PaddedHoles
	}
	if write.Kind != route.Transactional && write.Kind != route.Dropped && markers > budget {
		return BudgetError{Kind: write.Kind, Markers: markers, Budget: budget}
	}
	return nil
}

// preparePadding keeps a gap's last marker out of any run. In a gap of 10 offsets a run has at most 9 markers, so
// whatever part of the run lands late, one offset is left for the next appender's first marker, which fences the rest.
func (a *Appender) preparePadding(step *Step, share int64) {
	count := max(1, min(step.Offsets()-1, share))
	if !a.fenced {
		count = 1
		a.Producer.Epoch, a.Producer.Sequence = a.Record.Fence(ledger.Point(step.To)), 0
		a.Unstored = true
	}
	if a.sinceCheckpoint >= checkpointMarkers {
		a.Record.ReachCheckpoint(ledger.Checkpoint{End: a.Cursor.Destination, DataEnd: a.DataEnd})
		a.sinceCheckpoint, a.Unstored = 0, true
	}
	step.To = route.Cursor{Source: step.From.Source + count, Destination: step.From.Destination + count}
	step.ReadEnd = count > 1 || !a.fenced
}

func (a *Appender) noteSegments(write route.Write) {
	if a.Record.MapWrite(ledger.Point(write.From), write.Jumps, !a.wrote) {
		a.Unstored = true
	}
}

// ErrMisplaced means that the log did not end where the appender thought.
var ErrMisplaced = errors.New("the destination's log is not where the last write left it")

// CheckOffset takes the broker's answer: a batch's base offset, or the log's end if the step asked for it to be read.
func (s Step) CheckOffset(offset int64) error {
	switch {
	case s.Batch != nil && offset != s.From.Destination:
		return fmt.Errorf("%w: a batch for offset %d was acknowledged at %d", ErrMisplaced, s.From.Destination, offset)
	case s.ReadEnd && offset != s.To.Destination:
		return fmt.Errorf("%w: padding up to offset %d left the end at %d", ErrMisplaced, s.To.Destination, offset)
	}
	return nil
}

// Acknowledge moves the cursor over a step, if the broker's answer passes [Step.CheckOffset].
func (a *Appender) Acknowledge(step Step, offset int64) error {
	if err := step.CheckOffset(offset); err != nil {
		return err
	}
	switch {
	case step.Batch != nil:
		a.copied, a.inRow, a.lastPrepared = true, a.inRow+1, step.prepared
		a.Producer.Sequence = NextSequence(a.Producer.Sequence, step.Offsets())
		if a.DataEnd = step.To.Destination; a.checkpoints != nil {
			a.checkpointAfter(step)
		}
	case step.Route == route.Padding:
		a.fenced, a.inRow = true, 0
		a.sinceCheckpoint += step.Offsets()
		if step.Kind == route.Hole {
			a.Record.PadHole(step.Offsets())
		}
	}
	if step.Route != route.Skip {
		a.wrote, a.Unstored = true, a.Record.ForgetAttempts() || a.Unstored
	}
	a.Cursor = step.To
	a.noteFilling(step)
	return nil
}

// endsTransaction takes markers for a transaction's if records came before them. A source that is itself a copy shows no more of a
// transaction than that. A stop's headroom comes before a failback's first record, and a gap with no epoch is the mirror's own padding.
func (a *Appender) endsTransaction(gap route.Kind, epoch int32) bool {
	return a.copied && gap == route.Transactional && epoch != batch.NoEpoch
}

// NextSequence gives the sequence number after a batch. It wraps to 0 after MaxInt32, as it does on a broker.
func NextSequence(sequence int32, records int64) int32 {
	return int32((int64(sequence) + records) & math.MaxInt32)
}

// Landed takes the log's last batch, after several different batches were sent for its offsets.
// It gives the record with the offset map that goes with that batch.
func Landed(record ledger.Partition, last batch.Batch) ledger.Partition {
	landed := ledger.Fingerprint{End: last.LastOffset() + 1, Checksum: checksumOf(last)}
	record.AttemptLanded(landed, int64(last.Count()) < landed.End-last.BaseOffset())
	return record
}

// checksumOf covers only timestamps and record bodies, which stay the same when a broker recompresses a batch.
func checksumOf(b batch.Batch) (sum uint32) {
	reader := batch.NewReader(route.UsualInflatedBytes)
	if reader.Reset(b) != nil {
		return 0
	}
	var timestamp [8]byte
	for record, ok := reader.Next(); ok; record, ok = reader.Next() {
		binary.BigEndian.PutUint64(timestamp[:], uint64(record.Timestamp))
		sum = crc32.Update(crc32.Update(sum, crc32.IEEETable, timestamp[:]), crc32.IEEETable, record.Body)
	}
	return sum
}
