package simulation

import (
	"fmt"
	"reflect"
	"slices"
	"time"
)

// faultKind injects a fault at a step and describes it, or gives "" if it does not fit there.
type faultKind struct {
	name   string
	inject func(*leg, *step) string
}

func (f faultKind) String() string { return f.name }

var (
	crashFault = faultKind{"crash", (*leg).crash}
	lateFault  = faultKind{"late request", (*leg).delayRequest}
	faultKinds = []faultKind{
		{"lost request", (*leg).loseRequest},
		{"lost reply", (*leg).loseReply},
		lateFault,
		{"late reply", (*leg).delayReply},
		{"partly written padding", (*leg).cutPadding},
		{"producer expiry", (*leg).expireProducers},
		{"leader change", (*leg).moveLeader},
		{"stale leader", (*leg).deposeLeader},
		{"slow followers", (*leg).holdReplication},
		{"broker crash", (*leg).killBroker},
		{"lost tail on the source", (*leg).loseSourceTail},
		{"lost tail on the destination", (*leg).loseDestinationTail},
		{"slow reads", (*leg).slowReads},
		{"fetch quota", (*leg).limitFetches},
		{"slow tiered storage", (*leg).stallTier},
		{"store outage", (*leg).cutStore},
		{"freeze", (*leg).freeze},
		{"host restart", (*leg).restart},
		crashFault,
	}
)

// aWhile is shorter than the wait for late writes, shorter than a lease, or longer.
func (l *leg) aWhile() time.Duration {
	return l.between(10*time.Millisecond, pick(l.dice, 400*time.Millisecond, l.plan.lease, 2*l.plan.lease))
}

// later undoes a fault.
func (l *leg) later(delay time.Duration, undo func()) {
	l.holding++
	time.AfterFunc(delay, func() {
		l.audit()
		undo()
		l.audit()
		l.holding--
	})
}

func (l *leg) loseRequest(s *step) string {
	s.DropRequest = true
	return s.process.name
}

func (l *leg) loseReply(s *step) string {
	s.DropReply, s.Silent = true, l.oneIn(25)
	return fmt.Sprint(s.process.name, ", silently: ", s.Silent)
}

func (l *leg) delayRequest(s *step) string {
	s.DelayRequest, s.abandoned = l.aWhile(), !l.oneIn(4)
	if s.class&logWrite != 0 && s.abandoned && l.oneIn(2) {
		s.DelayRequest, s.release = 2*l.plan.lease, make(chan struct{})
		l.ambushes = append(l.ambushes, &ambush{held: s, skip: l.IntN(30)})
	}
	return fmt.Sprint(s.process.name, " by up to ", s.DelayRequest, ", connection cut: ", s.abandoned)
}

func (l *leg) delayReply(s *step) string {
	s.DelayReply = l.aWhile()
	return fmt.Sprint(s.process.name, " by ", s.DelayReply)
}

// cutPadding cuts a request's last run. A reply has one verdict for each partition, which is true of a lone marker.
func (l *leg) cutPadding(s *step) string {
	run := 0
	for _, marker := range slices.Backward(s.markers) {
		if !reflect.DeepEqual(marker, s.markers[len(s.markers)-1]) {
			break
		}
		run++
	}
	if run < 2 {
		return ""
	}
	s.OnlyMarkers = len(s.markers) - 1 - l.IntN(run-1)
	return fmt.Sprint(s.OnlyMarkers, " of ", len(s.markers))
}

func (l *leg) expireProducers(*step) string {
	age := pick(l.dice, 0, 24*time.Hour)
	l.to.clock.Do(func() { l.to.ExpireProducers(age) })
	l.to.forgotAt = time.Now()
	return fmt.Sprint("older than ", age)
}

// target picks a partition on a site: the one that the step writes to, if there is one.
func (l *leg) target(s *step, on *site) (tp partitionID, ok bool) {
	if tp = pick(l.dice, l.partitions...); s.partition != nil {
		tp = *s.partition
	}
	return tp, on.has(tp)
}

// elect gives a partition a new leader. The old one answers on for as long as it is unaware of that.
func (l *leg) elect(s *step, unaware time.Duration) string {
	on, to := pick(l.dice, l.from, l.to, l.to), pick(l.dice, l.to.BrokerIDs()...)
	tp, elected := l.target(s, on)
	on.clock.Do(func() { elected = elected && on.state(tp).Leader != to && on.Depose(on.named(tp), to, unaware) })
	if !elected {
		return ""
	}
	if stale := time.Duration(on.clock.Span(int64(unaware))); stale > 0 {
		if until := time.Now().Add(stale); until.After(on.logs[tp].staleUntil) {
			on.logs[tp].staleUntil = until
		}
		l.later(stale, func() {})
	}
	return fmt.Sprint(on.name, " ", tp, " to broker ", to)
}

func (l *leg) moveLeader(s *step) string { return l.elect(s, 0) }

func (l *leg) deposeLeader(s *step) string { return l.elect(s, l.aWhile()) }

