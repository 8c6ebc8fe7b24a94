package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestLongOffsetMapIsExactWithTheSourceAndCloseWithout(t *testing.T) {
	t.Parallel()
	// These are enough for a page of checkpoints.
	const gaps = 140 * offsetmap.CheckpointRecords
	doomed := kafkatest.New(t, kafkatest.Options{})
	a, b, topic := siteOf(t, doomed), siteOf(t, clusterB(t)), mirrortest.Name(t)
	createCompactedHistory(t, a, topic, gaps, 2)
	store := &countingStore{Store: ownStore(t, b, topic)}
	host := mirrortest.StartSyncing(t, topic, a, b, mirror.WithTranslatedTopics(topic), mirror.WithStore(store))
	host.AwaitCaughtUp(topic)
	if writes := store.writes.Load(); writes > gaps/1000 {
		t.Errorf("%d gaps took %d writes to the store", gaps, writes)
	}
	source := assertDenseCopy(t, a, b, topic)[0]
	assertGroupFollows(t, a, b, topic, 5)
	assertCopyVerified(t, host, b, topic)
	for _, offset := range []int64{777, gaps + 1} {
		got, err := host.Translate(t.Context(), mirror.TopicPartition{Topic: topic}, offset)
		if want := recordsBefore(offset, source); err != nil || got != (mirror.Translation{Offset: want, Exact: true}) {
			t.Errorf("with the source, offset %d translates to %+v, %v, and its record is at %d", offset, got, err, want)
		}
	}
	host.Stop()
	mirrortest.Must(t, "end the source", doomed.Close())

	admin := operatorOn(t, b, topic, mirror.WithStore(ownStore(t, b, topic)))

	var inexact []int64
	for offset := int64(2 * gaps); offset >= 0; offset -= 2803 {
		got, want := translationOf(admin, offset), recordsBefore(offset, source)
		if again := want - got.Offset; again < 0 || again > offsetmap.CheckpointRecords || got.Exact && again > 0 || got.Beyond {
			t.Errorf("offset %d translates to %+v, and its record is at %d", offset, got, want)
		}
		if !got.Exact {
			inexact = append(inexact, offset)
		}
	}
	if len(inexact) == 0 || slices.Max(inexact) == 2*gaps {
		t.Errorf("want exact answers for the latest offsets only, and got inexact ones for %v", inexact)
	}
	if got := translationOf(admin, 10*gaps); got.Offset != gaps+1 || !got.Beyond {
		t.Errorf("an offset past the end translates to %+v", got)
	}
}

func TestGroupsOfATranslatedTopicAreExactAfterTheSourceCompactsAgain(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	createCompactedHistory(t, a, topic, 2000, 2)
	host := mirrortest.StartSyncing(t, topic, a, b, mirror.WithTranslatedTopics(topic), mirror.WithoutTopicConfigs("min.cleanable.dirty.ratio", "segment.ms"))
	host.AwaitCaughtUp(topic)
	// The first 500 keys get new values, so the source loses records that the copy still has.
	writeVersions(a, topic, 500, 1, time.Now())
	a.SetConfigs(topic, "segment.ms=1", "min.cleanable.dirty.ratio=0.0")
	clean(t, a, topic, 2001)
	host.AwaitCaughtUp(topic)

	copies := b.ReadCommitted(topic)[0]
	for _, original := range a.ReadCommitted(topic)[0][:3] {
		i := slices.IndexFunc(copies, func(r *kgo.Record) bool { return string(r.Value) == string(original.Value) })
		a.Commit(topic, topic, original.Offset)
		b.AwaitCommitted(topic, topic, copies[i].Offset)
	}
}
