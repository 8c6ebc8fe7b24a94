package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestStartPosition(t *testing.T) {
	t.Parallel()
	// Each partition has 100 records from three hours ago, and the first also has 100 from an hour ago.
	old, recent := time.Now().Add(-3*time.Hour), time.Now().Add(-time.Hour)
	for name, test := range map[string]struct {
		position mirror.StartPosition
		starts   []int64
	}{
		"latest":                  {mirror.StartPosition{Latest: true}, []int64{200, 100}},
		"a time inside a batch":   {mirror.StartPosition{At: old.Add(40 * time.Millisecond)}, []int64{40, 40}},
		"an age":                  {mirror.StartPosition{Age: 2 * time.Hour}, []int64{100, 100}},
		"a time beyond the end":   {mirror.StartPosition{At: time.Now().AddDate(1, 0, 0)}, []int64{200, 100}},
		"a time before the start": {mirror.StartPosition{At: monthAgo()}, []int64{0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := pair(t)
			a.CreateTopic(topic, 2)
			a.Write(topic, 0, slices.Concat(dated(old, mirrortest.Records(0, 100)), dated(recent, mirrortest.Records(100, 100)))...)
			a.Write(topic, 1, dated(old, mirrortest.Records(0, 100))...)
			a.Commit(topic, topic, 10, 100)
			host := mirrortest.StartSyncing(t, topic, a, b, mirror.WithStartPosition(test.position), withNoAlarm(t))
			host.AwaitCaughtUp(topic)

			a.Write(topic, 0, mirrortest.Records(200, 5)...)

			host.AwaitCaughtUp(topic)
			mirrortest.AssertOffsets(t, "the copy's starts", b.Starts(topic), test.starts...)
			for partition, records := range a.ReadCommitted(topic) {
				mirrortest.AssertRecords(t, from(test.starts[partition], records), b.ReadUncommitted(topic)[partition])
			}
			awaitOffsetStatus(host, topic, 0)
			if b.AwaitCommitted(topic, topic, max(10, test.starts[0]), 100); test.starts[0] > 10 {
				host.AwaitSkipped(mirror.SyncGroups, topic, "committed at start.position")
			}
			if found := verification(t, host); !found.OK() || found.NotCompared != (mirror.NotCompared{LeftOut: test.starts[0]}) || found.Compared != 205-test.starts[0] {
				t.Errorf("the verification gives %+v", found)
			}
			admin := operatorOn(t, b, topic)
			report, err := admin.Promote(admin.ctx(), topic, a.Cluster(), briefly)
			if mirrortest.Must(t, "promote", err); len(report.Topics[0].Partitions[0].Lost) > 0 || report.Topics[0].Incomplete != "" {
				t.Errorf("the promotion reports %+v", report)
			}
		})
	}
}

func TestAFailbackKeepsTheHistoryThatWasLeftOut(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateFilled(topic, 1, 50)
	out := mirrortest.StartSyncing(t, topic, a, b, mirror.WithStartPosition(mirror.StartPosition{Latest: true}))
	out.AwaitCaughtUp(topic)
	admin := operatorOn(t, b, topic)
	_, err := admin.Promote(admin.ctx(), topic, a.Cluster(), briefly)
	mirrortest.Must(t, "promote", err)
	out.Stop()
	b.Write(topic, 0, mirrortest.Records(50, 10)...)

	back := mirrortest.StartSyncing(t, topic, b, a, mirror.WithDestructiveSyncDelay(0))
	back.AwaitCaughtUp(topic)
	back.AwaitRound(mirror.SyncLogStart)
	back.AwaitRound(mirror.SyncLogStart)

	mirrortest.AssertOffsets(t, "the old source's start", a.Starts(topic), 0)
	b.Trim(topic, 0, 55)
	a.AwaitStarts(topic, 55)
}

