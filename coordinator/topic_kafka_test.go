package coordinator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

func TestMain(m *testing.M) { os.Exit(kafkatest.Main(m)) }

// topicKafka has an eager cleaner, and defaults that would refuse every write.
func topicKafka(t *testing.T) *kafkatest.Cluster {
	return kafkatest.Shared(t, "state topic", kafkatest.Options{
		Brokers: 1,
		Users:   map[string]string{"host": "secret"},
		Properties: map[string]string{
			"log.cleaner.backoff.ms": "50",
			"min.insync.replicas":    "2",
			"message.max.bytes":      "100000",
		},
	})
}

func uniqueTopic(t *testing.T) string { return fmt.Sprint(t.Name(), "-", time.Now().UnixNano()) }

func untilTopicStore(t *testing.T, condition func() error) {
	t.Helper()
	wantStoreError(t, backoff.Retry(condition, backoff.WithContext(backoff.NewConstantBackOff(100*time.Millisecond), storeContext(t))), nil)
}

func TestTopicStoreOnKafka(t *testing.T) {
	s := openTopicStore(t, topicKafka(t).ClientOpts(), WithTopic(uniqueTopic(t)))
	assertLimits(t, s)

	start := time.Now()
	swapManyKeys(t, s, 5000)
	t.Logf("5000 swaps from 256 goroutines took %v", time.Since(start))

	const swaps = 500
	start, version := time.Now(), Absent
	for range swaps {
		version = mustSwap(t, s, "lone", version, "1")
	}
	t.Logf("a lone swap took %v", time.Since(start)/swaps)
}

func TestTopicStoreRightsOnKafka(t *testing.T) {
	cluster, topic, ctx := topicKafka(t), uniqueTopic(t), storeContext(t)
	admin := kadm.NewClient(newTopicClient(t, cluster.ClientOpts()))
	grant := func(operation kadm.ACLOperation) {
		acl := kadm.NewACLs().Allow("User:host").AllowHosts().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Operations(operation)
		wantStoreError(t, errorOf(admin.CreateACLs(ctx, acl)), nil)
	}
	s := openTopicStore(t, cluster.ClientOptsAs("host"), WithTopic(topic))
	wantTopicRefusal(t, errorOf(s.List(ctx, "")), "grant", "Read")

	grant(kadm.OpRead)
	untilTopicStore(t, func() error { return errorOf(s.List(ctx, "")) })
	wantTopicRefusal(t, errorOf(s.Swap(ctx, "k", Absent, nil)), "create it")

	version := mustSwap(t, openTopicStore(t, cluster.ClientOpts(), WithTopic(topic)), "k", Absent, "v")
	wantEntry(t, s, "k", version, "v")
	wantTopicRefusal(t, s.Delete(ctx, "k", version), "grant", "Write")

	grant(kadm.OpWrite)
	untilTopicStore(t, func() error { return s.Delete(ctx, "k", version) })
}

func createEagerlyCleaned(t *testing.T, opts []kgo.Opt, topic string) {
	_, err := kadm.NewClient(newTopicClient(t, opts)).CreateTopic(storeContext(t), 1, 1, map[string]*string{
		"cleanup.policy":            new("compact"),
		"min.insync.replicas":       new("1"),
		"segment.ms":                new("100"),
		"min.cleanable.dirty.ratio": new("0"),
		"delete.retention.ms":       new("0"),
	}, topic)
	wantStoreError(t, err, nil)
}

