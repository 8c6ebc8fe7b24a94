package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/mirror"
)

func (l *leg) sideOf(in *injection) *side {
	if in.ofSource {
		return l.source
	}
	return l.destination
}

// brokerOf gives the index of a fault's broker: on the destination, the one that has just been written to.
func (l *leg) brokerOf(in *injection) int {
	if in.ofSource {
		return in.victim
	}
	return in.broker
}

func brokerID(index int) int32 { return int32(index%brokerCount + 1) }

// restart ends a broker with Kill or Shutdown, and returns once it is in sync again.
func (s *side) restart(ctx context.Context, id int32, end func(int32) error, after time.Duration) error {
	s.down[id-1].Store(true)
	defer s.down[id-1].Store(false)
	if err := end(id); err != nil {
		return err
	}
	pause(ctx, after)
	return s.Restart(ctx, id)
}

func (s *side) freeze(id int32) error {
	s.down[id-1].Store(true)
	return s.Freeze(id)
}

func (s *side) thaw(id int32) error {
	defer s.down[id-1].Store(false)
	return s.Thaw(id)
}

func killBroker(ctx context.Context, l *leg, in *injection) error {
	s := l.sideOf(in)
	return s.restart(ctx, brokerID(l.brokerOf(in)), s.Kill, in.duration)
}

func rollBrokers(ctx context.Context, l *leg, in *injection) error {
	s := l.sideOf(in)
	for i := range brokerCount {
		if err := s.restart(ctx, brokerID(l.brokerOf(in)+i), s.Shutdown, 0); err != nil {
			return err
		}
	}
	return nil
}

func freezeBroker(ctx context.Context, l *leg, in *injection) error {
	s, id := l.sideOf(in), brokerID(l.brokerOf(in))
	if err := s.freeze(id); err != nil {
		return err
	}
	pause(ctx, in.duration)
	if err := s.thaw(id); err != nil {
		return err
	}
	return s.awaitInSync(ctx)
}

// isolateBroker leaves a leader that takes writes and cannot have them replicated.
func isolateBroker(ctx context.Context, l *leg, in *injection) error {
	s := l.sideOf(in)
	open := s.gates[l.brokerOf(in)].Shut()
	pause(ctx, in.duration)
	open()
	return s.awaitInSync(ctx)
}

// choose takes each wanted partition with a chance of one in so many, and at least one if there is any.
func choose(in *injection, l layout, oneIn int, wanted func(topic string) bool) []checker.Partition {
	var all []checker.Partition
	for p := range l.partitions {
		if wanted(p.Topic) {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b checker.Partition) int { return strings.Compare(a.String(), b.String()) })
	in.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:(len(all)+oneIn-1)/oneIn]
}

func (s *side) awaitLayout(ctx context.Context, what string, check func(layout) error) (l layout, err error) {
	err = await(ctx, what+" on "+s.name, func(ctx context.Context) (err error) {
		if l, err = s.layout(ctx); err != nil {
			return err
		}
		return check(l)
	})
	return l, err
}

func anyLayout(layout) error { return nil }

// moveLeaders includes the state topic and the brokers' own topics, and so the coordinators of groups and transactions.
func moveLeaders(ctx context.Context, l *leg, in *injection) error {
	s := l.sideOf(in)
	before, err := s.awaitLayout(ctx, "the leaders", anyLayout)
	if err != nil {
		return err
	}
	chosen, orders := choose(in, before, 5, func(string) bool { return true }), make(map[checker.Partition][]int32)
	for _, p := range chosen {
		next := max(0, int(before.partitions[p].Leader)) + in.random.IntN(2)
		orders[p] = []int32{brokerID(next), brokerID(next + 1), brokerID(next + 2)}
	}
	if err := s.assign(ctx, orders, false); err != nil {
		return err
	}
	// Another fault may have the broker that was to lead, or the one that is asked.
	elected, _ := s.elect(ctx, preferredElection, chosen)
	in.struck = in.struck && len(elected) > 0
	return nil
}

// reassign takes partitions off their leaders, and then has those brokers fetch them anew and lead again.
func reassign(ctx context.Context, l *leg, in *injection) error {
	s := l.sideOf(in)
	before, err := s.awaitLayout(ctx, "the replicas", anyLayout)
	if err != nil {
		return err
	}
	away, back := make(map[checker.Partition][]int32), make(map[checker.Partition][]int32)
	for _, p := range choose(in, before, 6, func(topic string) bool { return l.role(topic) != nil || topic == stateTopic }) {
		leader := max(0, int(before.partitions[p].Leader)-1)
		back[p] = []int32{brokerID(leader), brokerID(leader + 1), brokerID(leader + 2)}
		away[p] = back[p][1:]
	}
	if err := s.assign(ctx, away, true); err != nil {
		return err
	}
	return s.assign(ctx, back, true)
}

