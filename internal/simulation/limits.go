package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/brokermodel"
	"github.com/clustermirror/clustermirror/mirror"
)

// This file recognizes the limits that docs/guarantees.md states. Each use of one is counted.

func (l *leg) noteLook(request kmsg.Request) {
	switch request := request.(type) {
	case *kmsg.OffsetForLeaderEpochRequest:
		for _, topic := range request.Topics {
			for _, partition := range topic.Partitions {
				if c := l.copies[partitionID{Topic: topic.Topic, Partition: partition.Partition}]; c != nil {
					c.lookedAt = time.Now()
				}
			}
		}
	case *kmsg.DescribeProducersRequest:
		if c := l.copies[partitionID{Topic: request.Topics[0].Topic, Partition: request.Topics[0].Partitions[0]}]; c != nil {
			c.alignedAt = time.Now()
		}
	}
}

// noteWrite marks a partition whose log a write may have made wrong, through no fault of the mirror's.
func (l *leg) noteWrite(c *copyState, event change) {
	late := event.held && c.lookedAt.After(event.sent)
	c.heldIntoFailover = c.heldIntoFailover || event.held && l.failingOver
	var limit string
	switch {
	case late && event.Kind == brokermodel.MarkerAppended && !c.lastWrite.After(event.sent):
		limit = "a late marker, between a look and the next write"
	case late && (!l.to.forgotAt.Before(event.sent) || !c.lostTailAt.Before(event.sent)):
		limit = "a late write, after the broker forgot the producer"
	case late && !c.lastWrite.After(event.sent) && (c.translated || l.plan.topic(c.Topic).kind == compacted):
		limit = "a late batch of a compacted or translated topic, between a look and the next write"
	case c.lostTailAt.After(c.alignedAt):
		limit = "a write to a broker that leads again without its tail"
	}
	if c.strayUnseen = c.strayUnseen || limit != ""; limit != "" && !c.stray {
		c.stray = true
		l.count("stray: "+limit, "%v", event)
	}
	if event.sent.After(c.lastWrite) {
		c.lastWrite = event.sent
	}
}

// noteCommit recognizes a commit that a newer one has overtaken. The mirror cannot tell it from a consumer's.
func (l *leg) noteCommit(event change) {
	if event.sent.After(l.lastCommit) {
		l.lastCommit = event.sent
	} else if event.held && event.sent.Before(l.lastCommit) && !l.overtakenCommit {
		l.overtakenCommit = true
		l.count("stray: a late commit, after a newer one", "%v", event)
	}
}

// groupExcused reports whether such a commit has landed, and the mirror says that it holds the group back.
func (l *leg) groupExcused(skipped []mirror.Skipped) bool {
	return l.overtakenCommit && slices.ContainsFunc(skipped, func(s mirror.Skipped) bool { return s.Subject == "group "+group })
}

// excuse takes what is wrong with a log, if anything. That ends the run unless a stray explains it.
func (l *leg) excuse(c *copyState, wrong string) {
	switch {
	case wrong == "":
	case !c.stray:
		l.violated("%v: %s", c.partitionID, wrong)
	case c.wrong == "":
		c.wrong = wrong
		l.count("excused: logs that a stray made wrong", "%v: %s", c.partitionID, wrong)
	}
}

// strayInCleanedHole takes a record that a stray has put where the source has nothing left to compare it with.
func (l *leg) strayInCleanedHole(c *copyState, copied *entry) bool {
	there := c.source.from(copied.Offset)
	if !c.stray || len(there) == 0 || there[0].Offset != copied.Offset || !there[0].cleaned {
		return false
	}
	if !c.strayInHole {
		c.strayInHole = true
		l.count("excused: logs with a stray's records at offsets that the source has cleaned", "%v: record %s at %d", c.partitionID, copied.id, copied.Offset)
	}
	return true
}

// loweredByUnseenStray takes a record that a stray has put below its offset, where the policy allows a shifted log.
func (l *leg) loweredByUnseenStray(c *copyState, copied *entry) bool {
	lowered := c.strayUnseen && !c.translated && copied.Offset < c.source.held(copied.id).Offset
	if lowered {
		l.count("excused: records that a stray moved below a group's commit", "%v: record %s at %d", c.partitionID, copied.id, copied.Offset)
	}
	return lowered
}

// passedForgottenFence takes a record that a held batch brought into a failover, after the broker had forgotten the producer.
func (l *leg) passedForgottenFence(c *copyState, copied *entry) bool {
	passed := c.heldIntoFailover && copied.Offset > c.stop.End && l.to.forgotAt.After(l.failoverBegan)
	if passed && !c.landedLate {
		c.landedLate = true
		l.count("excused: late writes after the broker forgot a stop's fence", "%v", c.partitionID)
	}
	return passed
}

// believedDeposedLeader reports whether a stop may have had a log's end from a leader that was deposed.
func (l *leg) believedDeposedLeader(c *copyState) bool {
	if !c.landedLate && l.plan.ending == disaster && c.destination.staleUntil.After(l.failoverBegan) {
		c.landedLate = true
		l.count("excused: stops that took too early an end from a deposed leader", "%v", c.partitionID)
	}
	return c.landedLate
}

// lateWriteReported takes a report's warning of a write between the position and the fence, if one did land there.
func (l *leg) lateWriteReported(c *copyState, topic mirror.TopicReport) bool {
	warning := fmt.Sprintf("partition %d took a late write", c.Partition)
	if !slices.ContainsFunc(topic.Warnings, func(w string) bool { return strings.HasPrefix(w, warning) }) {
		return false
	}
	// An end that a deposed leader gave can lie below a write that came in time.
	if !c.heldIntoFailover && c.destination.staleUntil.IsZero() {
		l.violated("%v: the failover warns of a late write, and there was none", c.partitionID)
	}
	c.landedLate = true
	l.count("excused: late writes before a stop's fence, which its report names", "%v", c.partitionID)
	return true
}

// checkAfterStop excuses only a request that was sent before the failover returned, and that no fence can shut out.
func (l *leg) checkAfterStop(by *process, c *copyState, event change) {
	if !event.held || event.sent.After(l.stoppedAt) {
		l.violated("a write was sent after the failover had returned: %v", event)
	}
	toLog := event.Kind == brokermodel.BatchAppended || event.Kind == brokermodel.MarkerAppended
	if toLog && by.role == host && l.to.forgotAt.Before(event.sent) {
		l.violated("a host's write landed after the failover had returned: %v", event)
	}
	if !c.landedLate {
		l.count(fmt.Sprintf("excused: partitions that got a late %s from the %s after a failover", kindNames[event.Kind], by.role), "%v", event)
	}
	c.landedLate = true
}

// promotionExcused takes a promotion that believed a deposed leader of the source, and then said what it had stranded.
func (l *leg) promotionExcused(err error) bool {
	for _, tp := range l.partitions {
		named := fmt.Sprintf("of partition %s-%d are stranded", tp.Topic, tp.Partition)
		if !l.copies[tp].source.staleUntil.IsZero() && strings.Contains(err.Error(), named) {
			l.count("excused: promotions that stranded records on a deposed leader's word, and said so", "%v", err)
			return true
		}
	}
	return false
}
