package verify

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/completeness"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestPatternsNarrowByTheDestinationsNames(t *testing.T) {
	for expressions, want := range map[string]string{
		"":                "[{a east.a} {b east.b}]",
		"east.b":          "[{b east.b}]",
		"east.a east..":   "[{a east.a} {b east.b}]",
		"a":               `matches "a"`,
		"east.a misspelt": `matches "misspelt"`,
	} {
		topics := []cluster.Names{{Source: "a", Destination: "east.a"}, {Source: "b", Destination: "east.b"}}
		if got := fmt.Sprint(narrowTopics(topics, strings.Fields(expressions))); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", expressions, got, want)
		}
	}
	if _, err := narrowTopics(nil, nil); err == nil {
		t.Error("a mirror with no topics passes")
	}
}

func TestTheShortestTombstoneRetentionCounts(t *testing.T) {
	config := func(policy, retention string) topicconfig.Config {
		return topicconfig.Config{"cleanup.policy": {Value: policy}, "delete.retention.ms": {Value: retention}}
	}
	for _, test := range []struct {
		present, stored topicconfig.Config
		compacted       bool
		expire          time.Time
	}{
		{config("delete", "1"), nil, false, time.Time{}},
		{config("compact", "100"), config("delete", "1"), true, time.UnixMilli(900)},
		{config("compact", "100"), config("compact", "10"), true, time.UnixMilli(990)},
		{config("delete", "1"), config("compact", "9223372036854775807"), true, time.UnixMilli(-1)},
	} {
		if compacted, expire := cleaning(time.UnixMilli(1000), test.present, test.stored); compacted != test.compacted || !expire.Equal(test.expire) {
			t.Errorf("%v and %v: got %t, %v", test.present, test.stored, compacted, expire)
		}
	}
}

func TestAPartitionPassesOnlyIfItsAuditFoundNothingAndFailedNowhere(t *testing.T) {
	unread := errors.New("unread")
	for _, test := range []struct {
		audit completeness.Finding
		want  error
	}{
		{completeness.Finding{}, nil},
		{completeness.Finding{Audit: ledger.Audit{Missing: map[int32]lifecycle.Range{1: {To: 5}}}, Errs: map[int32]error{1: unread}}, nil},
		{completeness.Finding{Audit: ledger.Audit{Missing: map[int32]lifecycle.Range{0: {To: 5}}}}, completeness.ErrRecordsMissing},
		{completeness.Finding{Audit: ledger.Audit{Cleaned: map[int32]lifecycle.Range{0: {To: 5}}}}, completeness.ErrRecordsMissing},
		{completeness.Finding{Errs: map[int32]error{0: unread}}, unread},
		{completeness.Finding{ConfigErr: unread}, unread},
	} {
		if got := incompleteness(&test.audit, 0); !errors.Is(got, test.want) {
			t.Errorf("%+v: got %v, want %v", test.audit, got, test.want)
		}
	}
}