func TestStartPositionSparesCompactedTopicsAndOpenTransactions(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	table := topic + "-table"
	a.CreateFilled(table, 1, 50, "cleanup.policy=compact,delete")
	a.CreateFilled(topic, 1, 50)
	open := a.NewTransactor().Write(topic, 0, mirrortest.Records(50, 5)...)
	a.Write(topic, 0, mirrortest.Records(55, 5)...)

	host := mirrortest.Start(t, topic, a, b, mirror.WithStartPosition(mirror.StartPosition{Latest: true}))

	assertCopied(t, host, a, b, table, 50)
	b.AwaitEnd(topic, 0, 50)
	open.Commit()
	host.AwaitCaughtUp(topic)
	mirrortest.AssertRecords(t, a.ReadCommitted(topic)[0][50:], b.ReadUncommitted(topic)[0])
}

func TestStartPositionHoldsAfterAnotherMirrorHasFailedOverTheOtherWay(t *testing.T) {
	t.Parallel()
	a, b, topic := mirrortest.FakeSite(t), mirrortest.FakeSite(t), mirrortest.Name(t)
	other := "other-" + topic
	b.CreateFilled(other, 1, 10)
	assertCopied(t, mirrortest.Start(t, other, b, a), b, a, other, 10)
	admin := operatorOn(t, a, other)
	_, err := admin.Promote(admin.ctx(), other, b.Cluster(), briefly)
	mirrortest.Must(t, "promote", err)
	a.CreateFilled(topic, 1, 50)

	mirrortest.Start(t, topic, a, b, mirror.WithStartPosition(mirror.StartPosition{Latest: true})).AwaitCaughtUp(topic)

	mirrortest.AssertOffsets(t, "the copy's start", b.Starts(topic), 50)
}

func TestLookupByTimePastTheMarkersOfAPaddedHistory(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 2)
	producer, began := a.NewTransactor(), time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	// The timestamps fall back once, and the aborted transaction has the very time of the one after it.
	for i, second := range []time.Duration{0, 10, 5, 20, 20, 30} {
		if producer.Write(topic, 0, dated(began.Add(second*time.Second), mirrortest.Records(10*i, 10))...); i == 3 {
			producer.Abort()
		} else {
			producer.Commit()
		}
	}
	source, relay := proxied(t, a)
	host := mirrortest.Start(t, topic, source, b)
	assertCopied(t, host, a, b, topic, 50)
	host.Stop()
	relay.Close()
	if own := offsetAt(t, b, topic, began.Add(20*time.Second)); own != 10 {
		t.Fatalf("the broker's own lookup gives %d, and should land at the first marker", own)
	}
	admin := operatorOn(t, b, topic)

	for after, want := range map[time.Duration]int64{-time.Hour: 0, 3 * time.Millisecond: 3, 5 * time.Second: 11, 20 * time.Second: 44, 30009 * time.Millisecond: 64, time.Minute: 66} {
		found, err := admin.OffsetsAt(admin.ctx(), topic, began.Add(after))
		mirrortest.Must(t, "look up a time", err)
		if len(found) != 2 || found[0].Err != nil || found[0].Offset != want || found[0].Timestamp.IsZero() != (want == 66) || found[1].Offset != 0 || found[1].Err != nil {
			t.Errorf("%v into the history: got %+v, want offset %d", after, found, want)
		}
	}
}

func TestStartPositionLatestKeepsAllOfATopicThatIsCreatedLater(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateFilled(topic, 1, 50)
	latest := mirror.WithStartPosition(mirror.StartPosition{Latest: true})
	host := mirrortest.Start(t, topic, a, b, latest)
	host.AwaitCaughtUp(topic)
	host.Stop()
	later := topic + "-later"
	a.CreateTopic(later, 1)
	a.Write(later, 0, dated(time.Now(), mirrortest.Records(0, 20))...)

	assertCopied(t, mirrortest.Start(t, topic, a, b, latest), a, b, later, 20)

	mirrortest.AssertOffsets(t, "the first topic's start", b.Starts(topic), 50)
}
