package ledger

import (
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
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
