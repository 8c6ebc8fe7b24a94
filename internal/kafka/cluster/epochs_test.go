package cluster

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

const (
	modelTopic   = "t"
	modelBrokers = 3
)

// modelAndClient gives a client whose connections take a while to open.
func modelAndClient(t *testing.T, connecting time.Duration) (*brokermodel.Cluster, Client) {
	model := brokermodel.New(brokermodel.Options{Brokers: modelBrokers})
	t.Cleanup(model.Close)
	if err := model.CreateTopic(modelTopic, modelBrokers, nil); err != nil {
		t.Fatal(err)
	}
	client, err := Dial(Source, append(model.ClientOpts("admin"), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		time.Sleep(connecting)
		return model.Dialer("admin")(ctx, network, address)
	})))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return model, client
}

func leadersIn(metadata Metadata) (leaders []int32) {
	for _, log := range metadata.Topics[modelTopic].Logs {
		leaders = append(leaders, log.Leader)
	}
	return leaders
}

func TestTheLatestLeadersAreFoundWhicheverBrokerIsAskedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, client := modelAndClient(t, 2*time.Second)
		// Each broker is left believing that it leads one partition.
		successors := make([]int32, modelBrokers)
		for partition := range int32(modelBrokers) {
			tp := brokermodel.TopicPartition{Topic: modelTopic, Partition: partition}
			if successors[partition] = model.State(tp).Leader%modelBrokers + 1; !model.Depose(tp, successors[partition], time.Hour) {
				t.Fatalf("partition %d keeps its leader", partition)
			}
		}
		for range modelBrokers {
			latest, err := client.DescribeLatest(t.Context(), Alike(modelTopic))
			if got := leadersIn(latest.Metadata); err != nil || latest.Unconfirmed || !slices.Equal(got, successors) {
				t.Errorf("the leaders are %v, want %v (unconfirmed: %t, %v)", got, successors, latest.Unconfirmed, err)
			}
			if one, err := client.Describe(t.Context(), Alike(modelTopic)); err != nil || slices.Equal(leadersIn(one), successors) {
				t.Fatalf("one broker should not know all the leaders: %v", err)
			}
		}
	})
}

func TestOneBrokersWordIsUnconfirmed(t *testing.T) {
	for silent, unconfirmed := range map[int32]bool{1: false, 2: true} {
		synctest.Test(t, func(t *testing.T) {
			model, client := modelAndClient(t, 0)
			var described atomic.Bool
			model.SetHook("admin", func(call brokermodel.Call) brokermodel.Fate {
				_, describes := call.Request.(*kmsg.MetadataRequest)
				return brokermodel.Fate{DropRequest: describes && described.Swap(true) && call.Broker > modelBrokers-silent, Silent: true}
			})
			latest, err := client.DescribeLatest(t.Context(), Alike(modelTopic))
			if err != nil || latest.Unconfirmed != unconfirmed || len(leadersIn(latest.Metadata)) != modelBrokers {
				t.Errorf("with %d silent brokers: %+v, %v", silent, latest, err)
			}
		})
	}
}

func TestTheLaterOfTwoViews(t *testing.T) {
	view := func(id byte, epochs ...int32) Metadata {
		topic := Topic{ID: TopicID{id}}
		for _, epoch := range epochs {
			topic.Logs = append(topic.Logs, Log{Epoch: epoch})
		}
		return Metadata{Topics: map[string]Topic{modelTopic: topic}}
	}
	unknown := func() Metadata {
		return Metadata{Topics: map[string]Topic{modelTopic: {Err: kerr.UnknownTopicOrPartition}}}
	}
	for name, test := range map[string]struct{ ours, theirs, want Metadata }{
		"each has a later leader":  {view(2, 1, 5), view(2, 3, 4), view(2, 3, 5)},
		"they have more":           {view(2, 1), view(2, 0, 4), view(2, 1, 4)},
		"they have fewer":          {view(2, 1, 5), view(2, 3), view(2, 3, 5)},
		"they have another topic":  {view(2, 1), view(1, 9), view(2, 1)},
		"they do not know of it":   {view(2, 1), unknown(), view(2, 1)},
		"they leave it out":        {view(0, 1), Metadata{}, view(0, 1)},
		"only they know the topic": {unknown(), view(2, 1), view(2, 1)},
	} {
		test.ours.takeLater(test.theirs)
		if got := test.ours.Topics[modelTopic]; got.Err != nil || !slices.Equal(got.Logs, test.want.Topics[modelTopic].Logs) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
