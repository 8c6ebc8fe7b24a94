package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/mirror"
)

const watchPeriod = 500 * time.Millisecond

// observations is what is seen of a leg while it runs.
type observations struct {
	mu     sync.Mutex
	latest mirror.Status
	// samples leaves out those from before a topic's rebuild, since the log that they speak of is gone.
	samples   map[checker.Partition][]checker.Sample
	rebuiltAt map[string]checker.Stamp
	halts     []halt
	// ordered has the policies that the operator has applied, by topic.
	ordered  map[string]mirror.Policy
	followed checker.Logs

	sourceElections, destinationElections map[checker.Partition][]checker.Election
	sourceMoves                           map[checker.Partition][]checker.Stamp
	// takenFromDestination counts the offsets that unclean elections have taken there.
	takenFromDestination int
	// heldBack counts the samples of each bottleneck.
	heldBack map[mirror.Bottleneck]int
}

func newObservations() *observations {
	return &observations{
		samples: make(map[checker.Partition][]checker.Sample), rebuiltAt: make(map[string]checker.Stamp), ordered: make(map[string]mirror.Policy),
		followed: make(checker.Logs), sourceMoves: make(map[checker.Partition][]checker.Stamp), heldBack: make(map[mirror.Bottleneck]int),
		sourceElections: make(map[checker.Partition][]checker.Election), destinationElections: make(map[checker.Partition][]checker.Election),
	}
}

func (o *observations) status() mirror.Status {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latest
}

