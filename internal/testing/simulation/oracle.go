package simulation

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/mirror"
)

// copyState is what the oracle knows of one partition's copy. It comes from the clusters, and not from the mirror.
type copyState struct {
	partitionID
	source, destination        *history
	translated, packed, atomic bool
	// before is the partition's copy in the opposite direction, at a failback.
	before *copyState
	// historyEnd is where the source's log ended when the mirror first wrote to the partition. No horizon or start lies beyond it.
	historyEnd int64
	// mayLeaveOut says that start.position applies, and keepsFiller that a stop has left tombstones of the mirror's in one of the logs.
	mayLeaveOut, keepsFiller bool

	// ownEnd is where the destination's log ended when the leg began.
	ownEnd int64
	// sharedFrom is where the source's log then started.
	sharedFrom int64
	// leftover says that it then had offsets beyond the shared past, and crowded that a new record needs one of them.
	leftover, crowded bool
	// shiftedBefore says that the leg before has shifted records.
	shiftedBefore bool

	// lastFiller is when a tombstone of the mirror's last landed.
	lastFiller time.Time
	// closingRecords counts those that the application has written to close a segment with filler.
	closingRecords int

	// committedInLostTail is the highest commit of the source's group that a lost tail has left beyond the log's end.
	committedInLostTail int64

	sourceLostTail bool
	lostTailAt     time.Time
	// lookedAt is when the mirror last read the log's end, and lastWrite when the newest of its writes that landed was sent.
	lookedAt, lastWrite time.Time
	// nextSequence follows the last of its batches that landed.
	nextSequence int32
	// alignedAt is when it last asked for the producer's state, as each alignment does.
	alignedAt time.Time
	// lateWrite says that a request has landed as the guarantees' limit describes. Only then is a wrong log excused.
	lateWrite bool
	// wrong says how the log was first seen to be wrong after a late write, and detected that the mirror has said so too.
	wrong    string
	detected bool
	// lateWriteUnseen says that the mirror has reported no divergence since the latest late write.
	lateWriteUnseen bool
	// lateWriteInHole says that a late write has put records where no comparison with the source can show them.
	lateWriteInHole bool

	// stop is what the failover reported, and headroom what it was to leave.
	stop     mirror.PartitionReport
	headroom int64
	// stopped says that there is such a report, and landedLate that a held request has landed since.
	stopped, landedLate bool
	// omitted says that the stop's cut has passed over a record which the source has committed.
	omitted bool
	// heldIntoFailover says that a held write has landed since the failover began.
	heldIntoFailover bool
	// lateConfig says that the topic's latest change of configs is a host's, and was held into the failover. Only partition 0 has it.
	lateConfig bool
}

func (l *leg) newCopy(tp partitionID) *copyState {
	topic := l.plan.topic(tp.Topic)
	c := &copyState{partitionID: tp, source: l.from.logs[tp], destination: l.to.logs[tp], translated: topic.translated, historyEnd: math.MaxInt64}
	c.atomic = l.plan.atomic && topic.transacts()
	if l.leg == nil {
		c.packed, c.mayLeaveOut = topic.packs(), l.plan.start != earliest && !topic.compacts()
		return c
	}
	before := l.leg.copies[tp]
	c.before, c.keepsFiller = before, before.keepsFiller || l.leg.hasOrphans(before)
	c.ownEnd, c.sharedFrom = l.to.state(tp).End, l.from.state(tp).Start
	c.leftover = c.ownEnd > before.stop.Position || before.sourceLostTail || before.omitted
	c.shiftedBefore = before.stop.Position != before.stop.End || l.leg.mayShift(before)
	c.crowded = c.ownEnd > before.stop.End+before.headroom || before.sourceLostTail || before.omitted
	return c
}

func (c *copyState) about(what string) string { return fmt.Sprintf("%v: %s", c.partitionID, what) }

// mayDiverge reports whether anything has happened that explains a divergence.
func (c *copyState) mayDiverge() bool { return c.sourceLostTail || c.lateWrite || c.leftover }

func (l *leg) mayShift(c *copyState) bool {
	return c.translated || c.packed || c.shiftedBefore || l.consent[mirror.Append] && (c.sourceLostTail || c.lateWrite || c.crowded)
}

