package partition

import (
	"errors"
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Align is the action that has an aligner find out where the copy stands. The aligner reads and stores, and
// after each read asks one of the methods below, in their order, what it means. It answers [Aligned] or [NotAligned].
type Align struct {
	action
	Task  Task
	Logs  Pair[cluster.Log]
	notes *notes
	// restamped says that this alignment has found a batch whose timestamps the destination replaced.
	restamped bool
}

func divergedAt(at route.Cursor, found *lifecycle.Failure) *align.Diverged {
	return &align.Diverged{Divergence: ledger.Divergence{Fork: ledger.Point(at)}, Failure: found}
}

// CheckRecord takes the partition's stored record. It returns an *align.Diverged for a divergence that appending may not mend.
func (a *Align) CheckRecord(record ledger.Partition) error {
	if record.Stop != nil {
		return errors.New("the partition has been stopped")
	}
	if record.Divergence == nil {
		return nil
	}
	a.notes.evidence.diverged = nil
	if record.Divergence.Policy == lifecycle.Append {
		return nil
	}
	return &align.Diverged{Divergence: *record.Divergence, Failure: record.Failure}
}

// Remembered gives the offset map that the last stream had in memory, if the stored record is still the one that it went on from.
func (a *Align) Remembered(stored coordinator.Version) offsetmap.Map {
	if a.notes.unstored.version != stored {
		a.notes.unstored = unstoredMap{}
	}
	return a.notes.unstored.segments
}

// CheckExtent takes the offsets of the destination's log. It gives nil if the log stands still, and else the event that ends the alignment.
func (a *Align) CheckExtent(record ledger.Partition, extent align.Extent, now time.Time) Event {
	if errors.Is(extent.Err, align.ErrUnsettled) {
		return NotAligned{cause: setback{wait: forReplication}}
	}
	if extent.Err != nil {
		return a.Failed(fmt.Errorf("reading the destination's end: %w", extent.Err))
	}
	if len(record.ProducerIDs) == 0 {
		// No write is ever sent before its producer ID is stored.
		a.notes.lateWrite.possible = false
	}
	if !a.notes.lateWrite.settled(extent.To, now) {
		return NotAligned{cause: setback{wait: forQuiet}}
	}
	a.notes.evidence.checkLanding(a.Task.TopicPartition, record, extent.To)
	return nil
}

// checkLanding decides about a batch for 44-45 that was acknowledged at 35. If the log ends at 37, the log had lost its tail and the
// batch is in it. Otherwise the broker only took the batch for a duplicate. The source cannot always tell: it may have a hole at 35.
func (e *evidence) checkLanding(tp lifecycle.TopicPartition, record ledger.Partition, end int64) {
	if low := e.landedLow; low.Len() > 0 && low.To == end {
		fork := route.Cursor(record.Mirrored(low.From))
		what := fmt.Sprintf("the destination lost its tail, and a batch for later offsets landed at %s", low)
		e.diverged = divergedAt(fork, failure.Diverged(tp, fork.Source, what))
	}
	e.landedLow = lifecycle.Range{}
}

// BatchToReadBack gives the destination offset of a batch that was acknowledged with a log append time, if the log still has it.
// A broker gives that time for a duplicate too, so only the stored batch tells whether its timestamps were replaced.
func (a *Align) BatchToReadBack(extent lifecycle.Range) (offset int64, ok bool) {
	if at := a.notes.evidence.stamped; at != nil && extent.Contains(at.Destination) {
		return at.Destination, true
	}
	a.notes.evidence.stamped = nil
	return 0, false
}

// CheckTimestamps takes the result of reading that batch back.
func (a *Align) CheckTimestamps(fetched cluster.Fetched, err error) error {
	e := &a.notes.evidence
	var stored batch.Batch
	if err == nil {
		stored, _, err = batch.Next(fetched.Batches)
	}
	if err != nil {
		return fmt.Errorf("reading back the destination's batch at offset %d: %w", e.stamped.Destination, err)
	}
	if a.restamped = stored.HasLogAppendTime(); a.restamped {
		e.diverged = divergedAt(*e.stamped, failure.Restamped(a.Task.TopicPartition, e.stamped.Source))
	}
	e.stamped = nil
	return nil
}

// NeedsNewEpoch reports whether the broker keeps refusing the sequence number that it seems to expect at the log's end.
func (a *Align) NeedsNewEpoch(end int64) bool {
	return a.notes.refusals.count > 1 && a.notes.refusals.at == end
}

// KnownToDiverge reports whether a stream has proved a divergence. The logs are then only inspected, for [Align.LowerFork].
func (a *Align) KnownToDiverge() bool { return a.notes.evidence.diverged != nil }

// LowerFork takes the result of the inspection, and gives the divergence that holds, or the inspection's fault. The source cannot show
// a fork at offsets that it has cleaned: if the stream saw one at 40 and the inspection finds one at 50, or none, the logs part at 40.
func (a *Align) LowerFork(inspected error) error {
	known := a.notes.evidence.diverged
	found, diverged := errors.AsType[*align.Diverged](inspected)
	switch {
	case inspected == nil:
		return known
	case diverged && found.Fork.Destination > known.Fork.Destination:
		known.Doubtful = known.Doubtful || found.Doubtful
		return known
	case diverged && a.restamped && found.Failure.Cause == lifecycle.ErrDiverged && found.Fork.Source >= known.Fork.Source:
		// The inspection can only tell that the records differ, and not why.
		return known
	}
	return inspected
}

// Halted gives the event for a divergence that is stored. The next alignment or the topic sync carries out a policy.
func (a *Align) Halted(policy lifecycle.Policy, found *lifecycle.Failure) Event {
	if policy != "" {
		return NotAligned{cause: setback{wait: forRecovery}}
	}
	return a.Failed(found)
}

// HasNeed reports whether a refused batch lies at or after the position, so that [Align.NoteNeed] must be stored.
func (a *Align) HasNeed(position int64) bool {
	a.notes.clearNeedIfCopied(position)
	return a.notes.need != nil
}

// NoteNeed enters the need in the topic's record, and learns whether the config sync has given up on it.
func (a *Align) NoteNeed(topic *ledger.Topic, sourceEnd int64) (changed bool) {
	switch n, needs := a.notes.need, &topic.Settings.Needs; {
	case !topic.Copying():
		n.unmet = "no config sync looks after the topic"
	case n.bytes > 0:
		changed, n.unmet = topicconfig.NeedBatchBytes(needs, n.bytes), needs.BatchBytesUnmet
	default:
		changed, n.unmet = topicconfig.NeedNullKeys(needs, a.Task.Partition, n.offset, sourceEnd), needs.NullKeysUnmet
	}
	return changed
}

// MustProbe reports whether the source's next batch must be read alone before the stream begins.
func (a *Align) MustProbe(result align.Result) bool {
	return a.notes.probe.due && result.LeadIn.To == result.LeadIn.From
}

// CheckProbe takes the result of that read, and lets the partition back into the shared fetches if the batch is sound.
func (a *Align) CheckProbe(offset int64, fetched cluster.Fetched, err error) error {
	if err != nil {
		return fetchFault(a.Task.TopicPartition, offset, err)
	}
	spans, err := route.Scan(offset, fetched)
	if len(spans) > 0 || err == nil && offset >= fetched.StableEnd {
		a.notes.probe = probe{bytes: len(fetched.Batches)}
		return nil
	}
	if err != nil {
		return failure.Corrupt(a.Task.TopicPartition, offset, err)
	}
	// A broker gives the same empty answer for all of these causes. Padding would bury the records, were they there after all.
	causes := "its read from tiered storage is too slow (see remote.fetch.max.wait.ms), or its log is damaged"
	if a.Task.compacted() {
		causes = "compaction has removed the last records and copying goes on with the next new one, or its log is damaged"
	}
	return fmt.Errorf("on the source, %w: either %s", align.NothingServed(offset, fetched), causes)
}

// Failed gives the event for an error at any step.
func (a *Align) Failed(err error) Event {
	return NotAligned{cause: setback{fault: Explain(a.Task.TopicPartition, lifecycle.None, err)}}
}
