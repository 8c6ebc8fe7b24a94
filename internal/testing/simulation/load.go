package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

const month = 30 * 24 * time.Hour

// load is the applications on one cluster: producers, the cleaner and a consumer group.
type load struct {
	*world
	site       *site
	partitions []partitionID
	open       [3]*transaction
	stopped    bool
}

// createTopics gives the first source its topics and their backlog.
func (l *load) createTopics() {
	for _, topic := range l.plan.topics {
		l.site.clock.Do(func() {
			if err := l.site.CreateTopic(topic.name, topic.partitions, map[string]string{"retention.ms": "-1", "cleanup.policy": topic.cleanupPolicy()}); err != nil {
				panic(err)
			}
		})
	}
	if l.plan.sharing {
		l.site.clock.Do(func() { _ = l.site.CreateTopic(neighbour, 1, nil) })
	}
	for range 2 {
		time.Sleep(5 * time.Millisecond)
		l.midway = l.site.applicationClock.Now()
		for range l.IntN(15 * len(l.partitions)) {
			l.step()
		}
	}
	for _, tp := range l.partitions {
		if topic := l.plan.topic(tp.Topic); topic.compacts() && topic.sparse {
			l.thinOut(tp, topic)
		}
		if l.plan.topic(tp.Topic).trimmed {
			l.site.clock.Do(func() { l.expire(tp) })
		}
	}
}

// expire deletes a log's oldest records, as retention does.
func (l *load) expire(tp partitionID) {
	state := l.site.state(tp)
	below := state.Start + l.Int64N(max(0, state.StableEnd-state.Start)+1)
	l.site.Trim(l.site.named(tp), below)
	l.site.noteCleaning(tp)
	log := l.site.logs[tp]
	log.expiredBelow, log.expired = max(log.expiredBelow, below), log.expired || below > state.Start
	l.note("%s trims %v below %d", l.site.name, tp, below)
}

// thinOut writes records that each follow many others of their key, and has the cleaner remove those. Later records may follow, or none.
func (l *load) thinOut(tp partitionID, topic topicPlan) {
	for i := range 1 + l.IntN(12) {
		time.Sleep(pick(l.dice, 0, time.Millisecond, 5*time.Millisecond))
		record := l.batch(topic)[0]
		record.Key = fmt.Append(nil, "k", 3*i)
		superseded := brokermodel.Record{Timestamp: record.Timestamp, Key: record.Key, Value: []byte{}}
		l.site.clock.Do(func() {
			l.site.Append(l.site.named(tp), append(slices.Repeat([]brokermodel.Record{superseded}, l.IntN(pick(l.dice, 5, 100))), record)...)
		})
	}
	l.site.clock.Do(func() {
		for i := range l.open {
			l.decide(i)
		}
	})
	l.audit()
	l.site.clock.Do(func() { l.site.Compact(l.site.named(tp)) })
	l.site.noteCleaning(tp)
	for range pick(l.dice, 0, 1, 5) {
		time.Sleep(5 * time.Millisecond)
		l.site.clock.Do(func() { l.site.Append(l.site.named(tp), l.batch(topic)...) })
	}
	l.audit()
}

func (t topicPlan) cleanupPolicy() string {
	if t.compacts() {
		return "compact"
	}
	return "delete"
}

// run works in bursts, so that the mirror is seen both behind and caught up.
func (l *load) run() {
	for !l.stopped && len(l.partitions) > 0 {
		for range pick(l.dice, 1, 1, 2, 6) {
			l.step()
		}
		// A set is whole only once the transactions that were open at its start have ended.
		for i := range l.open {
			if l.plan.atomic && l.oneIn(2) {
				l.site.clock.Do(func() { l.decide(i) })
			}
		}
		if l.plan.sharing && l.site.name == firstSource && l.oneIn(2) {
			l.site.clock.Do(func() { l.site.Append(brokermodel.TopicPartition{Topic: neighbour}, l.batch(topicPlan{})...) })
		}
		time.Sleep(l.between(time.Millisecond, pick(l.dice, 20*time.Millisecond, 400*time.Millisecond)))
	}
}