func (o *observations) change(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

// noteElection returns what notes its end.
func (l *leg) noteElection(onSource bool, partitions []checker.Partition) (ended func()) {
	elections, began := l.seen.destinationElections, checker.Now()
	if onSource {
		elections = l.seen.sourceElections
	}
	l.log.Printf("%v: an unclean election is to hit %v", l, partitions)
	return func() {
		l.seen.change(func() {
			for _, p := range partitions {
				elections[p] = append(elections[p], checker.Election{Began: began, Ended: checker.Now()})
			}
		})
	}
}

// watchClusters notes new leaders on the source and new topics on the destination, and has a consumer follow the latter.
func (l *leg) watchClusters(ctx context.Context) (err error) {
	from, epochs := l.starts(), make(map[checker.Partition]int32)
	// A broker that lags may still show a topic's earlier ID.
	known, current := make(map[[16]byte]bool), make(map[string]bool)
	if l.last != nil {
		from = maps.Clone(l.last.source.ends)
		for _, topic := range l.topics() {
			known[l.last.source.topicIDs[topic]], current[topic] = true, true
			l.traffic.topicIDs.Store(topic, l.last.source.topicIDs[topic])
		}
	}
	var follower *checker.Reader
	unfollow := func() {
		if follower != nil {
			var logs checker.Logs
			logs, from = follower.Close()
			for p, log := range logs {
				l.seen.followed[p] = append(l.seen.followed[p], log...)
			}
		}
		follower = nil
	}
	defer unfollow()
	for ; ctx.Err() == nil; pause(ctx, watchPeriod) {
		// A cluster that does not answer has an empty layout.
		source, _ := l.source.layout(ctx)
		for name, p := range source.partitions {
			if before, seen := epochs[name]; seen && p.LeaderEpoch > before {
				l.seen.sourceMoves[name] = append(l.seen.sourceMoves[name], checker.Now())
			}
			epochs[name] = max(epochs[name], p.LeaderEpoch)
		}
		destination, _ := l.destination.layout(ctx)
		for topic, id := range destination.topicIDs {
			if known[id] {
				continue
			}
			known[id] = true
			l.traffic.topicIDs.Store(topic, id)
			if r := l.role(topic); r != nil && current[topic] {
				unfollow()
				l.seen.change(func() { l.seen.rebuiltAt[topic] = checker.Now() })
				for number := range r.partitions {
					p := checker.Partition{Topic: topic, Number: number}
					from[p], l.seen.followed[p] = 0, nil
				}
			}
			current[topic] = true
		}
		if follower == nil {
			if follower, err = checker.Follow(l.destination.direct(), from); err != nil {
				return err
			}
		}
	}
	return nil
}

// watchStatus samples the status as an operator would get it, and then asks the brokers where their logs end.
func (l *leg) watchStatus(ctx context.Context) error {
	for ; ctx.Err() == nil; pause(ctx, watchPeriod) {
		asked := checker.Now()
		attempt, cancel := context.WithTimeout(ctx, 2*lease)
		status, err := l.admin.Describe(attempt, l.mirror())
		if cancel(); err != nil {
			continue
		}
		sources, destinations := l.source.logEnds(ctx, l.partitions()), l.destination.logEnds(ctx, l.partitions())
		read := checker.Now()
		l.seen.change(func() {
			l.seen.latest, l.seen.halts = status, append(l.seen.halts, haltsIn(status)...)
			for _, p := range status.Partitions {
				name := checker.Partition{Topic: p.Topic, Number: p.Partition}
				l.seen.heldBack[p.HeldBackBy]++
				if s, valid := sampleOf(p, sources[name], destinations[name]); valid {
					s.Asked, s.Read, s.RecoveryPoint = asked, read, pointOf(status, p)
					l.seen.samples[name] = append(l.seen.samples[name], s)
				}
			}
		})
	}
	return nil
}

// pointOf gives the latest recovery point that speaks of a partition. The whole mirror's does so until the partition is stopped.
func pointOf(status mirror.Status, p mirror.PartitionStatus) (point checker.Stamp) {
	if i := slices.IndexFunc(status.Topics, func(topic mirror.TopicStatus) bool { return topic.Topic == p.Topic }); i >= 0 {
		point = checker.StampOf(status.Topics[i].RecoveryPoint.At)
	}
	if p.State == mirror.Stopped {
		return point
	}
	return max(point, checker.StampOf(status.RecoveryPoint.At))
}

// sampleOf takes the replicas' ends in rising order. Whatever was acknowledged is on two replicas, and so below the second lowest answer.
func sampleOf(p mirror.PartitionStatus, sources, destinations []int64) (s checker.Sample, valid bool) {
	if len(destinations) < 2 {
		return s, false
	}
	s.DestinationLog, s.Dropped = destinations[1], p.Missing.Len()
	for _, lost := range p.Lost {
		s.Dropped += lost.Len()
	}
	// A FAILED partition's lag is unknown, so it claims no position.
	if p.Destination.Known() && p.State != mirror.Failed {
		s.Position = checker.Figure{Offset: p.Position, At: checker.StampOf(p.Destination.At)}
		s.DestinationEnd = p.Destination.Offset
		if lag, known := p.Lag(); known && lag > 0 {
			s.WholeAsOf = checker.StampOf(p.WholeAsOf)
		}
	}
	if p.Source.Known() && len(sources) >= 2 {
		s.SourceEnd, s.SourceLog = checker.Figure{Offset: p.Source.Offset, At: checker.StampOf(p.Source.At)}, sources[1]
	}
	return s, true
}

// operate answers each divergence with the topic's policy. Examine judges later whether it had a cause.
func (l *leg) operate(ctx context.Context) error {
	for ; ctx.Err() == nil; pause(ctx, watchPeriod) {
		diverged := make(map[mirror.Policy][]string)
		for _, p := range l.seen.status().Partitions {
			if policy := l.policies[p.Topic]; p.State == mirror.Failed && errors.Is(p.Failure, mirror.ErrDiverged) && !slices.Contains(diverged[policy], p.Topic) {
				diverged[policy] = append(diverged[policy], p.Topic)
				l.seen.change(func() { l.seen.ordered[p.Topic] = policy })
			}
		}
		var orders sync.WaitGroup
		for policy, topics := range diverged {
			orders.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, lease)
				defer cancel()
				// The order outlasts the call, and the status shows whether it has to be given again.
				_, err := l.admin.Recover(ctx, l.mirror(), mirror.OnTopics(topics...), mirror.UsingPolicy(policy))
				l.log.Printf("%v: recovering %v with %s: %v", l, topics, policy, err)
			})
		}
		orders.Wait()
	}
	return nil
}
