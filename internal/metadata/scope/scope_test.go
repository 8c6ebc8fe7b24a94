package scope

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

var (
	copying = ledger.Topic{State: lifecycle.Mirroring, Ready: true, Partitions: 1}
	paused  = ledger.Topic{State: lifecycle.Paused, Ready: true}
	stopped = ledger.Topic{State: lifecycle.Stopped, Ready: true}
	removed = ledger.Topic{State: lifecycle.Stopped, Removed: true}
)

type topics = map[string]ledger.Topic

func stateOf(records topics) ledger.Snapshot {
	state := ledger.Snapshot{Topics: make(map[string]ledger.Row[ledger.Topic])}
	for key, topic := range records {
		state.Topics[key] = ledger.Row[ledger.Topic]{Value: topic, Version: 1}
	}
	return state
}

func sourceWith(names ...string) cluster.Listing {
	return listing(lists.Map(names, func(name string) cluster.Topic {
		listed := topic(name, 1)
		listed.Internal = name == "internal"
		return listed
	})...)
}

func filter(t *testing.T, include string, exclude ...string) cluster.TopicFilter {
	t.Helper()
	patterns, err := cluster.NewTopicFilter([]string{include}, exclude)
	if err != nil {
		t.Fatal(err)
	}
	return patterns
}

func TestWhichLogsAMirrorMustCatchUpWith(t *testing.T) {
	for name, test := range map[string]struct {
		state  topics
		source []string
		want   string
	}{
		"a topic that no host has seen":  {topics{"b": copying}, []string{"a", "b"}, "[a-0 b-0]"},
		"a member that is not selected":  {topics{"private": copying}, []string{"private"}, "[private-0]"},
		"topics that are never mirrored": {nil, []string{"a", "private", "internal", ledger.StrandedTopic}, "[a-0]"},
		"paused and removed topics":      {topics{"a": copying, "b": paused, "c": removed}, []string{"a", "b", "c"}, "[a-0]"},
		"a new topic after a failover":   {topics{"a": stopped}, []string{"a", "b"}, "[]"},
		"no topic at all":                {nil, []string{"private"}, "the source shows no topic"},
		"a member that the source lacks": {topics{"a": copying}, nil, "the source does not show topic a"},
	} {
		state := stateOf(test.state)
		logs, err := Awaited(state, Rules{Selected: filter(t, ".*", "private")}.Name(sourceWith(test.source...), state, Upstream{}))
		var partitions []string
		for _, log := range logs {
			partitions = append(partitions, log.String())
		}
		got := fmt.Sprint(partitions)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestPatternsMatchTheSourcesName(t *testing.T) {
	names := cluster.Names{Source: "orders", Destination: "east.orders"}
	for include, selected := range map[string]bool{"orders": true, "east.orders": false} {
		selector := Selector{Patterns: filter(t, include)}
		_, changed := selector.Reselect(names, copying)
		source := Rules{Selected: selector.Patterns, Naming: Naming{Prefix: "east."}}.Name(sourceWith("orders"), ledger.Snapshot{}, Upstream{})
		if got := Expected(ledger.Snapshot{}, source); (len(got) == 1) != selected || changed == selected {
			t.Errorf("%s expects %v, and changes the record: %t", include, got, changed)
		}
	}
}

func TestARecordIsOutdatedUntilItsSelectionIsStored(t *testing.T) {
	state := stateOf(topics{"a": copying, "a-private": copying, "b": copying})
	selector := Selector{Patterns: filter(t, "a.*", ".*private")}
	for range 2 {
		if outdated, excluded := selector.Outdated(state); len(outdated) != 2 || len(excluded) != 1 || !excluded["a-private"] {
			t.Fatalf("%v are outdated, and %v excluded", outdated, excluded)
		}
	}
	for key, note := range map[string]string{"a": "", "a-private": "paused until the exclusion goes", "b": "no longer matches topics.include"} {
		after, _ := selector.Reselect(state.Names(key)[0], copying)
		state.Topics[key] = ledger.Row[ledger.Topic]{Value: after, Version: 2}
		if got := Note(after); !strings.Contains(got, note) || (got == "") != (note == "") {
			t.Errorf("the note on %s is %q", key, got)
		}
	}
	if outdated, excluded := selector.Outdated(state); len(outdated) > 0 || len(excluded) > 0 {
		t.Errorf("once stored, %v are outdated, and %v excluded", outdated, excluded)
	}
}

func TestWhichSyncsMayRun(t *testing.T) {
	for name, test := range map[string]struct {
		state          topics
		requests       []string
		topics, others bool
	}{
		"a new mirror":         {nil, nil, true, true},
		"one topic is stopped": {topics{"a": stopped, "b": paused}, nil, true, true},
		"after a failover":     {topics{"a": stopped}, nil, false, false},
		"a start after it":     {topics{"a": stopped}, []string{"b"}, true, false},
	} {
		state := stateOf(test.state)
		state.Control.Requests = test.requests
		if got := OfSyncs(state); got.Allows(lifecycle.SyncTopics) != test.topics || got.Allows("schemas") != test.others {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhatWakesTheSyncs(t *testing.T) {
	scopeWith := func(needs ledger.Needs, partition ledger.Partition) Syncs {
		topic := copying
		topic.Settings.Needs, partition.ProducerIDs = needs, []int64{1}
		state := stateOf(topics{"a": topic, "b": paused})
		state.Partitions = map[string]ledger.Row[ledger.Partition]{
			ledger.PartitionName(lifecycle.TopicPartition{Topic: "a"}): {Value: partition, Version: 1},
		}
		return OfSyncs(state)
	}
	need := ledger.Needs{BatchBytes: 5}
	before := scopeWith(need, ledger.Partition{})
	if !reflect.DeepEqual(before.Topics, []string{"a"}) {
		t.Errorf("the syncs see %q", before.Topics)
	}
	for name, test := range map[string]struct {
		after Syncs
		wakes bool
	}{
		"a greater need":      {scopeWith(ledger.Needs{BatchBytes: 6}, ledger.Partition{}), true},
		"the sync's refusal":  {scopeWith(ledger.Needs{BatchBytes: 5, BatchBytesUnmet: "refused"}, ledger.Partition{}), false},
		"filler":              {scopeWith(need, ledger.Partition{FillTo: 9}), true},
		"a rebuild":           {scopeWith(need, ledger.Partition{Divergence: &ledger.Divergence{Policy: lifecycle.Rebuild}}), true},
		"the copy's progress": {scopeWith(need, ledger.Partition{PaddedHoles: 9}), false},
	} {
		if reflect.DeepEqual(before, test.after) == test.wakes {
			t.Errorf("%s: %+v becomes %+v", name, before, test.after)
		}
	}
}

func TestAWantedTopicThatGetsNoRecordIsNamedWithItsReason(t *testing.T) {
	state, rules := stateOf(topics{"recorded": copying}), Rules{Selected: filter(t, "a", "private")}
	source := rules.Name(sourceWith("a", "private", "internal"), state, Upstream{})
	for wanted, reason := range map[string]string{"a": "", "recorded": "", "absent": "has no topic", "internal": "for itself", "private": "topics.exclude"} {
		skipped := rules.Unmet([]string{wanted, wanted}, source, state)
		if reason == "" && len(skipped) > 0 || reason != "" && (len(skipped) != 1 || !strings.Contains(skipped[0].Reason, reason)) {
			t.Errorf("%s: got %v, want %q", wanted, skipped, reason)
		}
	}
}