// rush has transactions follow each other faster than the rounds of a cut, each reading what an earlier one has written.
func (l *load) rush(period time.Duration) {
	set := slices.DeleteFunc(slices.Clone(l.partitions), func(tp partitionID) bool { return !l.plan.topic(tp.Topic).transacts() })
	// With the input read later than other logs, a transaction is seen to commit before one that it depends on.
	input := pick(l.dice, set...)
	l.site.farBroker = l.site.state(input).Leader
	defer func() { l.site.farBroker = 0 }()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(l.between(0, 2*time.Millisecond)) {
		l.audit()
		l.site.clock.Do(func() {
			i, tp := pick(l.dice, 0, 0, 1, 2), pick(l.dice, set...)
			if i == 0 {
				l.consume(input)
			} else if !l.oneIn(3) {
				tp = input
			}
			if l.appendIn(l.writer(i), tp, l.batch(l.plan.topic(tp.Topic))); !l.oneIn(8) {
				l.decide(i)
			}
		})
		l.audit()
	}
}

func (l *load) stop() {
	l.stopped = true
	for i := range l.open {
		l.site.clock.Do(func() { l.decide(i) })
	}
	l.audit()
}

func (l *load) step() {
	l.audit()
	defer l.audit()
	defer l.site.clock.Enter()()
	tp := pick(l.dice, l.partitions...)
	switch topic := l.plan.topic(tp.Topic); {
	case !l.site.has(tp):
		// A rebuild's deletion has landed after the stop.
	case l.oneIn(6):
		l.consume(tp)
	case topic.compacts() && l.oneIn(6):
		l.site.Compact(l.site.named(tp))
		l.site.noteCleaning(tp)
		l.note("%s compacts %v", l.site.name, tp)
	case topic.expiring && l.oneIn(8):
		l.expire(tp)
	case topic.transacts() && !l.oneIn(8):
		i := l.IntN(len(l.open))
		l.appendIn(l.writer(i), tp, l.batch(topic))
		// Transactions that span partitions are what a cut is for.
		if !l.oneIn(3) && (!l.plan.atomic || l.oneIn(2)) {
			l.decide(i)
		}
	case l.oneIn(8):
		l.site.AppendCompressed(l.site.named(tp), kgo.SnappyCompression(), l.batch(topic)...)
	default:
		l.site.Append(l.site.named(tp), l.batch(topic)...)
	}
}

func (l *load) batch(topic topicPlan) []brokermodel.Record {
	records := make([]brokermodel.Record, 1+l.IntN(4))
	for i := range records {
		l.records++
		at := l.site.applicationClock.Now()
		if topic.old {
			at = at.Add(-month)
		}
		records[i] = brokermodel.Record{Timestamp: at.UnixMilli(), Key: fmt.Append(nil, "k", l.IntN(12)), Value: fmt.Append(nil, "r", l.records)}
		if topic.deletes && l.oneIn(4) {
			records[i].Value, records[i].Headers = nil, []brokermodel.Header{{Key: tombstoneHeader, Value: records[i].Value}}
			l.counts["tombstones of the applications"]++
		} else if l.oneIn(4) {
			records[i].Headers = []brokermodel.Header{{Key: "h", Value: records[i].Value}}
		}
	}
	return records
}

// consume moves the group to any offset up to the stable end, inside a batch or a gap too.
func (l *load) consume(tp partitionID) {
	state := l.site.state(tp)
	from := max(state.Start, l.site.groupOffset(tp))
	if l.open[0] != nil {
		from = max(from, l.open[0].commits[tp])
	}
	if from > state.StableEnd {
		return
	}
	to := pick(l.dice, state.StableEnd, from+l.Int64N(state.StableEnd-from+1))
	switch {
	case l.plan.shareGroup:
		l.markConsumed(tp, to)
		l.site.SetStartOffset(l.site.group(), l.site.named(tp), to)
	case !l.plan.atomic:
		l.markConsumed(tp, to)
		l.site.CommitOffset(l.site.group(), l.site.named(tp), to)
	case l.plan.topic(tp.Topic).transacts():
		// The group of an atomic set reads only the set's topics, and commits in the transactions of one producer.
		t := l.writer(0)
		t.CommitOffset(l.site.group(), l.site.named(tp), to)
		t.commits[tp] = to
	}
}

// markConsumed follows a commit, and gives the records that no earlier one had passed.
func (l *load) markConsumed(tp partitionID, below int64) (passed []write) {
	for _, e := range l.site.logs[tp].below(below) {
		if l.consumed[e.id].IsZero() {
			l.consumed[e.id], passed = trueClock.Now(), append(passed, write{tp, e.Offset, e.id})
		}
	}
	return passed
}

func (w *world) loadOn(s *site, partitions []partitionID) *load {
	return &load{world: w, site: s, partitions: slices.Clone(partitions)}
}
