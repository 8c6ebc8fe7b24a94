package simulation

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// disaster stops the mirror while the source's applications write on. The source, the hosts, both or neither are gone.
func (l *leg) disaster(applications *load) {
	l.awaitTopics()
	hostsDie := l.oneIn(3)
	if l.plan.atomic && !l.oneIn(4) {
		// A cut is put to the test by a host that has taken up the set, and outlives a busy source.
		await(5*time.Second, func() bool { return l.describe().Transactions.Whole })
		applications.rush(l.between(20*time.Millisecond, 100*time.Millisecond))
		hostsDie = false
	}
	if l.from.cutOff = !l.oneIn(3); hostsDie {
		for _, p := range l.hosts {
			p.crash()
		}
		l.hosts = nil
	}
	time.AfterFunc(l.between(0, time.Second), applications.stop)
	l.failingOver, l.failoverBegan = true, time.Now()
	l.arm(l.plan.lease)
	l.deafenHost()
	headroom := pick[int64](l.dice, 0, 0, 5, 200)
	var report mirror.FailoverReport
	l.insist("stop", func(ctx context.Context, _ *process, a *mirror.Admin) (err error) {
		report, err = a.Stop(ctx, l.name, mirror.Headroom(headroom))
		return err
	})
	l.count("failovers by stop", "%+v", report)
	l.noteReturn()
	if l.plan.atomic {
		l.awaitDecisions(applications)
	}
	l.checkReport(report, headroom)
	if report.Transactions.Whole {
		l.checkCut()
	} else {
		l.checkOutputs(report)
	}
	await(patience, func() bool { return applications.stopped })
}

// promote tries under faults, and then must succeed without them. It may lose nothing.
func (l *leg) promote() (done bool) {
	l.awaitTopics()
	l.failingOver, l.failoverBegan = true, time.Now()
	l.arm(l.plan.lease)
	var report mirror.FailoverReport
	promote := func(ctx context.Context, p *process, a *mirror.Admin) (err error) {
		report, err = a.Promote(ctx, l.name, p.cluster(l.from), mirror.QuietFor(300*time.Millisecond))
		return err
	}
	if l.attempt("promote", 3*l.plan.lease, l.oneIn(3), promote) != nil {
		l.settle()
		if err := l.attempt("promote", patience, false, promote); err != nil && l.promotionExcused(err) {
			return false
		} else if err != nil {
			l.violated("with no fault left, the promotion failed: %v", err)
		}
	}
	l.noteReturn()
	l.checkReport(report, 0)
	l.count("failovers by promotion", "%+v", report)
	for _, tp := range l.partitions {
		c := l.copies[tp]
		wrong := l.lacking(c, math.MaxInt64)
		if wrong == "" {
			wrong = l.groupBehind(c, overtakenCommit.when(l.overtakenCommit))
		}
		if wrong != "" {
			l.violated("%v: after the promotion %s", tp, wrong)
		}
	}
	return true
}

// failBack lets applications work on the destination, and then mirrors it to the old source.
func (w *world) failBack(out *leg) {
	// A topic takes part if it was copied, and if no late write has put a record into it twice.
	partitions := slices.DeleteFunc(slices.Clone(out.partitions), func(tp partitionID) bool { return !out.copies[tp].stopped })
	applications := w.loadOn(out.to, partitions)
	go applications.run()
	time.Sleep(w.between(0, time.Second))
	out.calm()
	out.close()
	out.from.cutOff = false
	omitted := false
	for _, tp := range out.partitions {
		c := out.copies[tp]
		// A masked topic cannot fail back, and one whose cut has passed over records only by a rebuild.
		cannot := w.plan.topic(tp.Topic).masked || c.omitted && w.plan.policy == mirror.Append
		if omitted = omitted || c.omitted; cannot || out.excused(tp.Topic, noFailback.when(c.wrong != "" || c.landedLate || c.lateWriteInHole || !c.stopped)) {
			partitions = slices.DeleteFunc(partitions, func(other partitionID) bool { return other.Topic == tp.Topic })
		}
	}
	if len(partitions) == 0 {
		return
	}
	w.count("failbacks", "%v", partitions)
	back := w.startLeg("inbound", out.to, out.from, partitions)
	if omitted {
		back.remedies = []mirror.Policy{mirror.Rebuild}
	}
	back.endure(w.between(0, 4*time.Second))
	applications.stop()
	back.settle()
}
