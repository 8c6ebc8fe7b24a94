package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/inspect/rights"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// assertFinds wants exactly one finding that, spelt as "problem config: MESSAGE", begins
// with the text before "…" and contains the text after it. For "" it wants no finding.
func assertFinds(t *testing.T, name string, findings []Finding, want string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprintf("%s %s: %s", map[bool]string{false: "warning", true: "problem"}[f.Problem], f.Aspect, f.Message))
	}
	prefix, phrase, _ := strings.Cut(want, "…")
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.HasPrefix(got[0], prefix) || !strings.Contains(got[0], phrase)) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func syncing(kinds ...lifecycle.SyncKind) *check {
	c := &check{Job: Job{Source: new(Cluster), Destination: new(Cluster), Syncs: make(map[lifecycle.SyncKind]rehearsal.Actor)}}
	for _, kind := range kinds {
		c.Syncs[kind] = nil
	}
	return c
}

func TestWhatAPartitionsForecastMeans(t *testing.T) {
	diverged := forecast{failure: &lifecycle.Failure{Cause: lifecycle.ErrDiverged}}
	for name, test := range map[string]struct {
		topic    Topic
		forecast forecast
		policy   lifecycle.Policy
		want     string
	}{
		"nothing":                {want: ""},
		"a divergence":           {forecast: diverged, policy: lifecycle.Halt, want: "problem divergence"},
		"one that is mended":     {forecast: diverged, policy: lifecycle.Append, want: "warning divergence…append will reconcile"},
		"lost records":           {Topic{Translated: true}, forecast{resumed: true, leadIn: route.Span{From: 3, To: 5}}, "", "warning divergence…offsets 3-4"},
		"a huge batch":           {forecast: forecast{err: cluster.ErrReplyTooLarge}, want: "problem config…largest reply"},
		"a silent log":           {forecast: forecast{err: sample.ErrNothingServed}, want: "problem unchecked: 1 partition"},
		"a silent compacted one": {Topic{compacted: true}, forecast{err: sample.ErrNothingServed}, "", "warning padding…serves nothing"},
		"holes over the budget":  {forecast: forecast{gaps: sample.Estimate{Holes: 11}}, want: "problem padding"},
	} {
		test.topic.sumUp([]forecast{test.forecast}, test.policy, 10)
		if test.topic.refusal != nil {
			test.topic.Findings = nil
			test.topic.conclude()
		}
		assertFinds(t, name, test.topic.Findings, test.want)
	}
}

func TestWhichSampledRecordsNoSettingLetsIn(t *testing.T) {
	for name, test := range map[string]struct {
		misfits sample.Misfits
		needs   bool
		want    string
	}{
		"a large record":        {sample.Misfits{Oversized: &sample.Misfit{Bytes: 2000 - partition.RequestOverhead}}, true, ""},
		"one over any request":  {sample.Misfits{Oversized: &sample.Misfit{Bytes: 2001 - partition.RequestOverhead}}, false, "problem config…socket.request.max.bytes"},
		"a null key":            {sample.Misfits{NullKey: new(sample.Misfit)}, true, ""},
		"a batch that inflates": {sample.Misfits{Unopenable: new(sample.Misfit)}, false, "problem config…no setting helps"},
	} {
		topic := new(Topic)
		needs, _, _ := topic.sumUpMisfits([]forecast{{misfits: test.misfits}}, 2000)
		if assertFinds(t, name, topic.Findings, test.want); (needs.BatchBytes > 0 || len(needs.NullKeysBelow) > 0) != test.needs {
			t.Errorf("%s needs %+v", name, needs)
		}
	}
}

func TestARefusalIsReportedUnlessAMissingRightExplainsIt(t *testing.T) {
	refused, right := &lifecycle.Failure{Cause: lifecycle.ErrRefused}, missing(cluster.Destination, topicResource, "orders", "to copy", opWrite)
	for want, topic := range map[string]*Topic{
		"problem clash": {refusal: refused},
		"problem rights: the mirror needs Write on Topic orders of the destination, to copy": {refusal: refused, Findings: []Finding{right}},
		"problem api":       {refusal: kerr.UnsupportedVersion},
		"problem unchecked": {refusal: context.DeadlineExceeded},
	} {
		topic.conclude()
		assertFinds(t, want, topic.Findings, want)
	}
}

