package scenario

import (
	"fmt"
	"testing"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestLogThatStartsAboveZero(t *testing.T) {
	t.Parallel()
	for name, batchSize := range map[string]int{"between batches": 100, "inside a batch": 250} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := pair(t)
			a.CreateTopic(topic, 1)
			producer := a.NewBatcher()
			for first := 0; first < 1000; first += batchSize {
				producer.Write(topic, 0, mirrortest.Records(first, batchSize)...)
			}
			a.Trim(topic, 0, 400)

			host := mirrortest.Start(t, topic, a, b)

			assertCopied(t, host, a, b, topic, 600)
			mirrortest.AssertOffsets(t, "the destination's start", b.Starts(topic), 400)
			if kept := b.ReadUncommitted(topic)[0][300]; kept.Offset != 700 || string(kept.Value) != "value-700" {
				t.Errorf("offset %d holds %q, want value-700 at 700", kept.Offset, kept.Value)
			}
			if status := host.Status().Partitions[0]; !status.OffsetsIdentical || len(status.Lost) > 0 {
				t.Errorf("want identical offsets and nothing lost, got %+v", status)
			}
		})
	}
}

func TestHostKilledWhileFillingACompactedTopic(t *testing.T) {
	t.Parallel()
	// Only the full size takes more than one trim.
	start := scaled[int64](15_000_000, 200_000_000)
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1, "retention.ms=-1")
	advanceStart(t, a, topic, start)
	a.SetConfigs(topic, "cleanup.policy=compact")
	written := time.Now().Add(-time.Hour)
	a.Write(topic, 0, dated(written, mirrortest.Records(0, 100))...)

	doomed := startChild(t, topic, clusterA(t), clusterB(t))
	awaitFiller(b, topic, start/3)
	doomed.kill()
	if end := b.Ends(topic)[0]; end >= start {
		t.Fatalf("the kill came after the fill, at offset %d", end)
	}
	host := mirrortest.Start(t, topic, a, b)
	awaitFiller(b, topic, start)

	assertCopied(t, host, a, b, topic, 100)
	mirrortest.AssertOffsets(t, "the destination's start", b.Starts(topic), start)
	b.AwaitConfigs(topic, "cleanup.policy=compact")
	for _, at := range []time.Time{monthAgo(), written, written.Add(50 * time.Millisecond), time.Now()} {
		if want, got := offsetAt(t, a, topic, at), offsetAt(t, b, topic, at); got != want {
			t.Errorf("a lookup of %v gives %d on the destination and %d on the source", at, got, want)
		}
	}
	// A time as early as the filler's own finds nothing until the broker has deleted the trimmed segments.
	mirrortest.Eventually(t, "a lookup of time 0", func() error {
		if got := offsetAt(t, b, topic, time.UnixMilli(0)); got != start {
			return fmt.Errorf("it gives %d, want %d", got, start)
		}
		return nil
	})
}

// awaitFiller waits in strides, so that a slow machine only has to keep moving.
func awaitFiller(site *mirrortest.Site, topic string, offset int64) {
	const stride = 5_000_000
	for reached := int64(0); reached < offset; {
		reached = min(reached+stride, offset)
		site.AwaitEnd(topic, 0, reached)
	}
}

// advanceStart makes an empty partition 0 start at an offset.
func advanceStart(t *testing.T, site *mirrortest.Site, topic string, start int64) {
	t.Helper()
	const perBatch = 100_000
	client := cluster.Client{Client: site.Client}
	metadata, err := client.Describe(t.Context(), cluster.Alike(topic))
	mirrortest.Must(t, "describe "+topic, err)
	log, err := metadata.Log(lifecycle.TopicPartition{Topic: topic})
	mirrortest.Must(t, "find the leader", err)
	filler := batch.Filler(perBatch)
	filler.Stamp(batch.Producer{ID: -1, Epoch: -1, Sequence: -1})
	for range start / perBatch {
		mirrortest.Must(t, "write filler", client.Produce(t.Context(), []cluster.Append{{Log: log, Batch: filler}})[log.TopicPartition].Err)
	}
	site.Trim(topic, 0, start)
}

func offsetAt(t *testing.T, site *mirrortest.Site, topic string, at time.Time) int64 {
	t.Helper()
	listed, err := site.Admin.ListOffsetsAfterMilli(t.Context(), at.UnixMilli(), topic)
	mirrortest.Must(t, "look up a time", multierr.Append(err, listed.Error()))
	return listed[topic][0].Offset
}

func TestRecordsDroppedWhileTheHostWasDown(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1)
	a.Write(topic, 0, mirrortest.Records(0, 100)...)
	host := mirrortest.Start(t, topic, a, b)
	assertCopied(t, host, a, b, topic, 100)
	host.Stop()
	older := a.ReadCommitted(topic)[0]
	a.Write(topic, 0, mirrortest.Records(100, 100)...)
	a.Trim(topic, 0, 150)

	// The second round shows that the range is stored, and reported once.
	for round := range 2 {
		host = mirrortest.Start(t, topic, a, b)
		a.Write(topic, 0, mirrortest.Records(200+round, 1)...)
		host.AwaitCaughtUp(topic)
		host.AwaitPartition(topic, 0, "to report 100-149 as lost", func(p mirror.PartitionStatus) bool {
			return len(p.Lost) == 1 && p.Lost[0] == mirror.Range{From: 100, To: 150}
		})
		mirrortest.AssertRecords(t, append(older, a.ReadCommitted(topic)[0]...), b.ReadUncommitted(topic)[0])
		host.Stop()
	}
}
