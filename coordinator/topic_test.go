package coordinator

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
)

func newTopicFake(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, []kgo.Opt) {
	t.Helper()
	cluster, err := kfake.NewCluster(opts...)
	wantStoreError(t, err, nil)
	t.Cleanup(cluster.Close)
	return cluster, []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...)}
}

func openTopicStore(t *testing.T, clientOpts []kgo.Opt, opts ...TopicOption) *TopicStore {
	s := NewTopicStore(clientOpts, opts...)
	t.Cleanup(s.Close)
	return s
}

func newTopicClient(t *testing.T, clientOpts []kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(clientOpts...)
	wantStoreError(t, err, nil)
	t.Cleanup(client.Close)
	return client
}

// wantTopicRefusal wants an error that came at once and mentions every word.
func wantTopicRefusal(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || errors.Is(err, ErrConflict) || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want a refusal", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not mention %q", err, word)
		}
	}
}

// countTopicRecords counts what the topic still holds, tombstones aside.
func countTopicRecords(t *testing.T, clientOpts []kgo.Opt, topic string) int {
	t.Helper()
	ctx := storeContext(t)
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.ConsumeTopics(topic)}, clientOpts...)...)
	wantStoreError(t, err, nil)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	wantStoreError(t, err, nil)
	count := 0
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(ctx)
		wantStoreError(t, fetches.Err(), nil)
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; record.Value != nil {
				count++
			}
		}
	}
	return count
}

func swapManyKeys(t *testing.T, s Store, keys int) {
	t.Helper()
	group, ctx := errgroup.WithContext(storeContext(t))
	group.SetLimit(256)
	for i := range keys {
		group.Go(func() error { return errorOf(s.Swap(ctx, fmt.Sprint("many/", i), Absent, []byte(`{"n":1}`))) })
	}
	wantStoreError(t, group.Wait(), nil)
	if entries, err := s.List(storeContext(t), "many/"); err != nil || len(entries) != keys {
		t.Fatalf("listed %d of %d keys: %v", len(entries), keys, err)
	}
}

func TestTopicStoreRacingCounters(t *testing.T) {
	_, opts := newTopicFake(t)
	shared := openTopicStore(t, opts)
	raceCounters(t, []Store{shared, shared, openTopicStore(t, opts), openTopicStore(t, opts)}, 50)
}

func TestTopicStoreSharesRequests(t *testing.T) {
	cluster, opts := newTopicFake(t)
	var produces atomic.Int32
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		produces.Add(1)
		return nil, nil, false
	})
	swapManyKeys(t, openTopicStore(t, opts), 5000)
	if produces.Load() > 500 {
		t.Fatalf("5000 swaps took %d Produce requests", produces.Load())
	}
}

func TestTopicStoreStaysBoundedAndReopens(t *testing.T) {
	cluster, opts := newTopicFake(t)
	s, lagging := openTopicStore(t, opts), openTopicStore(t, opts)
	doomed := mustSwap(t, s, "doomed", Absent, "x")
	wantEntry(t, lagging, "doomed", doomed, "x")
	wantStoreError(t, s.Delete(storeContext(t), "doomed", doomed), nil)
	version := Absent
	for i := range 100 {
		version = mustSwap(t, s, "k", version, strconv.Itoa(i))
	}
	s.Close()
	cluster.Compact()
	if count := countTopicRecords(t, opts, DefaultTopic); count > 4 {
		t.Fatalf("%d records remain for two keys", count)
	}
	for _, reader := range []Store{lagging, openTopicStore(t, opts)} {
		wantEntry(t, reader, "k", version, "99")
		wantStoreError(t, errorOf(reader.Get(storeContext(t), "doomed")), ErrNotFound)
	}
}

func TestTopicStoreCreatesTheTopicOnlyToWrite(t *testing.T) {
	for _, test := range []struct {
		brokers, option, replicas int
		minInSync                 string
	}{{1, 0, 1, "1"}, {2, 0, 2, "1"}, {5, 0, 3, "2"}, {5, 4, 4, "3"}} {
		cluster, opts := newTopicFake(t, kfake.NumBrokers(test.brokers), kfake.AllowAutoTopicCreation())
		created := make(chan kmsg.CreateTopicsRequestTopic, 1)
		cluster.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.DropControl()
			created <- request.(*kmsg.CreateTopicsRequest).Topics[0]
			return nil, nil, false
		})
		s := openTopicStore(t, opts, WithTopic("state"), WithReplicationFactor(int16(test.option)))
		wantStoreError(t, errorOf(s.Get(storeContext(t), "k")), ErrNotFound)
		wantStoreError(t, errorOf(s.Swap(storeContext(t), "k", 1, nil)), ErrConflict)
		if cluster.TopicInfo("state") != nil {
			t.Fatal("the topic exists before the first write")
		}
		mustSwap(t, s, "k", Absent, "v")
		topic, configs := <-created, map[string]string{}
		for _, config := range topic.Configs {
			configs[config.Name] = *config.Value
		}
		if topic.NumPartitions != 1 || int(topic.ReplicationFactor) != test.replicas || configs["min.insync.replicas"] != test.minInSync ||
			configs["cleanup.policy"] != "compact" || configs["unclean.leader.election.enable"] != "false" {
			t.Errorf("%+v: created %d partitions of %d replicas with %v", test, topic.NumPartitions, topic.ReplicationFactor, configs)
		}
	}
}

