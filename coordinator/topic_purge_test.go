package coordinator

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

// bury creates and deletes enough disposable keys for all earlier deletions to get their tombstones.
func bury(t *testing.T, store Store) {
	for i := range keptDeletions + 2 {
		key := fmt.Sprintf("c/history/dr/%020d-0000-ABCDEF", i)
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
		bury(t, writer)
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
		if left[host] != 0 || left[topic] != 1 {
			t.Errorf("the log has %d records of the host, want none, and %d of the topic, want its deletion", left[host], left[topic])
		}
		_, err := sleeper.Get(ctx, host)
		wantStoreError(t, err, ErrNotFound)
		_, err = sleeper.ListChanges(ctx, "", before.Cursor)
		wantStoreError(t, err, ErrCursorLost)
	})
}

// A reader of the first release does not read the log again, and can hold a deletion whose tombstone it has missed.
func TestAPurgedKeyThatIsCreatedAgainBeatsItsDeletion(t *testing.T) {
	const key = "c/mirrors/dr/hosts/ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	deletion := topicAttempt{key: key, generation: 40, version: 1, try: 1}
	stale, fresh := newTopicView(0), newTopicView(100)
	stale.apply(50, deletion.recordKey(), encodeTopicDeletion(key))
	claim := fresh.claim(key, 2)
	claim.try++
	if decided, _ := fresh.outcome(claim); decided {
		t.Error("the write is decided before it has landed")
	}
	for _, view := range []*topicView{stale, fresh} {
		if view.apply(100, claim.recordKey(), encodeTopicValue(key, nil)); view.version(key) != 2 {
			t.Errorf("a reader has version %d", view.version(key))
		}
	}
	if decided, err := fresh.outcome(claim); !decided || err != nil {
		t.Errorf("the write ends with %t, %v", decided, err)
	}
}
