// Package recovery finds out up to which time a copy is whole. It reads the source's ends, and later sees whether the copy has
// reached them. One host does both, so no two clocks are ever compared.
//
// Start at [Watch]. The recovery point (point.go) and the group sync, whose commits wait for their outputs, each have one.
package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// timeout is short, since a dead source must not keep the earlier samples from being checked.
const timeout = 5 * time.Second

// Mirror is what a [Watch] looks at.
type Mirror struct {
	Source, Destination cluster.Client
	SourceClusterID     string
	Book                ledger.Book
	// Topics lists the keys of the topics that are being copied.
	Topics []string
	// Undiscovered, if it is set, names the source's topics that the mirror selects and has no record of.
	Undiscovered func(context.Context) ([]string, error)
	// Reported, if it is set, gives the hosts' latest word on each partition. Only what they vouch for then counts as copied.
	Reported func() map[lifecycle.TopicPartition]ledger.Reported
}

// Watch holds readings of the source's ends until the copy has reached them. The zero Watch is ready for use.
type Watch[T any] struct {
	// Samples is in the order of the readings.
	Samples []Sample[T]
	// source is the metadata of the latest reading, and snapshot the state at the latest check.
	source   cluster.Metadata
	snapshot ledger.Snapshot
	// proofs holds what a new source leader has said of the last epoch that was copied.
	proofs map[lifecycle.TopicPartition]proof
	// incomplete counts the latest samples in a row at which the mirror had yet to find a topic.
	incomplete int
}

// proof is the answer of the leader of epoch leader to the question where epoch copied ends.
type proof struct {
	leader, copied int32
	answer         cluster.Offset
}

// Sample reads the source's ends, after the given moment. It keeps the sample even with an error, since a later one can stand in for it.
func (w *Watch[T]) Sample(ctx context.Context, m Mirror, state ledger.Snapshot, moment ledger.Moment, waiting T) error {
	sample := Sample[T]{Moment: moment, Ends: make(map[string][]End), Waiting: waiting}
	w.Samples = thin(append(w.Samples, sample))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var undiscovered []string
	var listingErr error
	var listing sync.WaitGroup
	if m.Undiscovered != nil {
		listing.Go(func() { undiscovered, listingErr = m.Undiscovered(ctx) })
	}
	source, err := m.Source.DescribeConfirmed(ctx, state.Names(m.Topics...)...)
	if listing.Wait(); err != nil || listingErr != nil {
		err = cmp.Or(err, listingErr)
		return fmt.Errorf("reaching the source: %w", err)
	}
	if source.ClusterID != m.SourceClusterID {
		return fmt.Errorf("%w: the source was cluster %s and is now cluster %s", lifecycle.ErrClusterChanged, m.SourceClusterID, source.ClusterID)
	}
	if w.source = source; len(undiscovered) > 0 {
		// The sample gets no ends, so no copy reaches it. The topic sync has been woken, and needs a round or two.
		if w.incomplete++; w.incomplete > 10 {
			return fmt.Errorf("the mirror selects %s and has not taken that up: see the sync of topics", lists.Some(undiscovered))
		}
		return nil
	}
	w.incomplete = 0
	answers := m.Source.HighWatermarks(ctx, source.Logs(m.Topics...)...)
	for _, key := range m.Topics {
		topic := source.Topics[key]
		unanswered := slices.ContainsFunc(topic.Logs, func(log cluster.Log) bool { return answers[log.TopicPartition].Err != nil })
		if len(topic.Logs) > 0 && topic.Err == nil && !unanswered && !state.Topics[key].Value.SourceID.Replaced(topic.ID) {
			sample.Ends[key] = lists.Map(topic.Logs, func(log cluster.Log) End { return End{answers[log.TopicPartition].Offset, log.Epoch} })
		}
	}
	return nil
}

// Copy is how one topic's copy stands.
type Copy struct {
	// Reached is the latest sample that the copy covers, or none.
	Reached ledger.Moment
	// Ends holds each partition's last mirrored offset on the destination. It is nil if one of them is not known.
	Ends []int64
	// Kept is Ends with the records for which no host vouches, as after a restart with the source down.
	Kept []int64
	// Failed says that a partition needs a person.
	Failed bool
}

// Check gives how the copy of each of the mirror's topics stands, and the state that it has gone by.
func (w *Watch[T]) Check(ctx context.Context, m Mirror) (map[string]Copy, ledger.Snapshot, error) {
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	destination, err := m.Destination.Describe(asking, cluster.OnDestination(m.Topics...)...)
	if err != nil {
		return nil, w.snapshot, fmt.Errorf("reaching the destination: %w", err)
	}
	// The ends are read before the offset maps, so that each map covers all records below its end.
	logs := destination.Logs(m.Topics...)
	ends := m.Destination.HighWatermarks(asking, logs...)
	snapshot, err := m.Book.ReadCovering(ctx, w.snapshot, logs, ends)
	if err != nil {
		return nil, w.snapshot, err
	}
	w.snapshot = snapshot
	seen := sighting{snapshot: snapshot, destination: destination, ends: ends, vouching: m.Reported != nil}
	if seen.vouching {
		seen.reported = m.Reported()
	} else {
		seen.reported = snapshot.Reported(time.Now())
	}
	copies, doubts := w.copies(seen, m.Topics)
	if len(doubts) > 0 {
		w.prove(ctx, m.Source, doubts)
		copies, _ = w.copies(seen, m.Topics)
	}
	return copies, snapshot, nil
}

