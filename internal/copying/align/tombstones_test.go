package align

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

// The last two offsets vouch for all earlier filler only if the cleaner is bound to remove the first of them.
func TestTheSourcesOwnTombstoneDoesNotPassForFiller(t *testing.T) {
	for keyBefore, dirty := range map[string]lifecycle.Range{"last": span(2, 4), "deleted on the source": span(0, 4)} {
		model := brokermodel.New(brokermodel.Options{Name: "west", Brokers: 1})
		t.Cleanup(model.Close)
		client, err := kgo.NewClient(model.ClientOpts("host")...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		if err := model.CreateTopic("t", 1, map[string]string{"cleanup.policy": "compact"}); err != nil {
			t.Fatal(err)
		}
		model.Append(brokermodel.TopicPartition{Topic: "t"},
			brokermodel.Record{Key: []byte("first")}, brokermodel.Record{Key: []byte("first"), Value: []byte("value")},
			brokermodel.Record{Key: []byte(keyBefore)}, brokermodel.Record{Key: []byte("last")})
		destination := cluster.Client{Client: client, Side: cluster.Destination}
		metadata, err := destination.Describe(t.Context(), cluster.OnDestination("t")...)
		if err != nil {
			t.Fatal(err)
		}

		job := Job{Destination: Side{Client: destination, Log: metadata.Topics["t"].Logs[0]}}
		job.Extent.To = 4
		record := ledger.Partition{Tombstones: ledger.Tombstones{Stage: ledger.Filling, Written: 2, Last: 3}}
		if err := job.seal(t.Context(), &record, false); err != nil || record.Tombstones.Dirty != dirty {
			t.Errorf("after a tombstone of %q, offsets %v are watched (%v), want %v", keyBefore, record.Tombstones.Dirty, err, dirty)
		}
	}
}
