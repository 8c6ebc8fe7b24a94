package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// The host that copies the atomic set completes its last cut before it lets go, and stores where that ends and where its groups
// stand. The stop believes that only if the logs end at the very same offsets. It then commits for the groups.

const outsideTheSet = "it has transactions and is not in transactions.atomic.topics, so each partition ends at its own moment"

// judgeTransactions notes for each topic whether its transactions are whole, and commits the cut's positions.
// The set's topics become writable together or not at all, so an error in one takes the others out of the pass too.
func (s *stopping) judgeTransactions(ctx context.Context, topics topicPasses) {
	remaining, set := topics.remaining(), lists.Filter(topics, func(t *topicPass) bool { return t.record.Atomic })
	var torn string
	err := set.errors()
	switch {
	case len(set) == 0 || err != nil || s.action == lifecycle.Promote:
		// A promotion has waited for every transaction to end and be copied.
	case s.DryRun:
		torn = cmp.Or(s.missingFromStop(set), status.Transactions(s.snapshot, time.Now()).Reason)
	default:
		if torn = cmp.Or(s.missingFromStop(set), s.offTheCut(set)); torn == "" {
			torn, err = s.commitCut(ctx, topics)
		}
	}
	for _, t := range remaining {
		transactional := slices.ContainsFunc(t.partitions, func(p *partitionPass) bool { return hadTransactions(p.row.Value, t.record) })
		switch {
		case t.record.Atomic && err != nil:
			t.err = fmt.Errorf("it is stopped together with the rest of the atomic set: %w", err)
		case t.record.Atomic:
			t.aftermath.Whole, t.aftermath.Torn = torn == "", torn
		case transactional && s.action == lifecycle.Stop:
			t.aftermath.Torn = outsideTheSet
		}
		if t.aftermath.Torn != "" {
			t.warn(tornTransactions)
		}
		if t.aftermath.Whole && !s.DryRun && s.action == lifecycle.Stop {
			t.aftermath.LeftOut = leftOutOf(s.snapshot.Cut.Value, t.name)
		}
	}
}

const tornTransactions = "it has transactions, and a stop cuts each partition at its own moment: a transaction can be here in part, " +
	"and a group's commit without its output or the reverse. Reconcile exactly-once applications before you trust their results"

// hadTransactions reports whether the source used transactions. Hosts of the first release do not store that,
// so gaps in the offsets count as proof too, unless compaction, a mask, a loss or another producer's writes explain them.
func hadTransactions(record ledger.Partition, topic ledger.Topic) bool {
	gaps := record.FenceBelow > 0 || topic.Translated && len(record.Segments) > 1
	explained := topicconfig.Load(topic.Settings.Source).Compacts() || record.HolesEnd > 0 || len(record.Lost) > 0 || record.Adopted || topic.Mask != ""
	return record.Transactional || gaps && !explained
}

func leftOutOf(cut ledger.Cut, topic string) (records map[int32]int64) {
	for _, position := range cut.Positions {
		if position.Topic == topic && position.LeftOut > 0 {
			records = with(records, position.Partition, position.LeftOut)
		}
	}
	return records
}

// with sets an entry in a map that may be nil, so that an empty one is left out of the store.
func with[V any](entries map[int32]V, partition int32, value V) map[int32]V {
	if entries == nil {
		entries = make(map[int32]V)
	}
	entries[partition] = value
	return entries
}

// missingFromStop names a topic of the set that the stop leaves out, or that lacks records.
func (s *stopping) missingFromStop(set topicPasses) string {
	for _, key := range s.snapshot.AtomicTopics() {
		if !lists.Has(set.names(), key) {
			return fmt.Sprintf("topic %s is in the set, and is not stopped with the rest", key)
		}
	}
	for _, t := range set {
		if !t.present {
			return fmt.Sprintf("the destination has no copy of topic %s", t.name)
		}
		if len(t.aftermath.Dropped) > 0 || len(s.audit(t.name).Lacking()) > 0 {
			return status.LacksRecords(t.name)
		}
	}
	return ""
}

// offTheCut says why the logs do not end at the stored cut, if they do not.
func (s *stopping) offTheCut(set topicPasses) string {
	const unfinished = "its host ended, or lost its lease, before it had completed a cut"
	stored, ends := s.snapshot.Cut, make(map[lifecycle.TopicPartition]int64)
	if stored.Err != nil {
		return stored.Err.Error()
	}
	for _, position := range stored.Value.Positions {
		ends[position.TopicPartition] = position.Offset
	}
	for _, p := range set.partitions() {
		mark := p.row.Value.Stop
		if end, covered := ends[p.log.TopicPartition]; !covered || mark.Source != end || mark.Estimated || p.lateWrite {
			return cmp.Or(stored.Value.Obstacle, unfinished)
		}
		if mark.Destination != mark.End {
			return fmt.Sprintf("partition %s has records that are not the source's", p.log.TopicPartition)
		}
	}
	return ""
}

