package metasync

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestTheMirrorsExclusionsAreAddedToASynchronizersOwn(t *testing.T) {
	rules, err := TopicRules{Include: []string{".*"}, Exclude: []string{"own"}}.compile()
	if err == nil {
		rules, err = rules.within(Exclusions{Topics: []string{"secret"}, Configs: []string{"flush.ms"}})
	}
	selected := rules.selection.Selected
	if err != nil || !selected.Match("orders") || selected.Match("own") || selected.Match("secret") || !rules.configs.Exclude.Match("flush.ms") {
		t.Errorf("got %+v, %v", rules, err)
	}
	if _, err := rules.within(Exclusions{Topics: []string{"("}}); err == nil {
		t.Error("an exclusion that is no pattern was taken")
	}
}

func TestWhereALogIsCut(t *testing.T) {
	extent := lifecycle.Range{From: 10, To: 100}
	for name, c := range map[string]struct {
		record      ledger.Partition
		paused      bool
		start, want int64
	}{
		"at the source's start":    {start: 40, want: 40},
		"not beyond the copy":      {start: 400, want: 100},
		"translated":               {record: ledger.Partition{Segments: offsetmap.Map{{Source: 1000}}}, start: 1040, want: 40},
		"below stranded records":   {record: ledger.Partition{Stranded: []lifecycle.Range{{From: 20, To: 25}}}, start: 40, want: 20},
		"stranded ones are gone":   {record: ledger.Partition{Stranded: []lifecycle.Range{{From: 5, To: 10}}}, start: 40, want: 40},
		"not what was left out":    {record: ledger.Partition{CopyBegan: ledger.Point{Source: 40, Destination: 40}}, start: 40, want: 10},
		"until more is deleted":    {record: ledger.Partition{CopyBegan: ledger.Point{Source: 40, Destination: 40}}, start: 41, want: 41},
		"not a failed partition":   {record: ledger.Partition{Failure: &lifecycle.Failure{}}, start: 40, want: 10},
		"not before its alignment": {record: ledger.Partition{Join: &ledger.Join{}}, start: 40, want: 10},
		"not a paused topic":       {paused: true, start: 40, want: 10},
	} {
		topic := ledger.Topic{State: lifecycle.Mirroring, Ready: true}
		if c.record.ProducerIDs = []int64{1}; c.paused {
			topic.State = lifecycle.Paused
		}
		if got := cutFor(topic, ledger.Row[ledger.Partition]{Version: 1, Value: c.record}, c.start, extent); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAStartThatKeepsMovingStillWaitsOutItsDelay(t *testing.T) {
	began := time.Unix(1000, 0)
	seen := sighting{}.observe(40, began)
	if got := seen.observe(90, began.Add(time.Minute)); got != (sighting{40, began}) {
		t.Errorf("after a rise: %v", got)
	}
	if got := seen.observe(30, began.Add(time.Minute)); got != (sighting{30, began}) {
		t.Errorf("after a fall: %v", got)
	}
}

func TestAnObjectionToACreationIsAFailureOrAWait(t *testing.T) {
	for objection, want := range map[error]error{
		nil:                          nil,
		kerr.PolicyViolation:         lifecycle.ErrRefused,
		kerr.ThrottlingQuotaExceeded: errQuota,
		kerr.TopicAlreadyExists:      errNotShown,
		kerr.NotController:           kerr.NotController,
	} {
		if got := explain(cluster.Topic{Names: cluster.Alike("t")}, objection); !errors.Is(got, want) {
			t.Errorf("%v: got %v, want %v", objection, got, want)
		}
	}
}

func TestMetadataOfAnotherClusterIsRefused(t *testing.T) {
	if _, err := checked(cluster.Source, "east", cluster.Metadata{ClusterID: "north"}, nil); !errors.Is(err, lifecycle.ErrClusterChanged) {
		t.Errorf("got %v", err)
	}
}
