package cluster

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestDescribingManyTopicsStillFindsTheBrokers(t *testing.T) {
	keys := make([]string, manyTopics)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	fake, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(1, keys...))
	if err != nil {
		t.Fatal(err)
	}
	defer fake.Close()
	client, err := Dial(Destination, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()[0])})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	metadata, err := client.Describe(t.Context(), OnDestination(keys...)...)
	if logs, brokers := len(metadata.Logs(keys...)), len(client.DiscoveredBrokers()); err != nil || logs != manyTopics || brokers != 2 {
		t.Errorf("found %d logs and %d brokers: %v", logs, brokers, err)
	}
}
