package appender

import (
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// A copy that closes gaps does not store each of them first. It stores once that its offset map is open, keeps the map in
// memory, and stores what it has now and then. After a crash, pairing the two logs finds the rest.

const (
	// MaxUnstoredRecords is how many records may follow the last stored checkpoint before another write does, except in a burst.
	MaxUnstoredRecords = 10_000
	// A store holds up its writer. So within burstTime of the last checkpoint, up to burstRecords may follow it.
	burstRecords, burstTime = 100_000, 2 * time.Second
	// A partition at rest closes its map, so that Translate is exact without the source. That costs two writes to the
	// store, which may take a twentieth of what the records took. A new stream begins with some credit.
	stateShare, firstCredit = 20, 32 << 10
	// A partition that has had no write for restAfter closes its map whatever that costs, but only once in restInterval.
	restAfter, restInterval = 3 * time.Second, 30 * time.Second
)

// checkpointing is the state of an appender that may leave its offset map open.
type checkpointing struct {
	// open says that the stored map is open, or is about to be stored so.
	open bool
	// packing says that gaps are closed only up to the horizon.
	packing bool
	// storedAt is the cursor at the last store, and gapSince says that a gap has been closed since.
	storedAt route.Cursor
	gapSince bool
	credit   int64
	// fetchable is the source's stable end, as last seen.
	fetchable int64
	// These are zero until there has been one.
	lastWrite, lastCheckpoint, lastRest time.Time
}

// UseCheckpoints lets the appender leave the map open. Open says that the stored one is.
func (a *Appender) UseCheckpoints(open, packing bool) {
	a.checkpoints = &checkpointing{open: open, packing: packing, storedAt: a.Cursor, credit: firstCredit}
}

// Checkpointing reports whether gaps need not be stored before they are closed. Under a closed map a stream's first write stores
// them all the same. It may be a retry, and only the stored attempts show exactly which has landed once the source has compacted.
func (a *Appender) Checkpointing() bool {
	return a.checkpoints != nil && (a.checkpoints.open || a.wrote)
}

// Packing reports whether gaps are to be closed up to the record's horizon.
func (a *Appender) Packing() bool { return a.checkpoints != nil && a.checkpoints.packing }

// AtHorizon reports whether the packed history is copied. An alignment then makes the offsets identical.
func (a *Appender) AtHorizon() bool {
	return a.Packing() && a.Cursor.Source >= a.Record.Packing.Horizon
}

// ToStore gives the record to store now, and the pages of its offset map that must be stored first.
func (a *Appender) ToStore() (ledger.Partition, []offsetmap.Page) {
	pages := a.Record.ShrinkMap(a.Cursor.Destination)
	record := a.Record
	if c := a.checkpoints; c != nil {
		if c.storedAt, c.gapSince = a.Cursor, false; c.open {
			record.OpenMap(ledger.Point(a.Cursor))
		}
	}
	return record, pages
}

// Remembered gives the offset map up to the cursor if the stored one does not reach that far, and else nil.
func (a *Appender) Remembered() offsetmap.Map {
	if c := a.checkpoints; c == nil || !c.open || c.storedAt == a.Cursor {
		return nil
	}
	return a.Record.Segments.OpenAt(a.Cursor.Source, a.Cursor.Destination)
}

// checkpointBefore notes whether the map must be stored before a write: to open it, or because its last checkpoint is far behind.
func (a *Appender) checkpointBefore(write route.Write, now time.Time) {
	c := a.checkpoints
	gaps := len(write.Jumps) > 0 || !a.Record.Segments.Continues(write.From.Source, write.From.Destination)
	unstored := write.From.Destination - c.storedAt.Destination
	switch {
	case gaps && !c.open:
		c.open, c.lastCheckpoint, a.Unstored = true, now, true
	case c.open && (unstored >= burstRecords || unstored >= MaxUnstoredRecords && now.Sub(c.lastCheckpoint) >= burstTime):
		// A log that has had no gap for so long needs no more checkpoints.
		c.open, c.lastCheckpoint, a.Unstored = gaps || c.gapSince, now, true
	}
}

// checkpointAfter enters an acknowledged write in the map.
func (a *Appender) checkpointAfter(step Step) {
	c := a.checkpoints
	c.gapSince = a.Checkpointing() && a.Record.MapWrite(ledger.Point(step.From), step.Jumps, false) || c.gapSince
	c.credit, c.lastWrite = min(c.credit+int64(len(step.Batch))/stateShare, 2*firstCredit), step.prepared
}

// MapBehind reports whether the store lacks some of the offset map, or has it open for no reason.
func (a *Appender) MapBehind() bool {
	c := a.checkpoints
	switch {
	case c == nil:
		return false
	case c.open:
		// Until a write is acknowledged, an earlier one with unrecorded gaps may land.
		return a.wrote || c.storedAt != a.Cursor
	}
	return !a.Record.Segments.Continues(a.Cursor.Source, a.Cursor.Destination)
}

// NoteFetchable takes the source's stable end.
func (a *Appender) NoteFetchable(end int64) {
	if a.checkpoints != nil {
		a.checkpoints.fetchable = end
	}
}

// WorthResting reports whether a partition with nothing to write should store its map now. One that only waits for its next fetch should not.
func (a *Appender) WorthResting(now time.Time) bool {
	c := a.checkpoints
	return a.MapBehind() && (a.Cursor.Source >= c.fetchable && c.credit >= a.restCost() || now.Sub(c.lastWrite) >= restAfter && now.Sub(c.lastRest) >= restInterval)
}

// restCost is about the bytes that it takes to close the stored map and open it again.
func (a *Appender) restCost() int64 { return 2 * (600 + 8*int64(len(a.Record.Segments))) }

func (a *Appender) restCheckpoints(now time.Time) {
	c := a.checkpoints
	c.open, c.credit, c.lastRest, a.Unstored = c.open && !a.wrote, max(0, c.credit-a.restCost()), now, true
	a.Record.CloseMap(ledger.Point(a.Cursor))
}
