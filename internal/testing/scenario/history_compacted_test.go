package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// fewMarkers is a budget that no history in this file could be padded with.
var fewMarkers = mirror.WithPaddingBudget(1000)

func TestCompactedHistoryIsCopiedWithNoMarker(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"compact", "compact,delete"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			a, direct, topic := pair(t)
			b, relay := proxied(t, direct)
			createCompactedHistory(t, a, topic, 200, 100, "cleanup.policy="+policy)
			checked := preflight(t, topic, a, b, fewMarkers)
			assertPasses(t, checked)
			if cost := topicOf(t, checked, topic).Cost; cost.Tombstones < 19_000 || cost.Tombstones > 21_000 || cost.Markers > 0 || cost.Bytes == 0 || cost.Kept > 0 {
				t.Errorf("19,800 holes are priced at %+v", cost)
			}

			probes := relay.Count(kmsg.WriteTxnMarkers)

			host := mirrortest.StartSyncing(t, topic, a, b, fewMarkers)

			assertCopied(t, host, a, b, topic, 201)
			assertSameLookups(t, a, b, topic)
			assertGroupFollows(t, a, b, topic, 2)
			assertCopyVerified(t, host, b, topic)
			awaitCleaningOver(b, topic)
			if markers := relay.Count(kmsg.WriteTxnMarkers) - probes; markers > 0 {
				t.Errorf("the mirror sent %d requests for markers", markers)
			}
		})
	}
}

func TestTransactionalChangelogIsCopiedToThreeReplicas(t *testing.T) {
	t.Parallel()
	a, b, topic := siteOf(t, clusterA(t)), siteOf(t, threeBrokers(t)), mirrortest.Name(t)
	a.CreateTopic(topic, 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.0")
	producer := a.NewTransactor()
	for i := range 40 {
		for range 2 {
			producer.Write(topic, 0, mirrortest.Records(i, 50)...)
		}
		if i%4 == 3 {
			producer.Abort()
		} else {
			producer.Commit()
		}
	}
	a.DecidedEnds(topic)
	a.SetConfigs(topic, "segment.ms=1")
	clean(t, a, topic, 88)
	a.SetConfigs(topic, "segment.ms=1800000", "min.cleanable.dirty.ratio=0.5")

	host := mirrortest.Start(t, topic, a, b, fewMarkers)

	assertCopied(t, host, a, b, topic, 89)
	assertSameLookups(t, a, b, topic)
	awaitCleaningOver(b, topic)
	// Later gaps take markers, and later versions of a key stay until the destination's own rules remove them.
	producer.Write(topic, 0, mirrortest.Records(0, 1)...).Commit()
	assertCopied(t, host, a, b, topic, 90)
}

func TestForcedCleaningSparesWhatTheCompactionLagProtects(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	createCompactedHistory(t, a, topic, 100, 100, "min.compaction.lag.ms=3600000")
	for version := range 5 {
		a.Write(topic, 0, kgo.KeyStringRecord("key-7", fmt.Sprint("recent version ", version)))
	}

	host := mirrortest.Start(t, topic, a, b, fewMarkers)

	assertCopied(t, host, a, b, topic, 106)
	b.AssertOwnConfig(topic, "min.compaction.lag.ms", "3600000")
}

func TestCleanerThatDoesNothingIsNamedAndAStopSaysSo(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	createCompactedHistory(t, a, topic, 100, 100)
	a.Commit(topic, topic, 5000)
	b.CreateTopic(topic, 1, "min.compaction.lag.ms=86400000")
	host := mirrortest.StartSyncing(t, topic, a, b, fewMarkers, mirror.WithoutTopicConfigs("min.compaction.lag.ms"))
	admin := operatorOn(t, b, topic)

	host.AwaitPartition(topic, 0, "to wait for the cleaner", func(p mirror.PartitionStatus) bool {
		return p.State == mirror.LogAlignment && strings.Contains(p.WaitingFor, "the destination's cleaner")
	})
	host.AwaitSkipped(mirror.SyncGroups, topic, "not readable yet")
	mirrortest.AssertOffsets(t, "the group's commits", b.Committed(topic, topic))
	if found := verification(t, host); found.OK() || !strings.Contains(fmt.Sprint(found.Err), "cleaner") {
		t.Errorf("the verification gives %+v", found)
	}
	// A table that is read this early still ends with the source's values.
	mirrortest.AssertRecords(t, a.ReadCommitted(topic)[0], slices.DeleteFunc(b.ReadCommitted(topic)[0], func(r *kgo.Record) bool { return r.Value == nil }))

	report := admin.stop().Topics[0]
	if report.Incomplete == "" || !strings.Contains(strings.Join(report.Warnings, " "), "partition 0 is not clean") {
		t.Errorf("the stop reports %+v", report)
	}
	awaitCleaningOver(b, topic)

	b.SetConfigs(topic, "min.compaction.lag.ms=0")
	admin.do(admin.Start)
	assertCopied(t, host, a, b, topic, 101)
	b.AwaitCommitted(topic, topic, 5000)
	awaitCleaningOver(b, topic)
}

func TestDestinationWithItsCleanerOffIsNamedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	a, topic := siteOf(t, clusterA(t)), mirrortest.Name(t)
	b := siteOf(t, kafkatest.New(t, kafkatest.Options{Properties: map[string]string{"log.cleaner.enable": "false"}}))
	createCompactedHistory(t, a, topic, 100, 100)
	assertFinding(t, topicOf(t, preflight(t, topic, a, b, fewMarkers), topic).Findings, mirror.AspectPadding, true, "log cleaner of destination broker 1 is off")

	host := mirrortest.Start(t, topic, a, b, fewMarkers)
	assertFailure(t, host.AwaitFailure(topic, 0, mirror.ErrPaddingBudget), lifecycle.None, "log cleaner of destination broker 1 is off")
	host.Stop()

	assertCopied(t, mirrortest.Start(t, topic, a, b), a, b, topic, 101)
}

