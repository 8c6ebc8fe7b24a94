package simulation

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/mirror"
)

// This file is the oracle's part for histories that are not copied as they are: filled with tombstones, packed, or left out.

// The product's bounds on what an inexact translation has a consumer read again, as the simulation's build sets them.
const checkpointRecords, unstoredRecords, burstRecords = 8, 24, 36

// runCleaner is the destination's cleaner, which does only what the topic's configs ask for.
func (l *leg) runCleaner() {
	for ; !l.over; time.Sleep(l.between(100*time.Millisecond, 2*time.Second)) {
		l.audit()
		for _, tp := range l.partitions {
			cleaned := false
			l.to.clock.Do(func() { cleaned = l.to.has(tp) && l.to.RunCleaner(l.to.named(tp)) })
			if cleaned {
				l.to.noteCleaning(tp)
				l.note("%s cleans %v", l.to.name, tp)
			}
		}
	}
}

func (c *copyState) closesGaps() bool {
	return c.translated || c.packed || c.before != nil && c.before.packed
}

// isTombstone holds only for the mirror's filler, since the applications' tombstones have an ID.
func isTombstone(r brokermodel.Record) bool { return r.Key != nil && r.Value == nil && idOf(r) == "" }

func (l *leg) hasTombstones(c *copyState) bool {
	return slices.ContainsFunc(l.readWithoutOrphans(c), isTombstone)
}

func (l *leg) hasOrphans(c *copyState) bool {
	return len(l.readWithoutOrphans(c)) < len(l.to.read(c.partitionID))
}

// readWithoutOrphans reads a copy, but for each tombstone that its record could not follow:
// the source had cleaned that away, a log was disturbed, or markers had to come between the two.
func (l *leg) readWithoutOrphans(c *copyState) []brokermodel.Record {
	read, disturbed := l.to.read(c.partitionID), c.sourceLostTail || c.lateWrite || !c.lostTailAt.IsZero()
	return slices.DeleteFunc(slices.Clone(read), func(r brokermodel.Record) bool {
		follows := func(other brokermodel.Record) bool {
			return other.Offset == r.Offset+1 && bytes.Equal(other.Key, r.Key)
		}
		gone := func(e *entry) bool {
			return e.Offset > r.Offset && (e.cleaned || e.isDropped()) && bytes.Equal(e.Key, r.Key)
		}
		next := slices.IndexFunc(read, func(other brokermodel.Record) bool { return other.Offset > r.Offset })
		afterMarkers := next > 0 && !isTombstone(read[next]) && bytes.Equal(read[next].Key, r.Key)
		orphan := isTombstone(r) && !slices.ContainsFunc(read, follows) && (disturbed || afterMarkers || slices.ContainsFunc(c.source.entries, gone))
		return orphan && l.excused(c.about("a tombstone stays"), orphanedTombstone.when(true))
	})
}

func (l *leg) noteHistory(c *copyState, event change) {
	c.historyEnd = min(c.historyEnd, c.source.stable)
	for _, record := range event.Records() {
		if isTombstone(record) {
			c.lastFiller = time.Now()
			l.counts["tombstones written as filler"]++
		}
	}
}

// leftOut reports whether start.position may be why the copy lacks a record.
func (l *leg) leftOut(c *copyState, e *entry) bool {
	if !c.mayLeaveOut || e.Offset >= c.historyEnd || l.plan.start == midway && e.Timestamp >= l.midway.UnixMilli() {
		return false
	}
	return !slices.ContainsFunc(c.source.below(e.Offset), func(earlier *entry) bool { return c.destination.held(earlier.id) != nil })
}

// leftOutBefore reports whether a record of a failback's destination was left out on the way there.
func (l *leg) leftOutBefore(c *copyState, e *entry) bool {
	return c.before != nil && l.leftOut(c.before, e)
}

// closeSegment has the application write once more to a partition that waits for a record to close its last segment with filler.
// A marker cannot do that where the destination's clock is behind the records' timestamps.
func (l *leg) closeSegment(p mirror.PartitionStatus) {
	c := l.copyOf(p)
	tp := c.partitionID
	// A host that has taken the partition up while it waits shows the position of the host before.
	atEnd := p.Position == l.from.state(tp).End || time.Since(l.calmSince) > patience/2
	if strings.Contains(p.WaitingFor, "the source's next record") && atEnd {
		l.counts["records written to close a segment"]++
		record := l.loadOn(l.from, nil).batch(l.plan.topic(tp.Topic))[0]
		for _, e := range l.from.logs[tp].entries {
			record.Timestamp = max(record.Timestamp, e.Timestamp+1000)
		}
		// Filler that a stop has left in the log is no entry, and has a timestamp too.
		for _, kept := range l.from.read(tp) {
			record.Timestamp = max(record.Timestamp, kept.Timestamp+1000)
		}
		// A segment that begins with a marker is closed only by a record from after the destination's present.
		if c.closingRecords++; c.closingRecords > 2 {
			record.Timestamp = max(record.Timestamp, l.to.clock.Now().UnixMilli()+1000)
		}
		l.from.clock.Do(func() { l.from.Append(l.from.named(tp), record) })
		l.audit()
	}
}

// cleanerPatience is how long a partition waits for the cleaner before it fails.
const cleanerPatience = 15 * time.Minute

// cleansOldRecords reports whether a copy has filler among records that are too old to close a segment which a marker has begun.
func (l *leg) cleansOldRecords() bool {
	return slices.ContainsFunc(l.partitions, func(tp partitionID) bool {
		return l.plan.topic(tp.Topic).old && slices.ContainsFunc(l.to.read(tp), isTombstone)
	})
}