func TestTopicStoreRacesTheCleanerOnKafka(t *testing.T) {
	opts, topic, ctx := topicKafka(t).ClientOpts(), uniqueTopic(t), storeContext(t)
	createEagerlyCleaned(t, opts, topic)
	lagging := openTopicStore(t, opts, WithTopic(topic))
	mustSwap(t, lagging, "counter", Absent, "0")

	// Each count has exactly one winner, though a winner may not learn of it.
	const target = 1500
	var mu sync.Mutex
	won, unknown := map[int]int{}, map[int]bool{}
	race := func(ctx context.Context) (count int, err error) {
		s := NewTopicStore(opts, WithTopic(topic))
		defer s.Close()
		for range 100 {
			count, err = incrementCounter(ctx, s)
			mu.Lock()
			switch {
			case err == nil:
				won[count]++
			case errors.Is(err, errTopicOutcomeCleaned):
				unknown[count], err = true, nil
			case errors.Is(err, ErrConflict):
				err = nil
			}
			mu.Unlock()
			if err != nil {
				break
			}
		}
		return count, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for range 4 {
		group.Go(func() (err error) {
			for count := 0; err == nil && count < target; {
				count, err = race(groupCtx)
			}
			return err
		})
	}
	wantStoreError(t, group.Wait(), nil)
	if left := countTopicRecords(t, opts, topic); left >= target {
		t.Fatalf("%d records remain, so the cleaner did not run during the race", left)
	}

	entry, err := lagging.Get(ctx, "counter")
	wantStoreError(t, err, nil)
	total, err := strconv.Atoi(string(entry.Value))
	if err != nil || total < target || won[total+1] > 0 {
		t.Fatalf("the counter ends at %q", entry.Value)
	}
	for count := 1; count <= total; count++ {
		if won[count] > 1 || won[count] == 0 && !unknown[count] {
			t.Fatalf("count %d has %d winners", count, won[count])
		}
	}
	t.Logf("%d counts, %d with an unknown outcome", total, len(unknown))

	// Writes roll the last segment, so that the cleaner can reach it.
	version := Absent
	untilTopicStore(t, func() error {
		version = mustSwap(t, lagging, "roll", version, "")
		if left := countTopicRecords(t, opts, topic); left > 10 {
			return fmt.Errorf("%d records remain for two keys", left)
		}
		return nil
	})
	wantEntry(t, openTopicStore(t, opts, WithTopic(topic)), "counter", entry.Version, string(entry.Value))
}

func TestTheCleanerLeavesOnlyTheLatestDeletionsOnKafka(t *testing.T) {
	opts, topic := topicKafka(t).ClientOpts(), uniqueTopic(t)
	createEagerlyCleaned(t, opts, topic)
	store := openTopicStore(t, opts, WithTopic(topic))
	kept := mustSwap(t, store, "kept", Absent, "v")
	bury(t, store, "first-%d")
	bury(t, store, "second-%d")
	version := Absent
	untilTopicStore(t, func() error {
		version = mustSwap(t, store, "roll", version, "")
		if left := countTopicRecords(t, opts, topic); left > keptDeletions+10 {
			return fmt.Errorf("%d records remain", left)
		}
		return nil
	})

	late := &kgo.Record{Topic: topic, Key: []byte("first-0/2/00000000000000ff.1"), Value: encodeTopicValue("first-0", nil)}
	wantStoreError(t, newTopicClient(t, opts).ProduceSync(storeContext(t), late).FirstErr(), nil)
	fresh := openTopicStore(t, opts, WithTopic(topic))
	wantStoreError(t, errorOf(fresh.Get(storeContext(t), "first-0")), ErrNotFound)
	wantEntry(t, fresh, "kept", kept, "v")
	wantEntry(t, store, "first-0", mustSwap(t, fresh, "first-0", Absent, "again"), "again")
}

func TestTopicStoreSurvivesItsLeaderOnKafka(t *testing.T) {
	cluster := kafkatest.New(t, kafkatest.Options{Brokers: 3})
	opts := cluster.ClientOpts()
	stores := []Store{openTopicStore(t, opts), openTopicStore(t, opts), openTopicStore(t, opts)}
	mustSwap(t, stores[0], "counter", Absent, "0")
	admin := kadm.NewClient(newTopicClient(t, opts))
	var leader int32
	untilTopicStore(t, func() error {
		topics, err := admin.ListTopics(t.Context(), DefaultTopic)
		leader = topics[DefaultTopic].Partitions[0].Leader
		return errors.Join(err, topics.Error())
	})

	killed := make(chan error, 1)
	go func() {
		for {
			entry, err := stores[0].Get(t.Context(), "counter")
			if err != nil || len(entry.Value) > 1 { // ten or more: the race is on
				killed <- errors.Join(err, cluster.Kill(leader))
				return
			}
		}
	}()
	raceCounters(t, stores, 100)
	wantStoreError(t, <-killed, nil)
}
