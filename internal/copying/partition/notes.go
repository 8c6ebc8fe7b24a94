package partition

import (
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// notes is what one stream or alignment passes on to the next. In state aligning only the aligner uses it.
type notes struct {
	lateWrite lateWrite
	refusals  sequenceRefusals
	narrowing narrowing
	evidence  evidence
	probe     probe
	// need is set from a refusal that the config sync can mend until the copy has passed that batch.
	need *need
	// markersRefused is set while the destination is known to take no markers.
	markersRefused bool
	// tombstoneTarget is the last appender's [appender.Appender.Target].
	tombstoneTarget lifecycle.Reading
	unstored        unstoredMap
	cleaning        cleaningNotes
}

// unstoredMap is what the last stream knew of the offset map beyond one version of the stored record.
// Without it, records that the source has dropped since could not be paired, and would count as lost.
type unstoredMap struct {
	version  coordinator.Version
	segments offsetmap.Map
}

// lateWrite tracks a write with an unknown outcome, which may land at any time.
type lateWrite struct {
	// possible is set until the destination's end has stood still for the quiet period.
	possible bool
	quiet    align.Quiet
	// mayDuplicate is set from then until the next acknowledged write, which has the late one's sequence number.
	mayDuplicate bool
}

// settled takes a reading of the destination's end, and reports whether the copy may go on from it.
func (l *lateWrite) settled(end int64, now time.Time) bool {
	if l.possible && l.quiet.Observe(end, now) {
		*l = lateWrite{mayDuplicate: true}
	}
	return !l.possible
}

// mustCompare takes an acknowledged write, and reports whether the log may hold a late write's records in its place.
// A broker acknowledges a duplicate sequence number whatever the batch holds. The two batches can differ
// if the source has changed leaders, or has been compacted under a translated topic.
func (l *lateWrite) mustCompare(task Task, step appender.Step) bool {
	first := l.mayDuplicate
	l.mayDuplicate = false
	return first && step.Batch != nil && (step.MayDiffer || (task.Translated || task.Packed) && task.compacted())
}

// sequenceRefusals counts how often in a row the broker has refused the sequence number for one destination offset.
type sequenceRefusals struct {
	at    int64
	count int
}

func (r *sequenceRefusals) add(at int64) {
	if r.at != at {
		*r = sequenceRefusals{at: at}
	}
	r.count++
}

// narrowing keeps batches small below a source offset, to close in on the one record that the destination refuses.
type narrowing struct {
	bytes int
	until int64
}

func (n narrowing) limit(offset int64, usual int) int {
	if offset < n.until {
		return n.bytes
	}
	return usual
}

// evidence is what a stream has seen of a divergence. Comparing the two logs might not show it.
type evidence struct {
	// landedLow is where a batch was acknowledged, below the offsets that it was meant for.
	landedLow lifecycle.Range
	// stamped is the place of a batch whose acknowledgement had a log append time, until it has been read back.
	stamped *route.Cursor
	// diverged is a divergence that is certain, until it is stored.
	diverged *align.Diverged
}

// probe is the reading of a partition's next batch by itself. A broker owes a whole batch only to the first
// partition of a reply, and answers a damaged length on its disk with nothing or with too much.
type probe struct {
	// due keeps the partition out of the shared fetches until the batch has been read.
	due bool
	// bytes is the size of the batch that was read last in this way.
	bytes int
}

// need is a batch that the destination's settings refuse. They are the source's present settings, which its
// older records can break. The partition stores its need in the topic's record, for the config sync to meet.
type need struct {
	offset int64
	// bytes is the batch's size if that was the objection. Otherwise the batch has a null key.
	bytes int
	// unmet is why the config sync cannot help, once that is known.
	unmet string
}

// clearNeedIfCopied drops the need and the reduced batch size once the position is past the refused batch.
func (n *notes) clearNeedIfCopied(position int64) {
	if n.need != nil && position > n.need.offset {
		n.need, n.narrowing = nil, narrowing{}
	}
}
