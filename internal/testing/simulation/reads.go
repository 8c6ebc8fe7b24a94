package simulation

import (
	"fmt"
	"time"
)

// The faults in this file make a healthy broker answer fetches oddly. None of them excuses anything.

// slowReads has a cluster read its logs a moment after it has noted their ends, so that a reply can hold a batch above them.
func (l *leg) slowReads(*step) string {
	on, length := pick(l.dice, l.from, l.from, l.to), l.aWhile()
	on.slowReadsUntil = time.Now().Add(length)
	l.later(length, func() {})
	return fmt.Sprint(on.name, " for ", length)
}

// limitFetches gives a process so low a quota that its fetches get empty replies.
func (l *leg) limitFetches(s *step) string {
	on, bytesPerSecond := pick(l.dice, l.from, l.from, l.to), pick(l.dice, 30, 100, 400)
	on.SetFetchQuota(s.process.name, bytesPerSecond)
	l.later(2*l.aWhile(), func() { on.SetFetchQuota(s.process.name, 0) })
	return fmt.Sprint(s.process.name, " on ", on.name, " to ", bytesPerSecond, " bytes a second")
}

// throttleLeft is for how long a quota that has been lifted still acts. At 30 bytes a second, one reply can earn a wait of minutes.
func (l *leg) throttleLeft() (left time.Duration) {
	l.from.clock.Do(func() { left = l.from.ThrottleLeft() })
	l.to.clock.Do(func() { left = max(left, l.to.ThrottleLeft()) })
	return left
}

// stallTier moves a log to remote storage, which then serves nothing for a while. Kafka does not tier a compacted topic.
func (l *leg) stallTier(s *step) string {
	on := pick(l.dice, l.from, l.from, l.to)
	tp, ok := l.target(s, on)
	if !ok || l.plan.topic(tp.Topic).compacts() {
		return ""
	}
	on.clock.Do(func() { on.Offload(on.named(tp)) })
	on.StallRemoteReads(on.named(tp))
	l.later(2*l.aWhile(), func() {
		if on.has(tp) {
			on.ResumeRemoteReads(on.named(tp))
		}
	})
	return fmt.Sprint(on.name, " ", tp)
}