func (l *leg) holdReplication(s *step) string {
	on := pick(l.dice, l.from, l.to, l.to)
	tp, ok := l.target(s, on)
	if !ok {
		return ""
	}
	on.clock.Do(func() { on.HoldReplication(on.named(tp)) })
	l.later(l.aWhile(), func() {
		if on.has(tp) {
			on.clock.Do(func() { on.ResumeReplication(on.named(tp)) })
		}
	})
	return fmt.Sprint(on.name, " ", tp)
}

func (l *leg) killBroker(*step) string {
	on, broker := pick(l.dice, l.from, l.to), pick(l.dice, l.to.BrokerIDs()...)
	if on.brokerDown {
		return ""
	}
	on.clock.Do(func() { on.Kill(broker) })
	on.brokerDown = true
	l.later(l.aWhile(), func() {
		on.clock.Do(func() { on.Restart(broker) })
		on.brokerDown, on.forgotAt = false, time.Now()
	})
	return fmt.Sprint(on.name, " ", broker)
}

// loseSourceTail spares transactions: one whose marker is lost hangs, and no consumer gets past it.
func (l *leg) loseSourceTail(s *step) string {
	tp, _ := l.target(s, l.from)
	if l.plan.topic(tp.Topic).transacts() || l.failingOver {
		return ""
	}
	before := slices.Clone(l.from.logs[tp].entries)
	end := l.loseTail(l.from, tp)
	if end < 0 {
		return ""
	}
	for _, e := range before {
		l.lost[e.id] = l.lost[e.id] || e.isDropped()
	}
	if committed := l.from.groupOffset(tp); committed > end {
		l.copies[tp].committedInLostTail = max(l.copies[tp].committedInLostTail, committed)
		l.from.clock.Do(func() { l.from.CommitOffset(l.from.group(), l.from.named(tp), end) })
	}
	l.copies[tp].sourceLostTail = true
	if topic := l.plan.topic(tp.Topic); topic.compacts() {
		// The log may now end in a hole, at which the mirror waits for the next record.
		l.from.clock.Do(func() { l.from.Append(l.from.named(tp), l.loadOn(l.from, nil).batch(topic)...) })
	}
	return fmt.Sprint(tp, " now ends at ", end)
}

// loseDestinationTail spares a failover: what its cluster loses then is no longer the mirror's to keep.
func (l *leg) loseDestinationTail(s *step) string {
	tp, ok := l.target(s, l.to)
	if !ok || l.failingOver || l.plan.topic(tp.Topic).transacts() && l.to.state(tp).End-longestLostTail < l.copies[tp].ownEnd {
		return ""
	}
	end := l.loseTail(l.to, tp)
	if end < 0 {
		return ""
	}
	l.copies[tp].lostTailAt = time.Now()
	return fmt.Sprint(tp, " now ends at ", end)
}

const longestLostTail = 12

func (l *leg) loseTail(on *site, tp partitionID) (end int64) {
	on.clock.Do(func() { end = on.ElectUnclean(on.named(tp), 1+l.Int64N(longestLostTail)) })
	if end >= 0 {
		on.logs[tp].truncate(end)
	}
	return end
}

// cutStore takes the store from one process or from all.
func (l *leg) cutStore(s *step) string {
	if l.plan.topicStore {
		return ""
	}
	length, cut := l.aWhile(), []*process{s.process}
	if l.oneIn(2) {
		cut = append(cut, l.hosts...)
	}
	for _, p := range cut {
		p.storeAwayUntil = time.Now().Add(length)
	}
	l.later(length, func() {})
	return fmt.Sprint(s.process.name, " and ", len(cut)-1, " hosts for ", length)
}

// deafenHost sometimes keeps a working host from the store while an action begins, so that only its lease stops it.
func (l *leg) deafenHost() {
	if l.plan.topicStore || len(l.hosts) == 0 || !l.oneIn(3) {
		return
	}
	p, length := pick(l.dice, l.hosts...), 2*l.plan.lease
	p.storeAwayUntil = time.Now().Add(length)
	l.later(length, func() {})
	l.count("fault: store outage", "%s for %v", p.name, length)
}

// freeze holds all of a process's requests and replies, from this step's request or from its reply on.
func (l *leg) freeze(s *step) string {
	length := l.aWhile()
	if s.process.frozenUntil = time.Now().Add(length); l.oneIn(2) {
		s.DelayRequest = length
	}
	l.later(length, func() {})
	return fmt.Sprint(s.process.name, " for ", length)
}

// crash loses this step, lets it through, or leaves it on its way.
func (l *leg) crash(s *step) string {
	s.DropRequest = l.oneIn(3)
	if !s.DropRequest && l.oneIn(3) {
		s.DelayRequest = l.aWhile()
	}
	s.process.crash()
	l.replace(s.process)
	return fmt.Sprint(s.process.name, ", request lost: ", s.DropRequest, ", late by ", s.DelayRequest)
}

func (l *leg) restart(s *step) string {
	if !slices.Contains(l.hosts, s.process) {
		return ""
	}
	s.process.end()
	l.replace(s.process)
	return s.process.name
}
