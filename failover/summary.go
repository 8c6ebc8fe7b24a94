package failover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Risk is something that keeps a failover from being safe, in words for people.
type Risk struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// Safe reports whether applications find consistent state on the destination, and lack only what the source took after the recovery point.
func (r Report) Safe() bool { return len(r.Topics) > 0 && len(r.Risks) == 0 }

// summarize fills in what a report says of the failover as a whole, from its topics' reports. Failed is the run's error.
func (s *stopping) summarize(ctx context.Context, report *Report, failed error) {
	// Topics that were stopped earlier would hold the recovery point for ever, so they count only if there are no others.
	current := lists.Filter(report.Topics, func(t TopicReport) bool { return !lists.Has(s.stoppedBefore, t.Topic) })
	if len(current) == 0 {
		current = report.Topics
	}
	report.RecoveryPoint = status.RecoveryPoint(s.snapshot, ledger.Earliest(lists.Map(current, TopicReport.moment)), time.Now())
	report.Transactions = transactionsOf(s.snapshot, report.Topics)
	if s.DryRun {
		report.ProposedHeadroom, report.PeakRate = proposeHeadroom(s.snapshot, report.Topics)
	}
	memory, err := s.Book().Groups.List(ctx)
	report.Groups = groupReports(s.snapshot, current, memory, s.positionsOf(ctx, current, memory))
	report.Risks = append(topicRisks(*report, current, s.action), groupRisks(*report, s.groups)...)
	if err = cmp.Or(failed, err); err != nil {
		report.Risks = slices.Insert(report.Risks, 0, Risk{"not every step has succeeded: " + status.Clip(err.Error()), "mend that, and run this again"})
	}
	live := slices.ContainsFunc(report.Topics, func(t TopicReport) bool { return t.State == lifecycle.Mirroring })
	if s.DryRun && live && len(s.snapshot.LiveHosts(time.Now())) == 0 {
		report.Risks = append(report.Risks, Risk{"no host runs the mirror, so the copy falls ever further behind", "if the source is up, start a host with --run. If it is lost, --stop needs none"})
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

func named(topics []TopicReport) string {
	return lists.Some(lists.Map(topics, func(t TopicReport) string { return t.Topic }))
}

// topicRisks lists what in the records keeps a failover from being safe, the worst first.
func topicRisks(report Report, current []TopicReport, action lifecycle.Action) (risks []Risk) {
	about := func(is func(TopicReport) bool, problem, remedy string) {
		if topics := lists.Filter(report.Topics, is); len(topics) > 0 {
			risks = append(risks, Risk{fmt.Sprintf(problem, named(topics)), remedy})
		}
	}
	anyPartition := func(is func(PartitionReport) bool) func(TopicReport) bool {
		return func(t TopicReport) bool { return slices.ContainsFunc(t.Partitions, is) }
	}
	about(func(t TopicReport) bool { return t.Incomplete != "" },
		"the copy of %s is incomplete", "find the cause with --describe, and mend it while the source is up. Else restore those topics from elsewhere")
	unmeasured := lists.Filter(current, func(t TopicReport) bool { return t.Incomplete == "" && t.RecoveryPoint.IsZero() })
	if len(unmeasured) > 0 && action == lifecycle.Stop {
		risks = append(risks, Risk{
			fmt.Sprintf("there is no recovery point for %s, so any amount may be missing", named(unmeasured)), "let a host catch up while the source is up",
		})
	}
	about(func(t TopicReport) bool { return len(t.aftermath.Dropped) > 0 },
		"the source dropped records of %s before they were copied", "tell those topics' owners, and raise the source's retention")
	about(anyPartition(func(p PartitionReport) bool { return p.Unfenced }),
		"a write of a silent host could still land in %s", "make sure that the host is dead")
	if set := report.Transactions; len(set.Topics) > 0 && !set.Whole {
		risks = append(risks, Risk{"the atomic set's transactions are not whole: " + set.Reason, "have the owners of its applications check their results before anyone trusts them"})
	}
	about(func(t TopicReport) bool { return t.Torn != "" && !lists.Has(report.Transactions.Topics, t.Topic) },
		"transactions may be torn in %s", "have the owners of exactly-once applications check their results after a failover. To prevent this, put their topics in transactions.atomic.topics")
	return risks
}

// groupRisks is topicRisks for the groups. Sync is the last status of their sync.
func groupRisks(report Report, sync lifecycle.SyncStatus) (risks []Risk) {
	const check = "check those groups' offsets on the destination with kafka-consumer-groups.sh, and set them before you start the consumers"
	var ahead []string
	reported := make(map[string]bool)
	for _, g := range report.Groups {
		if reported[g.Group] = true; g.Ahead != "" {
			ahead = append(ahead, g.Group)
		}
	}
	if len(ahead) > 0 {
		risks = append(risks, Risk{
			fmt.Sprintf("a group may skip inputs whose outputs are missing: %s", lists.Some(ahead)),
			"if that group writes to mirrored topics, reset it to the recovery point before you start it: --translate --to-datetime gives the offsets",
		})
	}
	var unsynced []string
	for _, skipped := range sync.Skipped {
		if group := strings.TrimPrefix(skipped.Subject, "group "); !reported[group] || !groups.AboutOutputs(skipped.Reason) {
			unsynced = append(unsynced, group)
		}
	}
	// A dead source fails the sync too, but then the recovery point stands still with it.
	failing := sync.LastErrorAt.After(sync.LastSuccess)
	switch {
	case sync.Kind == "":
		risks = append(risks, Risk{"the groups' positions are old or missing, since no host was syncing them", check})
	case len(unsynced) > 0:
		risks = append(risks, Risk{"positions are not in step for " + lists.Some(unsynced), check})
	case sync.MoreSkipped > 0:
		risks = append(risks, Risk{fmt.Sprintf("positions are not in step for %d groups", len(sync.Skipped)+sync.MoreSkipped), check})
	case failing && (sync.LastSuccess.IsZero() || report.RecoveryPoint.At.Sub(sync.LastSuccess) > 30*time.Second):
		risks = append(risks, Risk{"the groups' positions are old or missing, since their sync failed while records were copied: " + sync.LastError, check})
	}
	return risks
}
