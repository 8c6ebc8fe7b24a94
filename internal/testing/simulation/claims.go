package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/mirror"
)

// checkFailure takes only a divergence that the faults explain.
func (l *leg) checkFailure(failure *mirror.Failure) {
	c := l.copies[l.to.idOf(failure.Topic, failure.Partition)]
	if c == nil || !c.mayDiverge() || !errors.Is(failure, mirror.ErrDiverged) {
		l.violated("no fault explains the failure %v", failure)
	}
	if !c.sourceLostTail && !c.leftover {
		l.judge(c, "it has diverged", lateWriteDivergence.when(c.lateWrite))
	}
	c.detected, c.lateWriteUnseen = c.detected || c.lateWrite, false
}

func (l *leg) copyOf(p mirror.PartitionStatus) *copyState {
	return l.copies[l.to.idOf(p.Topic, p.Partition)]
}

func caughtUp(p mirror.PartitionStatus) bool {
	lag, known := p.Lag()
	return known && lag == 0 && p.State == mirror.Mirroring
}

// checkStatus holds each claim of no lag against the times that it gives for its two readings.
func (l *leg) checkStatus(viewer string, status mirror.Status) {
	l.audit()
	for _, p := range status.Partitions {
		if p.Failure != nil {
			l.checkFailure(p.Failure)
		}
		if caughtUp(p) {
			l.checkNoLag(viewer, p)
		}
	}
	l.checkRecoveryPoints(viewer, status)
}

func (l *leg) checkNoLag(viewer string, p mirror.PartitionStatus) {
	c, sourceAt, destinationAt := l.copyOf(p), l.trueTime(p.Source.At), l.trueTime(p.Destination.At)
	l.counts["claims of no lag checked"]++
	for _, e := range c.source.entries {
		copied := c.destination.byID[e.id]
		if !e.since.Before(sourceAt) || copied != nil && (!copied.isDropped() || !copied.dropped.Before(destinationAt)) || !l.needs(c, e) {
			continue
		}
		// A record that a rebuild has dropped is missing on the source's word too, if it lies beyond the end that the source gave.
		unseen := copied == nil || e.Offset >= p.Source.Offset
		deposed := unseen && !sourceAt.After(c.source.staleUntil) || copied != nil && !destinationAt.After(c.destination.staleUntil)
		wrong := fmt.Sprintf("%s says that it had no lag (source %d at %.4f s, destination %d at %.4f s), but it lacked record %s of offset %d",
			viewer, p.Source.Offset, l.seconds(sourceAt), p.Destination.Offset, l.seconds(destinationAt), e.id, e.Offset)
		if !deposed && c.wrong == "" && copied != nil && c.lateWriteUnseen {
			// In a shifted log no marker is judged, so this is the first sign that one has taken the place of a lost tail.
			l.judgeLog(c, wrong)
		}
		l.judge(c, wrong, staleClaim.when(deposed), claimOnWrongLog.when(c.wrong != "" || copied == nil && c.mayBeShort()))
		return
	}
}

// checkPositionGroup holds that the destination has had every record below the position that the mirror commits on the source.
func (l *leg) checkPositionGroup(c *copyState, position int64) {
	l.counts["commits of the position group"]++
	for _, e := range c.source.below(position) {
		if c.destination.byID[e.id] == nil && l.needs(c, e) {
			l.judge(c, fmt.Sprintf("its position.group is at %d, and the copy has never had record %s of offset %d", position, e.id, e.Offset),
				claimOnWrongLog.when(c.wrong != "" || c.mayBeShort()), positionAfterLoss.when(c.sourceLostTail))
			return
		}
	}
}

// lacking names the first record below a source offset that the destination needs and does not have.
func (l *leg) lacking(c *copyState, below int64) string {
	for _, e := range c.source.below(below) {
		if c.destination.held(e.id) == nil && l.needs(c, e) {
			return fmt.Sprintf("record %s of source offset %d is missing", e.id, e.Offset)
		}
	}
	return ""
}

// unfinished says what a partition still lacks, once the load and the faults have ended.
func (l *leg) unfinished(p mirror.PartitionStatus) string {
	c := l.copyOf(p)
	source := l.from.state(c.partitionID)
	recent := !l.trueTime(p.Source.At).Before(l.calmSince) && !l.trueTime(p.Destination.At).Before(l.calmSince)
	if !caughtUp(p) || p.Source.Offset != source.End || !l.to.has(c.partitionID) || !recent {
		return fmt.Sprintf("it is %s at %d of %d (%s)", p.State, p.Position, source.End, p.Fault)
	}
	if end := l.to.state(c.partitionID).End; end != source.End && !l.mayShift(c) {
		return fmt.Sprintf("the destination ends at %d and the source at %d", end, source.End)
	}
	return cmp.Or(l.lacking(c, source.End), l.forcedConfig(c.Topic))
}

