package simulation

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// leg is a mirror in one direction, with its hosts and what the oracle knows of it.
type leg struct {
	*world
	name       string
	from, to   *site
	began      time.Time
	partitions []partitionID
	copies     map[partitionID]*copyState
	hosts      []*process
	// inspector is the process in which the oracle uses admin.
	inspector *process
	admin     *mirror.Admin
	events    chan mirror.Event

	// consent holds the policies that the hosts' options or the operator have allowed.
	consent map[mirror.Policy]bool
	// remedies lists those that the operator chooses among.
	remedies []mirror.Policy
	// failingOver is set from the first attempt at a stop or a promotion, which is at failoverBegan.
	failingOver   bool
	failoverBegan time.Time
	// pausedAt and stoppedAt are when those calls returned.
	pausedAt, stoppedAt time.Time
	// calmSince is when the last fault had ended.
	calmSince time.Time
	// lastCommit is when the newest commit that landed was sent.
	lastCommit      time.Time
	overtakenCommit bool
	// adminCommitted says that a stop has moved the group.
	adminCommitted bool
	// over ends the hosts for good.
	over bool
}

func (w *world) startLeg(name string, from, to *site, partitions []partitionID) *leg {
	l := &leg{
		world: w, name: name, from: from, to: to, began: time.Now(), partitions: partitions, copies: make(map[partitionID]*copyState),
		events: make(chan mirror.Event, 256), consent: map[mirror.Policy]bool{w.plan.policy: true}, remedies: []mirror.Policy{mirror.Append, mirror.Rebuild},
	}
	for _, tp := range partitions {
		l.copies[tp] = l.newCopy(tp)
	}
	w.leg = l
	l.inspector = l.spawn(inspector)
	l.admin = l.inspector.admin()
	var err error
	l.inspector.clock.Do(func() { _, err = l.admin.Create(l.inspector.ctx, name, l.inspector.cluster(from)) })
	if err != nil {
		w.violated("creating mirror %s: %v", name, err)
	}
	for range w.plan.hosts {
		l.startHost()
	}
	go l.watchEvents()
	go l.watchStatus()
	go l.runCleaner()
	return l
}

func (l *leg) close() {
	l.over = true
	for _, p := range l.hosts {
		p.end()
	}
	l.inspector.clock.Do(l.admin.Close)
}

// describe gives the status that another process sees, which is empty if it cannot be read.
func (l *leg) describe() mirror.Status {
	defer l.inspector.clock.Enter()()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	status, _ := l.admin.Describe(ctx, l.name)
	return status
}

// translate asks the destination alone, or both clusters.
func (l *leg) translate(tp mirror.TopicPartition, offset int64, withSource bool) (mirror.Translation, error) {
	p := l.inspector
	defer p.clock.Enter()()
	if !withSource {
		return l.admin.Translate(p.ctx, l.name, tp, offset)
	}
	m, err := mirror.New(l.name, p.cluster(l.from), p.cluster(l.to), p.mirrorOptions()...)
	if err != nil {
		panic(err)
	}
	return m.Translate(p.ctx, tp, offset)
}

func (l *leg) watchEvents() {
	for event := range l.events {
		switch event := event.(type) {
		case mirror.Diverged:
			l.count("divergences", "%v", event.Failure)
			l.checkFailure(event.Failure)
		case mirror.RecordsLost:
			l.checkLoss(l.copies[l.to.idOf(event.Topic, event.Partition)], event.Offsets)
		}
	}
}

func (l *leg) watchStatus() {
	for !l.over {
		if viewer := l.IntN(len(l.hosts) + 1); viewer < len(l.hosts) {
			l.checkStatus(l.hosts[viewer].name, l.hosts[viewer].status())
		} else if l.oneIn(4) {
			l.checkStatus("an admin", l.describe())
		}
		time.Sleep(l.between(time.Millisecond, 200*time.Millisecond))
	}
}
