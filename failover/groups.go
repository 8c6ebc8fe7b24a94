package failover

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// GroupReport says where a failover leaves one group.
type GroupReport struct {
	Group string
	// The group reads again from AgainAtLeast to AgainAtMost offsets that it had consumed on the source. The
	// first is what it is known to have committed there, and the second all that the copy has beyond its position.
	AgainAtLeast, AgainAtMost int64
	// Ahead says why the group may skip inputs whose outputs the destination lacks. It is empty if it cannot.
	Ahead string
}

// positionsOf asks the destination where the groups stand that the mirror has committed for in the topics.
func (s *stopping) positionsOf(ctx context.Context, topics []TopicReport, memory map[string]ledger.Row[ledger.GroupMemory]) map[string]groups.Positions {
	names := slices.Sorted(slices.Values(lists.Map(topics, func(t TopicReport) string { return t.Topic })))
	records := lists.Keys(memory, func(name string, _ ledger.Row[ledger.GroupMemory]) bool {
		return lists.Has(names, ledger.TopicOf(name))
	})
	if len(records) == 0 {
		return nil
	}
	// A share group that the listing misses seems to have no commit, which makes its bound higher.
	_, positions, _ := s.fetchGroups(ctx, lists.Map(records, ledger.GroupOf))
	return positions
}

// fetchGroups reads some groups' positions on the destination. The listing, with its error, tells which are share groups.
func (s *stopping) fetchGroups(ctx context.Context, names []string) (listed map[string]groups.Group, _ map[string]groups.Positions, listingErr error) {
	listed, listingErr = groups.List(ctx, s.Client)
	asked := make(map[string]groups.Group, len(names))
	for _, name := range names {
		asked[name] = listed[name]
	}
	return listed, groups.Fetch(ctx, s.Client, asked), listingErr
}

// groupReports tells of the groups that the mirror has committed for in the topics.
func groupReports(snapshot ledger.Snapshot, topics []TopicReport, memory map[string]ledger.Row[ledger.GroupMemory], have map[string]groups.Positions) []GroupReport {
	byName, byGroup := make(map[string]TopicReport, len(topics)), make(map[string]*GroupReport)
	for _, t := range topics {
		byName[t.Topic] = t
	}
	cut := snapshot.CutCommits(memory)
	inSet := func(group string) bool {
		return slices.ContainsFunc(cut, func(commit ledger.CutCommit) bool { return commit.Group == group })
	}
	lacking := lists.Filter(topics, func(t TopicReport) bool { return !t.aftermath.HasOutputs })
	for _, name := range slices.Sorted(maps.Keys(memory)) {
		topic, stopped := byName[ledger.TopicOf(name)]
		remembered := groups.MemoryFor(memory[name].Value, snapshot.Topics[topic.Topic].Value.DestinationID)
		if !stopped || len(remembered.Source) == 0 {
			continue
		}
		group := ledger.GroupOf(name)
		if byGroup[group] == nil {
			byGroup[group] = &GroupReport{Group: group}
			// A cut has all the outputs of its own groups, whatever they have waited for.
			byGroup[group].notWaitedFor(named(lists.Filter(lacking, func(t TopicReport) bool { return !t.aftermath.Whole || !inSet(group) })))
		}
		if !topic.aftermath.Whole || !inSet(group) {
			byGroup[group].notWaitedFor(topic.uncovered)
		}
		byGroup[group].add(topic, remembered, have[group])
	}
	return lists.Map(slices.Sorted(maps.Keys(byGroup)), func(group string) GroupReport { return *byGroup[group] })
}

func (g *GroupReport) notWaitedFor(topics string) {
	if g.Ahead == "" && topics != "" {
		g.Ahead = fmt.Sprintf("its commits have not waited for the copy of %s, which was paused, FAILED, in its first copy or stopped earlier, or has lost its tail", topics)
	}
}

func (g *GroupReport) add(topic TopicReport, memory ledger.GroupMemory, have groups.Positions) {
	if !memory.Backed && g.Ahead == "" {
		g.Ahead = "a commit was applied before its outputs were known to be copied, as a first one is, and one that has waited for groups.hold.max.ms"
	}
	for _, p := range topic.Partitions {
		if followed, follows := memory.Source[p.Partition]; follows && !memory.AtCut {
			g.AgainAtLeast += max(0, min(memory.Latest[p.Partition], p.Position)-followed)
			tp := lifecycle.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
			g.AgainAtMost += max(0, p.Position-followed) + shortfall(memory.Known[p.Partition], tp, have)
		}
	}
}

// shortfall gives how far the destination may be behind the last commit that the mirror has noted, which is the last of known.
// The mirror notes a commit before it sends it, and a disaster can come between the two.
func shortfall(known []int64, tp lifecycle.TopicPartition, have groups.Positions) int64 {
	if len(known) == 0 {
		return 0
	}
	stands := have.Commits[tp].Offset
	if have.Err != nil {
		stands = slices.Min(known)
	}
	return max(0, known[len(known)-1]-max(0, stands))
}
