// Package cut decides which transactions of an atomic set may be copied, so that the destination never has a part of one. It does no I/O.
//
// A [Set] is shown every batch of its logs, committed or not, and its groups' commits in __consumer_offsets. It works in rounds
// (rounds.go), each of which reads the logs' high watermarks. A transaction whose commit marker was written before a round began has
// all of its records below those ends. Once they are read it is taken into the cut, with all that it may depend on.
// log.go gives the copy what it may write, and commits.go keeps the groups' positions.
package cut

import (
	"errors"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// ErrVersion1 means that a producer ID and epoch stand for many transactions, so nothing tells which records in two partitions belong together.
var ErrVersion1 = errors.New("a producer uses transaction version 1, whose transactions cannot be told apart: " +
	"it needs a client of Kafka 4.0 or later, and the source needs transaction.version=2")

// producerEpoch names one transaction in all partitions, since under transaction version 2 the epoch rises with each.
type producerEpoch struct {
	producer int64
	epoch    int16
}

type transaction struct {
	id      producerEpoch
	parts   []*part
	commits []loggedCommit
	// committed says that a commit marker was seen in some partition. It was written before the round with the number dueIn began.
	committed, taken bool
	dueIn            int64
}

// part is a transaction's records in one log.
type part struct {
	transaction *transaction
	log         *log
	// first and last are the offsets of its records, and marker that of its marker, or -1 until that is read.
	first, last, marker int64
	aborted             bool
}

// Set is what has been read of an atomic set's logs, and the cut so far. It is not safe for concurrent use.
type Set struct {
	// logs is by the topics' keys, and onSource by the source's names, which the commits have.
	logs, onSource map[lifecycle.TopicPartition]*log
	// outside lists the transactions that are neither in the cut nor aborted, and byID finds those that have a producer.
	outside []*transaction
	byID    map[producerEpoch]*transaction
	groups  groupPositions
	// rounds holds, oldest first, those whose ends are known and not read yet. Begun is the number of the latest.
	rounds []round
	begun  int64
	// firstEnds is from the first round. See [Set.Whole].
	firstEnds Ends
	// news says that a marker or a commit has come since the last round began.
	news  bool
	bytes int64
}

// New gives a set with no logs. InSet selects its groups.
func New(inSet func(group string) bool) *Set {
	return &Set{
		logs: make(map[lifecycle.TopicPartition]*log), onSource: make(map[lifecycle.TopicPartition]*log), byID: make(map[producerEpoch]*transaction),
		groups: groupPositions{inSet: inSet, latest: make(map[GroupPartition]loggedCommit)},
	}
}

// Whole reports whether the cut covers all that was copied before the set began to choose. Each transaction of which
// something was copied then had ended by the first round, and so had all that it depends on.
func (s *Set) Whole() bool {
	for tp, end := range s.firstEnds {
		if s.logs[tp].prefix < end {
			return false
		}
	}
	return s.firstEnds != nil
}

// Bytes gives the memory that the set holds.
func (s *Set) Bytes() int64 { return s.bytes }

// take adds to the cut the transactions that are due in a round.
func (s *Set) take(round int64) {
	for _, t := range s.closure(round) {
		t.taken = true
		delete(s.byID, t.id)
		s.groups.apply(t.commits)
		t.parts, t.commits = nil, nil
	}
	s.outside = slices.DeleteFunc(s.outside, func(t *transaction) bool { return len(t.parts) == 0 })
	for _, l := range s.logs {
		s.release(l)
	}
}

// closure gives the transactions that are due, with all that they may depend on. It gives none
// if one of those is undecided, which happens only if a consumer has read uncommitted records.
func (s *Set) closure(round int64) (chosen []*transaction) {
	needs := dependencies{endedBelow: make(map[*log]int64), readBelow: make(map[*log]int64), epochBelow: make(map[int64]int16)}
	rest := slices.Clone(s.outside)
	for before := -1; before != len(chosen); {
		before = len(chosen)
		rest = slices.DeleteFunc(rest, func(t *transaction) bool {
			needed := t.committed && t.dueIn <= round || needs.include(t)
			if needed {
				chosen = append(chosen, t)
				needs.add(t, s.onSource)
			}
			return needed
		})
	}
	if slices.ContainsFunc(chosen, func(t *transaction) bool { return !t.committed }) {
		return nil
	}
	return chosen
}

// dependencies sums up what the chosen transactions may have seen.
type dependencies struct {
	// endedBelow holds each log's last chosen record. Its writer may have read any transaction that had ended there before.
	endedBelow map[*log]int64
	// readBelow holds the highest offset that a chosen transaction commits in each log.
	readBelow map[*log]int64
	// epochBelow holds each producer's latest chosen epoch, since its state comes from its earlier transactions.
	epochBelow map[int64]int16
}

func (d dependencies) add(t *transaction, logs map[lifecycle.TopicPartition]*log) {
	d.epochBelow[t.id.producer] = max(d.epochBelow[t.id.producer], t.id.epoch)
	for _, p := range t.parts {
		d.endedBelow[p.log] = max(d.endedBelow[p.log], p.last)
	}
	for _, commit := range t.commits {
		if l := logs[commit.TopicPartition]; l != nil {
			d.readBelow[l] = max(d.readBelow[l], commit.Offset)
		}
	}
}

func (d dependencies) include(t *transaction) bool {
	return t.committed && t.id.epoch < d.epochBelow[t.id.producer] || slices.ContainsFunc(t.parts, func(p *part) bool {
		return p.marker >= 0 && p.marker < d.endedBelow[p.log] || p.first < d.readBelow[p.log]
	})
}

// extend gives the part that a transactional batch belongs to.
func (s *Set) extend(l *log, id producerEpoch, first, last int64) (*part, error) {
	p := l.open[id.producer]
	if p == nil {
		t := s.byID[id]
		if t == nil {
			t = &transaction{id: id}
			s.byID[id], s.outside = t, append(s.outside, t)
		}
		p = &part{transaction: t, log: l, first: first, marker: -1}
		t.parts, l.open[id.producer] = append(t.parts, p), p
	} else if p.transaction.id != id {
		return nil, errors.New("a producer has begun a transaction before its last one had ended there")
	}
	p.last = last
	return p, nil
}

// decide takes a marker. One that follows no record says nothing: a transaction that matters has a marker after its records too.
func (s *Set) decide(l *log, marker producerEpoch, offset int64, abort bool) error {
	p := l.open[marker.producer]
	if p == nil {
		return nil
	}
	t := p.transaction
	if marker.epoch == t.id.epoch {
		return ErrVersion1
	}
	delete(l.open, marker.producer)
	if p.marker, p.aborted, s.news = offset, abort, true; !abort {
		s.commit(t, l, offset)
		return nil
	}
	// An abort counts for its own partition only. Under version 1 it raises the epoch too, and the records elsewhere may be an earlier transaction's.
	if t.parts = slices.DeleteFunc(t.parts, func(other *part) bool { return other == p }); len(t.parts) == 0 && s.byID[t.id] == t {
		delete(s.byID, t.id)
	}
	return nil
}
