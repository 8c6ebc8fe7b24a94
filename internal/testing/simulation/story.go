package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// patience is how long the mirror may take over anything once the faults have ended. It covers a few request time-outs.
const patience = 2 * time.Minute

// play is a seed's story: mirroring under faults, and then perhaps a failover, work on the other cluster and a failback.
func (w *world) play() {
	applications := w.loadOn(w.sites[0], w.plan.partitions())
	applications.createTopics()
	out := w.startLeg("outbound", w.sites[0], w.sites[1], w.plan.partitions())
	go applications.run()
	out.endure(w.between(0, 10*time.Second))

	switch w.plan.ending {
	case catchUp:
		applications.stop()
		out.settle()
		return
	case disaster:
		out.disaster(applications)
	case promotion:
		applications.stop()
		if !out.promote() {
			return
		}
	}
	w.failBack(out)
}

// endure lets faults happen for a period, and sometimes pauses the mirror in it.
func (l *leg) endure(period time.Duration) {
	end := time.Now().Add(period)
	l.arm(period)
	if l.oneIn(4) {
		l.awaitTopics()
		time.Sleep(l.between(0, period/2))
		l.deafenHost()
		l.insist("pause", func(ctx context.Context, _ *process, a *mirror.Admin) error {
			_, err := a.Pause(ctx, l.name)
			return err
		})
		l.audit()
		l.pausedAt = time.Now()
		l.count("pauses", "%s", l.name)
		time.Sleep(l.aWhile())
		l.audit()
		l.pausedAt = time.Time{}
		l.insist("resume", func(ctx context.Context, _ *process, a *mirror.Admin) error {
			_, err := a.Resume(ctx, l.name)
			return err
		})
	}
	time.Sleep(time.Until(end))
}

// awaitTopics waits until the hosts have found the topics, since an action takes only those.
func (l *leg) awaitTopics() {
	topics := slices.CompactFunc(slices.Clone(l.partitions), func(a, b partitionID) bool { return a.Topic == b.Topic })
	if !await(patience, func() bool { return len(l.describe().Topics) == len(topics) }) {
		l.violated("the hosts never found the topics")
	}
}

type action func(context.Context, *process, *mirror.Admin) error

// attempt runs an action in a new admin process, which may be crashed at any of its steps.
func (l *leg) attempt(name string, limit time.Duration, crashing bool, act action) error {
	p := l.spawn(admin)
	if crashing {
		l.traps = append(l.traps, &trap{fault: crashFault, class: pick(l.dice, anyStep, storeWrite), skip: l.IntN(pick(l.dice, 8, 60)), only: p})
	}
	defer p.clock.Enter()()
	ctx, cancel := context.WithTimeout(p.ctx, limit)
	defer cancel()
	a := p.admin()
	defer func() { go a.Close() }()
	l.note("%s begins to %s", p.name, name)
	err := act(ctx, p, a)
	if p.crashed && err == nil {
		err = context.Canceled
	}
	l.note("%s has tried to %s: %v", p.name, name, err)
	if err != nil {
		l.counts["admin actions interrupted or refused"]++
	}
	return err
}

// insist runs an action again until it succeeds, which it must once the faults have ended.
func (l *leg) insist(name string, act action) {
	for range 3 {
		if l.attempt(name, 4*l.plan.lease, l.oneIn(3), act) == nil {
			return
		}
	}
	l.calm()
	if err := l.attempt(name, patience, false, act); err != nil {
		l.violated("with no fault left, the attempt to %s failed: %v", name, err)
	}
}

// calm waits until no fault is left.
func (l *leg) calm() {
	l.traps = nil
	await(patience, func() bool { return l.holding == 0 })
	l.calmSince = time.Now()
	l.note("the faults have ended")
}

// settle checks liveness: each partition catches up or is FAILED for a cause, and a policy then mends those.
func (l *leg) settle() {
	l.calm()
	status := l.awaitRest()
	for tries := 0; slices.ContainsFunc(status.Partitions, func(p mirror.PartitionStatus) bool { return p.State == mirror.Failed }); tries++ {
		policy := pick(l.dice, l.remedies...)
		l.consent[policy] = true
		l.count("recoveries by an operator", "%s", policy)
		err := l.attempt("recover", patience, false, func(ctx context.Context, _ *process, a *mirror.Admin) error {
			_, err := a.Recover(ctx, l.name, mirror.UsingPolicy(policy))
			return err
		})
		if tries == 3 {
			l.violated("partitions stay FAILED whatever the policy: %v", err)
		}
		l.calmSince = time.Now()
		status = l.awaitRest()
	}
	for _, p := range status.Partitions {
		// The promotion that follows checks a partition which an earlier attempt has ended.
		if !ended(p) {
			l.checkWhole(p)
		}
	}
}

func ended(p mirror.PartitionStatus) bool {
	return p.State == mirror.Stopping || p.State == mirror.Stopped
}

func (l *leg) awaitRest() (status mirror.Status) {
	var waiting string
	atRest := func() bool {
		status = l.describe()
		l.checkStatus("an admin", status)
		for _, p := range status.Partitions {
			l.closeSegment(p)
		}
		waiting = l.restless(status)
		return waiting == ""
	}
	if !await(patience+l.throttleLeft(), atRest) && (!l.excused(waiting, slowCleaning.when(l.cleansOldRecords())) || !await(cleanerPatience, atRest)) {
		l.violated("%v after the last fault, %s; syncs: %+v", patience, waiting, status.Syncs)
	}
	return status
}

// restless names a partition that has neither caught up, with its group, nor failed.
func (l *leg) restless(status mirror.Status) string {
	if len(status.Partitions) != len(l.partitions) {
		return fmt.Sprintf("status has %d of the %d partitions", len(status.Partitions), len(l.partitions))
	}
	for _, p := range status.Partitions {
		if p.State == mirror.Failed || ended(p) {
			continue
		}
		waiting := l.unfinished(p)
		if waiting == "" && !l.excused(p.TopicPartition.String(), groupBehindFiller.when(l.failedUnclean(status, p.Topic))) {
			waiting = l.groupBehind(l.copyOf(p), overtakenCommit.when(l.groupHeldBack(status)))
		}
		if waiting != "" {
			return fmt.Sprintf("%v has not caught up: %s", p.TopicPartition, waiting)
		}
	}
	return ""
}
