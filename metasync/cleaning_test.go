package metasync

import (
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestSegmentsRollAtOnceOnlyForAWhile(t *testing.T) {
	compacts := ledger.Settings{Source: ledger.Config{Set: map[string]string{"cleanup.policy": "compact"}}}
	snapshot := ledger.Snapshot{Topics: map[string]ledger.Row[ledger.Topic]{"t": {Version: 1, Value: ledger.Topic{Partitions: 1, Settings: compacts}}}}
	var seen rollRequests
	began := time.Unix(1000, 0)
	for _, step := range []struct {
		stage ledger.FillerStage
		after time.Duration
		want  topicconfig.Phase
	}{
		{ledger.Filling, 0, topicconfig.Mirroring},
		{ledger.Rolling, 0, topicconfig.Rolling},
		{ledger.Rolling, rollWindow, topicconfig.Cleaning},
		{ledger.Rolling, firstRollPeriod, topicconfig.Rolling},
		{ledger.Rolling, 3 * firstRollPeriod, topicconfig.Cleaning},
		{ledger.Rolling, 3 * lastRollPeriod, topicconfig.Rolling},
		{ledger.Cleaning, firstRollPeriod, topicconfig.Cleaning},
		{"", firstRollPeriod, topicconfig.Mirroring},
	} {
		record := ledger.Partition{ProducerIDs: []int64{1}, Tombstones: ledger.Tombstones{Stage: step.stage}}
		snapshot.Partitions = map[string]ledger.Row[ledger.Partition]{"t/0": {Version: 1, Value: record}}
		next := make(rollRequests)
		if got := seen.phaseOf(snapshot, "t", next, began.Add(step.after)); got != step.want {
			t.Errorf("%+v: got phase %d", step, got)
		}
		seen = next
	}
}

func TestRetentionByBytesWaitsUntilTheTombstonesAreGone(t *testing.T) {
	settings := ledger.Settings{Source: ledger.Config{Set: map[string]string{"cleanup.policy": "compact,delete", "retention.bytes": "1000"}}}
	snapshot := ledger.Snapshot{Topics: map[string]ledger.Row[ledger.Topic]{"t": {Version: 1, Value: ledger.Topic{Ready: true, Partitions: 1, Tombstones: true, Settings: settings}}}}
	for stage, want := range map[ledger.FillerStage]string{"not aligned": "-1", ledger.Filling: "-1", ledger.Cleaning: "-1", "": "1000"} {
		if snapshot.Partitions = nil; stage != "not aligned" {
			record := ledger.Partition{ProducerIDs: []int64{1}, Tombstones: ledger.Tombstones{Stage: stage}}
			snapshot.Partitions = map[string]ledger.Row[ledger.Partition]{"t/0": {Version: 1, Value: record}}
		}
		changes := topicconfig.Make(settings, rollRequests{}.phaseOf(snapshot, "t", make(rollRequests), time.Now()), nil, nil).Changes
		if !slices.Contains(changes, topicconfig.Change{Key: "retention.bytes", Value: want}) {
			t.Errorf("stage %q: got %v, want retention.bytes=%s", stage, changes, want)
		}
	}
}