// commitCut moves the set's groups to the cut. It gives why it could not, or an error if it is worth trying again.
func (s *stopping) commitCut(ctx context.Context, topics topicPasses) (torn string, _ error) {
	partitions, metadata := make(map[lifecycle.TopicPartition]*partitionPass), cluster.Metadata{Topics: make(map[string]cluster.Topic)}
	for _, p := range topics.partitions() {
		partitions[p.log.TopicPartition], metadata.Topics[p.topic.name] = p, p.topic.forCommits()
	}
	memory, err := s.Book().Groups.List(ctx)
	if err != nil {
		return "", err
	}
	byGroup, asked := make(map[string][]ledger.CutCommit), make(map[string]groups.Group)
	for _, commit := range s.snapshot.CutCommits(memory) {
		if topic := s.snapshot.Topics[commit.Topic]; partitions[commit.TopicPartition] != nil {
			byGroup[commit.Group], asked[commit.Group] = append(byGroup[commit.Group], commit), groups.Group{}
		} else if topic.Exists() && topic.Value.State != lifecycle.Stopped {
			torn = fmt.Sprintf("group %q also reads topic %s, which is not stopped with the set", commit.Group, commit.Topic)
		}
	}
	committer := groups.Committer{Client: s.Client, Topics: metadata, Records: s.Book().Groups, MayWrite: control.Unleased}
	positions := groups.Fetch(ctx, s.Client, asked)
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		update, obstacle := planCut(group, byGroup[group], positions[group], memory, partitions)
		if _, err := committer.Commit(ctx, update); err != nil {
			return "", err
		}
		lasting := errors.Is(update.Err, groups.ErrActive) || errors.Is(update.Err, kerr.GroupAuthorizationFailed)
		if update.Err != nil && !lasting && transient(update.Err) {
			return "", fmt.Errorf("committing for group %q: %w", group, update.Err)
		} else if update.Err != nil {
			obstacle = fmt.Sprintf("group %q could not be moved to the cut: %v", group, update.Err)
		}
		torn = cmp.Or(torn, obstacle)
	}
	return torn, nil
}

// planCut gives the commits that take one group to the cut, and says why they do not quite, if they do not.
func planCut(group string, commits []ledger.CutCommit, have groups.Positions, memory map[string]ledger.Row[ledger.GroupMemory],
	partitions map[lifecycle.TopicPartition]*partitionPass,
) (_ *groups.Update, obstacle string) {
	update := &groups.Update{Name: group, Err: have.Err}
	for _, commit := range commits {
		tp := commit.TopicPartition
		p := partitions[tp]
		record, remembered := p.row.Value, groups.MemoryFor(memory[ledger.GroupName(group, tp.Topic)].Value, p.topic.record.DestinationID)
		followed, follows := remembered.Source[tp.Partition]
		present, committed := have.Commits[tp]
		source := groups.Commit{Offset: max(commit.Offset, p.topic.record.Start(tp.Partition)), Metadata: commit.Metadata}
		target, _ := groups.Target(source, record.Segments, record.Stop.Destination)
		exact, known := record.Segments.ExactAt(offsetmap.Place{Offset: source.Offset}), remembered.Known[tp.Partition]
		switch {
		case committed && groups.Moved(present, known):
			return &groups.Update{Name: group}, fmt.Sprintf("group %q has made progress of its own on the destination", group)
		case commit.Offset == ledger.NoCommit:
			if committed && follows {
				update.Withdraw(tp)
			}
			continue
		case !exact && committed && follows && followed == source.Offset && !remembered.Inexact[tp.Partition] && len(known) > 0:
			// The group sync has translated this very offset, with the source's help. Its commit may not have landed.
			target.Offset, exact = known[len(known)-1], true
		case !exact:
			obstacle = fmt.Sprintf("without the source, the offset of group %q in partition %s cannot be translated exactly", group, tp)
		case status.Repartitions(p.topic.record.Names(tp.Topic).Source) && source.Offset >= record.Origin && target.Offset < p.extent.From:
			obstacle = fmt.Sprintf("partition %s has been trimmed beyond group %q: raise destructive.sync.delay.ms", tp, group)
		case !p.topic.record.Atomic && source.Offset > record.Stop.Source:
			obstacle = fmt.Sprintf("group %q has read further in topic %s, which is not in the set, than that is copied", group, tp.Topic)
		}
		update.Follow(tp, source.Offset, target, exact, have)
	}
	return update, obstacle
}
