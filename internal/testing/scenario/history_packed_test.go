package scenario

import (
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// assertPacked checks that partition 0 has all records, and from the offset that status gives on at the source's offsets.
func assertPacked(t *testing.T, host *mirrortest.Host, a, b *mirrortest.Site, topic string, horizon int64) {
	t.Helper()
	host.AwaitCaughtUp(topic)
	status := host.AwaitPartition(topic, 0, "to say from where offsets are identical", func(p mirror.PartitionStatus) bool { return p.IdenticalFrom >= 0 })
	if status.OffsetsIdentical || status.IdenticalFrom > horizon || len(status.Lost) > 0 {
		t.Errorf("the horizon is %d, and the status %+v", horizon, status)
	}
	originals, copies := a.ReadCommitted(topic)[0], b.ReadUncommitted(topic)[0]
	mirrortest.AssertContents(t, originals, copies)
	mirrortest.AssertRecords(t, from(status.IdenticalFrom, originals), from(status.IdenticalFrom, copies))
	mirrortest.AssertOffsets(t, "the copy's end", b.Ends(topic), a.Ends(topic)...)
}

func TestPackedHistory(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1)
	writeTransactions(a, topic, 0, 400)
	a.Trim(topic, 0, 25)
	horizon := a.Ends(topic)[0]

	host := mirrortest.StartSyncing(t, topic, a, b, mirror.WithPackedTopics(topic))

	assertPacked(t, host, a, b, topic, horizon)
	if batches := len(rawBatches(t, b, topic)); batches > 20 {
		t.Errorf("400 transactions took %d batches and markers", batches)
	}
	writeTransactions(a, topic, 400, 8)
	assertPacked(t, host, a, b, topic, horizon)
	assertSameLookups(t, a, b, topic)
	assertGroupFollows(t, a, b, topic, 7)
	assertCopyVerified(t, host, b, topic)
	host.AwaitNothingSkipped(mirror.SyncGroups)

	// The topic keeps its mode under a host that lacks the option.
	host.Stop()
	writeTransactions(a, topic, 408, 4)
	assertPacked(t, mirrortest.Start(t, topic, a, b), a, b, topic, horizon)
}

func TestTopicThatHasBegunIsNotPackedOrCut(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1)
	writeTransactions(a, topic, 0, 4)
	host := mirrortest.Start(t, topic, a, b)
	assertCopied(t, host, a, b, topic, 30)
	host.Stop()
	writeTransactions(a, topic, 4, 4)

	host = mirrortest.Start(t, topic, a, b, mirror.WithPackedTopics(topic), mirror.WithStartPosition(mirror.StartPosition{Latest: true}))

	assertCopied(t, host, a, b, topic, 60)
}
