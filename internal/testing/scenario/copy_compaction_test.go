package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// eagerCleaning has the cleaner take every closed segment. A segment closes once its records span a minute.
var eagerCleaning = []string{"cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=60000"}

// clean closes a segment of hour-old records in partition 0 with one more record, and waits for the cleaner.
func clean(t *testing.T, site *mirrortest.Site, topic string, survivors int) {
	t.Helper()
	site.Write(topic, 0, kgo.KeyStringRecord("closes", "the segment"))
	mirrortest.Eventually(t, "the cleaner", func() error {
		if left := len(site.ReadUncommitted(topic)[0]) - 1; left != survivors {
			return fmt.Errorf("%d records are left, want %d", left, survivors)
		}
		return nil
	})
}

func TestCleanedLog(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1, eagerCleaning...)
	hourAgo := time.Now().Add(-time.Hour)
	producer := a.NewBatcher(kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	producer.Write(topic, 0, dated(hourAgo, mirrortest.Records(0, 20))...)
	// The cleaner keeps a producer's last batch even when it is empty.
	producer.Write(topic, 0, dated(hourAgo, mirrortest.Records(20, 10))...)
	producer.Write(topic, 0, dated(hourAgo.Add(time.Second), slices.Concat(
		mirrortest.Records(0, 2), mirrortest.Records(8, 3), mirrortest.Records(19, 11),
		[]*kgo.Record{
			{Key: []byte("key-4")},
			{Key: []byte("key-5"), Value: []byte{}},
			{Key: []byte{}, Value: []byte("empty key"), Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}}},
		}))...)
	clean(t, a, topic, 31)
	const deleteHorizonBit = 0x40
	batches := rawBatches(t, a, topic)
	for what, is := range map[string]func(kmsg.RecordBatch) bool{
		"holes":            func(b kmsg.RecordBatch) bool { return b.NumRecords > 0 && b.NumRecords <= b.LastOffsetDelta },
		"no records":       func(b kmsg.RecordBatch) bool { return b.NumRecords == 0 },
		"a delete horizon": func(b kmsg.RecordBatch) bool { return b.Attributes&deleteHorizonBit != 0 },
	} {
		if !slices.ContainsFunc(batches, is) {
			t.Fatalf("the cleaner left no batch with %s", what)
		}
	}

	host := mirrortest.Start(t, topic, a, b)

	assertCopied(t, host, a, b, topic, 32)
	values := make(map[string][]byte)
	for _, record := range b.ReadUncommitted(topic)[0] {
		values[string(record.Key)] = record.Value
	}
	if tombstone, found := values["key-4"]; !found || tombstone != nil || values["key-5"] == nil || len(values["key-5"]) > 0 {
		t.Errorf("want a null and an empty value, got %#v (found: %t) and %#v", tombstone, found, values["key-5"])
	}
}

// createSparseTopic leaves 101 survivors in partition 0, with 49 holes before each of the first 100.
func createSparseTopic(t *testing.T, site *mirrortest.Site, topic string) {
	t.Helper()
	site.CreateTopic(topic, 2, eagerCleaning...)
	records := dated(time.Now().Add(-time.Hour), mirrortest.Records(0, 5000))
	for i, record := range records {
		record.Key = fmt.Append(nil, i/50)
	}
	site.NewBatcher().Write(topic, 0, records...)
	clean(t, site, topic, 100)
}

func TestPaddingBudgetIsCheckedBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	createSparseTopic(t, a, topic)
	// The mirror cannot have a topic cleaned whose policy is left to the destination, so the holes would take markers.
	host := mirrortest.Start(t, topic, a, b, mirror.WithPaddingBudget(1000), mirror.WithoutTopicConfigs("cleanup.policy"))

	assertFailure(t, host.AwaitFailure(topic, 0, mirror.ErrPaddingBudget), lifecycle.None, "markers", "MB", "topics.translated")
	if b.HasTopic(topic) {
		t.Error("the topic was created on the destination")
	}
	host.Stop()

	mirrortest.Start(t, topic, a, b, mirror.WithPaddingBudget(1000), mirror.WithTranslatedTopics(topic)).AwaitCaughtUp(topic)
	mirrortest.AssertContents(t, a.ReadCommitted(topic)[0], b.ReadUncommitted(topic)[0])
}

func TestPaddingBudgetIsCountedDuringTheCopy(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	createSparseTopic(t, a, topic)
	// A topic that no longer compacts is not sampled.
	a.SetConfigs(topic, "cleanup.policy=delete")

	// Twenty gaps fit the budget. A restart must not grant it anew.
	for range 2 {
		host := mirrortest.Start(t, topic, a, b, mirror.WithPaddingBudget(1000))
		assertGoesOn(t, host, a, b, topic, 1)
		assertFailure(t, host.AwaitFailure(topic, 0, mirror.ErrPaddingBudget), 1000, "padding.max.offsets", "topics.translated")
		mirrortest.AssertRecords(t, a.ReadCommitted(topic)[0][:20], b.ReadUncommitted(topic)[0])
		host.Stop()
	}

	assertCopied(t, mirrortest.Start(t, topic, a, b, mirror.WithPaddingBudget(4900)), a, b, topic, 103)
}
