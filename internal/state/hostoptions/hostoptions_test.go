package hostoptions

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// fleet gives a snapshot in which the hosts' records have stood still for the given time.
func fleet(still time.Duration, hosts ...ledger.Host) ledger.Snapshot {
	snapshot, start := ledger.Snapshot{Hosts: make(map[string]ledger.Row[ledger.Host])}, time.Unix(1000, 0)
	for i, host := range hosts {
		host.LeaseMillis = 10_000
		snapshot.Hosts[strconv.Itoa(i)] = ledger.Row[ledger.Host]{Value: host, Version: 1}
	}
	snapshot.Census = snapshot.Census.Observe(snapshot.Hosts, start, start).Observe(snapshot.Hosts, start.Add(still), start.Add(still))
	return snapshot
}

func TestWhoseRulesHold(t *testing.T) {
	leader := func(policy, budget string) ledger.Host {
		return ledger.Host{Slots: uint64(ownership.MetadataSlot), Options: map[string]string{PolicyKey: policy, PaddingKey: budget}}
	}
	follower := ledger.Host{Slots: 1, Options: leader("halt", "4").Options}
	present, own := CopyRules{lifecycle.Halt, 1}, CopyRules{lifecycle.Append, 2}
	for name, test := range map[string]struct {
		snapshot ledger.Snapshot
		want     CopyRules
	}{
		"one leader":             {fleet(0, follower, leader("rebuild", "3")), CopyRules{lifecycle.Rebuild, 3}},
		"no leader":              {fleet(0, follower), present},
		"two claim the slot":     {fleet(0, leader("rebuild", "3"), leader("rebuild", "3")), present},
		"the leader is dead":     {fleet(time.Minute, leader("rebuild", "3")), present},
		"an unknown policy":      {fleet(0, leader("merge", "3")), own},
		"a leader with no rules": {fleet(0, leader("", "")), own},
	} {
		if got := RulesIn(test.snapshot, present, own); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestARecordListsFewAndShortOptions(t *testing.T) {
	long := strings.Repeat("x", 100)
	defaults := map[string]string{PolicyKey: "halt", PaddingKey: "1", "same": "1", "changed": "1"}
	options := maps.Clone(defaults)
	options["changed"], options["long"], options["longer"] = "2", long, long+"y"

	got := Abridge(options, defaults)

	if keys := slices.Sorted(maps.Keys(got)); !slices.Equal(keys, []string{"changed", PolicyKey, "long", "longer", PaddingKey}) {
		t.Errorf("it lists %q", keys)
	}
	if len(got["long"]) > 80 || got["long"] == got["longer"] || got["changed"] != "2" {
		t.Errorf("it has %q", got)
	}
}

func TestDifferences(t *testing.T) {
	type options = map[string]string
	for _, test := range []struct {
		own, holding options
		want         []string
	}{
		{options{"a": "1"}, options{"a": "1"}, nil},
		{nil, options{"a": "1"}, nil},
		{options{"a": "1"}, nil, nil},
		{options{"a": "1"}, options{"a": "2"}, []string{"for a it has 1, and 2 holds"}},
		{options{"b": "1"}, options{"a": "2"}, []string{"for a it has the default, and 2 holds", "for b it has 1, and the default holds"}},
	} {
		if got := Differences(test.own, test.holding); !slices.Equal(got, test.want) {
			t.Errorf("%v against %v: got %q", test.own, test.holding, got)
		}
	}
}

func TestOnlyHostsThatMayBeRunningMustAgree(t *testing.T) {
	masked, plain := ledger.Host{Options: map[string]string{MasksKey: "v1"}}, ledger.Host{}
	if !Agree(fleet(0, masked, masked), MasksKey) {
		t.Error("hosts with the same masks disagree")
	}
	if Agree(fleet(0, masked, plain), MasksKey) {
		t.Error("a host without masks agrees with one that has them")
	}
	if !Agree(fleet(time.Minute, masked, plain), MasksKey) {
		t.Error("dead hosts disagree")
	}
}
