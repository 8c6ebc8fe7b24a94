package main

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestMain(m *testing.M) { os.Exit(kafkatest.Main(m)) }

// One topic is stopped, and the other promoted and then copied back by the built-in pool.
func TestThePoolFailsOverOnKafka(t *testing.T) {
	t.Parallel()
	a, b := kafkatest.NewPair(t, kafkatest.Options{})
	east, west, name := mirrortest.NewSite(t, a.ClientOpts()...), mirrortest.NewSite(t, b.ClientOpts()...), mirrortest.Name(t)
	stopped, promoted, written := name+"-stopped", name+"-promoted", 0
	// transact leaves gaps, and the topic's group before the last record.
	transact := func(site *mirrortest.Site, topic string) {
		producer := site.NewTransactor()
		producer.Write(topic, 0, mirrortest.Records(written, 3)...).Commit()
		producer.Write(topic, 0, mirrortest.Records(written+3, 2)...).Abort()
		producer.Write(topic, 0, mirrortest.Records(written+5, 2)...).Commit()
		written += 7
		records := site.ReadCommitted(topic)[0]
		site.Commit(topic, topic, records[len(records)-1].Offset)
	}
	// assertCopied gives the offset of the copy's last record.
	assertCopied := func(from, to *mirrortest.Site, topic string) int64 {
		copies := to.ReadCommitted(topic)[0]
		mirrortest.AssertContents(t, from.ReadCommitted(topic)[0], copies)
		return copies[len(copies)-1].Offset
	}
	assertFailedOver := func(topic string, report mirror.FailoverReport, err error) {
		mirrortest.Must(t, "fail over", err)
		got, end := report.Topics[0], east.DecidedEnds(topic)[0]
		if p := got.Partitions[0]; got.State != mirror.Stopped || got.Incomplete != "" || p.Position != end || p.End != 10 || p.KnownLost != 0 {
			t.Errorf("got %+v, want position %d and end 10", got, end)
		}
		mirrortest.AssertOffsets(t, "the group", west.Committed(topic, topic), assertCopied(east, west, topic))
	}
	for _, topic := range []string{stopped, promoted} {
		east.CreateTopic(topic, 1)
		transact(east, topic)
	}
	host := mirrortest.Start(t, name, east, west, mirror.WithPool(NewPool))
	host.AwaitCaughtUp(stopped)
	host.Stop()
	transact(east, stopped)
	host = mirrortest.Start(t, name, east, west, mirror.WithPool(NewPool))
	host.AwaitCaughtUp(stopped)
	host.AwaitCaughtUp(promoted)
	host.AwaitPartition(stopped, 0, "to be shifted", func(p mirror.PartitionStatus) bool { return !p.OffsetsIdentical })
	west.AwaitCommitted(stopped, stopped, 9)

	ctx, cancel := context.WithTimeout(t.Context(), 3*mirrortest.Patience)
	defer cancel()
	if verification, err := host.Verify(ctx); err != nil || !verification.OK() {
		t.Fatalf("Verify gives %v, %v", verification.Partitions, err)
	}
	admin, err := mirror.NewAdmin(west.Cluster())
	mirrortest.Must(t, "make an admin", err)
	defer admin.Close()
	report, err := admin.Stop(ctx, name, mirror.OnTopics(stopped))
	assertFailedOver(stopped, report, err)

	transact(east, promoted)
	reversal, err := admin.Reverse(ctx, name, east.Cluster(), mirror.OnTopics(promoted), mirror.QuietFor(200*time.Millisecond))
	assertFailedOver(promoted, reversal.Promotion, err)
	host.Stop()

	transact(west, promoted)
	mirrortest.Start(t, name, west, east, mirror.WithTopics(promoted)).AwaitCaughtUp(promoted)
	east.AwaitCommitted(promoted, promoted, assertCopied(west, east, promoted))
}
