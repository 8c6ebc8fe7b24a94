package completeness

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestDropped(t *testing.T) {
	for name, test := range map[string]struct {
		record      ledger.Partition
		from, start int64
		want        string
	}{
		"identical offsets":       {ledger.Partition{}, 0, 600, "0-599"},
		"the source dropped some": {ledger.Partition{}, 500, 600, "500-599"},
		"the source dropped more": {ledger.Partition{}, 700, 600, "none"},
		"trimmed filler":          {ledger.Partition{Origin: 600}, 0, 600, "none"},
		"lost before it was read": {ledger.Partition{Lost: []lifecycle.Range{{From: 0, To: 550}}}, 0, 600, "550-599"},
		"translated":              {ledger.Partition{Segments: offsetmap.Map{{Source: 1000}}}, 1000, 10, "1000-1009"},
		"beyond a stop":           {ledger.Partition{Stop: &ledger.StopMark{Point: ledger.Point{Source: 100, Destination: 100}}}, 0, 600, "0-99"},
	} {
		if got := Dropped(test.record, test.from, test.start).String(); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestWhatRetentionKeeps(t *testing.T) {
	now := time.UnixMilli(1_000_000_000_000)
	config := func(policy, millis string) topicconfig.Config {
		return topicconfig.Config{"cleanup.policy": {Value: policy}, "retention.ms": {Value: millis}, "retention.bytes": {Value: "1000"}}
	}
	for name, test := range map[string]struct {
		config topicconfig.Config
		oldest int64
		filled bool
	}{
		"a day":     {config("delete", "86400000"), now.Add(-24*time.Hour + 10*time.Minute).UnixMilli(), true},
		"a minute":  {config("compact,delete", "60000"), now.Add(-45 * time.Second).UnixMilli(), true},
		"for ever":  {config("delete", "-1"), math.MinInt64, true},
		"very long": {config("delete", "9223372036854775807"), math.MinInt64, true},
		"compacted": {config("compact", "60000"), math.MinInt64, false},
		"not told":  {nil, math.MinInt64, false},
	} {
		if limits := retentionOf(test.config); limits.oldestKept(now) != test.oldest || limits.filledBy(900) != test.filled || limits.filledBy(500) {
			t.Errorf("%s: %+v keeps from %d", name, limits, limits.oldestKept(now))
		}
	}
}

func TestALossIsWordedWithItsRemedy(t *testing.T) {
	many := make(map[int32]lifecycle.Range)
	for partition := range int32(7) {
		many[partition] = lifecycle.Range{To: 5}
	}
	one := map[int32]lifecycle.Range{2: {From: 3, To: 5}}
	for _, test := range []struct {
		audit  ledger.Audit
		phrase string
		remedy bool
	}{
		{ledger.Audit{Starts: map[int32]int64{0: 5}}, "", false},
		{ledger.Audit{Missing: one}, "dropped records that the source keeps: offsets 3-4 of partition 2", true},
		{ledger.Audit{Missing: many}, "offsets 0-4 of partition 4, and some of 2 more partitions", true},
		{ledger.Audit{Cleaned: one}, "cleaner has removed records", true},
		{ledger.Audit{Compacts: true}, "give both the same cleanup.policy", false},
	} {
		got := strings.Join(Describe(test.audit), "; ")
		if !strings.Contains(got, test.phrase) || (got == "") != (test.phrase == "") || strings.Contains(got, Remedy) != test.remedy {
			t.Errorf("%+v: got %q", test.audit, got)
		}
	}
}

func TestAGapThatWasClosedBeforeTheFirstRecordIsNotDropped(t *testing.T) {
	packed := ledger.Partition{Origin: 175, Segments: offsetmap.Map{{Source: 175, Destination: 175}, {Source: 175, Destination: 226}, {Source: 222, Destination: 226}}}
	for start, want := range map[int64]bool{226: false, 227: true} {
		if got := Dropped(packed, 175, start); got.Len() > 0 != want {
			t.Errorf("with the copy's start at %d, offsets %v count as dropped", start, got)
		}
	}
}