// groupBehind says how the group on the destination is not where it is on the source, unless that is excused.
func (l *leg) groupBehind(c *copyState, lateCommit ground) string {
	want, have := l.from.groupOffset(c.partitionID), l.to.groupOffset(c.partitionID)
	if want < 0 {
		return ""
	}
	// Where one side has offsets of its own with no records, either end of them is the same place.
	exact := have == want || (l.mayShift(c) || c.leftover || c.mayLeaveOut) && have >= 0
	// onlyCleaned says that the group would only read records again which a cleaner has removed from one of the logs.
	onlyCleaned, onlyDropped := exact && l.mayShift(c), exact && c.closesGaps()
	for _, e := range c.source.entries {
		if copied := c.destination.held(e.id); copied != nil && (copied.Offset < have) != (e.Offset < want) {
			exact, onlyCleaned = false, onlyCleaned && e.Offset < want && (e.cleaned || copied.cleaned)
			onlyDropped = onlyDropped && e.cleaned
		}
	}
	wrong := fmt.Sprintf("the group is at %d on the source and at %d on the destination", want, have)
	if exact || l.excused(c.about(wrong), groupOnWrongLog.when(c.wrong != ""), groupInCleanedGap.when(onlyCleaned), droppedUnpaired.when(onlyDropped), lateCommit) {
		return ""
	}
	return wrong
}

// checkWhole is for a partition that has caught up for good.
func (l *leg) checkWhole(p mirror.PartitionStatus) {
	c := l.copyOf(p)
	// A late write that went undetected must have left the log right, as a marker does at an offset that turns out to be a gap.
	var except []mirror.Range
	if c.wrong != "" && c.detected {
		except = p.Stranded
	}
	if wrong := l.compare(c, except); wrong != "" {
		l.violated("%v: %s", c.partitionID, wrong)
	}
	for _, copied := range c.destination.entries {
		original := c.source.held(copied.id)
		listed := slices.ContainsFunc(p.Stranded, func(r mirror.Range) bool { return r.Contains(copied.Offset) })
		switch {
		case original == nil && !listed && !copied.cleaned && copied.Offset >= c.sharedFrom && !l.leftOutBefore(c, copied) && !l.forkExpired(c, copied):
			l.violated("%v: the source does not have record %s at offset %d, and status does not list it as stranded", c.partitionID, copied.id, copied.Offset)
		case original != nil && listed:
			l.judge(c, fmt.Sprintf("status lists record %s at offset %d as stranded, and the source has it", copied.id, copied.Offset), strandedNeedless.when(c.mayDiverge()))
		case original == nil || original.Offset != copied.Offset && !l.mayShift(c) && l.lateWriteInCleanedHole(c, copied):
		case original.Offset != copied.Offset && (p.OffsetsIdentical || p.IdenticalFrom >= 0 && original.Offset >= p.IdenticalFrom):
			l.violated("%v: status calls the offsets identical, and record %s went from %d to %d", c.partitionID, copied.id, original.Offset, copied.Offset)
		case l.mayShift(c) && (c.lateWrite || l.oneIn(8)):
			l.checkTranslation(c, p.TopicPartition, original, copied)
		}
	}
	l.checkReadable(c)
	l.checkHistory(c, p)
	l.checkLossNamed(c, p.Lost)
	l.counts["records compared at the end"] += len(c.destination.entries)
}

// checkReadable reads the log afresh: it must have no filler, and all that it was seen to take.
func (l *leg) checkReadable(c *copyState) {
	kept := slices.DeleteFunc(slices.Clone(c.destination.entries), func(e *entry) bool { return e.cleaned })
	read := slices.DeleteFunc(l.readWithoutOrphans(c), func(r brokermodel.Record) bool { return c.keepsFiller && isTombstone(r) })
	if !slices.EqualFunc(read, kept, func(r brokermodel.Record, e *entry) bool { return r.Offset == e.Offset }) {
		const wrong = "a consumer reads filler, or misses records that were copied"
		l.judge(c, wrong, stopBeforeFinding.when(c.stopped && c.lateWriteUnseen && l.plan.ending == disaster))
		c.wrong = cmp.Or(c.wrong, wrong)
	}
}

// noteReturn is for a stop or a promotion that has just returned nil.
func (l *leg) noteReturn() {
	l.audit()
	l.stoppedAt = time.Now()
}

