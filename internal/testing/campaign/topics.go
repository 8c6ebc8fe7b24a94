package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
)

const (
	// tombstonesKept is longer than the faults can hold a copy back. One that falls further behind rightly halts.
	tombstonesKept = 5 * time.Minute
	month          = 31 * 24 * time.Hour
)

// A role is what one topic of each episode is for.
type role struct {
	name       string
	partitions int32
	configs    map[string]*string
	// writers is how many producers share the topic's partitions. Each sends rate records a second, in a batch every beat.
	writers, rate int
	beat          time.Duration
	transactional bool
	// key is the mirror's key that names the topic, if any.
	key string
}

const (
	packedKey     = "topics.packed"
	translatedKey = "topics.translated"
	atomicKey     = "transactions.atomic.topics"
)

var (
	keepAll = map[string]*string{"retention.ms": new("-1")}

	plain = &role{name: "plain", partitions: 3, writers: 1, rate: 5000, beat: 200 * time.Millisecond}
	// bursts gets so many small batches at once that the mirror merges them, and has several of the results in flight.
	bursts = &role{name: "bursts", partitions: 2, writers: 1, rate: 400, beat: 600 * time.Millisecond, configs: map[string]*string{"max.message.bytes": new("30000")}}
	// monthOld has timestamps so old that brokers keep forgetting its producers, the mirror's too. Its log starts above 0.
	monthOld  = &role{name: "month-old", partitions: 2, writers: 1, rate: 200, beat: 500 * time.Millisecond, configs: keepAll}
	compacted = &role{name: "compacted", partitions: 2, writers: 1, rate: 300, beat: 500 * time.Millisecond, configs: map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("10000"), "min.cleanable.dirty.ratio": new("0.01"),
		"delete.retention.ms": new(fmt.Sprint(tombstonesKept.Milliseconds())),
	}}
	padded     = &role{name: "padded", partitions: 2, writers: 2, rate: 200, beat: 600 * time.Millisecond, transactional: true, configs: keepAll}
	packed     = &role{name: "packed", partitions: 2, writers: 1, rate: 200, beat: 600 * time.Millisecond, transactional: true, key: packedKey}
	translated = &role{name: "translated", partitions: 2, writers: 1, rate: 1000, beat: 500 * time.Millisecond, transactional: true, key: translatedKey}
	// The bank reads transfers and writes postings, exactly once.
	transfers = &role{name: "transfers", partitions: 2, writers: 2, rate: 100, beat: 600 * time.Millisecond, transactional: true, key: atomicKey}
	postings  = &role{name: "postings", partitions: 2, transactional: true, key: atomicKey}
	// The reader writes to receipts before each of its commits.
	receipts = &role{name: "receipts", partitions: 1}

	roles = []*role{plain, bursts, monthOld, compacted, padded, packed, translated, transfers, postings, receipts}
)

// inFirstRelease reports whether that release has the topic's mode.
func (r *role) inFirstRelease() bool { return r.key != packedKey && r.key != atomicKey }

// isRead reports whether the reader's group consumes the topic.
func (r *role) isRead() bool { return r.writers > 0 && r.key != atomicKey }

// names is an episode's name, which is also its mirror's, and from which its topics and groups have theirs.
type names string

func (n names) topic(r *role) string { return string(n) + "-" + r.name }
func (n names) readerGroup() string  { return string(n) + "-reader" }
func (n names) bankGroup() string    { return string(n) + "-bank" }

// role gives nil for a topic that is not the episode's.
func (n names) role(topic string) *role {
	if i := slices.IndexFunc(roles, func(r *role) bool { return n.topic(r) == topic }); i >= 0 {
		return roles[i]
	}
	return nil
}

func (n names) topicsWhere(wanted func(*role) bool) (topics []string) {
	for _, r := range roles {
		if wanted(r) {
			topics = append(topics, n.topic(r))
		}
	}
	return topics
}

func (n names) topics() []string { return n.topicsWhere(func(*role) bool { return true }) }

// starts has offset 0 for every partition.
func (n names) starts() checker.Ends {
	starts := make(checker.Ends)
	for _, r := range roles {
		for number := range r.partitions {
			starts[checker.Partition{Topic: n.topic(r), Number: number}] = 0
		}
	}
	return starts
}

func (n names) partitions() []checker.Partition {
	return slices.SortedFunc(maps.Keys(n.starts()), func(a, b checker.Partition) int { return strings.Compare(a.String(), b.String()) })
}

// keys gives a host's file. Without newModes it leaves out the topics whose modes the first release lacks.
func (n names) keys(newModes bool) string {
	list := func(key string) string {
		return key + "=" + strings.Join(n.topicsWhere(func(r *role) bool { return r.key == key }), ",")
	}
	lines := []string{
		"topics.include=" + strings.Join(n.topicsWhere(func(r *role) bool { return newModes || r.inFirstRelease() }), ","),
		"groups.include=" + string(n) + "-.*", list(translatedKey),
		fmt.Sprint("session.timeout.ms=", lease.Milliseconds()), "metadata.refresh.interval.ms=3000",
	}
	if newModes {
		lines = append(lines, list(packedKey), list(atomicKey), "transactions.atomic.groups="+n.bankGroup())
	}
	return strings.Join(lines, "\n")
}
