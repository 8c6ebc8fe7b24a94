package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/cut"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const (
	// feedBytes is how much of the cut one stream may hold at a time.
	feedBytes = 2 << 20
	// absentFor is how long a member may be gone before the set goes on without it. A stop releases the members one after another.
	absentFor = 5 * time.Second
	// restAfter is how long the cut must stand still before it is stored, so that a stop finds it even if the host has died.
	restAfter = time.Second
)

// cutter copies the atomic set cut by cut, from when its members keep up until it cannot go on. One goroutine runs it.
// It reads for itself (cutreader.go), since it must see open transactions, and must hold a cut through the streams' alignments.
type cutter struct {
	set     *atomicSet
	env     *env
	cut     *cut.Set
	reader  *cutReader
	members []*cutMember
	// guesses is how many the set's machines had made when the cut began.
	guesses int
	// charged is what the cut takes of buffer.memory.
	charged int64
	// changedAt is when the cut last grew or was written, and fullSince when its memory last filled up with nothing written since.
	changedAt, fullSince time.Time
	// publishedAt is when the record in the store was last brought up to date.
	publishedAt time.Time
}

// cutMember is a partition of the set, whose machine can be away for a while.
type cutMember struct {
	task partition.Task
	// machine is the latest that the partition has had. It needs env.mu.
	machine *partition.Machine
	// written is the source offset up to which the destination has acknowledged the copy.
	written int64
	// told is the count of the news that the machine last got of the source.
	told int64
	// seenAt is when the partition was last found in the pool.
	seenAt time.Time
}

