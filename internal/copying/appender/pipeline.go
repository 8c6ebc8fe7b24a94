package appender

import (
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// A batch may be sent behind one that is still unanswered, since the broker refuses a sequence number that follows a failure.
// Nothing guards a marker in that way. Nor does a sequence notice another producer's write, after which all of the batches
// land too high. So the record first gets an anchor, by which an alignment can tell how far back they are out of place.

const (
	// pipelineAfter is how many batches in a row go alone first. It keeps a log of short transactions from storing an anchor for each.
	pipelineAfter = 8
	// A broker that has forgotten the producer takes any sequence number, so it must have acknowledged one within knownFor.
	knownFor = time.Second
)

// plain reports whether a write is source records at consecutive offsets, which a retry would give the same sequence numbers.
func (a *Appender) plain(write route.Write) bool {
	return write.Batch != nil && write.Route != route.Filler && a.checkpoints == nil && a.Record.Tombstones.Stage == "" && len(write.Jumps) == 0
}

// MayPipeline reports whether further batches may follow a prepared step before it is answered.
func (a *Appender) MayPipeline(first Step) bool {
	return a.plain(first.Write) && a.inRow >= pipelineAfter && !a.Record.NeedsProducer() && first.prepared.Sub(a.lastPrepared) < knownFor
}

// PrepareBehind stamps a batch that is to follow first, and any that were prepared behind that. It
// reports false for a write that must go alone. It may ask for the record to be stored before first.
func (a *Appender) PrepareBehind(first *Step, write route.Write) (Step, bool) {
	if !a.plain(write) || write.Epoch != first.Epoch || write.Transactional && !a.Record.Transactional {
		return Step{}, false
	}
	if a.Record.SetAnchor(a.anchorAt(first.From)) {
		first.StoreFirst = true
	}
	producer := a.Producer
	producer.Sequence = NextSequence(producer.Sequence, write.From.Destination-first.From.Destination)
	write.Batch.Stamp(producer)
	return Step{Write: write, prepared: first.prepared}, true
}

// MayLeadMarkers reports whether a prepared batch may leave the wait for the replicas to the markers after it. Nothing guards
// those, so they go only once the leader has acknowledged the batch, and only if no earlier write can be late.
func (a *Appender) MayLeadMarkers(first Step) bool {
	return a.plain(first.Write) && a.fenced && !first.MayDiffer && a.Record.Anchor == nil && a.sinceCheckpoint < checkpointMarkers
}

// PrepareMarkersBehind cuts down the padding that is to follow first. It reports false for any that needs the record stored.
func (a *Appender) PrepareMarkersBehind(first Step, write route.Write, limits Limits) (Step, bool) {
	if write.Route != route.Padding || write.Epoch != first.Epoch || !a.Record.Transactional {
		return Step{}, false
	}
	step := Step{Write: write, prepared: first.prepared}
	a.preparePadding(&step, limits.Markers)
	return step, true
}

// anchorAt gives the anchor of the next batch, which is to land at the cursor.
func (a *Appender) anchorAt(at route.Cursor) ledger.Anchor {
	return ledger.Anchor{Producer: ledger.Producer{ID: a.Producer.ID, Epoch: a.Producer.Epoch}, Sequence: a.Producer.Sequence, Offset: at.Destination}
}

// keepAnchor drops the anchor before a write that would disagree with it. A write that raises the producer epoch
// leaves it in place, since the batches that it is to shut out may land first.
func (a *Appender) keepAnchor(write route.Write) {
	anchor, fences := a.Record.Anchor, write.Route == route.Padding && !a.fenced
	if anchor != nil && !fences && (write.Batch == nil || !anchor.Agrees(a.anchorAt(write.From))) {
		a.Record.DropAnchor()
		a.Unstored = true
	}
}

// leaveSourceEpoch comes before the first batch from a new leader of the source. If that leader has lost a tail, late
// batches from the old one could take the new records' sequence numbers, so a new producer epoch shuts them out.
func (a *Appender) leaveSourceEpoch() {
	if a.Record.Anchor != nil && !a.Record.NeedsProducer() {
		a.Producer.Epoch, a.Producer.Sequence, a.Unstored = a.Record.BeginBatchEpoch(), 0, true
	}
}
