package partition

import (
	"cmp"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const (
	// rollAgainAfter is how long filler may stay before the partition doubts that its segment was closed.
	rollAgainAfter = 3 * time.Minute
	// cleanerPatience covers a stride of filler on a small broker, whose one cleaner thread also has other logs to do.
	cleanerPatience = 15 * time.Minute
)

// cleaningNotes times the wait for one stretch of tombstones to be cleaned.
type cleaningNotes struct {
	// dirty is that stretch, and since is when the wait for it began.
	dirty lifecycle.Range
	since time.Time
	// overrideSince is when every replica was first seen to have segment.ms=1, and closedSince when the segment was first taken for closed.
	overrideSince, closedSince time.Time
}

// MustRollAgain reports whether the filler has stayed for so long that another write should try to close its segment.
func (a *Align) MustRollAgain(now time.Time) bool {
	closed := a.notes.cleaning.closedSince
	return !closed.IsZero() && now.Sub(closed) >= rollAgainAfter
}

// MayCloseSegment reports whether the next write is to close a segment, so that [Align.CheckCleaning] needs to know of segment.ms.
func MayCloseSegment(result align.Result) bool {
	return result.Appender.Record.Tombstones.Stage == ledger.Rolling && result.Appender.Cursor.Source < result.SourceEnd
}

// CheckCleaning gives nil if the stream may begin, and else the event that has the partition wait for the destination's cleaner.
// Overridden says that all replicas have segment.ms=1.
func (a *Align) CheckCleaning(result align.Result, overridden bool, now time.Time) Event {
	t, n := result.Appender.Record.Tombstones, &a.notes.cleaning
	if t.Dirty != n.dirty {
		*n = cleaningNotes{dirty: t.Dirty, since: now}
	}
	if t.Dirty.Len() == 0 {
		return nil
	}
	closedSince, overrideSince := cmp.Or(n.closedSince, now), cmp.Or(n.overrideSince, now)
	n.closedSince, n.overrideSince = time.Time{}, time.Time{}
	reason := "the destination's cleaner to remove the tombstones that filled the history's gaps"
	switch {
	case t.Stage == ledger.Cleaning:
		n.closedSince = closedSince
	case !MayCloseSegment(result):
		reason += ", or the source's next record to close their segment"
	case !overridden:
		reason = "the config sync to set segment.ms=1 on the destination, so that the segment with the filler is closed"
	default:
		// A broker shows a new setting a moment before its log has it.
		if n.overrideSince = overrideSince; now.Sub(overrideSince) >= align.QuietPeriod {
			return nil
		}
		return NotAligned{cause: setback{wait: &wait{reason: "segment.ms=1 to take effect on the destination"}}}
	}
	if now.Sub(n.since) >= cleanerPatience {
		return a.Failed(failure.NotCleaned(a.Task.TopicPartition, t.Dirty.To, reason, cleanerPatience))
	}
	return NotAligned{cause: setback{wait: &wait{reason: reason, patience: cleanerPatience}}}
}
