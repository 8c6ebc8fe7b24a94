package appender

import (
	"cmp"
	"math"
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// The rules in this file take a compacted history through the stages of [ledger.Tombstones]. A stream serves one stage, and ends with it.

// rollingFor is how long a stream copies on in the hope of closing a segment, before an alignment looks whether the filler has gone anyway.
const rollingFor = time.Second

// Fill gives the rules for the next write's tombstones, or nil if its gaps take markers.
func (a *Appender) Fill(fetchable int64) *route.Fill {
	t := a.Record.Tombstones
	if t.Stage == "" || t.Ended || a.Cursor.Source >= t.Below {
		return nil
	}
	fill := &route.Fill{Below: t.Below, Fetchable: fetchable, Protected: t.Protected, LastGapBefore: t.Latest - 1}
	if t.NeedsMarker {
		fill.LastGapBefore = math.MinInt64
	}
	if t.Stage == ledger.Rolling {
		if fill.AtLeast = t.RollTimestamp(); t.NeedsMarker || fill.AtLeast >= min(t.Protected, t.Latest-1) {
			return nil
		}
	}
	return fill
}

// endsFilling reports whether a write must wait until the filler before it is in a closed segment. Its timestamp could keep
// that segment from ever being closed, or cleaned.
func (a *Appender) endsFilling(write route.Write) bool {
	t := a.Record.Tombstones
	if t.Stage != ledger.Filling || write.Route == route.Skip || write.Route == route.Filler {
		return false
	}
	return t.Ended || write.Route == route.Padding || write.From.Source >= t.Below || write.Batch.MaxTimestamp() >= t.Protected
}

// noteFilling follows an acknowledged write.
func (a *Appender) noteFilling(step Step) {
	t := a.Record.Tombstones
	if t.Stage != "" && step.Route == route.Padding {
		a.Record.SeeMarker()
	}
	switch {
	case step.Route == route.Skip || step.Route == route.Filler:
	case t.Stage == ledger.Filling:
		a.Record.SeeTimestamp(step.Batch.MaxTimestamp())
		a.stageEnded = a.Cursor.Source >= t.Below || t.Written >= t.Stride
	case t.Stage == ledger.Rolling && step.Route == route.Padding && !t.Again:
		a.Record.SegmentClosed(0)
		a.stageEnded = true
	case t.Stage == ledger.Rolling && step.Batch != nil && step.Batch.MaxTimestamp() >= t.RollTimestamp() && (!t.NeedsMarker || a.Cursor.Source >= t.Below):
		a.Record.SegmentClosed(step.Batch.MaxTimestamp())
		a.stageEnded = true
	case t.Stage == ledger.Superseding && step.Batch != nil:
		a.Record.AwaitRecord(false)
		a.stageEnded = true
	case t.Stage == ledger.Rolling:
		a.firstWrite = cmp.Or(a.firstWrite, step.prepared)
		a.stageEnded = step.prepared.Sub(a.firstWrite) >= rollingFor
	}
}

// CaughtUp tells the appender that the source has nothing more for now. That ends a stage, since only an alignment can tell what comes next.
func (a *Appender) CaughtUp() { a.stageEnded = a.stageEnded || a.Record.Tombstones.Stage != "" }

// StageEnded reports whether the record must be stored, and the partition aligned again, before any further write.
func (a *Appender) StageEnded() bool { return a.stageEnded }
