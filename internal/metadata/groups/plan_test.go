package groups

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestACommitIsNotTranslatedAcrossARecoveryThatCameAfterIt(t *testing.T) {
	tp := lifecycle.TopicPartition{Topic: "t"}
	state := func(record ledger.Partition) ledger.Snapshot {
		record.ProducerIDs = []int64{1}
		return ledger.Snapshot{Partitions: map[string]ledger.Row[ledger.Partition]{ledger.PartitionName(tp): {Version: 1, Value: record}}}
	}
	appended := state(ledger.Partition{Segments: offsetmap.Map{{Source: 91, Destination: 94}}, Stranded: []lifecycle.Range{{From: 91, To: 94}}})
	follow := func(beforeCommits ledger.Snapshot) *Plan {
		plan := (&View{Snapshot: appended, BeforeCommits: beforeCommits, Ends: cluster.Offsets{tp: {Offset: 100}}}).Plan("g")
		plan.follow(tp, Commit{Offset: 94}, Positions{})
		return plan
	}

	if plan := follow(state(ledger.Partition{})); len(plan.Commits) > 0 || plan.fault == nil {
		t.Errorf("a commit from before the recovery gives %v, and the fault %v", plan.Commits, plan.fault)
	}
	if plan := follow(appended); plan.Commits[tp].Offset != 97 || plan.fault != nil {
		t.Errorf("a commit from after it gives %v, and the fault %v", plan.Commits, plan.fault)
	}
}

func TestNoGroupIsPulledBackToADeposedLeadersEnd(t *testing.T) {
	tp := lifecycle.TopicPartition{Topic: "t"}
	record := ledger.Partition{ProducerIDs: []int64{1}, DestinationEpoch: 13}
	snapshot := ledger.Snapshot{Partitions: map[string]ledger.Row[ledger.Partition]{ledger.PartitionName(tp): {Version: 1, Value: record}}}
	follow := func(leaderEpoch int32) *Plan {
		metadata := cluster.Metadata{Topics: map[string]cluster.Topic{tp.Topic: {Logs: []cluster.Log{{TopicPartition: tp, Epoch: leaderEpoch}}}}}
		plan := (&View{Snapshot: snapshot, Metadata: metadata, Ends: cluster.Offsets{tp: {Offset: 47}}}).Plan("g")
		plan.follow(tp, Commit{Offset: 528}, Positions{})
		return plan
	}

	if plan := follow(12); len(plan.Commits) > 0 || plan.fault == nil {
		t.Errorf("an earlier leader's end gives %v, and the fault %v", plan.Commits, plan.fault)
	}
	if plan := follow(13); plan.Commits[tp].Offset != 47 || plan.fault != nil {
		t.Errorf("the present leader's end gives %v, and the fault %v", plan.Commits, plan.fault)
	}
}

var (
	first, second = lifecycle.TopicPartition{Topic: "t"}, lifecycle.TopicPartition{Topic: "t", Partition: 1}
	copyID        = cluster.TopicID{1}
)

func at(tp lifecycle.TopicPartition, offset int64) Positions {
	return Positions{Commits: map[lifecycle.TopicPartition]Commit{tp: {Offset: offset}}}
}

// viewOf has the group "g" at offset 50 on the source, in a topic whose two partitions are copied up to 100.
func viewOf() *View {
	record := ledger.Row[ledger.Partition]{Version: 1, Value: ledger.Partition{DestinationID: copyID, ProducerIDs: []int64{1}}}
	snapshot := ledger.Snapshot{
		Topics: map[string]ledger.Row[ledger.Topic]{
			"t": {Version: 1, Value: ledger.Topic{State: lifecycle.Mirroring, Ready: true, Partitions: 2, DestinationID: copyID}},
		},
		Partitions: map[string]ledger.Row[ledger.Partition]{ledger.PartitionName(first): record, ledger.PartitionName(second): record},
	}
	return &View{
		Source:      Listing{Groups: map[string]Group{"g": {}}, Positions: map[string]Positions{"g": at(first, 50)}},
		Destination: Listing{Groups: map[string]Group{}, Positions: map[string]Positions{}},
		Snapshot:    snapshot, BeforeCommits: snapshot, Ends: cluster.Offsets{first: {Offset: 100}, second: {Offset: 100}},
		Memory: map[string]ledger.Row[ledger.GroupMemory]{}, Watched: map[string]cluster.TopicID{},
	}
}