func TestATopicsPlan(t *testing.T) {
	for _, test := range []struct {
		before   ledger.Topic
		failback bool
		plan     Plan
		want     string
	}{
		{ledger.Topic{State: lifecycle.Mirroring}, false, PlanCopy, ""},
		{ledger.Topic{State: lifecycle.Mirroring}, true, PlanFailback, ""},
		{ledger.Topic{State: lifecycle.Mirroring, Ready: true}, false, PlanContinue, ""},
		{ledger.Topic{State: lifecycle.Stopped, Ready: true}, false, PlanRestart, "warning selection"},
		{ledger.Topic{State: lifecycle.Stopping, Ready: true}, false, PlanContinue, "problem selection"},
	} {
		c := syncing(lifecycle.SyncACLs)
		c.notes = rehearsal.Notes{"orders": {Failback: test.failback, Protection: &ledger.Protection{Enforced: true}}}
		c.before.Topics = map[string]ledger.Row[ledger.Topic]{"orders": {Value: test.before, Version: 1}}
		topic := c.newTopic("orders")
		if assertFinds(t, string(test.plan), topic.Findings, test.want); topic.Plan != test.plan {
			t.Errorf("the plan for %+v is %s, want %s", test.before, topic.Plan, test.plan)
		}
	}
}

func TestAMirroredTopicMustBeTheSameOnBothClusters(t *testing.T) {
	type listing = map[string]cluster.Topic
	same, other := listing{"orders": {ID: cluster.TopicID{1}}}, listing{"orders": {ID: cluster.TopicID{2}}}
	for _, test := range []struct {
		source, destination listing
		want                error
	}{
		{same, same, nil},
		{nil, same, lifecycle.ErrTopicDeleted},
		{same, listing{"orders": {Err: kerr.UnknownTopicOrPartition}}, lifecycle.ErrTopicDeleted},
		{other, same, lifecycle.ErrTopicRecreated},
		{same, other, lifecycle.ErrTopicRecreated},
	} {
		c := syncing()
		c.Source.Topics, c.Destination.Topics = test.source, test.destination
		c.before.Topics = map[string]ledger.Row[ledger.Topic]{"orders": {Value: ledger.Topic{SourceID: cluster.TopicID{1}, DestinationID: cluster.TopicID{1}}}}
		if got := c.replaced("orders"); !errors.Is(got, test.want) {
			t.Errorf("%v and %v: got %v, want %v", test.source, test.destination, got, test.want)
		}
	}
}

func TestWhichRightsACopyNeeds(t *testing.T) {
	rebuilding := syncing()
	rebuilding.Policy = lifecycle.Rebuild
	for name, test := range map[string]struct {
		check *check
		topic Topic
		more  []operation
	}{
		"a plain copy":    {syncing(), Topic{}, nil},
		"log start sync":  {syncing(lifecycle.SyncLogStart), Topic{}, []operation{opDelete}},
		"filler":          {syncing(), Topic{Cost: &Cost{Filler: 1}}, []operation{opDelete}},
		"rebuilds":        {rebuilding, Topic{}, []operation{opDelete}},
		"more partitions": {syncing(), Topic{grows: true}, []operation{opAlter}},
	} {
		if got := test.check.rightsToCopy(&test.topic); !slices.Equal(got, append([]operation{opRead, opWrite, opDescribeConfigs, opAlterConfigs}, test.more...)) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAMissingRequestIsAProblemOnlyIfTheMirrorSendsIt(t *testing.T) {
	for _, test := range []struct {
		syncs   []lifecycle.SyncKind
		request string
		want    string
	}{
		{nil, "InitProducerID", "problem api"},
		{nil, "WriteTxnMarkers", "warning api"},
		{nil, "OffsetCommit", ""},
		{[]lifecycle.SyncKind{lifecycle.SyncGroups}, "OffsetCommit", "problem api"},
		{nil, "DeleteRecords", "warning api"},
		{[]lifecycle.SyncKind{lifecycle.SyncLogStart}, "DeleteRecords", "problem api"},
		{nil, "DescribeACLs", ""},
		{[]lifecycle.SyncKind{lifecycle.SyncACLs}, "DescribeACLs", "warning api"},
	} {
		// A broker that has listed no request lacks them all.
		c := syncing(test.syncs...)
		c.Destination.offered = make(rights.APIs, 1)
		c.checkAPIs(c.otherAPIs())
		naming := slices.DeleteFunc(c.Findings, func(f Finding) bool { return !strings.Contains(f.Message, test.request) })
		assertFinds(t, fmt.Sprint(test.request, test.syncs), naming, test.want)
	}
}

func TestWhichQuotasAreNamed(t *testing.T) {
	produce := map[string]rights.Quota{"producer_byte_rate": {Value: 1e6, SetFor: "user mirror"}}
	assertFinds(t, "on the destination", quotaFindings(cluster.Destination, produce, true), "warning quota…producer_byte_rate=1000000 for user mirror")
	assertFinds(t, "on the source", quotaFindings(cluster.Source, produce, false), "")
	assertFinds(t, "hidden", quotaFindings(cluster.Source, nil, true), "warning quota…has throttled this check")
}
