package topicconfig

import (
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestAForcedSettingThatLandsLateIsUndone(t *testing.T) {
	source := ledger.Config{Set: map[string]string{cleanupPolicy: "compact"}, Inherited: map[string]string{SegmentMs: "604800000"}}
	have, defaults := Config{SegmentMs: {Value: "1"}}, Config{SegmentMs: {Value: "604800000", Inherited: true}}
	for _, forced := range []bool{false, true} {
		plan := Make(ledger.Settings{Source: source, Forced: forced}, Mirroring, have, defaults)
		if undone := slices.Contains(plan.Changes, Change{Key: SegmentMs, Remove: true}); undone != forced {
			t.Errorf("after a forced cleaning: %t, the changes are %v", forced, plan.Changes)
		}
	}
}

func TestTheDestinationsOwnLimitOnBytesIsSuspendedAndRestored(t *testing.T) {
	source := ledger.Config{Set: map[string]string{cleanupPolicy: "compact,delete"}, Inherited: map[string]string{retentionBytes: "-1"}}
	swollen := Make(ledger.Settings{Source: source}, Swollen, Config{retentionBytes: {Value: "5000"}}, nil)
	clean := Make(swollen.After, Mirroring, Config{retentionBytes: {Value: "-1"}}, nil)
	if !slices.Contains(swollen.Changes, Change{Key: retentionBytes, Value: "-1"}) || !slices.Contains(clean.Changes, Change{Key: retentionBytes, Value: "5000"}) {
		t.Errorf("the changes are %v, and then %v", swollen.Changes, clean.Changes)
	}
}
