package coordinator

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

// These give the n-th key of a kind.
const disposableKey, otherKey = "c/history/dr/%020d-0000-ABCDEF", "c/claims/topic-%d"

// bury creates and deletes enough keys of a kind for all earlier deletions of that kind to get their tombstones.
func bury(t *testing.T, store Store, kind string) {
	for i := range keptDeletions + 3 {
		key := fmt.Sprintf(kind, i)
		version, err := store.Swap(t.Context(), key, Absent, nil)
		wantStoreError(t, err, nil)
		wantStoreError(t, store.Delete(t.Context(), key, version), nil)
	}
}

func TestAReaderThatSleepsThroughAPurgeIsRightAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const host, topic = "c/mirrors/dr/hosts/ABCDEFGHIJKLMNOPQRSTUVWXYZ", "c/mirrors/dr/topics/t"
		ctx, model := t.Context(), brokermodel.New(brokermodel.Options{Name: "west", Brokers: 1})
		t.Cleanup(model.Close)
		writer, sleeper := openTopicStore(t, model.ClientOpts("writer")), openTopicStore(t, model.ClientOpts("sleeper"))
		var before Changes
		for _, key := range []string{topic, host} {
			version, err := writer.Swap(ctx, key, Absent, nil)
			wantStoreError(t, err, nil)
			before, err = sleeper.ListChanges(ctx, "", "")
			wantStoreError(t, err, nil)
			wantStoreError(t, writer.Delete(ctx, key, version), nil)
		}
		bury(t, writer, disposableKey)
		bury(t, writer, otherKey)
		log := brokermodel.TopicPartition{Topic: DefaultTopic}
		for range 2 {
			time.Sleep(time.Hour)
			model.Compact(log)
		}

		left := make(map[string]int)
		for _, record := range model.Uncommitted(log, 0) {
			attempt, _ := parseTopicAttempt(string(record.Key))
			left[attempt.key]++
		}
		if left[host] != 0 || left[topic] != 0 {
			t.Errorf("the log has %d records of the host, and %d of the topic", left[host], left[topic])
		}
		wantStoreError(t, errorOf(sleeper.Get(ctx, host)), ErrNotFound)
		wantStoreError(t, errorOf(sleeper.Get(ctx, topic)), ErrNotFound)
		_, err := sleeper.ListChanges(ctx, "", before.Cursor)
		wantStoreError(t, err, ErrCursorLost)
	})
}

// A reader of the first release does not read the log again, and can hold a deletion whose tombstone it has missed.
func TestAPurgedKeyThatIsCreatedAgainBeatsItsDeletion(t *testing.T) {
	const key = "c/mirrors/dr/hosts/ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	deletion := topicAttempt{key: key, generation: 40, version: 1, try: 1}
	stale, fresh := newTopicView(0), newTopicView(100)
	stale.apply(50, time.Time{}, deletion.recordKey(), encodeTopicDeletion(key))
	claim := fresh.claim(key, 2)
	claim.try++
	if decided, _ := fresh.outcome(claim); decided {
		t.Error("the write is decided before it has landed")
	}
	for _, view := range []*topicView{stale, fresh} {
		if view.apply(100, time.Time{}, claim.recordKey(), encodeTopicValue(key, nil)); view.version(key) != 2 {
			t.Errorf("a reader has version %d", view.version(key))
		}
	}
	if decided, err := fresh.outcome(claim); !decided || err != nil {
		t.Errorf("the write ends with %t, %v", decided, err)
	}
}

func TestTheFirstFloorWaitsUntilTheFirstReleaseIsLongGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := brokermodel.New(brokermodel.Options{Name: "west", Brokers: 1})
		t.Cleanup(model.Close)
		store, client := openTopicStore(t, model.ClientOpts("new")), newTopicClient(t, model.ClientOpts("old"))
		floors := func() (count int) {
			for _, record := range model.Uncommitted(brokermodel.TopicPartition{Topic: DefaultTopic}, 0) {
				if strings.HasPrefix(string(record.Key), floorPrefix) {
					count++
				}
			}
			return count
		}
		version := mustSwap(t, store, "lease", Absent, "1")
		old := &kgo.Record{Topic: DefaultTopic, Key: []byte("k/1/00000000000000ff.1"), Value: []byte(`{"format":1,"key":"k","value":1}`)}
		wantStoreError(t, client.ProduceSync(t.Context(), old).FirstErr(), nil)
		client.Close()
		bury(t, store, otherKey)
		for _, stage := range []struct {
			after  time.Duration
			floors int
		}{{rollbackPeriod - time.Hour, 0}, {2 * time.Hour, 1}} {
			time.Sleep(stage.after)
			for range 3 {
				version = mustSwap(t, store, "lease", version, "1")
			}
			if got := floors(); got != stage.floors {
				t.Errorf("the log has %d floors, want %d", got, stage.floors)
			}
		}
		wantEntry(t, openTopicStore(t, model.ClientOpts("another")), "k", 255, "1")
	})
}
