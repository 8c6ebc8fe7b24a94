package failover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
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

	// waiting says that the source had later commits, which were waiting for their outputs.
	waiting bool
}

// Risk is something that keeps a failover from being safe, in words for people.
type Risk struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// Safe reports whether applications find consistent state on the destination, and lack only what the source took after the recovery point.
func (r Report) Safe() bool { return len(r.Topics) > 0 && len(r.Risks) == 0 }

// summarize fills in what a report says of the failover as a whole, from its topics' reports. Failed is the run's error.
func (s *stopping) summarize(ctx context.Context, report *Report, failed error) {
	report.RecoveryPoint = status.RecoveryPoint(s.snapshot, ledger.Earliest(lists.Map(report.Topics, TopicReport.moment)), time.Now())
	report.Transactions = transactionsOf(s.snapshot, report.Topics)
	if s.DryRun {
		report.ProposedHeadroom, report.PeakRate = proposeHeadroom(s.snapshot, report.Topics)
	}
	memory, err := s.Book().Groups.List(ctx)
	report.Groups = groupReports(s.snapshot, report.Topics, memory)
	report.Risks = risksOf(*report, s.action)
	if err = cmp.Or(failed, err); err != nil {
		report.Risks = slices.Insert(report.Risks, 0, Risk{"not every step has succeeded: " + status.Clip(err.Error()), "mend that, and run this again"})
	}
	live := slices.ContainsFunc(report.Topics, func(t TopicReport) bool { return t.State == lifecycle.Mirroring })
	if s.DryRun && live && len(s.snapshot.LiveHosts(time.Now())) == 0 {
		report.Risks = append(report.Risks, Risk{"no host runs the mirror, so the copy falls ever further behind", "start a host, if the source is alive"})
	}
}

func (t TopicReport) moment() ledger.Moment { return t.aftermath.RecoveryPoint }

func transactionsOf(snapshot ledger.Snapshot, topics []TopicReport) (set lifecycle.Transactions) {
	for _, t := range topics {
		if !snapshot.Topics[t.Topic].Value.Atomic {
			continue
		}
		if set.Topics = append(set.Topics, t.Topic); !t.aftermath.Whole && set.Reason == "" {
			set.Reason = cmp.Or(t.Torn, "the stop of topic "+t.Topic+" has not got that far")
		}
	}
	set.Whole = len(set.Topics) > 0 && set.Reason == ""
	return set
}

// groupReports tells of the groups that the mirror has committed for in the topics.
func groupReports(snapshot ledger.Snapshot, topics []TopicReport, memory map[string]ledger.Row[ledger.GroupMemory]) []GroupReport {
	byName, byGroup := make(map[string]TopicReport, len(topics)), make(map[string]*GroupReport)
	for _, t := range topics {
		byName[t.Topic] = t
	}
	inSet := func(group string) bool {
		return slices.ContainsFunc(snapshot.Cut.Value.Commits, func(commit ledger.CutCommit) bool { return commit.Group == group })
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
			behind := lists.Filter(lacking, func(t TopicReport) bool { return !t.aftermath.Whole || !inSet(group) })
			if len(behind) > 0 {
				byGroup[group].Ahead = fmt.Sprintf("its commits have not waited for the copy of %s, which was paused, FAILED, in its first copy, or has lost its tail", named(behind))
			}
		}
		byGroup[group].add(topic, remembered)
	}
	return lists.Map(slices.Sorted(maps.Keys(byGroup)), func(group string) GroupReport { return *byGroup[group] })
}

func (g *GroupReport) add(topic TopicReport, memory ledger.GroupMemory) {
	if g.waiting = g.waiting || len(memory.Latest) > 0; !memory.Backed && g.Ahead == "" {
		g.Ahead = "a commit was applied before its outputs were known to be copied, as a first one is, and one that has waited for groups.hold.max.ms"
	}
	for _, p := range topic.Partitions {
		if followed, follows := memory.Source[p.Partition]; follows && !memory.AtCut {
			g.AgainAtLeast += max(0, min(memory.Latest[p.Partition], p.Position)-followed)
			g.AgainAtMost += max(0, p.Position-followed)
		}
	}
}

func named(topics []TopicReport) string {
	return lists.Some(lists.Map(topics, func(t TopicReport) string { return t.Topic }))
}

// risksOf lists what keeps a failover from being safe, the worst first.
func risksOf(report Report, action lifecycle.Action) (risks []Risk) {
	about := func(is func(TopicReport) bool, problem, remedy string) {
		if topics := lists.Filter(report.Topics, is); len(topics) > 0 {
			risks = append(risks, Risk{fmt.Sprintf(problem, named(topics)), remedy})
		}
	}
	anyPartition := func(is func(PartitionReport) bool) func(TopicReport) bool {
		return func(t TopicReport) bool { return slices.ContainsFunc(t.Partitions, is) }
	}
	about(func(t TopicReport) bool { return t.Incomplete != "" },
		"the copy of %s is incomplete", "mend the copy while the source is alive, or restore those topics from elsewhere")
	about(func(t TopicReport) bool {
		return t.Incomplete == "" && t.RecoveryPoint.IsZero() && action == lifecycle.Stop
	},
		"there is no recovery point for %s, so any amount may be missing", "let the copy catch up while the source is alive")
	about(func(t TopicReport) bool { return len(t.aftermath.Dropped) > 0 },
		"the source dropped records of %s before they were copied", "tell those topics' owners, and raise the source's retention")
	about(anyPartition(func(p PartitionReport) bool { return p.Unfenced }),
		"a write of a silent host could still land in %s", "make sure that the host is dead")
	if set := report.Transactions; len(set.Topics) > 0 && !set.Whole {
		risks = append(risks, Risk{"the atomic set's transactions are not whole: " + set.Reason, "reconcile its applications before you trust their results"})
	}
	about(func(t TopicReport) bool { return t.Torn != "" && !lists.Has(report.Transactions.Topics, t.Topic) },
		"transactions may be torn in %s", "reconcile exactly-once applications, and put their topics in transactions.atomic.topics")

	var ahead []string
	explained := make(map[string]bool)
	for _, g := range report.Groups {
		if explained["group "+g.Group] = g.Ahead != "" || g.waiting; g.Ahead != "" {
			ahead = append(ahead, g.Group)
		}
	}
	if len(ahead) > 0 {
		risks = append(risks, Risk{
			fmt.Sprintf("a group may skip inputs whose outputs are missing: %s", lists.Some(ahead)),
			"if it writes to mirrored topics, reset it to the recovery point before you start it",
		})
	}
	unsynced := lists.Filter(report.UnsyncedGroups, func(skipped lifecycle.Skipped) bool { return !explained[skipped.Subject] })
	if len(unsynced) > 0 {
		subjects := lists.Map(unsynced, func(skipped lifecycle.Skipped) string { return strings.TrimPrefix(skipped.Subject, "group ") })
		risks = append(risks, Risk{"positions are not in step for " + lists.Some(subjects), "check them before you start those consumers"})
	}
	return risks
}