func TestPlan(t *testing.T) {
	const none = -1
	has := func(v *View, offset int64, id cluster.TopicID, known ...int64) {
		v.Destination.Positions["g"] = at(first, offset)
		v.Memory[ledger.GroupName("g", "t")] = ledger.Row[ledger.GroupMemory]{
			Version: 1, Value: ledger.GroupMemory{DestinationID: id, Known: map[int32][]int64{0: known}},
		}
	}
	for name, c := range map[string]struct {
		change func(*View)
		commit int64
		reason string
		fails  bool
	}{
		"a new group":            {change: func(*View) {}, commit: 50},
		"ahead of the copy":      {change: func(v *View) { v.Source.Positions["g"] = at(first, 900) }, commit: 100},
		"in step":                {change: func(v *View) { has(v, 50, copyID, 50) }, commit: none},
		"behind":                 {change: func(v *View) { has(v, 20, copyID, 20) }, commit: 50},
		"rewound on the source":  {change: func(v *View) { has(v, 80, copyID, 80) }, commit: 50},
		"a consumer's progress":  {change: func(v *View) { has(v, 21, copyID, 20) }, commit: none, reason: "progress of its own"},
		"an earlier topic's row": {change: func(v *View) { has(v, 21, cluster.TopicID{9}, 20) }, commit: 50},
		"from before any look":   {change: func(v *View) { v.Destination.Positions["g"] = at(first, 70) }, commit: 50},
		"new since the last look, in another partition": {
			change: func(v *View) { v.Destination.Positions["g"], v.Watched["t"] = at(second, 70), copyID }, commit: none, reason: "progress of its own",
		},
		"own progress is saved":   {change: func(v *View) { v.Restoring = map[string]bool{"g": true} }, commit: none, reason: "progress of its own"},
		"with members":            {change: func(v *View) { v.Destination.Groups["g"] = Group{Active: true} }, commit: none, reason: "has members"},
		"of the other kind":       {change: func(v *View) { v.Destination.Groups["g"] = Group{Share: true} }, commit: none, reason: "share group"},
		"in filler":               {change: func(v *View) { v.Filling = map[string]bool{"t": true} }, commit: none, reason: "not readable"},
		"the topic is not intact": {change: func(v *View) { v.Ends = nil }, commit: none},
		"a failed partition": {change: func(v *View) {
			failed := ledger.Partition{DestinationID: copyID, Failure: &lifecycle.Failure{}}
			v.Snapshot.Partitions[ledger.PartitionName(first)] = ledger.Row[ledger.Partition]{Version: 1, Value: failed}
		}, commit: none, reason: "FAILED"},
		"no end": {
			change: func(v *View) { v.Ends[first] = cluster.Offset{Err: kerr.LeaderNotAvailable} }, commit: none, reason: "cannot be read", fails: true,
		},
		"not authorized": {
			change: func(v *View) { v.Source.Positions["g"] = Positions{Err: kerr.GroupAuthorizationFailed} }, commit: none, reason: "may not describe",
		},
		"no coordinator": {
			change: func(v *View) { v.Destination.Positions["g"] = Positions{Err: kerr.CoordinatorNotAvailable} }, commit: none, fails: true,
			reason: "not synced",
		},
		"no coordinator for a group of the destination's": {change: func(v *View) {
			v.Source, v.Destination.Positions["g"] = Listing{}, Positions{Err: kerr.CoordinatorNotAvailable}
		}, commit: none},
	} {
		view := viewOf()
		c.change(view)
		view.Backed, _ = Commits{}.Next(view.Source.Positions, []string{"t"})
		plan := view.Plan("g")
		commit, has := plan.Commits[first]
		if !has {
			commit.Offset = none
		}
		reason, err := plan.Outcome()
		if commit.Offset != c.commit || (err != nil) != c.fails || (reason == "") != (c.reason == "") || !strings.Contains(reason, c.reason) {
			t.Errorf("%s: commits %v, with the reason %q and the error %v", name, plan.Commits, reason, err)
		}
	}
}

func TestATopicIsWatchedOnlyOnceAllItsCommitsWereSeen(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*View)
		want   bool
	}{
		"all were seen":         {func(*View) {}, true},
		"there are none":        {func(v *View) { v.Source, v.Ends = Listing{}, nil }, true},
		"it is not intact":      {func(v *View) { v.Ends = nil }, false},
		"a group was not read":  {func(v *View) { v.Destination.Positions["h"] = Positions{Err: kerr.CoordinatorNotAvailable} }, false},
		"a group is not for us": {func(v *View) { v.Destination.Positions["h"] = Positions{Err: kerr.GroupAuthorizationFailed} }, true},
	} {
		view := viewOf()
		c.change(view)
		if view.Watch([]string{"t"}); (view.Watched["t"] == copyID) != c.want {
			t.Errorf("%s: watched %v", name, view.Watched)
		}
	}
}

// The restored commit can land after the sync's. If the sync forgot it, it would take it for a consumer's, and never follow the source again.
func TestACommitThatRacesARestoredOneForgetsNeither(t *testing.T) {
	for _, shown := range []Positions{{}, at(first, 50)} {
		view := viewOf()
		memory := ledger.GroupMemory{DestinationID: copyID, Known: map[int32][]int64{0: {50, 80}}, Source: map[int32]int64{0: 80}}
		view.Restoring, view.Destination.Positions["g"] = map[string]bool{"g": false}, shown
		view.Memory[ledger.GroupName("g", "t")] = ledger.Row[ledger.GroupMemory]{Version: 1, Value: memory}
		view.Backed, _ = Commits{}.Next(view.Source.Positions, []string{"t"})
		plan, memory := view.Plan("g"), memory.Clone()
		for _, edit := range plan.edits["t"] {
			edit(&memory)
		}
		if known := memory.Known[0]; !plan.racing || Moved(Commit{Offset: 50}, known) || Moved(Commit{Offset: 80}, known) {
			t.Errorf("with %v on the destination the mirror knows %v, and may forget more: %t", shown.Commits, known, !plan.racing)
		}
	}
}