func comparePartitions(a, b lifecycle.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// runCutter returns nil once every member has been released and the cut is finished, and else why transactions are no longer whole.
func runCutter(set *atomicSet, members []lifecycle.TopicPartition) error {
	env := set.engine.env
	ctx, cancel := context.WithCancel(env.ctx)
	c := &cutter{set: set, env: env, cut: cut.New(set.groups.Match)}
	var err error
	if c.reader, err = newCutReader(ctx, set, c.cut); err != nil {
		cancel()
		return err
	}
	defer func() {
		cancel()
		c.reader.close()
		c.giveBack()
	}()
	if err := c.reader.followGroups(set.groups, env.config.AtomicGroups); err != nil {
		return err
	}
	if err := c.takeOver(members); err != nil {
		return err
	}
	for {
		if err := c.reader.step(c.limit(), set.wake); err != nil {
			return err
		}
		released, err := c.feed(time.Now())
		if err != nil {
			return err
		}
		if released {
			cancel()
			return c.finish()
		}
		c.publish(time.Now())
	}
}

// limit leaves half of the memory to the streams, those of the set among them.
func (c *cutter) limit() int64 { return c.set.engine.sources.memory.limit() / 2 }

// takeOver takes the members' streams from their readers. The cut begins where each copy stands, so that it has all that is not written.
func (c *cutter) takeOver(members []lifecycle.TopicPartition) error {
	c.env.mu.Lock()
	defer c.env.mu.Unlock()
	c.guesses = c.set.guesses()
	for _, tp := range members {
		a := c.set.members[tp]
		if a == nil || a.stream == nil {
			return errSetChanged
		}
		c.set.cutting = true
		a.stream.leaveReader()
		c.members = append(c.members, &cutMember{task: a.task, machine: a.machine, written: a.machine.Position(), seenAt: time.Now()})
		c.reader.follow(a.stream.logs.Source, a.machine.Position())
	}
	return nil
}

// giveBack returns the streams to the readers, and the cut's memory to the budget.
func (c *cutter) giveBack() {
	c.env.mu.Lock()
	defer c.env.mu.Unlock()
	c.set.engine.sources.memory.charge(-c.charged)
	c.set.cutting = false
	for _, a := range c.set.members {
		if _, _, fetches := a.machine.NextFetch(0); fetches && a.stream.reader == nil && c.env.ctx.Err() == nil {
			c.set.engine.sources.place(a.stream, false)
		}
	}
}

// meal is what one stream is about to be given.
type meal struct {
	member *cutMember
	stream *stream
	offset int64
	// hungry says that the stream has room for more.
	hungry  bool
	merging route.Merging
}

// feed gives each stream what the cut allows, and frees what is written. It reports whether every member has been released.
func (c *cutter) feed(now time.Time) (released bool, _ error) {
	meals, released, err := c.visit(now)
	if err != nil || released {
		return released, err
	}
	memory := c.set.engine.sources.memory
	for _, m := range c.members {
		c.cut.Written(m.task.TopicPartition, m.written)
	}
	if held := c.cut.Bytes(); held != c.charged {
		memory.charge(held - c.charged)
		c.changedAt, c.fullSince, c.charged = now, now, held
	}
	if c.charged >= c.limit() && c.reader.hopeless(now.Sub(c.fullSince)) {
		return false, fmt.Errorf("the transactions that wait to be completed need more than the %d MiB that the set may take of buffer.memory: "+
			"raise that, or look for a long transaction or a partition without a leader", c.limit()>>20)
	}

	deliveries := make([]*delivery, len(meals))
	for i, meal := range meals {
		tp, news := meal.member.task.TopicPartition, c.reader.news(meal.member.task.TopicPartition)
		prefix := c.cut.Prefix(tp)
		if news.err != nil && news.count != meal.member.told || !meal.hungry || prefix <= meal.offset {
			prefix = meal.offset
		}
		if prefix == meal.offset && news.count == meal.member.told || news.asked.IsZero() && news.err == nil {
			continue
		}
		d := &delivery{Part: partition.Part{Fetched: c.cut.Serve(tp, meal.offset, prefix, feedBytes)}}
		d.HighWatermark, d.StableEnd = max(news.highWatermark, prefix), max(news.stableEnd, prefix)
		d.scan(meal.offset, &meal.merging, &buffer{budget: memory, bytes: int64(cap(d.Batches)), reply: true}, meal.stream)
		deliveries[i] = d
	}
	c.serve(meals, deliveries, now)
	return false, nil
}

// visit looks at each member's machine, and gives the streams that can be fed.
func (c *cutter) visit(now time.Time) (meals []meal, released bool, _ error) {
	c.env.mu.Lock()
	defer c.env.mu.Unlock()
	if c.set.guesses() > c.guesses {
		return nil, false, errors.New("the source has dropped the last records that were copied to a partition, so the cut must be read anew")
	}
	present, releasing := 0, false
	for _, m := range c.members {
		tp := m.task.TopicPartition
		a := c.set.members[tp]
		if a != nil {
			present, releasing, m.seenAt = present+1, releasing || a.machine.Releasing(), now
			if a.machine != m.machine && a.stream != nil {
				m.task, m.machine = a.task, a.machine
			}
		}
		if m.written = m.machine.Position(); a == nil {
			continue
		}
		want, _, fetches := a.machine.NextFetch(0)
		switch log := c.reader.log(tp); {
		case a.machine.Failed():
			return nil, false, failedMember(tp)
		case a.task.DestinationTopicID != m.task.DestinationTopicID || !c.cut.Has(tp, m.written):
			return nil, false, fmt.Errorf("the copy of partition %s has gone back to an earlier offset", tp)
		case fetches && want.Epoch == log.Epoch:
			meals = append(meals, meal{member: m, stream: a.stream, offset: want.Offset, hungry: a.stream.heldBytes < feedBytes, merging: a.stream.merging(now)})
		case fetches && want.Epoch < log.Epoch:
			// The stream must be aligned with the new leader before it takes that one's records.
			a.stream.handle(partition.LeadersRead{Side: cluster.Source, Metadata: &c.reader.metadata}, now)
		}
	}
	if c.set.windingUp != nil && len(c.set.members) == 0 {
		return nil, true, nil
	}
	longAbsent := slices.ContainsFunc(c.members, func(m *cutMember) bool { return now.Sub(m.seenAt) > absentFor })
	if present < len(c.set.members) || longAbsent && !releasing || c.set.windingUp != nil {
		return nil, false, errSetChanged
	}
	return meals, false, nil
}

// serve hands the deliveries to the machines, as a reader would.
func (c *cutter) serve(meals []meal, deliveries []*delivery, now time.Time) {
	c.env.mu.Lock()
	defer c.env.mu.Unlock()
	for i, meal := range meals {
		d, news := deliveries[i], c.reader.news(meal.member.task.TopicPartition)
		if _, _, fetches := meal.stream.owner.machine.NextFetch(0); d == nil || !fetches || !meal.stream.open() {
			continue
		}
		if news.err != nil && news.count != meal.member.told {
			meal.stream.handle(partition.FetchFailed{Err: news.err}, now)
		} else {
			meal.stream.hold(d.chunks)
			meal.stream.handle(partition.Fetched{Reply: &partition.Reply{Asked: news.asked}, Part: &d.Part}, now)
		}
		meal.member.told = news.count
	}
}

// publish stores how the set stands, at most once a second.
func (c *cutter) publish(now time.Time) {
	starting := c.set.stored == nil || c.set.stored.Obstacle != ""
	if now.Sub(c.publishedAt) < restAfter && (!starting || !c.cut.Whole()) {
		return
	}
	if c.publishedAt = now; !c.cut.Whole() {
		c.set.obstructed(errStarting)
		return
	}
	record, complete := c.record()
	if !complete || now.Sub(c.changedAt) < restAfter {
		record.Positions, record.Commits = nil, nil
	}
	// An error is dropped: the store is tried again in a second, and a stop believes no record whose positions the logs do not have.
	_ = c.set.store(record)
}

// record describes the present cut, and reports whether the destination has all of it and no more.
func (c *cutter) record() (_ ledger.Cut, complete bool) {
	record := ledger.Cut{Topics: make(map[string]int32), Groups: c.env.config.AtomicGroups, Commits: c.cut.Commits()}
	record.Inputs = lists.Union(lists.Map(record.Commits, func(commit ledger.CutCommit) string { return commit.Topic }))
	complete = true
	for _, m := range c.members {
		rest := c.cut.Remainder(m.task.TopicPartition)
		record.Topics[m.task.Topic]++
		record.Positions = append(record.Positions, ledger.CutPosition{TopicPartition: m.task.TopicPartition, Offset: rest.End, LeftOut: rest.LeftOut})
		complete = complete && m.written == rest.End
	}
	return record, complete
}

var errLetGo = errors.New("its host let the set go, other than for a stop of all its topics, while transactions overlapped")
