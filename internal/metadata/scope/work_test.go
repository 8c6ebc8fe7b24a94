package scope

import (
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

var oldID, presentID = cluster.TopicID{1}, cluster.TopicID{2}

func topic(name string, partitions int) cluster.Topic {
	t := cluster.Topic{Names: cluster.Alike(name), ID: presentID}
	for i := range partitions {
		t.Logs = append(t.Logs, cluster.Log{TopicPartition: lifecycle.TopicPartition{Topic: t.Names.Key(), Partition: int32(i)}})
	}
	return t
}

func listing(topics ...cluster.Topic) cluster.Listing {
	listed := cluster.Listing{Topics: make(map[cluster.SourceTopic]cluster.Topic)}
	for _, t := range topics {
		listed.Topics[t.Names.Source] = t
	}
	return listed
}

func testRules(t *testing.T) Rules {
	selected, err := cluster.NewTopicFilter([]string{".*"}, []string{"secret.*"})
	translated, translatedErr := cluster.NewTopicFilter([]string{"sparse"}, nil)
	if err != nil || translatedErr != nil {
		t.Fatal(err, translatedErr)
	}
	return Rules{Selected: selected, Translated: translated}
}

func TestWhatARoundDoesWithATopic(t *testing.T) {
	ready := func(change func(*ledger.Topic)) *ledger.Topic {
		record := &ledger.Topic{State: lifecycle.Mirroring, Ready: true, SourceID: presentID, Partitions: 2}
		change(record)
		return record
	}
	same := func(*ledger.Topic) {}
	internal, undescribed := topic("t", 2), topic("t", 0)
	internal.Internal, undescribed.Err = true, kerr.LeaderNotAvailable
	for name, c := range map[string]struct {
		from   cluster.Topic
		record *ledger.Topic
		// unlisted leaves the topic out of the source's listing, and dormant stops the mirror's other topic.
		unlisted, dormant bool
		work, passedOver  string
	}{
		"new":                  {from: topic("t", 2), work: "admit"},
		"new and excluded":     {from: topic("secret", 2)},
		"internal":             {from: internal},
		"the state topic":      {from: topic(coordinator.DefaultTopic, 1)},
		"not described":        {from: undescribed, passedOver: "does not describe it"},
		"new, after a stop":    {from: topic("t", 2), dormant: true},
		"excluded, asked for":  {from: topic("secret", 2), record: &ledger.Topic{State: lifecycle.Mirroring, Requested: true}, work: "admit"},
		"excluded, not ready":  {from: topic("secret", 2), record: &ledger.Topic{State: lifecycle.Mirroring}, work: "forget"},
		"gone before ready":    {from: topic("t", 2), record: &ledger.Topic{State: lifecycle.Mirroring}, unlisted: true, work: "forget"},
		"in step":              {from: topic("t", 2), record: ready(same)},
		"grown":                {from: topic("t", 3), record: ready(same), work: "grow"},
		"newly translated":     {from: topic("sparse", 3), record: ready(same), work: "grow translate"},
		"translated already":   {from: topic("sparse", 2), record: ready(func(r *ledger.Topic) { r.Translated = true })},
		"grown while paused":   {from: topic("t", 3), record: ready(func(r *ledger.Topic) { r.State = lifecycle.Paused })},
		"re-created and grown": {from: topic("t", 3), record: ready(func(r *ledger.Topic) { r.SourceID = oldID })},
		"being rebuilt":        {from: topic("t", 2), record: ready(func(r *ledger.Topic) { r.Rebuild = &ledger.Rebuild{} }), work: "rebuild"},
		"re-created during a rebuild": {
			from: topic("t", 2), record: ready(func(r *ledger.Topic) { r.Rebuild, r.SourceID = &ledger.Rebuild{}, oldID }), work: "abandon",
		},
		"deleted during a rebuild": {
			from: topic("t", 2), record: ready(func(r *ledger.Topic) { r.Rebuild = &ledger.Rebuild{} }), unlisted: true, work: "abandon",
		},
		"removed": {
			from: topic("t", 2), record: &ledger.Topic{State: lifecycle.Stopped, Removed: true, SourceID: presentID}, passedOver: "taken it out",
		},
		"removed and re-created": {
			from: topic("t", 2), record: &ledger.Topic{State: lifecycle.Stopped, Removed: true, SourceID: oldID}, passedOver: "copy of the old one",
		},
		"stopped and re-created": {from: topic("t", 2), record: &ledger.Topic{State: lifecycle.Stopped, SourceID: oldID}, passedOver: "STOPPED"},
	} {
		records := map[string]ledger.Topic{"other": *ready(same)}
		if c.dormant {
			records["other"] = ledger.Topic{State: lifecycle.Stopped}
		}
		if c.record != nil {
			records[c.from.Names.Key()] = *c.record
		}
		listed, state := listing(c.from), stateOf(records)
		if c.unlisted {
			listed = listing()
		}
		source := testRules(t).Name(listed, state, Upstream{})
		work := testRules(t).Work(source, state)
		got := strings.Repeat("admit ", len(work.Admit)) + strings.Repeat("grow ", len(work.Grow)) + strings.Repeat("rebuild ", len(work.Rebuild)) +
			strings.Repeat("translate ", len(work.Translate)) + strings.Repeat("forget ", len(work.Forget)) + strings.Repeat("abandon ", len(work.Abandon))
		if strings.TrimSpace(got) != c.work {
			t.Errorf("%s: the work is %q, want %q", name, got, c.work)
		}
		skipped := testRules(t).PassedOver(source, state)
		if (len(skipped) == 1) != (c.passedOver != "") || len(skipped) == 1 && !strings.Contains(skipped[0].Reason, c.passedOver) {
			t.Errorf("%s: passed over as %v, want %q", name, skipped, c.passedOver)
		}
	}
}

func TestOnlyARequestByNameOverridesAnExclusion(t *testing.T) {
	listed := listing(topic("orders", 1), topic("ready", 1), topic("secret-a", 1), topic("secret-b", 1), topic(coordinator.DefaultTopic, 1))
	state := stateOf(map[string]ledger.Topic{"ready": {State: lifecycle.Mirroring, Ready: true}})
	state.Control.Requests = []string{".*", "secret-a"}
	source := testRules(t).Name(listed, state, Upstream{})
	got, err := testRules(t).Requested(source, state)
	if want := map[string]bool{"orders": false, "secret-a": true}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	state.Control.Requests = []string{"("}
	if _, err := testRules(t).Requested(source, state); err == nil {
		t.Error("a request that is no pattern was taken")
	}
}
