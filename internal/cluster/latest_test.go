package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/internal/brokermodel"
)

func TestTheLatestLeadersAreFoundWhicheverBrokerIsAskedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const topic, brokers = "t", 3
		model := brokermodel.New(brokermodel.Options{Brokers: brokers})
		defer model.Close()
		if err := model.CreateTopic(topic, brokers, nil); err != nil {
			t.Fatal(err)
		}
		client, err := Dial(model.ClientOpts("admin"))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		// Each broker is left believing that it leads one partition.
		var successors [brokers]int32
		for partition := range int32(brokers) {
			tp := brokermodel.TopicPartition{Topic: topic, Partition: partition}
			if successors[partition] = model.State(tp).Leader%brokers + 1; !model.Depose(tp, successors[partition], time.Hour) {
				t.Fatalf("partition %d keeps its leader", partition)
			}
		}
		leaders := func(metadata Metadata, err error) (leaders [brokers]int32) {
			if err != nil {
				t.Fatal(err)
			}
			for partition, log := range metadata.Topics[topic].Logs {
				leaders[partition] = log.Leader
			}
			return leaders
		}

		for range brokers {
			if got := leaders(client.Describe(t.Context(), topic)); got == successors {
				t.Fatal("one broker knows all the leaders, so the test shows nothing")
			}
			if got := leaders(client.DescribeLatest(t.Context(), topic)); got != successors {
				t.Errorf("the leaders are %v, want %v", got, successors)
			}
		}
	})
}

func TestAnEarlierTopicsEpochsDoNotCount(t *testing.T) {
	view := func(id byte, epochs ...int32) Metadata {
		topic := Topic{ID: TopicID{id}}
		for _, epoch := range epochs {
			topic.Logs = append(topic.Logs, Log{Epoch: epoch})
		}
		return Metadata{Topics: map[string]Topic{"t": topic}}
	}
	latest := view(2, 1, 5, 1)
	for _, other := range []Metadata{view(1, 9, 9, 9), view(2, 3, 4), view(2, 0, 0, 0, 9), {}} {
		latest.takeLaterLeaders(other)
	}
	if logs := latest.Topics["t"].Logs; len(logs) != 3 || logs[0].Epoch != 3 || logs[1].Epoch != 5 || logs[2].Epoch != 1 {
		t.Errorf("got %+v, want epochs 3, 5 and 1", logs)
	}
}