func TestTopicStoreRefusesUnfitTopicsAndOptions(t *testing.T) {
	cluster, opts := newTopicFake(t)
	wantStoreError(t, cluster.CreateTopic("wide", 2, map[string]string{"cleanup.policy": "compact"}), nil)
	wantStoreError(t, cluster.CreateTopic("lossy", 1, map[string]string{"cleanup.policy": "compact,delete"}), nil)
	for mention, option := range map[string]TopicOption{
		"2 partitions":           WithTopic("wide"),
		"cleanup.policy=compact": WithTopic("lossy"),
		"name is empty":          WithTopic(""),
		"out of range":           WithReplicationFactor(-1),
		"replication factor 9":   WithReplicationFactor(9),
	} {
		wantTopicRefusal(t, errorOf(openTopicStore(t, opts, option).Swap(storeContext(t), "k", Absent, nil)), mention)
	}
}

func TestTopicStoreNeverWritesOverWhatItCannotRead(t *testing.T) {
	_, opts := newTopicFake(t)
	ctx, s, client := storeContext(t), openTopicStore(t, opts), newTopicClient(t, opts)
	produce := func(key string, value []byte) {
		wantStoreError(t, client.ProduceSync(ctx, &kgo.Record{Topic: DefaultTopic, Key: []byte(key), Value: value}).FirstErr(), nil)
	}
	version, other := mustSwap(t, s, "k", Absent, "v"), mustSwap(t, s, "other", Absent, "v")
	const recordKey = "k/2/00000000000000ff.1"
	for mention, value := range map[string]string{"upgrade": `{"format":3}`, "damaged": `{"form`} {
		produce(recordKey, []byte(value))
		wantTopicRefusal(t, errorOf(s.Get(ctx, "k")), mention, recordKey)
		wantTopicRefusal(t, errorOf(s.List(ctx, "")), mention)
		wantTopicRefusal(t, errorOf(s.Swap(ctx, "k", version, nil)), mention)
		wantTopicRefusal(t, s.Delete(ctx, "k", version), mention)
		other = mustSwap(t, s, "other", other, "v")
	}
	produce(recordKey, nil)
	wantEntry(t, s, "k", version, "v")

	produce("stray", []byte("text"))
	wantTopicRefusal(t, errorOf(s.Get(ctx, "other")), "stray", "tombstone")
	produce("stray", nil)
	wantEntry(t, s, "other", other, "v")
}

func TestTopicStoreResetsWithTheTopic(t *testing.T) {
	cluster, opts := newTopicFake(t)
	s, other := openTopicStore(t, opts), openTopicStore(t, opts)
	old := mustSwap(t, s, "old", Absent, "v")
	wantStoreError(t, cluster.DeleteTopic(DefaultTopic), nil)
	first := mustSwap(t, other, "new", Absent, "1")
	mustSwap(t, other, "old", Absent, "v")
	wantEntry(t, s, "new", first, "1")
	wantStoreError(t, errorOf(s.Swap(storeContext(t), "old", old, nil)), ErrConflict)

	wantStoreError(t, cluster.DeleteTopic(DefaultTopic), nil)
	wantStoreError(t, errorOf(s.Get(storeContext(t), "new")), ErrNotFound)
}

func TestTopicStoreCloseEndsCallsAndGoroutines(t *testing.T) {
	before := goleak.IgnoreCurrent()
	cluster, opts := newTopicFake(t)
	unused := goleak.IgnoreCurrent()
	s := NewTopicStore(opts)
	goleak.VerifyNone(t, unused)

	version := mustSwap(t, s, "k", Absent, "v")
	swallowed := make(chan struct{})
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(swallowed)
		return nil, nil, true
	})
	result := make(chan error)
	go func() { result <- errorOf(s.Swap(context.Background(), "k", version, nil)) }()
	<-swallowed
	s.Close()
	wantStoreError(t, <-result, errStoreClosed)
	wantStoreError(t, errorOf(s.Get(t.Context(), "k")), errStoreClosed)
	s.Close()
	cluster.Close()
	goleak.VerifyNone(t, before)
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