// sighting is all that one check has read.
type sighting struct {
	snapshot    ledger.Snapshot
	destination cluster.Metadata
	ends        cluster.Offsets
	reported    map[lifecycle.TopicPartition]ledger.Reported
	vouching    bool
}

// copyOf gives a topic's copy, but for Reached, and each partition's position on the source.
func (s sighting) copyOf(key string) (c Copy, positions []int64) {
	topic := s.snapshot.Topics[key].Value
	known := s.destination.Topics[key].ID == topic.DestinationID && topic.Copying()
	for _, tp := range s.snapshot.PartitionsOf(key) {
		record, host, end := s.snapshot.Partition(tp), s.reported[tp], s.ends[tp]
		c.Failed = c.Failed || record.Err != nil || record.Value.Failure != nil || host.Current && host.Failure != nil
		log, leaderless := s.destination.Log(tp)
		if leaderless != nil || end.Err != nil || !record.Exists() || record.Err != nil || record.Value.Deposed(log) || s.vouching && host.Destination.At.IsZero() {
			known = false
		}
		if c.Kept = append(c.Kept, record.Value.Mirrored(end.Offset).Destination); s.vouching {
			// Another producer's records would raise the end too.
			end.Offset = min(end.Offset, host.Destination.Offset)
		}
		c.Ends, positions = append(c.Ends, record.Value.Mirrored(end.Offset).Destination), append(positions, position(record.Value, end.Offset, host.Progress))
	}
	if !known {
		c.Ends, c.Kept, positions = nil, nil, nil
	}
	return c, positions
}

// copies also gives, by partition, the copied epochs about which the source must be asked before a later sample can count as reached.
func (w *Watch[T]) copies(seen sighting, topics []string) (map[string]Copy, map[lifecycle.TopicPartition]int32) {
	copies, doubts := make(map[string]Copy, len(topics)), make(map[lifecycle.TopicPartition]int32)
	for _, key := range topics {
		c, positions := seen.copyOf(key)
		for _, sample := range slices.Backward(w.Samples) {
			if ends := sample.Ends[key]; positions != nil && covers(positions, ends) && w.sameLogs(seen.snapshot, key, ends, doubts) {
				c.Reached = sample.Moment
				break
			}
		}
		copies[key] = c
	}
	return copies, doubts
}

// covers reports whether every position has reached its end. A partition that the mirror has yet to find is at 0.
func covers(positions []int64, ends []End) bool {
	for i, end := range ends {
		if end.Offset > 0 && (i >= len(positions) || positions[i] < end.Offset) {
			return false
		}
	}
	return len(ends) > 0
}

// sameLogs reports whether the copy has the very records that lay below the ends. After an unclean election the source can have
// new records at offsets that were copied long ago. So where the leader has changed since, it must say that it has kept those.
func (w *Watch[T]) sameLogs(snapshot ledger.Snapshot, key string, ends []End, doubts map[lifecycle.TopicPartition]int32) bool {
	same := true
	for i, end := range ends {
		tp := lifecycle.TopicPartition{Topic: key, Partition: int32(i)}
		record := snapshot.Partition(tp).Value
		copied := record.EpochBefore(end.Offset).Epoch
		// What the source dropped unread has no epoch in the copy, unless the first look has noted its leader.
		dropped := record.Shared.End < end.Offset && end.Offset <= record.Origin || slices.ContainsFunc(record.Lost, func(r lifecycle.Range) bool { return r.Contains(end.Offset - 1) })
		if copied == batch.NoEpoch || copied >= end.Epoch || dropped {
			continue
		}
		if p, asked := w.proofs[tp]; asked && p.copied == copied && p.leader >= end.Epoch {
			same = same && (p.answer.Offset < 0 || record.SourceEpochs.Fork(p.answer) >= end.Offset)
			continue
		}
		if _, listed := doubts[tp]; !listed {
			doubts[tp] = copied
		}
		same = false
	}
	return same
}

// prove asks the source where the epochs end. A partition that gets no answer is asked again at the next check.
func (w *Watch[T]) prove(ctx context.Context, source cluster.Client, doubts map[lifecycle.TopicPartition]int32) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	logs := lists.Filter(w.source.Logs(slices.Sorted(maps.Keys(w.source.Topics))...), func(log cluster.Log) bool {
		_, doubted := doubts[log.TopicPartition]
		return doubted
	})
	answers := source.EpochEnds(ctx, logs, func(log cluster.Log) int32 { return doubts[log.TopicPartition] })
	if w.proofs == nil {
		w.proofs = make(map[lifecycle.TopicPartition]proof)
	}
	for _, log := range logs {
		answer := answers[log.TopicPartition]
		if errors.Is(answer.Err, kerr.ClusterAuthorizationFailed) {
			// Kafka 2.1.0 lets only brokers ask. That is like a broker that cannot tell.
			answer = cluster.Offset{Offset: -1}
		}
		if answer.Err == nil {
			w.proofs[log.TopicPartition] = proof{leader: log.Epoch, copied: doubts[log.TopicPartition], answer: answer}
		}
	}
}

// DropBefore forgets the samples that are older than a moment.
func (w *Watch[T]) DropBefore(moment ledger.Moment) {
	w.Samples = slices.DeleteFunc(w.Samples, func(sample Sample[T]) bool { return sample.Round < moment.Round })
}
