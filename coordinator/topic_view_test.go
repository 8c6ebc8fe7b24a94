package coordinator

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func TestWhoMustConfirmTheLeader(t *testing.T) {
	led := cluster.Log{Leader: 1}
	for _, test := range []struct {
		location   topicLocation
		candidates []int32
		needed     int
	}{
		{topicLocation{log: led, inSync: []int32{1}}, []int32{1}, 1},
		{topicLocation{log: led, inSync: []int32{2, 1}}, []int32{2}, 1},
		{topicLocation{log: led, inSync: []int32{1, 2, 3}}, []int32{2, 3}, 1},
		{topicLocation{log: led, inSync: []int32{1, 2, 3, 4, 5}}, []int32{2, 3, 4, 5}, 2},
		{topicLocation{brokers: []int32{1}}, []int32{1}, 1},
		{topicLocation{brokers: []int32{1, 2, 3}}, []int32{1, 2, 3}, 2},
	} {
		if candidates, needed := test.location.confirmers(); !slices.Equal(candidates, test.candidates) || needed != test.needed {
			t.Errorf("%+v needs %d of %v, want %d of %v", test.location, needed, candidates, test.needed, test.candidates)
		}
	}
}

func TestWhatMetadataSaysOfTheTopic(t *testing.T) {
	led := cluster.Log{Leader: 1}
	for name, test := range map[string]struct {
		topic           cluster.Topic
		exists, refusal bool
		err             error
	}{
		"it has a leader":         {topic: cluster.Topic{Logs: []cluster.Log{led}, InSync: [][]int32{{1}}}, exists: true},
		"it is missing":           {topic: cluster.Topic{Err: kerr.UnknownTopicOrPartition}},
		"the reply leaves it out": {err: cluster.ErrNoAnswer},
		"it has no leader":        {topic: cluster.Topic{Logs: []cluster.Log{{Leader: -1}}}, err: kerr.LeaderNotAvailable},
		"it may not be seen":      {topic: cluster.Topic{Err: kerr.TopicAuthorizationFailed}, err: kerr.TopicAuthorizationFailed, refusal: true},
	} {
		got, err := locationIn(cluster.Metadata{Topics: map[string]cluster.Topic{"state": test.topic}}, "state")
		if got.exists() != test.exists || !errors.Is(err, test.err) || isTopicRefusal(err) != test.refusal {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
