package status

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

var (
	start   = time.Unix(1000, 0)
	orders  = lifecycle.TopicPartition{Topic: "orders"}
	copying = ledger.Topic{State: lifecycle.Mirroring, Ready: true, Partitions: 1}
)

func stateOf(topic ledger.Topic, partition ledger.Partition) ledger.Snapshot {
	partition.ProducerIDs = []int64{1}
	return ledger.Snapshot{
		Topics:     map[string]ledger.Row[ledger.Topic]{orders.Topic: {Value: topic, Version: 1}},
		Partitions: map[string]ledger.Row[ledger.Partition]{ledger.PartitionName(orders): {Value: partition, Version: 1}},
	}
}

func at(state lifecycle.State, position int64) lifecycle.Progress {
	return lifecycle.Progress{
		TopicPartition: orders, State: state, Position: position,
		Source: lifecycle.Reading{Offset: 10, At: start}, Destination: lifecycle.Reading{Offset: position, At: start},
	}
}

func failing(cause lifecycle.Cause) lifecycle.Progress {
	progress := at(lifecycle.Failed, 10)
	progress.Failure = &lifecycle.Failure{Cause: cause}
	return progress
}

func TestAPartitionsState(t *testing.T) {
	live := func(progress lifecycle.Progress) ledger.Reported {
		return ledger.Reported{Progress: progress, Current: true}
	}
	diverged := &lifecycle.Failure{Cause: lifecycle.ErrDiverged}
	sound, healthy := stateOf(copying, ledger.Partition{}), live(at(lifecycle.Mirroring, 7))
	recovering := stateOf(copying, ledger.Partition{Failure: diverged, Divergence: &ledger.Divergence{Policy: lifecycle.Append}})
	unreadable := ledger.Snapshot{Topics: map[string]ledger.Row[ledger.Topic]{orders.Topic: {Version: 1, Err: errors.New("newer")}}}
	for want, test := range map[string]struct {
		state    ledger.Snapshot
		reported ledger.Reported
	}{
		"MIRRORING, lag 3":                                    {sound, healthy},
		"LOG_ALIGNMENT, retrying: no host reports":            {sound, ledger.Reported{Progress: healthy.Progress}},
		"LOG_ALIGNMENT, lag unknown, waiting for the sync of": {stateOf(ledger.Topic{State: lifecycle.Mirroring}, ledger.Partition{}), healthy},
		"PAUSED, lag unknown":                                 {stateOf(ledger.Topic{State: lifecycle.Paused, Ready: true}, ledger.Partition{Failure: diverged}), healthy},
		"FAILED: logs diverged":                               {stateOf(copying, ledger.Partition{Failure: diverged}), healthy},
		"FAILED: topic conflict": {
			stateOf(ledger.Topic{State: lifecycle.Mirroring, Failure: &lifecycle.Failure{Cause: lifecycle.ErrTopicConflict}}, ledger.Partition{}), healthy,
		},
		"FAILED: unreadable state": {unreadable, healthy},
		"ULE_RECOVERY, lag 0":      {recovering, live(failing(lifecycle.ErrDiverged))},
		"FAILED: topic deleted":    {recovering, live(failing(lifecycle.ErrTopicDeleted))},
	} {
		if got := Of(test.state, orders, test.reported).String(); !strings.HasPrefix(got, "orders-0 "+want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWhetherOffsetsAreIdentical(t *testing.T) {
	translated := copying
	translated.Translated = true
	for name, test := range map[string]struct {
		state ledger.Snapshot
		from  int64
	}{
		"never shifted":   {stateOf(copying, ledger.Partition{}), 0},
		"translated":      {stateOf(translated, ledger.Partition{}), -1},
		"shifted":         {stateOf(copying, ledger.Partition{Segments: offsetmap.Map{{Source: 5, Destination: 8}}}), -1},
		"identical again": {stateOf(copying, ledger.Partition{Segments: offsetmap.Map{{Source: 5, Destination: 8}, {Source: 20, Destination: 20}}}), 20},
	} {
		if got := Of(test.state, orders, ledger.Reported{}); got.IdenticalFrom != test.from || got.OffsetsIdentical != (test.from == 0) {
			t.Errorf("%s: identical from %d (%t)", name, got.IdenticalFrom, got.OffsetsIdentical)
		}
	}
}

func TestEveryTopicHasARowWithWhatIsMissing(t *testing.T) {
	state, missing := stateOf(ledger.Topic{State: lifecycle.Mirroring, Partitions: 2, Selection: ledger.Unselected}, ledger.Partition{}), lifecycle.Range{To: 5}
	state.Topics["new"] = ledger.Row[ledger.Topic]{Version: 1}
	state.Topics["removed"] = ledger.Row[ledger.Topic]{Value: ledger.Topic{Removed: true}, Version: 1}
	state.Audits = map[string]ledger.Row[ledger.Audit]{orders.Topic: {Value: ledger.Audit{Missing: map[int32]lifecycle.Range{1: missing}}}}
	var rows []string
	for _, p := range Partitions(state, start) {
		rows = append(rows, fmt.Sprint(p.TopicPartition, " ", p.Missing))
	}
	if got := strings.Join(rows, ", "); got != "new-0 none, orders-0 none, orders-1 0-4" {
		t.Errorf("got %s", got)
	}
	warning := TopicWarning(state, orders.Topic)
	if !strings.HasPrefix(warning, "it no longer matches") || !strings.Contains(warning, ". Also, the destination has dropped") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestWhatIsBehind(t *testing.T) {
	waiting, stale := at(lifecycle.Mirroring, 9), ledger.Outdated(at(lifecycle.Mirroring, 10))
	waiting.WaitingFor = "a quota"
	for name, test := range map[string]struct {
		progress lifecycle.Progress
		want     string
	}{
		"at the target": {at(lifecycle.Mirroring, 10), "<nil>"},
		"paused":        {at(lifecycle.Paused, 0), "<nil>"},
		"short of it":   {waiting, "partition orders-0 is at offset 9 of 10 (a quota)"},
		"aligning":      {at(lifecycle.LogAlignment, 10), "is at offset 10 of 10"},
		"stale":         {stale, "is at offset 10 of 10"},
		"not seen yet":  {lifecycle.Progress{}, "is at offset 0 of 10"},
		"failed":        {failing(lifecycle.ErrDiverged), "logs diverged"},
	} {
		if got := fmt.Sprint(Behind([]Partition{{Progress: test.progress}}, cluster.Offsets{orders: {Offset: 10}})); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAProtectionCountsOnlyWhileTheACLSyncRuns(t *testing.T) {
	enforced := ledger.Row[ledger.Protection]{Value: ledger.Protection{Enforced: true}, Version: 1}
	for name, test := range map[string]struct {
		topic   ledger.Topic
		stored  ledger.Row[ledger.Protection]
		syncing bool
		want    Protection
		reason  string
	}{
		"enforced":     {copying, enforced, true, Enforced, ""},
		"sync off":     {copying, enforced, false, Detected, "ACL sync is off"},
		"not seen yet": {copying, ledger.Row[ledger.Protection]{}, true, Detected, "has not looked"},
		"not enforced": {copying, ledger.Row[ledger.Protection]{Value: ledger.Protection{Reason: "no authorizer"}, Version: 1}, true, Detected, "no authorizer"},
		"stopped":      {ledger.Topic{State: lifecycle.Stopped}, enforced, true, "", "applications may write"},
		"never copied": {ledger.Topic{State: lifecycle.Stopped, Stop: &ledger.TopicStop{NoCopy: true}}, enforced, true, "", "did not have it"},
	} {
		state := stateOf(test.topic, ledger.Partition{})
		state.Protections = map[string]ledger.Row[ledger.Protection]{orders.Topic: test.stored}
		if got, reason := ReadOnly(state, orders.Topic, test.syncing); got != test.want || !strings.Contains(reason, test.reason) {
			t.Errorf("%s: got %q, %q", name, got, reason)
		}
	}
}

func TestHostWarnings(t *testing.T) {
	usual := map[string]string{"topics.include": "[a]"}
	for want, host := range map[string]ledger.Host{
		"":                                   {Options: usual, Waiting: "waits for a round", Acknowledged: 2},
		"host b has not acted on the latest": {Options: usual, Waiting: "waits for a round", Acknowledged: 1},
		"host b has other options than host a, whose own hold while it syncs the metadata: for topics.include": {Options: map[string]string{}},
	} {
		host.Name = "b"
		leader := ledger.Host{Name: "a", Slots: uint64(ownership.MetadataSlot), LeaseMillis: 1000, Options: usual}
		state := ledger.Snapshot{Hosts: map[string]ledger.Row[ledger.Host]{"a": {Value: leader, Version: 1}, "b": {Value: host, Version: 1}}}
		state.Census, state.Control.Barrier = state.Census.Observe(state.Hosts, start, start), 2
		if got := strings.Join(HostWarnings(state, []string{"a", "b"}), "; "); !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestClipCutsBetweenCharacters(t *testing.T) {
	if got := Clip("x" + strings.Repeat("é", 1000)); len(got) > 703 || !utf8.ValidString(got) || !strings.HasSuffix(got, "é…") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAnotherErrorOrOneAfterASuccessIsNew(t *testing.T) {
	syncs, down, slow := NewSyncs(), errors.New("down"), errors.New("slow")
	syncs.SetRunning("schemas")
	for i, round := range []struct {
		err    error
		isNew  bool
		synced int64
	}{{down, true, -1}, {down, false, -1}, {slow, true, -1}, {nil, false, 7}, {slow, true, 7}} {
		now := start.Add(time.Duration(i) * time.Second)
		if isNew, _ := syncs.Note("schemas", Outcome{Barrier: 7, Began: now, Err: round.err}, now); isNew != round.isNew || syncs.Report(now).Synced["schemas"] != round.synced {
			t.Errorf("round %d is new: %t, with the report %+v", i, isNew, syncs.Report(now))
		}
	}
}

func TestWhatWasSkippedIsBoundedAndOutlastsAFailedRound(t *testing.T) {
	syncs, skipped := NewSyncs(), make([]lifecycle.Skipped, maxSkipped+2)
	for i := range skipped {
		skipped[i].Subject = fmt.Sprint(999 - i)
	}
	syncs.SetRunning("schemas")
	syncs.Note("schemas", Outcome{Began: start, Skipped: skipped}, start)
	syncs.Note("schemas", Outcome{Began: start, Err: errors.New("down")}, start.Add(time.Hour))
	report := syncs.Report(start)
	if got := report.Syncs[0]; len(got.Skipped) != maxSkipped || got.MoreSkipped != 2 || got.Skipped[0].Subject != "898" || report.SkippedAt["schemas"] != start {
		t.Errorf("got %+v", report)
	}
}

func TestARoundThatHangsShowsAsAnError(t *testing.T) {
	syncs := NewSyncs()
	ended := syncs.Begin("schemas", start, time.Minute)
	if got := syncs.Report(start.Add(time.Minute)).Syncs; len(got) > 0 {
		t.Errorf("in good time: %+v", got)
	}
	if got := syncs.Report(start.Add(time.Hour)).Syncs; len(got) != 1 || !strings.Contains(got[0].LastError, "has not ended") {
		t.Errorf("overdue: %+v", got)
	}
	if ended(); len(syncs.Report(start.Add(time.Hour)).Syncs) > 0 {
		t.Error("it shows after its end")
	}
}