// failedUnclean reports whether a partition of the topic has failed before its filler was known to be gone. That holds the topic's groups back.
func (l *leg) failedUnclean(status mirror.Status, topic string) bool {
	return slices.ContainsFunc(status.Partitions, func(p mirror.PartitionStatus) bool {
		if p.Topic != topic || p.State != mirror.Failed {
			return false
		}
		c := l.copyOf(p)
		onlyLeadIn := len(c.destination.entries) == 0 && c.destination.highest > 0
		return onlyLeadIn || !c.lastFiller.IsZero()
	})
}

// checkCommitAfterCleaning holds that no group is synced into a log with filler.
func (l *leg) checkCommitAfterCleaning(c *copyState, event change) {
	if !c.keepsFiller && l.hasTombstones(c) {
		l.judge(c, "the group was committed before the cleaner had removed the filler", commitBeforeFiller.when(event.held || event.sent.Before(c.lastFiller)))
	}
}

// forcedConfig names a setting with which the mirror has the destination clean, if the topic still has one.
func (l *leg) forcedConfig(topic string) string {
	for _, forced := range [][2]string{{"segment.ms", "1"}, {"min.cleanable.dirty.ratio", "0.0"}} {
		if l.to.config(topic, forced[0]) == forced[1] {
			return fmt.Sprintf("it still has %s=%s", forced[0], forced[1])
		}
	}
	return ""
}

func warns(topic mirror.TopicReport, partition int32, phrase string) bool {
	prefix := fmt.Sprintf("partition %d %s", partition, phrase)
	return slices.ContainsFunc(topic.Warnings, func(w string) bool { return strings.HasPrefix(w, prefix) })
}

// checkHistory is for a partition that has caught up for good.
func (l *leg) checkHistory(c *copyState, p mirror.PartitionStatus) {
	if c.packed && !c.mayDiverge() && c.historyEnd < math.MaxInt64 {
		l.counts["packed histories"]++
		if p.IdenticalFrom < 0 || p.IdenticalFrom > c.historyEnd {
			overshot := slices.ContainsFunc(c.destination.from(c.historyEnd), func(e *entry) bool {
				return c.source.held(e.id) != nil && c.source.held(e.id).Offset < c.historyEnd
			})
			l.judge(c, fmt.Sprintf("the history ended at %d, and offsets are identical from %d", c.historyEnd, p.IdenticalFrom), packedTooHigh.when(overshot))
		}
	}
	for _, e := range c.source.entries {
		unwanted := c.mayLeaveOut && (l.plan.start == latest && e.since.Before(l.began) || l.plan.start == midway && e.since.Before(l.began) && e.Timestamp < l.midway.UnixMilli() && !l.plan.topic(c.Topic).transacts())
		if copied := c.destination.held(e.id) != nil; unwanted && copied && !c.sourceLostTail {
			// Under latest, a topic that is not taken up at the first attempt begins at that attempt's time, by the host's clock.
			datedLater := l.plan.start == latest && slices.ContainsFunc(slices.Collect(maps.Values(l.processes)), func(p *process) bool {
				return p.role == host && p.clock.Read(l.began.UnixNano()) <= l.latestStamp(c, e)
			})
			l.judge(c, fmt.Sprintf("record %s lies before start.position, and was copied", e.id), historyBySkew.when(datedLater))
		} else if unwanted {
			l.counts["records left out"]++
		}
	}
}

// latestStamp gives, in nanoseconds, a record's timestamp or that of a marker before it, which the broker's clock sets.
func (l *leg) latestStamp(c *copyState, e *entry) int64 {
	stamp := e.Timestamp * int64(time.Millisecond)
	if l.plan.topic(c.Topic).transacts() {
		return max(stamp, l.from.clock.Read(e.since.UnixNano()))
	}
	return stamp
}

// checkTranslation holds that the destination alone gives an offset that is at most a little early, and both clusters the right one.
func (l *leg) checkTranslation(c *copyState, tp mirror.TopicPartition, original, copied *entry) {
	answer, err := l.translate(tp, original.Offset, false)
	early := 0
	for _, e := range c.destination.below(copied.Offset) {
		if e.Offset >= answer.Offset && !e.cleaned {
			early++
		}
	}
	if err == nil && !answer.Exact && answer.Offset <= copied.Offset && early <= burstRecords+unstoredRecords {
		l.counts["inexact translations"]++
		if original.cleaned || copied.cleaned {
			// The logs no longer show where it went.
			return
		}
		answer, err = l.translate(tp, original.Offset, true)
	}
	wrong := answer.Offset != copied.Offset && !l.samePlace(c, answer.Offset, copied.Offset)
	if err != nil || wrong && !l.excused(c.about("record "+string(copied.id)), droppedUnpaired.when(c.closesGaps() && original.cleaned)) {
		l.violated("%v: record %s went from %d to %d, and Translate gives %+v, %v", c.partitionID, copied.id, original.Offset, copied.Offset, answer, err)
	}
}

// samePlace reports whether a consumer that starts at an earlier offset reads nothing more than at a later one, as only gaps and cleaned records lie between.
func (l *leg) samePlace(c *copyState, earlier, later int64) bool {
	between := c.destination.below(later)[len(c.destination.below(min(earlier, later))):]
	return earlier < later && !slices.ContainsFunc(between, func(e *entry) bool { return !e.cleaned })
}
