package ledger

import (
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// CutName is the name of the only record in Book.Cut.
const CutName = "cut"

// Cut is what the host that copies the atomic set last said of it.
type Cut struct {
	// Obstacle says why the host cannot keep transactions whole. The other fields are then those from before.
	Obstacle string `json:"obstacle,omitempty"`
	// Topics counts the partitions of each topic that the host copies as a set, and Inputs lists the source's topics that the set's groups read.
	Topics map[string]int32 `json:"topics,omitempty"`
	Inputs []string         `json:"inputs,omitempty"`
	// Groups is transactions.atomic.groups. A group that it selects has no commit in the cut but those in Commits.
	Groups []string `json:"groups,omitempty"`
	// Positions is set once the copy has come to rest at a cut, whose groups are at Commits. The copy may have gone on since.
	Positions []CutPosition `json:"positions,omitempty"`
	Commits   []CutCommit   `json:"commits,omitempty"`
}

// CutPosition is where a cut ends in one partition.
type CutPosition struct {
	lifecycle.TopicPartition
	// Offset is the source's.
	Offset int64 `json:"offset"`
	// LeftOut counts the records below it that the source had committed, and that are not in the cut.
	LeftOut int64 `json:"leftOut,omitempty"`
}

// NoCommit is the Offset of a [CutCommit] in a partition where the group is known to have none.
const NoCommit = -1

// CutCommit is a group's position in a cut. Its names and its offset are the source's.
type CutCommit struct {
	Group string `json:"group"`
	lifecycle.TopicPartition
	Offset   int64  `json:"offset"`
	Metadata string `json:"metadata,omitempty"`
}

// AtomicTopics gives the keys of the topics in the atomic set that are not stopped, sorted.
func (s Snapshot) AtomicTopics() []string {
	return lists.Keys(s.Topics, func(_ string, row Row[Topic]) bool { return row.Value.Atomic && row.Value.State != lifecycle.Stopped })
}

// CutCommits gives the stored cut's commits in the mirror's topics, with the destination's names for their groups and topics.
// The group sync can have copied a group's first commit in a partition before the cut had read it. Memory shows those, and each is given as NoCommit.
func (s Snapshot) CutCommits(memory map[string]Row[GroupMemory]) (commits []CutCommit) {
	keys, inCut := s.Keys(), make(map[CutCommit]bool)
	for _, commit := range s.Cut.Value.Commits {
		key, has := keys[cluster.SourceTopic(commit.Topic)]
		if group, follows := s.Topics[string(key)].Value.Groups.Name(commit.Group); has && follows {
			commit.Topic, commit.Group = string(key), group
			commits, inCut[CutCommit{Group: group, TopicPartition: commit.TopicPartition, Offset: NoCommit}] = append(commits, commit), true
		}
	}
	// The host has compiled the same expressions.
	inSet, _ := pattern.Compile(s.Cut.Value.Groups)
	for _, name := range slices.Sorted(maps.Keys(memory)) {
		topic, remembered := s.Topics[TopicOf(name)].Value, memory[name].Value
		if group, follows := topic.Groups.OnSource(GroupOf(name)); !follows || !inSet.Match(group) || remembered.DestinationID != topic.DestinationID {
			continue
		}
		for _, partition := range slices.Sorted(maps.Keys(remembered.Source)) {
			none := CutCommit{Group: GroupOf(name), TopicPartition: lifecycle.TopicPartition{Topic: TopicOf(name), Partition: partition}, Offset: NoCommit}
			if !inCut[none] {
				commits = append(commits, none)
			}
		}
	}
	return commits
}
