package simulation

import (
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/simulation/replayable"
)

// partitionID names a partition as the first source does. The other cluster may know it by another name, which [site.named] gives.
type partitionID brokermodel.TopicPartition

// site is a cluster, with what the oracle remembers of it.
type site struct {
	*brokermodel.Cluster
	name string
	// prefix is what the names of the seed's topics and of its group begin with here.
	prefix string
	logs   map[partitionID]*history
	// committed lists the transactions that its applications have committed.
	committed []*transaction
	// clock is the brokers', which each control that changes the cluster must run on. Its applications have another.
	clock, applicationClock *replayable.Clock
	// cutOff hides the cluster from all processes.
	cutOff bool
	// serving is the request that the cluster is carrying out.
	serving delivery
	// lastBatch holds the last request of each connection on which that was a write of batches.
	lastBatch map[int]delivery
	// leaderOnly is set for a partition whose last write was a batch that did not wait for the replicas.
	leaderOnly map[partitionID]bool
	// forgotAt is when its brokers may last have forgotten producers.
	forgotAt       time.Time
	brokerDown     bool
	slowReadsUntil time.Time
	// farBroker, unless it is 0, answers each fetch later than the others.
	farBroker int32
}

// change is an event, with the request that caused it.
type change struct {
	brokermodel.Event
	delivery
	site *site
	id   partitionID
}

func (w *world) newSite(name, prefix string) *site {
	s := &site{
		name: name, prefix: prefix, logs: make(map[partitionID]*history), lastBatch: make(map[int]delivery), leaderOnly: make(map[partitionID]bool),
		clock: w.newClock(name), applicationClock: w.newClock(name + "'s application"),
	}
	for _, tp := range w.plan.partitions() {
		s.logs[tp] = &history{byID: make(map[recordID]*entry), masked: name == firstSource && w.plan.topic(tp.Topic).masked}
	}
	options := brokermodel.Options{Name: name, Brokers: w.plan.brokers, StampDuplicates: true, OneRemoteRead: w.oneIn(2), TransactionVersion2: w.plan.atomic}
	options.Observer = func(event brokermodel.Event) {
		if id := s.idOf(event.Topic, event.Partition); s.logs[id] != nil {
			w.changes = append(w.changes, change{event, s.serving, s, id})
			w.changed.Fire()
		}
	}
	s.Cluster = brokermodel.New(options)
	return s
}

func (s *site) named(tp partitionID) brokermodel.TopicPartition {
	return brokermodel.TopicPartition{Topic: s.prefix + tp.Topic, Partition: tp.Partition}
}

// idOf undoes named. It gives the zero ID for a name without the prefix.
func (s *site) idOf(topic string, partition int32) partitionID {
	if topic, found := strings.CutPrefix(topic, s.prefix); found {
		return partitionID{Topic: topic, Partition: partition}
	}
	return partitionID{}
}

func (s *site) has(tp partitionID) bool { return int(tp.Partition) < s.Partitions(s.named(tp).Topic) }

func (s *site) state(tp partitionID) brokermodel.LogState { return s.State(s.named(tp)) }

// read gives all that a read_committed consumer finds in a partition.
func (s *site) read(tp partitionID) []brokermodel.Record { return s.Committed(s.named(tp), 0) }

func (s *site) config(topic, name string) string { return s.Configs(s.prefix + topic)[name] }

func (s *site) group() string { return s.prefix + "readers" }

func (s *site) groupOffset(tp partitionID) int64 { return s.GroupOffset(s.group(), s.named(tp)) }

// noteCleaning follows a compaction or a trim.
func (s *site) noteCleaning(tp partitionID) { s.logs[tp].markCleaned(s.read(tp)) }
