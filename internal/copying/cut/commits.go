package cut

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// OffsetsTopic is the topic in which a cluster keeps its groups' commits.
const OffsetsTopic = "__consumer_offsets"

// PartitionOf gives the partition of [OffsetsTopic] that has a group. Kafka picks it by Java's hash of the name.
func PartitionOf(group string, partitions int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(group)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}

// GroupPartition is where a group can have a position.
type GroupPartition struct {
	Group string
	lifecycle.TopicPartition
}

// loggedCommit is a commit and its offset in [OffsetsTopic]. Of two commits the one with the higher such offset counts, whichever ended first.
type loggedCommit struct {
	ledger.CutCommit
	at int64
}

// groupPositions is where the cut leaves the set's groups.
type groupPositions struct {
	inSet  func(group string) bool
	latest map[GroupPartition]loggedCommit
	reader *batch.Reader
}

func (g *groupPositions) apply(commits []loggedCommit) {
	for _, commit := range commits {
		key := GroupPartition{commit.Group, commit.TopicPartition}
		if before, has := g.latest[key]; !has || before.at < commit.at {
			g.latest[key] = commit
		}
	}
}

// Assume takes a group's position as a broker has given it after the log's starting offset was read. Any commit in the log replaces it.
func (s *Set) Assume(commit ledger.CutCommit) { s.groups.apply([]loggedCommit{{commit, -1}}) }

// Commits gives the groups' positions in the cut, sorted.
func (s *Set) Commits() []ledger.CutCommit {
	commits := lists.Map(slices.Collect(maps.Values(s.groups.latest)), func(c loggedCommit) ledger.CutCommit { return c.CutCommit })
	slices.SortFunc(commits, func(a, b ledger.CutCommit) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return commits
}

// addCommits takes a batch of [OffsetsTopic]. Its part is nil if it has nothing for the set's groups.
func (s *Set) addCommits(l *log, b batch.Batch) (p *part, err error) {
	commits, err := s.groups.parse(b)
	if err != nil || len(commits) == 0 {
		return nil, err
	}
	if b.IsTransactional() {
		if p, err = s.extend(l, producerEpoch{b.ProducerID(), b.ProducerEpoch()}, b.BaseOffset(), b.LastOffset()); err != nil {
			return nil, err
		}
	} else {
		// A plain commit is like a transaction that ends with it: whatever the group wrote before lies below the next round's ends.
		t := &transaction{id: producerEpoch{producer: -1}}
		s.commit(t, l, b.LastOffset())
		p = &part{transaction: t, log: l, first: b.BaseOffset(), last: b.LastOffset(), marker: b.LastOffset()}
		t.parts, s.outside, s.news = []*part{p}, append(s.outside, t), true
	}
	p.transaction.commits = append(p.transaction.commits, commits...)
	for _, commit := range commits {
		// Until a first commit is in the cut, the cut says that there is none. The group sync may have copied it already.
		commit.Offset, commit.Metadata, commit.at = ledger.NoCommit, "", -1
		s.groups.apply([]loggedCommit{commit})
	}
	return p, nil
}

func (g *groupPositions) parse(b batch.Batch) (commits []loggedCommit, _ error) {
	// Keys of a higher version are those of groups' members and the like.
	const lastCommitKey = 1
	if g.reader == nil {
		g.reader = batch.NewReader(route.MaxInflatedBytes)
	}
	if err := g.reader.Reset(b); err != nil {
		return nil, err
	}
	for record, ok := g.reader.Next(); ok; record, ok = g.reader.Next() {
		var key kmsg.OffsetCommitKey
		if len(record.Key()) < 2 || binary.BigEndian.Uint16(record.Key()) > lastCommitKey {
			continue
		}
		if err := key.ReadFrom(record.Key()); err != nil {
			return nil, fmt.Errorf("reading the key of a commit: %w", err)
		}
		if !g.inSet(key.Group) {
			continue
		}
		// A record without a value deletes the commit.
		value := kmsg.OffsetCommitValue{Offset: ledger.NoCommit}
		if record.Value() != nil {
			if err := value.ReadFrom(record.Value()); err != nil {
				return nil, fmt.Errorf("reading a commit of group %q: %w", key.Group, err)
			}
		}
		tp := lifecycle.TopicPartition{Topic: key.Topic, Partition: key.Partition}
		commits = append(commits, loggedCommit{ledger.CutCommit{Group: key.Group, TopicPartition: tp, Offset: value.Offset, Metadata: value.Metadata}, record.Offset})
	}
	return commits, g.reader.Err()
}