func (l *leg) checkReport(report mirror.FailoverReport, headroom int64) {
	for _, topic := range report.Topics {
		whole := len(topic.Partitions) == l.plan.topic(l.to.idOf(topic.Topic, 0).Topic).partitions
		if topic.State != mirror.Stopped || !whole && !l.excused(topic.Topic, incompleteTopic.when(topic.Incomplete != "")) {
			l.violated("the failover returned no error, and reports %+v", topic)
		}
		for _, p := range topic.Partitions {
			c := l.copies[l.to.idOf(topic.Topic, p.Partition)]
			c.stop, c.stopped, c.headroom = p, true, headroom
			c.omitted = slices.ContainsFunc(c.source.below(p.Position), func(e *entry) bool { return l.passedOver(c, e) })
			c.keepsFiller = warns(topic, p.Partition, "is not clean")
			if l.lateWriteReported(c, topic) {
				continue
			}
			l.checkStopped(c)
			l.checkPosition(c, topic)
			l.checkLossNamed(c, p.Lost)
			l.checkRecoveryPoint("the failover", c, topic.RecoveryPoint, time.Now())
			l.checkRecoveryPoint("the failover, of all topics,", c, report.RecoveryPoint.At, time.Now())
			l.checkReadable(c)
			l.checkGroupSkipsNothing(c, topic)
		}
	}
}

// checkStopped looks at what a failover has left on the destination.
func (l *leg) checkStopped(c *copyState) {
	if end := l.to.state(c.partitionID).End; c.stop.End > end || !c.translated && end < c.stop.End+c.headroom {
		l.judge(c, fmt.Sprintf("the failover reports %+v, but the log ends at %d, with a headroom of %d", c.stop, end, c.headroom))
	}
	wrong := l.forcedConfig(c.Topic)
	if policy := l.to.config(c.Topic, "cleanup.policy"); (policy == "compact") != l.plan.topic(c.Topic).compacts() {
		wrong = "after the failover its cleanup.policy is " + policy
	}
	l.judge(c, wrong, configOvertaken.when(l.copies[partitionID{Topic: c.Topic}].lateConfig))
	c.landedLate = c.landedLate || wrong != ""
}

// checkPosition holds a failover's position and its end of the source against the logs.
func (l *leg) checkPosition(c *copyState, topic mirror.TopicReport) {
	reports := fmt.Sprintf("the failover reports %+v, but ", c.stop)
	// The mirror cannot know what a source has done since it lost its tail, and a late write's damage is reported as such.
	damage := reportOnWrongLog.when(c.lateWrite && c.detected && topic.Incomplete != "")
	grounds := []ground{damage, reportAfterLoss.when(c.sourceLostTail)}
	if damage.seen {
		c.wrong = cmp.Or(c.wrong, topic.Incomplete)
	}
	// A promotion has the source, and so no excuse.
	if c.lateWriteUnseen && l.plan.ending == disaster {
		if wrong := cmp.Or(l.compare(c, nil), l.lacking(c, c.stop.Position)); wrong != "" {
			l.judge(c, reports+wrong, append(grounds, stopBeforeFinding.when(true))...)
			c.wrong = wrong
			return
		}
	}
	if missing := l.lacking(c, c.stop.Position); missing != "" {
		l.judge(c, reports+missing, grounds...)
	}
	for _, e := range c.source.from(c.stop.Position) {
		unpaired := droppedUnpaired.when(c.closesGaps() && e.cleaned)
		if copied := c.destination.held(e.id); copied != nil && !l.excused(c.about("records lie past the position"), append(grounds, estimatedPosition.when(c.stop.PositionEstimated), unpaired)...) && !l.copiedPastPosition(c, copied) {
			l.judge(c, reports+fmt.Sprintf("record %s of source offset %d was copied", e.id, e.Offset))
		}
	}
	seenAt := l.trueTime(c.stop.SourceEnd.At)
	if unseen := c.source.from(c.stop.SourceEnd.Offset); len(unseen) > 0 && unseen[0].since.Before(seenAt) {
		l.judge(c, reports+fmt.Sprintf("the source had offset %d at %.4f s", unseen[0].Offset, l.seconds(unseen[0].since)),
			append(grounds, staleSourceEnd.when(!seenAt.After(c.source.staleUntil)))...)
	}
}

// checkGroupSkipsNothing looks at where a failover has left the group. A commit that was right when it was made can be wrong after a lost tail.
func (l *leg) checkGroupSkipsNothing(c *copyState, topic mirror.TopicReport) {
	warned := slices.ContainsFunc(topic.Warnings, func(w string) bool { return strings.Contains(w, "would skip records") })
	if wrong := l.checkCommit(c, l.to.groupOffset(c.partitionID)); wrong != "" {
		l.judge(c, "after the failover "+wrong, groupOnWrongLog.when(c.wrong != ""), warnedGroup.when(warned))
	}
}
