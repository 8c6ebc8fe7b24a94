package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// This file is the oracle's part for what a disaster leaves to applications: whole transactions, and outputs before commits.

// cutting reports whether a stop may be completing a cut in a partition. It may then copy records that the source's
// consumers cannot read yet, and pass over those of open transactions.
func (l *leg) cutting(c *copyState) bool {
	return c.atomic && l.failingOver && l.plan.ending == disaster
}

// passedOver reports whether a cut may have left a record out, which it may only with all of its transaction.
func (l *leg) passedOver(c *copyState, e *entry) bool {
	return l.cutting(c) && slices.ContainsFunc(l.from.committed, func(t *transaction) bool {
		return slices.ContainsFunc(t.writes, func(w write) bool { return w.id == e.id }) && !slices.ContainsFunc(t.writes, func(w write) bool {
			return l.copies[w.partitionID].destination.held(w.id) != nil
		})
	})
}

// awaitDecisions lets the source end its transactions, so that the oracle knows of all that a cut can have.
func (l *leg) awaitDecisions(applications *load) {
	await(patience, func() bool {
		return applications.stopped && !slices.ContainsFunc(l.partitions, func(tp partitionID) bool {
			state := l.from.state(tp)
			return l.cutting(l.copies[tp]) && state.StableEnd < state.End
		})
	})
	l.audit()
	for _, tp := range l.partitions {
		if c := l.copies[tp]; l.cutting(c) {
			l.judgeLog(c, l.compare(c, nil))
		}
	}
}

// disturbed reports whether a late write or a deposed leader has had a part in a log, so that the stop's report cannot be held against it.
func (l *leg) disturbed(c *copyState) bool { return c.wrong != "" || c.landedLate || c.lateWriteUnseen }

// checkCut is for a report that calls the atomic set's transactions whole.
func (l *leg) checkCut() {
	l.counts["cuts checked"]++
	for _, t := range l.from.committed {
		var present, absent []string
		note := func(has bool, format string, args ...any) {
			if has {
				present = append(present, fmt.Sprintf(format, args...))
			} else {
				absent = append(absent, fmt.Sprintf(format, args...))
			}
		}
		for _, w := range t.writes {
			if has, matters := l.holds(w); matters {
				note(has, "record %s at %d of %v", w.id, w.offset, w.partitionID)
			}
		}
		for _, w := range t.consumed {
			if has, matters := l.holds(w); matters {
				note(has && l.copies[w.partitionID].destination.held(w.id).Offset < l.to.groupOffset(w.partitionID), "the commit past record %s at %d of %v", w.id, w.offset, w.partitionID)
			}
		}
		if len(present) > 0 && len(absent) > 0 {
			wrong := fmt.Sprintf("the stop calls the transactions whole, and one has %s without %s", present[0], absent[0])
			disturbed := slices.ContainsFunc(l.partitions, func(tp partitionID) bool { return l.disturbed(l.copies[tp]) })
			if !l.excused(wrong, cutOnWrongLog.when(disturbed), cutOvertaken.when(l.overtakenCommit)) {
				l.violated("%s", wrong)
			}
		}
	}
}

// holds reports whether the destination has a record, and whether that says anything: it does not if the copy may lack the record in any case.
func (l *leg) holds(w write) (has, matters bool) {
	c := l.copies[w.partitionID]
	original := c.source.held(w.id)
	if original == nil {
		return false, false
	}
	copied := c.destination.held(w.id)
	// A group's place among records that a cleaner has removed is not exact.
	return copied != nil, !original.cleaned && (copied == nil || !copied.cleaned) && !l.leftOut(c, original)
}

// checkOutputs holds that the copy has all that the source had when the group committed what it has on the destination, unless the report calls it ahead.
func (l *leg) checkOutputs(report mirror.FailoverReport) {
	ahead := slices.ContainsFunc(report.Groups, func(g mirror.GroupReport) bool { return g.Group == l.to.group() && g.Ahead != "" })
	var committedAt time.Time
	for _, tp := range l.partitions {
		if c := l.copies[tp]; c.stopped && !l.disturbed(c) {
			for _, e := range c.destination.below(l.to.groupOffset(tp)) {
				if at := l.consumed[e.id]; at.After(committedAt) && !e.cleaned && c.source.held(e.id) != nil && !c.source.held(e.id).cleaned {
					committedAt = at
				}
			}
		}
	}
	if ahead || committedAt.IsZero() {
		return
	}
	l.counts["commits held against their outputs"]++
	for _, tp := range l.partitions {
		c := l.copies[tp]
		for _, e := range c.source.entries {
			if e.since.Before(committedAt) && c.destination.held(e.id) == nil && l.needs(c, e) {
				l.judge(c, fmt.Sprintf("the group has a commit from %.4f s and is not called ahead, but the copy lacks record %s from %.4f s", l.seconds(committedAt), e.id, l.seconds(e.since)),
					outputOnWrongLog.when(l.disturbed(c)), outputBehindDeposed.when(committedAt.Before(c.source.staleUntil)),
					outputOutsideSet.when(l.plan.atomic && !c.atomic && l.adminCommitted))
				break
			}
		}
	}
}