// audit brings the oracle up to date. It runs before and after whatever the simulation does to a cluster.
func (w *world) audit() {
	changes := w.changes
	w.changes = nil
	for _, c := range changes {
		if w.out != nil {
			w.print(c.String())
		}
		if p := w.processes[c.Client]; p != nil {
			p.leg.checkChange(p, c)
		}
	}
	for _, tp := range w.plan.partitions() {
		for _, s := range w.sites {
			if l := w.leg; s.logs[tp].catchUp(s, tp) && l != nil && s == l.to && l.copies[tp] != nil && l.stoppedAt.IsZero() && !l.cutting(l.copies[tp]) {
				l.judgeLog(l.copies[tp], l.compare(l.copies[tp], nil))
			}
		}
	}
}

var kindNames = map[brokermodel.EventKind]string{
	brokermodel.BatchAppended: "batch", brokermodel.MarkerAppended: "marker", brokermodel.OffsetCommitted: "commit", brokermodel.ConfigChanged: "config",
	brokermodel.TopicCreated: "create", brokermodel.TopicDeleted: "delete", brokermodel.PartitionsAdded: "partitions", brokermodel.RecordsDeleted: "trim",
}

func (c change) String() string {
	return fmt.Sprintf("%s %v: %s at %d+%d by %q, producer %d/%d, stale %t, held %t",
		c.site.name, c.TopicPartition, kindNames[c.Kind], c.Offset, c.Count, c.Client, c.ProducerID, c.ProducerEpoch, c.Stale, c.held)
}

// needs reports whether the destination must get a record that it lacks. A cleaned one it need not.
func (l *leg) needs(c *copyState, e *entry) bool {
	// The destination had lost it as the source of the leg before, and the other cluster kept it as stranded.
	had := c.destination.byID[e.id]
	lostBefore := had != nil && had.isDropped() && !had.dropped.After(l.began)
	return !e.cleaned && !l.leftOut(c, e) && !l.passedOver(c, e) && !l.excused(c.about("record "+string(e.id)), notCopiedBack.when(lostBefore))
}

// compare says how the destination's log fails to be a prefix of the source's, leaving out the given offsets.
func (l *leg) compare(c *copyState, except []mirror.Range) string {
	rest := c.source.entries
	var stranded *entry
	for _, copied := range c.destination.entries {
		original, own := c.source.byID[copied.id], copied.since.Before(l.began)
		switch {
		case slices.ContainsFunc(except, func(r mirror.Range) bool { return r.Contains(copied.Offset) }):
			continue
		case original == nil && !own:
			return fmt.Sprintf("record %s at offset %d was never committed on the source", copied.id, copied.Offset)
		case c.source.held(copied.id) == nil && (copied.cleaned || l.leftOutBefore(c, copied)):
			continue
		case !own && l.forkExpired(c, copied):
			continue
		case original == nil || original.isDropped():
			stranded = copied
			continue
		case !copied.sameContent(original):
			return fmt.Sprintf("record %s at offset %d differs from the source's", copied.id, copied.Offset)
		case copied.Offset != original.Offset && !l.mayShift(c):
			if l.lateWriteInCleanedHole(c, copied) {
				continue
			}
			return fmt.Sprintf("record %s is at offset %d, and on the source at %d", copied.id, copied.Offset, original.Offset)
		case stranded != nil && !own && !l.consent[mirror.Append]:
			wrong := fmt.Sprintf("record %s was copied after %s, which the source does not have, without consent", copied.id, stranded.id)
			if !l.excused(c.about(wrong), afterStranded.when(c.shiftedBefore)) {
				return wrong
			}
		}
		i := slices.Index(rest, original)
		// Where the source had cleaned the records below a fork, the fork can lie too low, and the failback takes them for new ones.
		had := c.before != nil && c.before.closesGaps() && c.before.sourceLostTail && !own && slices.ContainsFunc(c.destination.entries, func(e *entry) bool {
			return e.id == copied.id && e.cleaned && e.Offset < c.ownEnd
		})
		if i < 0 && l.excused(c.about("record "+string(copied.id)), cleanedAndBack.when(had)) {
			continue
		} else if i < 0 {
			return fmt.Sprintf("record %s at offset %d is a duplicate or out of order", copied.id, copied.Offset)
		}
		if missing := slices.IndexFunc(rest[:i], func(e *entry) bool { return l.needs(c, e) }); missing >= 0 {
			return fmt.Sprintf("record %s of source offset %d is missing", rest[missing].id, rest[missing].Offset)
		}
		rest = rest[i+1:]
	}
	return ""
}

