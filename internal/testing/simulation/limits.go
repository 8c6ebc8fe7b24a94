package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/mirror"
)

// This file recognizes the limits that docs/reference/guarantees.md states. Each use of one is counted, under a kind in excuses.go.

func (l *leg) noteLook(request kmsg.Request) {
	switch request := request.(type) {
	case *kmsg.OffsetForLeaderEpochRequest:
		for _, topic := range request.Topics {
			for _, partition := range topic.Partitions {
				if c := l.copies[l.to.idOf(topic.Topic, partition.Partition)]; c != nil {
					c.lookedAt = time.Now()
				}
			}
		}
	case *kmsg.DescribeProducersRequest:
		if c := l.copies[l.to.idOf(request.Topics[0].Topic, request.Topics[0].Partitions[0])]; c != nil {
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
	case late && !c.lastWrite.After(event.sent) && (c.translated || c.packed || l.plan.topic(c.Topic).compacts()):
		limit = "a late batch of a compacted, packed or translated topic, between a look and the next write"
	case late && !c.lastWrite.After(event.sent) && event.Offset < c.source.expiredBelow:
		limit = "a late batch that the source has dropped, between a look and the next write"
	case c.lostTailAt.After(c.alignedAt):
		limit = "a write to a broker that leads again without its tail"
	case event.behind && event.Kind == brokermodel.BatchAppended && event.Sequence() != c.nextSequence && !l.to.forgotAt.Before(c.lastWrite):
		limit = "a batch behind a refused one, after the broker forgot the producer"
	}
	if event.Kind == brokermodel.BatchAppended {
		c.nextSequence = event.Sequence() + int32(event.Count)
	}
	if c.lateWriteUnseen = c.lateWriteUnseen || limit != ""; limit != "" && !c.lateWrite {
		c.lateWrite = true
		l.count("late write: "+limit, "%v", event)
	}
	if event.sent.After(c.lastWrite) {
		c.lastWrite = event.sent
	}
}

// mayBeShort says that a marker may have vouched for a batch which the broker lost. The log then has nothing wrong in it, and only ends early.
func (c *copyState) mayBeShort() bool { return c.lateWriteUnseen && !c.lostTailAt.IsZero() }

// noteCommit recognizes a commit that a newer one has overtaken. The mirror cannot tell it from a consumer's.
func (l *leg) noteCommit(event change) {
	if event.sent.After(l.lastCommit) {
		l.lastCommit = event.sent
	} else if event.held && event.sent.Before(l.lastCommit) && !l.overtakenCommit {
		l.overtakenCommit = true
		l.count("late write: a late commit, after a newer one", "%v", event)
	}
}

// groupHeldBack reports whether such a commit has landed, and the mirror says that it holds the group back.
func (l *leg) groupHeldBack(status mirror.Status) bool {
	return l.overtakenCommit && slices.ContainsFunc(status.Syncs, func(sync mirror.SyncStatus) bool {
		return slices.ContainsFunc(sync.Skipped, func(s mirror.Skipped) bool { return s.Subject == "group "+l.to.group() })
	})
}

// judgeLog takes what is wrong with a log, if anything. That ends the run unless a late write or another ground explains it.
func (l *leg) judgeLog(c *copyState, wrong string, grounds ...ground) {
	if wrong != "" && !l.excused(c.about(wrong), grounds...) {
		c.wrong = cmp.Or(c.wrong, wrong)
		l.judge(c, c.wrong, wrongLog.when(c.lateWrite))
	}
}

// lateWriteInCleanedHole takes a record that a late write has put where the source has nothing left to compare it with.
func (l *leg) lateWriteInCleanedHole(c *copyState, copied *entry) bool {
	there := c.source.from(copied.Offset)
	cleaned := len(there) > 0 && there[0].Offset == copied.Offset && there[0].cleaned
	c.lateWriteInHole = c.lateWriteInHole || c.lateWrite && cleaned
	return l.excused(c.about(fmt.Sprintf("record %s at %d", copied.id, copied.Offset)), lateWriteInHole.when(c.lateWrite && cleaned))
}

// copiedPastPosition takes a record that the destination has, though a failover reports a position below it.
func (l *leg) copiedPastPosition(c *copyState, copied *entry) bool {
	forgotFence := c.heldIntoFailover && copied.Offset > c.stop.End && l.to.forgotAt.After(l.failoverBegan)
	deposed := l.plan.ending == disaster && c.destination.staleUntil.After(l.failoverBegan)
	// A late write has put it too low, and the position is what the log's end implies.
	lowered := l.plan.ending == disaster && c.lateWriteUnseen && !c.closesGaps() && copied.Offset < c.stop.Position
	c.landedLate = c.landedLate || forgotFence || deposed || lowered
	return l.excused(c.about("records lie past the position"),
		reportOnWrongLog.when(c.wrong != ""), writePastFence.when(forgotFence), staleStop.when(deposed), stopBeforeFinding.when(lowered))
}

// lateWriteReported takes a report's warning of a write between the position and the fence, if one did land there.
func (l *leg) lateWriteReported(c *copyState, topic mirror.TopicReport) bool {
	if !warns(topic, c.Partition, "took a late write") {
		return false
	}
	// An end that a deposed leader gave can lie below a write that came in time.
	l.judge(c, "the failover warns of a late write", writeBeforeFence.when(c.heldIntoFailover || !c.destination.staleUntil.IsZero()))
	c.landedLate = true
	return true
}

// checkAfterStop is for a request that was sent before the failover returned. It excuses only one that no fence can shut out.
func (l *leg) checkAfterStop(by *process, c *copyState, event change) {
	toLog := event.Kind == brokermodel.BatchAppended || event.Kind == brokermodel.MarkerAppended
	l.judge(c, fmt.Sprint("a write landed after the failover had returned: ", event),
		changeAfterStop.when(!toLog), adminAfterStop.when(by.role != host), hostAfterStop.when(!l.to.forgotAt.Before(event.sent)))
	c.landedLate = true
}

// promotionExcused takes a promotion that believed a deposed leader of the source, and then said what it had stranded.
func (l *leg) promotionExcused(err error) bool {
	for _, tp := range l.partitions {
		named := fmt.Sprintf("of partition %s-%d are stranded", l.to.named(tp).Topic, tp.Partition)
		if l.excused(err.Error(), stalePromotion.when(!l.copies[tp].source.staleUntil.IsZero() && strings.Contains(err.Error(), named))) {
			return true
		}
	}
	return false
}
