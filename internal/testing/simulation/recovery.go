package simulation

import (
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// checkRecoveryPoints holds a status's recovery points, and their ages, against the logs.
func (l *leg) checkRecoveryPoints(viewer string, status mirror.Status) {
	points := make(map[string]mirror.RecoveryPoint)
	for _, topic := range status.Topics {
		points[topic.Topic] = topic.RecoveryPoint
	}
	for _, p := range status.Partitions {
		for _, point := range []mirror.RecoveryPoint{points[p.Topic], status.RecoveryPoint} {
			if p.State == mirror.Stopped || point.At.IsZero() {
				continue
			}
			at := l.trueTime(point.At)
			// A status cannot know of what the destination has lost since it was measured.
			l.checkRecoveryPoint(viewer, l.copyOf(p), point.At, at)
			// An age can fall short by the time that the host's last renewal took to reach the store. That is a read and a write.
			if age := l.trueTime(status.At).Sub(at); point.AgeKnown && point.Age < age-age*greatestDrift/1_000_000-max(l.plan.lease, 2*l.longestHold) {
				l.violated("%s says that a recovery point is %v old, and it is %v", viewer, point.Age, age)
			}
		}
	}
}

// checkRecoveryPoint wants every record that the source had committed before the point to have been on the destination at heldAt or later.
func (l *leg) checkRecoveryPoint(viewer string, c *copyState, point, heldAt time.Time) {
	if point.IsZero() {
		return
	}
	at := l.trueTime(point)
	l.counts["recovery points checked"]++
	for _, e := range c.source.entries {
		copied := c.destination.byID[e.id]
		if !e.since.Before(at) || copied != nil && (!copied.isDropped() || !copied.dropped.Before(heldAt)) || !l.needs(c, e) {
			continue
		}
		deposed := copied == nil && !at.After(c.source.staleUntil) || copied != nil && !at.After(c.destination.staleUntil)
		l.judge(c, fmt.Sprintf("%s gives the recovery point %.4f s, but the copy lacks record %s of offset %d, from %.4f s",
			viewer, l.seconds(at), e.id, e.Offset, l.seconds(e.since)),
			stalePoint.when(deposed), pointOnWrongLog.when(c.wrong != "" || c.lateWriteUnseen))
		return
	}
}