func TestCompactedHistoryWhoseRecordsShareOneTimestamp(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1, eagerCleaning...)
	records, then := mirrortest.Records(0, 5000), time.Now().Add(-time.Hour)
	for i, record := range records {
		record.Key, record.Timestamp = fmt.Append(nil, i/50), then
	}
	a.Write(topic, 0, records...)
	// The transaction's marker closes the segment, so the source has no later record that could close the destination's.
	a.NewTransactor().Write(topic, 0, &kgo.Record{Key: []byte("aborted"), Timestamp: then}).Abort()
	mirrortest.Eventually(t, "the cleaner", func() error {
		if left := len(a.ReadCommitted(topic)[0]); left != 100 {
			return fmt.Errorf("%d records are left", left)
		}
		return nil
	})

	assertCopied(t, mirrortest.Start(t, topic, a, b, fewMarkers), a, b, topic, 100)
}

func TestGapsThatTheSourceMakesDuringTheFirstCopyTakeNoMarkers(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	createCompactedHistory(t, a, topic, 100, 100)
	a.SetConfigs(topic, "max.message.bytes=8000")
	b.CreateTopic(topic, 1, "max.message.bytes=1000")
	m, host := startMortal(t, topic, a, b, func(key kmsg.Key) bool { return key == kmsg.Produce }, fewMarkers)
	m.awaitEnd(host, topic, a.Ends(topic)[0])
	a.SetConfigs(topic, "max.message.bytes=1048588")
	writeVersions(a, topic, 100, 100, time.Now().Add(-time.Minute))
	a.SetConfigs(topic, "segment.ms=1", "min.cleanable.dirty.ratio=0.0")
	clean(t, a, topic, 101)
	a.SetConfigs(topic, "segment.ms=1800000", "min.cleanable.dirty.ratio=0.5")

	host = startSecured(t, topic, a, b, fewMarkers)

	assertCopied(t, host, a, b, topic, 102)
}
