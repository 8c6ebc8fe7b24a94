// Package compare checks a partition's copy against its source, record by record.
// It reads through ordinary consumers and shares no code with the copy path, so
// that a mistake there cannot hide itself.
//
// Start at [Job.Run]. walk.go merges the two logs, suspects.go allows for compaction, and cluster.go reads from Kafka.
package compare

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Log is a partition on one cluster.
type Log interface {
	// Read does no I/O. The caller closes the Reader.
	Read(offsets lifecycle.Range) Reader
	// End gives the offset up to which the log can be read now.
	End(ctx context.Context) (int64, error)
}

// Reader gives the records that an application would see in a range of offsets.
type Reader interface {
	// Next gives nil after the last record.
	Next(ctx context.Context) (*kgo.Record, error)
	// Start is the highest log start offset that the reader has met, since retention goes on while it reads.
	Start() int64
	Close()
}

// Extent is where a log starts and ends.
type Extent struct {
	Start, End int64
	// Readable is the last stable offset at read_committed, and otherwise End.
	Readable int64
}

// Count gives how many offsets of the ranges lie within the extent.
func (e Extent) Count(ranges []lifecycle.Range) (offsets int64) {
	for _, r := range ranges {
		offsets += intersect(r, lifecycle.Range{From: e.Start, To: e.End}).Len()
	}
	return offsets
}

// Side is a log with its extent.
type Side struct {
	Log Log
	Extent
}

// Job is the comparison of one partition. For a live mirror the destination's extent must be
// read before the map and the source's extent, so that those two cover all that the destination holds.
type Job struct {
	// Masked says that the source is read through a mask.
	Masked              bool
	Source, Destination Side
	Map                 offsetmap.Map
	// Start is the source offset below which start.position has left the records out.
	Start int64
	// Lost lists the source offsets that the mirror could not read in time.
	Lost []lifecycle.Range
	// Stranded counts the offsets that were left out of either side.
	Stranded int64
	// Translated says that gaps take no offsets on the destination.
	Translated bool
	// Compacted says that a cleaner may have removed records.
	Compacted bool
	// TombstonesExpire is the timestamp up to which a cleaner may have removed tombstones.
	TombstonesExpire time.Time
	// Reached, if set, is told now and then of the destination offset that is being read.
	Reached func(offset int64)

	// suspectLimit replaces maxSuspects in tests.
	suspectLimit int
}

// Result is what a Job found. After a Difference, the counts cover only what was read up to there.
type Result struct {
	// Compared counts the records that are equal on both sides.
	Compared    int64
	NotCompared NotCompared
	// Lag counts the source offsets beyond the copy's end.
	Lag        int64
	Difference *Difference
}

// NotCompared counts what only one side holds for a good reason.
type NotCompared struct{ Trimmed, Lost, Compacted, Unmapped, Stranded, LeftOut int64 }

// Difference is a place where the logs disagree.
type Difference struct {
	SourceOffset, DestinationOffset int64
	Detail                          string
}

// earlier gives the difference at the lower source offset. Either may be nil.
func earlier(a, b *Difference) *Difference {
	if a == nil || b != nil && b.SourceOffset < a.SourceOffset {
		return b
	}
	return a
}

var errBeyondMap = errors.New("the destination has lost more of its log than the offset map remembers")

// Run compares the logs up to the destination's end.
func (j Job) Run(ctx context.Context) (Result, error) {
	j.Map = j.Map.Until(j.Destination.End)
	position, exact := j.Map.Position(j.Destination.End)
	if !exact {
		return Result{}, errBeyondMap
	}
	leftOut := lifecycle.Range{From: j.Source.Start, To: j.Start}
	j.Source.Start = max(j.Source.Start, j.Start)
	shared, unshared := j.overlap(position)
	result, err := j.walkAll(ctx, shared)
	if err != nil {
		return Result{}, err
	}
	result.NotCompared.Trimmed += unshared.Trimmed
	result.NotCompared.Lost, result.NotCompared.Stranded, result.NotCompared.LeftOut = unshared.Lost, j.Stranded, leftOut.Len()
	if position > j.Source.Readable {
		result.Difference = earlier(result.Difference, j.surplus(position))
		return result, nil
	}
	if j.Translated {
		if position, err = j.skipGap(ctx, position); err != nil {
			return Result{}, err
		}
	}
	result.Lag = max(0, j.Source.End-max(position, j.Start))
	return result, nil
}

// overlap gives the source offsets that both logs should hold, and counts those that one log has trimmed or never got.
func (j Job) overlap(position int64) (shared lifecycle.Range, unshared NotCompared) {
	copyStart, _ := j.Map.Position(j.Destination.Start)
	shared = lifecycle.Range{From: max(j.Source.Start, copyStart), To: min(position, j.Source.Readable)}
	oneSided := lifecycle.Range{From: min(j.Source.Start, copyStart), To: min(shared.From, position)}
	unshared.Trimmed = oneSided.Len()
	for _, lost := range j.Lost {
		unshared.Lost += lost.Len()
		unshared.Trimmed -= intersect(lost, oneSided).Len()
	}
	return shared, unshared
}

func intersect(a, b lifecycle.Range) lifecycle.Range {
	return lifecycle.Range{From: max(a.From, b.From), To: min(a.To, b.To)}
}

// walkAll reads the logs once, unless one cluster has compacted away more keys than
// fit in memory. It then reads them again for each further share of the keys.
func (j Job) walkAll(ctx context.Context, shared lifecycle.Range) (Result, error) {
	open := newSuspects(j.suspectLimit)
	result, err := j.walk(ctx, shared, open)
	for err == nil && open.nextShare(result.Difference) {
		var again Result
		again, err = j.walk(ctx, shared, open)
		result.Difference = earlier(result.Difference, again.Difference)
	}
	return result, err
}

// surplus is the difference of a copy that reaches a position beyond the source's committed end.
func (j Job) surplus(position int64) *Difference {
	at, _ := j.Map.Translate(j.Source.Readable)
	beyond := lifecycle.Range{From: j.Source.Readable, To: position}
	return &Difference{
		SourceOffset: j.Source.Readable, DestinationOffset: at,
		Detail: fmt.Sprintf("the destination goes on beyond the source's committed end (offsets %v)", beyond),
	}
}

// skipGap moves a translated copy's position past a gap on the source. Such a gap takes no offsets in the copy, so it is no lag.
func (j Job) skipGap(ctx context.Context, position int64) (int64, error) {
	reader := j.Source.Log.Read(lifecycle.Range{From: max(position, j.Source.Start), To: j.Source.Readable})
	defer reader.Close()
	record, err := reader.Next(ctx)
	if record == nil {
		return j.Source.Readable, err
	}
	return record.Offset, nil
}