// electUncleanly freezes one broker until it has fallen behind, freezes the other two in its place, and has it lead some
// partitions. All others wait for the two. The source's transactional topics are spared, since one that loses a marker hangs for good.
func electUncleanly(ctx context.Context, l *leg, in *injection) (err error) {
	s, index := l.sideOf(in), l.brokerOf(in)
	laggard, others := brokerID(index), []int32{brokerID(index + 1), brokerID(index + 2)}
	if err := s.awaitInSync(ctx); err != nil {
		return err
	}
	all, err := s.awaitLayout(ctx, "the partitions", anyLayout)
	if err != nil {
		return err
	}
	chosen := choose(in, all, 2, func(topic string) bool {
		r := l.role(topic)
		return r != nil && (!in.ofSource || r.isRead() && !r.transactional)
	})
	awaitEach := func(what string, holds func(leader int32, inSync []int32) bool) error {
		_, err := s.awaitLayout(ctx, what, func(now layout) error {
			for _, name := range chosen {
				if p, exists := now.partitions[name]; exists && now.topicIDs[name.Topic] == all.topicIDs[name.Topic] && !holds(p.Leader, p.ISR) {
					return fmt.Errorf("%s has leader %d and %v in sync", name, p.Leader, p.ISR)
				}
			}
			return nil
		})
		return err
	}

	defer l.noteElection(in.ofSource, chosen)()
	if err := s.freeze(laggard); err != nil {
		return err
	}
	if err := awaitEach("a replica to fall behind", func(_ int32, inSync []int32) bool { return !slices.Contains(inSync, laggard) }); err != nil {
		return err
	}
	doomed := l.awaitCopy(ctx, s, chosen)
	if err := multierr.Combine(s.freeze(others[0]), s.freeze(others[1]), s.thaw(laggard)); err != nil {
		return err
	}
	taken := growth(s.logEnds(ctx, chosen), doomed)
	if in.struck = in.struck && taken > 0; !in.ofSource {
		l.seen.change(func() { l.seen.takenFromDestination += taken })
	}
	// The thawed broker still believes that all three are in sync.
	err = awaitEach("the unclean election", func(leader int32, inSync []int32) bool {
		if leader == laggard && len(inSync) == 1 {
			return true
		}
		_, _ = s.elect(ctx, uncleanElection, chosen) // The next look shows the outcome.
		return false
	})
	if err = multierr.Combine(err, s.thaw(others[0]), s.thaw(others[1])); err != nil {
		return err
	}
	return s.awaitInSync(ctx)
}

// awaitCopy gives the logs' ends once the mirror has copied some of what is new in them. Other faults can keep it from that, and it then gives up.
func (l *leg) awaitCopy(ctx context.Context, s *side, partitions []checker.Partition) map[checker.Partition][]int64 {
	before := s.logEnds(ctx, partitions)
	copied := func() bool {
		if s == l.destination {
			return growth(before, s.logEnds(ctx, partitions)) > 0
		}
		return slices.ContainsFunc(l.seen.status().Partitions, func(p mirror.PartitionStatus) bool {
			ends := before[checker.Partition{Topic: p.Topic, Number: p.Partition}]
			return len(ends) > 0 && p.Position > slices.Max(ends)
		})
	}
	for deadline := time.Now().Add(3 * lease); ctx.Err() == nil && time.Now().Before(deadline) && !copied(); {
		pause(ctx, 2*tick)
	}
	pause(ctx, time.Second)
	return s.logEnds(ctx, partitions)
}

// growth counts the offsets that every replica has in after, and that none had in before.
func growth(before, after map[checker.Partition][]int64) (offsets int) {
	for p, ends := range after {
		if len(before[p]) > 0 {
			offsets += int(max(0, ends[0]-slices.Max(before[p])))
		}
	}
	return offsets
}

// throttle allows each broker's share of the copy about half of what it needs.
func throttle(ctx context.Context, l *leg, in *injection) error {
	s, key := l.sideOf(in), "producer_byte_rate"
	if in.ofSource {
		key = "consumer_byte_rate"
	}
	if err := s.setQuota(ctx, key, float64(40_000+in.random.IntN(60_000))); err != nil {
		return err
	}
	pause(ctx, in.duration)
	return s.setQuota(ctx, key, 0)
}
