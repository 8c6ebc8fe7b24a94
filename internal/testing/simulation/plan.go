package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// dice draws the simulation's own choices.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)+1))
}

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

type topicKind string

const (
	plain         topicKind = "plain"
	transactional topicKind = "transactional"
	compacted     topicKind = "compacted"
	// changelog is both transactional and compacted.
	changelog topicKind = "changelog"
)

type topicPlan struct {
	name       string
	kind       topicKind
	partitions int
	// trimmed has the source start above 0, and old gives its records the timestamps of a month ago.
	trimmed, old, translated bool
	// sparse gives a compacted topic a history that is mostly holes.
	sparse, packed bool
	// expiring has the source delete records while they are copied, which can overtake the copy.
	masked, expiring bool
	// deletes has the applications write tombstones of their own.
	deletes bool
}

func (t topicPlan) compacts() bool  { return t.kind == compacted || t.kind == changelog }
func (t topicPlan) transacts() bool { return t.kind == transactional || t.kind == changelog }

// packs reports whether topics.packed applies: it does not to a translated or a masked topic.
func (t topicPlan) packs() bool { return t.packed && !t.translated && !t.masked }

// start is the mirror's start.position.
type start string

const (
	earliest start = "earliest"
	latest   start = "latest"
	// midway is a time in the middle of the backlog.
	midway start = "midway"
)

type ending string

const (
	catchUp   ending = "catch-up"
	disaster  ending = "disaster"
	promotion ending = "promotion"
)

// plan is what a seed fixes before anything runs.
type plan struct {
	settings
	// faults holds the kinds that this seed injects. Few kinds, often, reach deeper than all kinds, seldom.
	faults []faultKind
}

type settings struct {
	topics         []topicPlan
	brokers, hosts int
	lease          time.Duration
	policy         mirror.Policy
	topicStore     bool
	start          start
	// prefix renames the topics and the group, if it is not empty.
	prefix string
	// atomic puts the topics with transactions into the atomic set, and sharing gives each host a second mirror on the same clients.
	atomic, sharing         bool
	positionGroup, unmerged bool
	// shareGroup makes the applications' group a share group.
	shareGroup bool
	ending     ending
	// skew and drift, which is in parts per million, bound how far each clock is from true time, either way.
	skew  time.Duration
	drift int64
}

func newPlan(d dice) plan {
	p := plan{settings: settings{
		brokers: pick(d, 2, 2, 3), hosts: pick(d, 1, 1, 2, 2, 3), lease: pick(d, 2*time.Second, 3*time.Second),
		policy: pick(d, mirror.Halt, mirror.Halt, mirror.Append, mirror.Rebuild), topicStore: d.oneIn(10),
		ending: pick(d, catchUp, catchUp, disaster, disaster, promotion),
		skew:   pick(d, 5*time.Millisecond, 500*time.Millisecond, 10*time.Second, 5*time.Minute, greatestSkew), drift: pick[int64](d, 100, greatestDrift),
		start: earliest, prefix: pick(d, "", "", "", "east."), atomic: d.oneIn(5), sharing: d.oneIn(8), positionGroup: d.oneIn(8), unmerged: d.oneIn(10),
	}}
	if p.atomic && d.oneIn(2) {
		// Only a disaster shows whether a cut is whole.
		p.ending = disaster
	}
	p.shareGroup = !p.atomic && d.oneIn(8)
	if d.oneIn(6) {
		p.start = pick(d, latest, midway, midway)
	}
	for i := range pick(d, 1, 2, 2, 3) {
		kind := pick(d, plain, plain, transactional, transactional, transactional, compacted, compacted, changelog)
		if p.atomic && (i == 0 || !d.oneIn(4)) {
			kind = pick(d, transactional, transactional, changelog)
		}
		topic := topicPlan{
			name: fmt.Sprintf("%s-%d", kind, i), kind: kind, partitions: pick(d, 1, 1, 2),
			trimmed: d.oneIn(4), old: d.oneIn(4), translated: d.oneIn(6), packed: d.oneIn(5), sparse: d.oneIn(2), masked: d.oneIn(10),
		}
		topic.expiring = !topic.compacts() && d.oneIn(8)
		topic.deletes = topic.compacts() && !topic.masked && d.oneIn(2)
		p.topics = append(p.topics, topic)
	}
	for range 2 + d.IntN(4) {
		p.faults = append(p.faults, pick(d, faultKinds...))
	}
	// Late requests are what the design is weakest against.
	if d.oneIn(4) {
		p.faults = append(p.faults, lateFault, lateFault)
	}
	return p
}

func (p plan) partitions() (all []partitionID) {
	for _, topic := range p.topics {
		for i := range int32(topic.partitions) {
			all = append(all, partitionID{Topic: topic.name, Partition: i})
		}
	}
	return all
}

func (p plan) topic(name string) topicPlan {
	return p.topics[slices.IndexFunc(p.topics, func(topic topicPlan) bool { return topic.name == name })]
}
