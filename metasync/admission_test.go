package metasync

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control/failback"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// candidate is the topic "t", with two partitions, of which the destination "west" has an empty namesake.
type candidate struct {
	admitter
	job  topicJob
	to   cluster.Topic
	ends cluster.Offsets
}

func topicWith(partitions int32) (topic cluster.Topic) {
	for i := range partitions {
		topic.Logs = append(topic.Logs, cluster.Log{TopicPartition: lifecycle.TopicPartition{Topic: "t", Partition: i}})
	}
	return topic
}

// mirroredFrom makes the source's topic the copy of the mirror "up".
func (c *candidate) mirroredFrom(state lifecycle.State, readable bool, lineage ...string) {
	record := ledger.Topic{State: state, Ready: readable, Lineage: lineage}
	c.upstream = map[cluster.SourceTopic]ledger.Holder{"t": {Mirror: "up", Key: "t", Topic: record}}
	c.books = map[string]ledger.Snapshot{"up": {Topics: map[string]ledger.Row[ledger.Topic]{"t": {Version: 1, Value: record}}}}
}

func TestWhatKeepsATopicOutOfTheDestination(t *testing.T) {
	hidden, second := errors.New("no right"), lifecycle.TopicPartition{Topic: "t", Partition: 1}
	hasRecords := func(c *candidate) { c.ends[second] = cluster.Offset{Offset: 7} }
	occupied, refused := lifecycle.ErrTopicConflict, lifecycle.ErrRefused
	for name, test := range map[string]struct {
		change func(*candidate)
		// cause is that of the failure, and nil if no person is needed. Says is part of the error, and is empty if there is none.
		cause error
		says  string
	}{
		"an empty topic":    {func(*candidate) {}, nil, ""},
		"no topic":          {func(c *candidate) { c.to, c.hidden = cluster.Topic{Err: kerr.UnknownTopicOrPartition}, hidden }, nil, ""},
		"fewer partitions":  {func(c *candidate) { c.to = topicWith(1) }, nil, ""},
		"more partitions":   {func(c *candidate) { c.to, c.job.past.Kind = topicWith(3), failback.OwnCopy }, occupied, "3 partitions where the source has 2"},
		"not authorized":    {func(c *candidate) { c.to.Err = kerr.TopicAuthorizationFailed }, refused, "prepare the topic: TOPIC_AUTHORIZATION_FAILED"},
		"not described":     {func(c *candidate) { c.to.Err = kerr.LeaderNotAvailable }, nil, "LEADER_NOT_AVAILABLE"},
		"an unknown end":    {func(c *candidate) { c.ends[second] = cluster.Offset{Err: kerr.NotLeaderForPartition} }, nil, "reading its end"},
		"foreign records":   {hasRecords, occupied, "partition 1 ends at offset 7"},
		"a related topic":   {func(c *candidate) { hasRecords(c); c.job.past.Kind = failback.Original }, nil, ""},
		"a chain":           {func(c *candidate) { c.mirroredFrom(lifecycle.Mirroring, true, "north") }, nil, ""},
		"a chain in filler": {func(c *candidate) { c.mirroredFrom(lifecycle.Mirroring, false, "north") }, nil, `waiting for mirror "up"`},
		"a loop of three":   {func(c *candidate) { c.mirroredFrom(lifecycle.Paused, false, "west", "north") }, lifecycle.ErrLoop, "from the destination"},
		"a stopped loop":    {func(c *candidate) { c.mirroredFrom(lifecycle.Stopped, false, "west") }, nil, ""},
		"hidden, empty":     {func(c *candidate) { c.hidden = hidden }, refused, "a loop cannot be ruled out"},
		"hidden, begun":     {func(c *candidate) { c.hidden, c.job.settings.Owned = hidden, []string{"compression.type"} }, nil, ""},
		"hidden, related":   {func(c *candidate) { c.hidden, c.job.past.Kind = hidden, failback.OwnCopy }, refused, "a failback since the stop"},
		"hidden, records":   {func(c *candidate) { hasRecords(c); c.hidden = hidden }, occupied, "no position to fail back from can be read (no right)"},
	} {
		c := candidate{job: topicJob{Names: cluster.Alike("t"), from: topicWith(2)}, to: topicWith(2), ends: make(cluster.Offsets)}
		test.change(&c)
		c.round.DestinationClusterID, c.destination.Topics = "west", map[string]cluster.Topic{"t": c.to}
		err := c.obstacle(&c.job, c.ends)
		var cause error
		if failed, ok := errors.AsType[*lifecycle.Failure](err); ok {
			cause = failed.Cause
		}
		if !errors.Is(cause, test.cause) || (err == nil) != (test.says == "") || err != nil && !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s: got %v, want %v and %q", name, err, test.cause, test.says)
		}
	}
}
