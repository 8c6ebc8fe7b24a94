package creation

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
)

func always() error { return nil }

func fakeCluster(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, cluster.Client) {
	fake := kfake.MustCluster(append(options, kfake.NumBrokers(1))...)
	t.Cleanup(fake.Close)
	client, err := cluster.Dial(cluster.Destination, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return fake, client
}

func TestALargeTopicIsCreatedInSteps(t *testing.T) {
	fake, client := fakeCluster(t)
	var counts []int32
	fake.ControlKey(kmsg.CreatePartitions.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		counts = append(counts, r.(*kmsg.CreatePartitionsRequest).Topics[0].Count)
		return nil, nil, false
	})
	errs := Topics(t.Context(), client, []kmsg.CreateTopicsRequestTopic{{Topic: "large", NumPartitions: 10_001, ReplicationFactor: 1}}, always)
	metadata, err := client.Describe(t.Context(), cluster.Alike("large"))
	if got := len(metadata.Topics["large"].Logs); err != nil || errs["large"] != nil || got != 10_001 || len(counts) != 2 || counts[0] != 8000 {
		t.Errorf("%d partitions, by way of %v: %v, %v", got, counts, errs, err)
	}
}

func TestARefusedGrowthCostsNoOtherTopicItsPartitions(t *testing.T) {
	fake, client := fakeCluster(t, kfake.SeedTopics(1, "a", "culprit", "z"))
	fake.ControlKey(kmsg.CreatePartitions.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		reply, spoiled := r.ResponseKind().(*kmsg.CreatePartitionsResponse), false
		for _, topic := range r.(*kmsg.CreatePartitionsRequest).Topics {
			spoiled = spoiled || topic.Topic == "culprit"
			reply.Topics = append(reply.Topics, kmsg.CreatePartitionsResponseTopic{Topic: topic.Topic, ErrorCode: kerr.UnknownServerError.Code})
		}
		return reply, nil, spoiled
	})
	errs := Partitions(t.Context(), client, []Growth{{"a", 1, 2}, {"culprit", 1, 2}, {"z", 1, 2}}, always)
	if len(errs) != 3 || errs["a"] != nil || errs["z"] != nil || errs["culprit"] == nil {
		t.Errorf("got %v", errs)
	}
}

func TestWhatCountsAsARefusalOfTheWholeRequest(t *testing.T) {
	for _, test := range []struct {
		answers []error
		want    bool
	}{
		{[]error{kerr.PolicyViolation, kerr.PolicyViolation}, true},
		{[]error{kerr.UnknownServerError, kerr.UnknownServerError}, true},
		{[]error{kerr.PolicyViolation, nil}, false},
		{[]error{nil, nil}, false},
		{[]error{kerr.PolicyViolation, kerr.InvalidConfig}, false},
		{[]error{kerr.TopicAuthorizationFailed, kerr.TopicAuthorizationFailed}, false},
		{[]error{kerr.ThrottlingQuotaExceeded, kerr.ThrottlingQuotaExceeded}, false},
	} {
		if got := refusedAsAWhole(test.answers); got != test.want {
			t.Errorf("%v: got %v", test.answers, got)
		}
	}
}

func TestABareTopicAcceptsAcksFromAllReplicas(t *testing.T) {
	for name, c := range map[string]struct {
		chosen, defaultFactor, want int16
		brokers                     int
		inSync, wantInSync          string
	}{
		"the defaults fit":           {defaultFactor: 3, inSync: "2", brokers: 3, want: -1},
		"the defaults are unknown":   {brokers: 3, want: -1},
		"the default is too low":     {defaultFactor: 1, inSync: "2", brokers: 5, want: 3},
		"too low, with few brokers":  {defaultFactor: 1, inSync: "2", brokers: 2, want: 2},
		"too low, with one broker":   {defaultFactor: 1, inSync: "2", brokers: 1, want: 1, wantInSync: "1"},
		"a choice that fits":         {chosen: 2, defaultFactor: 3, inSync: "2", brokers: 3, want: 2},
		"a choice that does not fit": {chosen: 1, defaultFactor: 3, inSync: "2", brokers: 3, want: 1, wantInSync: "1"},
	} {
		config := topicconfig.Config{topicconfig.MinInSyncReplicas: {Value: c.inSync}}
		topic := Bare("t", 4, c.chosen, topicconfig.Defaults{Config: config, ReplicationFactor: c.defaultFactor}, c.brokers)
		var inSync string
		for _, config := range topic.Configs {
			inSync += *config.Value
		}
		if topic.NumPartitions != 4 || topic.ReplicationFactor != c.want || inSync != c.wantInSync {
			t.Errorf("%s: got %+v with min.insync.replicas %q", name, topic, inSync)
		}
	}
}

func TestWithReplacesAKeyInACopy(t *testing.T) {
	first := With(kmsg.CreateTopicsRequestTopic{}, topicconfig.Change{Key: "a", Value: "1"})
	second := With(first, topicconfig.Change{Key: "a", Value: "2"})
	if len(second.Configs) != 1 || *second.Configs[0].Value != "2" || *first.Configs[0].Value != "1" {
		t.Errorf("got %+v from %+v", second, first)
	}
}
