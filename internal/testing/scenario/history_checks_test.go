package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// writeVersions writes some number of versions of each key to partition 0, a millisecond apart, and the last at a time.
func writeVersions(site *mirrortest.Site, topic string, keys, versions int, last time.Time) {
	records := make([]*kgo.Record, keys*versions)
	for i := range records {
		records[i] = kgo.KeyStringRecord(fmt.Sprint("key-", i/versions), fmt.Sprint(i))
	}
	site.Write(topic, 0, dated(last.Add(-time.Duration(len(records)-1)*time.Millisecond), records)...)
}

// createCompactedHistory leaves one record for each key, with holes before it, and one more that has closed their segment.
func createCompactedHistory(t *testing.T, site *mirrortest.Site, topic string, keys, versions int, configs ...string) {
	t.Helper()
	site.CreateTopic(topic, 1, slices.Concat(eagerCleaning, []string{"segment.ms=1800000"}, configs)...)
	writeVersions(site, topic, keys, versions, time.Now().Add(-2*time.Hour))
	clean(t, site, topic, keys)
	site.SetConfigs(topic, "min.cleanable.dirty.ratio=0.5")
}

// writeTransactions writes transactions of 10 records to partition 0, and aborts every fourth.
func writeTransactions(site *mirrortest.Site, topic string, first, count int) {
	producer := site.NewTransactor()
	for i := first; i < first+count; i++ {
		if producer.Write(topic, 0, mirrortest.Records(10*i, 10)...); i%4 == 3 {
			producer.Abort()
		} else {
			producer.Commit()
		}
	}
	site.DecidedEnds(topic)
}

// assertSameLookups checks that the brokers' own lookups by time lead consumers to the same record, all over partition 0.
func assertSameLookups(t *testing.T, a, b *mirrortest.Site, topic string) {
	t.Helper()
	originals, copies := a.ReadCommitted(topic)[0], b.ReadCommitted(topic)[0]
	for i := 0; i < len(originals); i += len(originals)/20 + 1 {
		at := originals[i].Timestamp
		// The source's own lookup can land at a marker that is a moment later than the records after it. Those are then too early.
		found := from(offsetAt(t, a, topic, at), originals)
		first := slices.IndexFunc(found, func(r *kgo.Record) bool { return !r.Timestamp.Before(at) })
		if copied := from(offsetAt(t, b, topic, at), copies); len(copied) < len(found)-first || len(copied) > len(found) {
			t.Errorf("after a lookup of %v, %d records follow on the source and %d on the destination", at, len(found), len(copied))
		}
	}
}

// assertGroupFollows commits at source offsets all over partition 0, and waits for the group to stand before the same record in the copy.
func assertGroupFollows(t *testing.T, a, b *mirrortest.Site, topic string, places int64) {
	t.Helper()
	originals, copies, start, end := a.ReadCommitted(topic)[0], b.ReadCommitted(topic)[0], a.Starts(topic)[0], a.Ends(topic)[0]
	for place := range places + 1 {
		offset := start + (end-start)*place/places
		a.Commit(topic, topic, offset)
		mirrortest.Eventually(t, fmt.Sprint("the group to follow to source offset ", offset), func() error {
			want, committed := min(len(from(offset, originals)), len(copies)), b.Committed(topic, topic)
			if len(committed) == 0 || len(from(committed[0], copies)) != want {
				return fmt.Errorf("it stands at %v, and should have %d records left", committed, want)
			}
			return nil
		})
	}
}

func verification(t *testing.T, host *mirrortest.Host) mirror.PartitionVerification {
	t.Helper()
	found, err := host.Verify(t.Context())
	mirrortest.Must(t, "verify", err)
	return found.Partitions[0]
}

// assertCopyVerified checks that partition 0 passes, with every record of the copy compared.
func assertCopyVerified(t *testing.T, host *mirrortest.Host, b *mirrortest.Site, topic string) {
	t.Helper()
	if found, records := verification(t, host), len(b.ReadCommitted(topic)[0]); !found.OK() || found.Lag != 0 || found.Compared != int64(records) {
		t.Errorf("the copy has %d records, and the verification gives %+v", records, found)
	}
}

// awaitCleaningOver waits until the topic has the source's rules for segments and cleaning again.
func awaitCleaningOver(b *mirrortest.Site, topic string) {
	b.AwaitConfigs(topic, "segment.ms=1800000", "min.cleanable.dirty.ratio=0.5")
}
