package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

const (
	group = "readers"
	month = 30 * 24 * time.Hour
)

// load is the applications on one cluster: producers, the cleaner and a consumer group.
type load struct {
	*world
	site       *site
	partitions []partitionID
	open       [3]*brokermodel.Transaction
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
			l.site.clock.Do(func() { l.site.Trim(tp, l.Int64N(l.site.State(tp).StableEnd+1)) })
			l.site.logs[tp].markCleaned(l.site.Committed(tp, 0))
		}
	}
}

// thinOut writes records that each follow many others of their key, and has the cleaner remove those. Later records may follow, or none.
func (l *load) thinOut(tp partitionID, topic topicPlan) {
	for i := range 1 + l.IntN(12) {
		time.Sleep(pick(l.dice, 0, time.Millisecond, 5*time.Millisecond))
		record := l.batch(topic)[0]
		record.Key = fmt.Append(nil, "k", 3*i)
		superseded := brokermodel.Record{Timestamp: record.Timestamp, Key: record.Key, Value: []byte{}}
		l.site.clock.Do(func() {
			l.site.Append(tp, append(slices.Repeat([]brokermodel.Record{superseded}, l.IntN(pick(l.dice, 5, 100))), record)...)
		})
	}
	l.site.clock.Do(func() {
		for i := range l.open {
			l.decide(i)
		}
	})
	l.audit()
	l.site.clock.Do(func() { l.site.Compact(tp) })
	l.site.logs[tp].markCleaned(l.site.Committed(tp, 0))
	for range pick(l.dice, 0, 1, 5) {
		time.Sleep(5 * time.Millisecond)
		l.site.clock.Do(func() { l.site.Append(tp, l.batch(topic)...) })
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
		time.Sleep(l.between(time.Millisecond, pick(l.dice, 20*time.Millisecond, 400*time.Millisecond)))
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
	case l.site.Partitions(tp.Topic) == 0:
		// A rebuild's deletion has landed after the stop.
	case l.oneIn(6):
		l.consume(tp)
	case topic.compacts() && l.oneIn(6):
		l.site.Compact(tp)
		l.site.logs[tp].markCleaned(l.site.Committed(tp, 0))
		l.note("%s compacts %v", l.site.name, tp)
	case topic.transacts() && !l.oneIn(8):
		i := l.IntN(len(l.open))
		if l.open[i] == nil {
			l.open[i] = l.site.Begin(fmt.Sprint("writer-", i))
		}
		if l.open[i].Append(tp, l.batch(topic)...); !l.oneIn(3) {
			l.decide(i)
		}
	case l.oneIn(8):
		l.site.AppendCompressed(tp, kgo.SnappyCompression(), l.batch(topic)...)
	default:
		l.site.Append(tp, l.batch(topic)...)
	}
}

func (l *load) decide(i int) {
	switch transaction := l.open[i]; {
	case transaction == nil:
	case l.oneIn(3):
		transaction.Abort()
	default:
		transaction.Commit()
	}
	l.open[i] = nil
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
		if l.oneIn(4) {
			records[i].Headers = []brokermodel.Header{{Key: "h", Value: records[i].Value}}
		}
	}
	return records
}

// consume moves the group to any offset up to the stable end, inside a batch or a gap too.
func (l *load) consume(tp partitionID) {
	state := l.site.State(tp)
	from := max(state.Start, l.site.GroupOffset(group, tp))
	if from > state.StableEnd {
		return
	}
	to := pick(l.dice, state.StableEnd, from+l.Int64N(state.StableEnd-from+1))
	for _, e := range l.site.logs[tp].below(to) {
		l.consumed[e.id] = true
	}
	l.site.CommitOffset(group, tp, to)
}

func (w *world) loadOn(s *site, partitions []partitionID) *load {
	return &load{world: w, site: s, partitions: slices.Clone(partitions)}
}
