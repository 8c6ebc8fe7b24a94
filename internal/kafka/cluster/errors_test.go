package cluster

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func TestARequestThatIsNotOfferedIsRefusedByName(t *testing.T) {
	versions := kversion.Stable()
	for _, key := range []kmsg.Key{kmsg.WriteTxnMarkers, kmsg.DeleteRecords, kmsg.IncrementalAlterConfigs, kmsg.DescribeACLs, kmsg.ListGroups} {
		versions.SetMaxKeyVersion(key.Int16(), -1)
	}
	for name, lacking := range map[string]struct {
		broker []kfake.Opt
		client []kgo.Opt
	}{
		"by the broker":           {broker: []kfake.Opt{kfake.MaxVersions(versions)}},
		"by the client's options": {client: []kgo.Opt{kgo.MaxVersions(versions)}},
	} {
		t.Run(name, func(t *testing.T) {
			fake := kfake.MustCluster(append(lacking.broker, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))...)
			defer fake.Close()
			client, err := Dial(Source, append(lacking.client, kgo.SeedBrokers(fake.ListenAddrs()...)))
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			ctx := t.Context()
			metadata, err := client.Describe(ctx, Alike("t"))
			if err != nil {
				t.Fatal(err)
			}
			log := metadata.Topics["t"].Logs[0]

			alter := kmsg.NewPtrIncrementalAlterConfigsRequest()
			alter.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}}
			_, changed := Change[*kmsg.IncrementalAlterConfigsResponse](ctx, client, alter, func() error { return nil })
			_, requested := kmsg.NewPtrDescribeACLsRequest().RequestWith(ctx, client)
			padded := client.Pad(ctx, []Padding{{Log: log, Count: 1}})[log.TopicPartition].Err
			for api, err := range map[string]error{
				"WriteTxnMarkers":         padded,
				"DeleteRecords":           client.Trim(ctx, Cut{Log: log})[log.TopicPartition].Err,
				"IncrementalAlterConfigs": changed,
				"DescribeACLs":            requested,
				"ListGroups":              client.Explain(kmsg.ListGroups, client.RequestSharded(ctx, kmsg.NewPtrListGroupsRequest())[0].Err),
			} {
				if !errors.Is(err, kerr.UnsupportedVersion) || !strings.Contains(err.Error(), api) {
					t.Errorf("%s: got %v", api, err)
				}
			}
			if !MarkersRefused(padded) {
				t.Errorf("%v does not count as a refusal of markers", padded)
			}
		})
	}
}

func TestAReplyOverTheLimitIsNamed(t *testing.T) {
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	defer fake.Close()
	seeds := kgo.SeedBrokers(fake.ListenAddrs()...)
	client, err := Dial(Source, []kgo.Opt{seeds, kgo.BrokerMaxReadBytes(8 << 10), kgo.FetchMaxBytes(4 << 10), kgo.ProducerBatchCompression(kgo.NoCompression())})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: make([]byte, 16<<10)}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	metadata, err := client.Describe(t.Context(), Alike("t"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.Fetch(t.Context(), Want{Log: metadata.Topics["t"].Logs[0], MaxBytes: 1}, ReadUncommitted); !errors.Is(err, ErrReplyTooLarge) {
		t.Errorf("got %v", err)
	}
}
