package failover

import (
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// The cut has the group at source offset 50, where the map has only the checkpoint at 30 and 18.
func TestACommitThatWasNotExactDoesNotBecomeSo(t *testing.T) {
	tp := lifecycle.TopicPartition{Topic: "in"}
	p := &partitionPass{topic: &topicPass{record: ledger.Topic{Atomic: true}}}
	p.row.Value = ledger.Partition{Segments: offsetmap.Map{{Source: 30, Destination: 18, Thinned: true}}, Stop: &ledger.StopMark{}}
	p.row.Value.Stop.Destination = 100
	for name, test := range map[string]struct {
		known         []int64
		inexact       bool
		present, want int64
	}{
		"the sync has translated it":      {[]int64{11, 29}, false, 29, 29},
		"and its commit never landed":     {[]int64{11, 29}, false, 11, 29},
		"an earlier pass of the stop not": {[]int64{11, 18}, true, 18, 18},
	} {
		memory := map[string]ledger.Row[ledger.GroupMemory]{ledger.GroupName("app", tp.Topic): {Value: ledger.GroupMemory{
			Known: map[int32][]int64{0: test.known}, Source: map[int32]int64{0: 50}, Inexact: map[int32]bool{0: test.inexact},
		}}}
		have := groups.Positions{Commits: map[lifecycle.TopicPartition]groups.Commit{tp: {Offset: test.present}}}

		update, obstacle := planCut("app", []ledger.CutCommit{{TopicPartition: tp, Offset: 50}}, have, memory, map[lifecycle.TopicPartition]*partitionPass{tp: p})

		if got := update.Commits[tp].Offset; got != test.want || obstacle != "" != test.inexact {
			t.Errorf("%s: the commit is %d, and the obstacle %q", name, got, obstacle)
		}
	}
}
