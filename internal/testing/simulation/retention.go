package simulation

import (
	"fmt"
	"slices"

	"github.com/clustermirror/clustermirror/mirror"
)

// This file is the oracle's part for records that a source deletes while it is mirrored.

// checkLoss is for offsets that the mirror calls lost.
func (l *leg) checkLoss(c *copyState, lost mirror.Range) {
	if lost.To <= c.source.expiredBelow && l.plan.topic(c.Topic).expiring {
		l.count("losses to retention", "%v %v", c.partitionID, lost)
		return
	}
	belowStart := c.before != nil && c.before.mayLeaveOut && (c.before.sourceLostTail || !c.lostTailAt.IsZero()) && lost.To <= c.sharedFrom
	l.judge(c, fmt.Sprintf("offsets %v are said to be lost, and the source has not dropped them", lost), lostBelowStart.when(belowStart))
}

// checkLossNamed holds that each record which the copy lacks between two others is named as lost, unless compaction may have taken it.
func (l *leg) checkLossNamed(c *copyState, lost []mirror.Range) {
	if !l.plan.topic(c.Topic).expiring || c.wrong != "" || c.mayDiverge() {
		return
	}
	var lacked *entry
	begun := false
	for _, e := range c.source.entries {
		switch copied := c.destination.held(e.id) != nil; {
		case copied && lacked != nil:
			l.violated("%v: the copy lacks record %s of source offset %d, and only %v are named as lost", c.partitionID, lacked.id, lacked.Offset, lost)
		case copied:
			begun = true
		case begun && e.cleaned && !l.passedOver(c, e) && !slices.ContainsFunc(lost, func(r mirror.Range) bool { return r.Contains(e.Offset) }):
			lacked = e
		}
	}
}

// forkExpired takes the copy of a record that the source has lost with its tail, if its log now starts beyond. Nothing then shows the fork.
func (l *leg) forkExpired(c *copyState, copied *entry) bool {
	original := c.source.byID[copied.id]
	return original != nil && original.isDropped() && l.excused(c.about("record "+string(copied.id)), trimAfterLoss.when(original.Offset < c.source.expiredBelow))
}

// checkTrim lets a trim take filler, and records that the source has deleted.
func (l *leg) checkTrim(c *copyState, event change) {
	for _, e := range c.destination.below(event.Offset) {
		if e.cleaned {
			continue
		}
		original := c.source.byID[e.id]
		// A history that was left out is older than all that the source has, so it goes with the first of that.
		outlived := original == nil && l.leftOutBefore(c, e) && c.source.expired
		if !outlived && (original == nil || !original.cleaned || l.plan.topic(c.Topic).compacts()) {
			if !l.forkExpired(c, e) {
				l.judge(c, fmt.Sprintf("a trim destroyed record %s: %v", e.id, event), trimOnWrongLog.when(c.wrong != ""))
			}
		}
		e.cleaned = true
		l.counts["records trimmed as on the source"]++
	}
}
