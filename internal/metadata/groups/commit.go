// Package groups reads and commits the positions of groups, and decides when a mirror may.
//
// A mirror must never overwrite the progress that a consumer has made on the destination. Kafka does not say who made a
// commit, so the mirror stores each offset before it commits it, and takes any offset that it does not know for a consumer's.
// [Committer.Commit] is that rule. [View.Plan] decides what a round of the group sync commits, hold.go has commits
// wait for their outputs, and saved.go carries commits across a rebuild.
package groups

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Commit is a group's position in one partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// Target gives the destination's commit for the source's. It never passes the
// destination's end, which must have been read before the map.
func Target(source Commit, segments offsetmap.Map, end int64) (target Commit, exact bool) {
	offset, exact := segments.Translate(source.Offset)
	return Commit{Offset: min(offset, end), Metadata: source.Metadata}, exact
}

// Update is the commits to make for one group, with the changes to the mirror's memory that go with them.
type Update struct {
	Name    string
	Share   bool
	Commits map[lifecycle.TopicPartition]Commit
	// Err says why the commits were not made.
	Err error

	withdrawn []lifecycle.TopicPartition
	// edits holds, by topic, the changes to the mirror's memory that are not stored yet.
	edits map[string][]func(*ledger.GroupMemory)
	// read holds, by topic, the rows that a [Plan] rests on, so a write to one since is a conflict. If it is nil, the edits apply to
	// the latest rows.
	read map[string]ledger.Row[ledger.GroupMemory]
	// racing is set if the group sync and a rebuild's restoring may both commit for the group. The other's offset must then stay known.
	racing bool
}

// Set adds a commit. Have is the group's present commits.
func (u *Update) Set(tp lifecycle.TopicPartition, target Commit, have Positions) {
	if u.Commits == nil {
		u.Commits = make(map[lifecycle.TopicPartition]Commit)
	}
	u.Commits[tp] = target
	now, has := have.Commits[tp]
	u.editKnown(tp, func(known []int64) []int64 { return beforeCommit(known, now, has, target.Offset) })
}

// Follow adds a commit that is a group's position in a cut, where it has that source offset.
func (u *Update) Follow(tp lifecycle.TopicPartition, source int64, target Commit, exact bool, have Positions) {
	u.Set(tp, target, have)
	u.edit(tp.Topic, func(memory *ledger.GroupMemory) {
		memory.Follow(tp.Partition, source, exact)
		memory.Latest, memory.Backed, memory.AtCut = nil, true, true
	})
}

// Withdraw has the group's commit in a partition deleted.
func (u *Update) Withdraw(tp lifecycle.TopicPartition) { u.withdrawn = append(u.withdrawn, tp) }

func (u *Update) editKnown(tp lifecycle.TopicPartition, next func(known []int64) []int64) {
	u.edit(tp.Topic, func(memory *ledger.GroupMemory) { memory.Known[tp.Partition] = next(memory.Known[tp.Partition]) })
}

func (u *Update) edit(topic string, change func(*ledger.GroupMemory)) {
	if u.edits == nil {
		u.edits = make(map[string][]func(*ledger.GroupMemory))
	}
	u.edits[topic] = append(u.edits[topic], change)
}

// Committer commits for groups on the destination.
type Committer struct {
	Client cluster.Client
	// Topics has the names and IDs of the topics that are committed in.
	Topics   cluster.Metadata
	Records  ledger.Table[ledger.GroupMemory]
	MayWrite func() error
}

// Commit stores an update's offsets, commits them, and then forgets any higher ones. It counts the commits that it has made.
// It returns the store's error, and leaves the cluster's in the update. It does nothing for an update that has an error already.
func (c Committer) Commit(ctx context.Context, u *Update) (made int, err error) {
	if u.Err != nil {
		return 0, nil
	}
	if err := c.store(ctx, u); err != nil {
		return 0, err
	}
	if u.Err = u.deleteWithdrawn(ctx, c.Client, c.Topics); u.Err != nil || len(u.Commits) == 0 {
		return 0, nil
	}
	if u.Err = u.Send(ctx, c.Client, c.Topics, c.MayWrite); u.Err != nil {
		return 0, nil
	}
	for tp, commit := range u.Commits {
		if !u.racing {
			u.editKnown(tp, func(known []int64) []int64 { return afterCommit(known, commit.Offset) })
		}
	}
	return len(u.Commits), c.store(ctx, u)
}

func (c Committer) store(ctx context.Context, u *Update) error {
	defer clear(u.edits)
	if u.read == nil {
		return parallel.Each(slices.Collect(maps.Keys(u.edits)), func(topic string) error {
			_, err := c.Records.Update(ctx, ledger.GroupName(u.Name, topic), func(row *ledger.Row[ledger.GroupMemory]) error {
				row.Value = MemoryFor(row.Value, c.Topics.Topics[topic].ID)
				return c.apply(row, u.edits[topic])
			})
			return err
		})
	}
	// The group sync stores many groups at once, so each group's rows go one at a time.
	for topic, edits := range u.edits {
		row := u.read[topic]
		err := c.apply(&row, edits)
		if err == nil {
			u.read[topic], err = c.Records.Put(ctx, ledger.GroupName(u.Name, topic), row.Version, row.Value)
		}
		if err != nil && !errors.Is(err, ledger.ErrUnchanged) {
			return err
		}
	}
	return nil
}

// apply makes the edits in a row, and says why it is not to be written, if it is not.
func (c Committer) apply(row *ledger.Row[ledger.GroupMemory], edits []func(*ledger.GroupMemory)) error {
	before := row.Value
	row.Value = before.Clone()
	for _, edit := range edits {
		edit(&row.Value)
	}
	return cmp.Or(ledger.StoreIf(!row.Value.Same(before)), c.MayWrite())
}

// MemoryFor drops a memory that belongs to an earlier topic of the same name.
func MemoryFor(memory ledger.GroupMemory, id cluster.TopicID) ledger.GroupMemory {
	if memory.DestinationID != id {
		return ledger.GroupMemory{DestinationID: id}
	}
	return memory
}

// absent is the known offset of a partition in which every commit is a consumer's. No commit equals it.
const absent = -1

// firstSeen gives the offsets to remember for a commit of which nothing is known. A commit from before the
// mirror's first look may be replaced. One that has appeared since is a consumer's.
func firstSeen(have Commit, lookedBefore bool) []int64 {
	if lookedBefore {
		return []int64{absent}
	}
	return []int64{have.Offset}
}

// Moved reports whether a consumer has committed on the destination since the mirror first looked.
func Moved(have Commit, known []int64) bool {
	return len(known) > 0 && !slices.Contains(known, have.Offset)
}

// beforeCommit gives the offsets that the destination may show once target is sent. If it shows 5, and 9 was sent
// with no answer and may yet land, then sending 12 gives [5 9 12].
func beforeCommit(known []int64, have Commit, has bool, target int64) []int64 {
	var next []int64
	if has {
		next = append(next, have.Offset)
	}
	if n := len(known); n > 0 && known[n-1] != target {
		next = append(next, known[n-1])
	}
	return slices.Compact(append(next, target))
}

// afterCommit gives the offsets to remember once the destination shows one of them. After a rewind from 9 to 2 it forgets 9,
// which a consumer could now reach by itself. After an advance it changes nothing, which saves a write to the store.
func afterCommit(known []int64, offset int64) []int64 {
	if len(known) > 0 && slices.Max(known) == offset {
		return known
	}
	return []int64{offset}
}