// checkChange judges what one of the leg's processes has done to a cluster.
func (l *leg) checkChange(by *process, event change) {
	c, paused := l.copies[event.id], !l.pausedAt.IsZero() && by.role == host
	switch {
	case event.site == l.from && event.Group == positionGroup && l.plan.positionGroup && c != nil:
		l.checkPositionGroup(c, event.Offset)
		return
	case event.Group == positionGroup && l.consent[mirror.Rebuild]:
		// A rebuild restores every group of the destination, and the mirror before has left this one there.
		return
	case event.Kind == brokermodel.OffsetCommitted && event.Group != l.to.group():
		l.violated("the mirror committed for group %s: %v", event.Group, event)
	case event.site != l.to || c == nil:
		l.violated("the mirror wrote where it should only read: %v", event)
	case !l.stoppedAt.IsZero() && (!event.held || event.sent.After(l.stoppedAt)):
		l.violated("a write was sent after the failover had returned: %v", event)
	case paused && (!event.held || event.sent.After(l.pausedAt)):
		l.violated("a write was sent after the pause had returned: %v", event)
	case event.Stale:
		// What a deposed leader takes never becomes part of the log.
		return
	case !l.stoppedAt.IsZero():
		l.checkAfterStop(by, c, event)
		return
	case paused:
		l.judge(c, event.String(), writeInPause.when(event.held))
	}
	switch event.Kind {
	case brokermodel.BatchAppended:
		l.noteWrite(c, event)
		l.noteHistory(c, event)
	case brokermodel.MarkerAppended:
		l.noteHistory(c, event)
		// The markers at a packed history's horizon take offsets below it.
		if l.noteWrite(c, event); by.role == host && !l.cutting(c) && (!c.packed || event.Offset >= c.historyEnd) {
			l.judgeLog(c, l.checkMarker(c, event.Offset),
				markerInShiftedLog.when(l.mayShift(c)), markerAfterLoss.when(c.sourceLostTail), markerInFailover.when(l.failingOver))
		}
	case brokermodel.OffsetCommitted:
		l.adminCommitted = l.adminCommitted || by.role == admin
		if l.noteCommit(event); l.plan.shareGroup {
			l.counts["start offsets of a share group"]++
		}
		l.judge(c, l.checkCommit(c, event.Offset), groupOnWrongLog.when(c.wrong != ""))
		l.checkCommitAfterCleaning(c, event)
	case brokermodel.ConfigChanged:
		c.lateConfig = by.role == host && event.held && l.failingOver
	case brokermodel.TopicDeleted:
		l.noteRebuild(event.id.Topic)
	case brokermodel.RecordsDeleted:
		l.checkTrim(c, event)
	}
}

func (l *leg) checkMarker(c *copyState, offset int64) string {
	if offset >= c.source.stable {
		return fmt.Sprintf("a marker took offset %d, which the source has not decided yet", offset)
	}
	if next := c.source.from(offset); len(next) > 0 && next[0].Offset == offset && !next[0].cleaned {
		return fmt.Sprintf("a marker took offset %d, which belongs to record %s", offset, next[0].id)
	}
	return ""
}

func (l *leg) checkCommit(c *copyState, offset int64) string {
	if offset > c.destination.highest {
		return fmt.Sprintf("the group was committed at %d, past the copy's end at %d", offset, c.destination.highest)
	}
	for _, e := range c.destination.below(offset) {
		original := c.source.held(e.id)
		if original == nil || !l.consumed[e.id].IsZero() {
			continue
		}
		lowered := c.lateWriteUnseen && !c.translated && e.Offset < original.Offset
		if !l.excused(c.about("record "+string(e.id)), unreadAndLost.when(l.lost[e.id]), commitIntoLoss.when(original.Offset < c.committedInLostTail),
			loweredRecord.when(lowered), droppedUnpaired.when(c.closesGaps() && original.cleaned)) {
			return fmt.Sprintf("the group was committed at %d, and so skips record %s at %d", offset, e.id, e.Offset)
		}
	}
	return ""
}

func (l *leg) noteRebuild(topic string) {
	explained := false
	for _, tp := range l.partitions {
		if c := l.copies[tp]; tp.Topic == topic {
			explained = explained || c.mayDiverge()
			c.destination.truncate(0)
			c.ownEnd, c.shiftedBefore, c.crowded, c.lastFiller = 0, false, false, time.Time{}
			if c.packed = l.plan.topic(topic).packs(); c.packed {
				c.historyEnd = math.MaxInt64
			}
			c.detected, c.lateWriteUnseen = c.detected || c.wrong != "", false
		}
	}
	if !explained || !l.consent[mirror.Rebuild] {
		l.violated("topic %s was deleted without cause or without consent", topic)
	}
	l.count("rebuilds", "%s", topic)
}
