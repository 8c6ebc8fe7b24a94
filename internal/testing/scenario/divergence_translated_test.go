package scenario

import (
	"slices"
	"sort"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// recordsBefore counts the records below an offset. In a copy without gaps that is the offset's translation.
func recordsBefore(offset int64, records []*kgo.Record) int64 {
	return int64(sort.Search(len(records), func(i int) bool { return records[i].Offset >= offset }))
}

// assertDenseCopy checks that b has each committed record once, from offset 0 on and with nothing between. It gives a's.
func assertDenseCopy(t *testing.T, a, b *mirrortest.Site, topic string) [][]*kgo.Record {
	t.Helper()
	source, copies, ends := a.ReadCommitted(topic), b.ReadUncommitted(topic), b.Ends(topic)
	for partition, records := range source {
		mirrortest.AssertContents(t, records, copies[partition])
		mirrortest.AssertOffsets(t, "the copy's end", ends[partition:partition+1], int64(len(records)))
	}
	return source
}

func TestTranslatedTopicNeedsNoClusterRight(t *testing.T) {
	t.Parallel()
	a, topic := siteOf(t, clusterA(t)), mirrortest.Name(t)
	b, proxy := proxied(t, siteAs(t, securedB(t), outsiderUser))
	b.CreateACLs(
		mirrortest.Allow(outsiderUser, "TOPIC:"+topic, "CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS", "ALTER_CONFIGS"),
		mirrortest.Allow(outsiderUser, "TOPIC:"+stateTopicOf(topic), "CREATE", "READ", "WRITE"),
		mirrortest.Allow(outsiderUser, "GROUP:"+topic, "READ"),
		mirrortest.Allow(outsiderUser, "GROUP:__clustermirror."+topic, "READ"))
	a.CreateFilled(topic, 1, 1000)
	a.Trim(topic, 0, 990)
	producer := a.NewTransactor()
	producer.Write(topic, 0, mirrortest.Records(1000, 10)...).Abort()
	producer.Write(topic, 0, mirrortest.Records(1010, 10)...).Commit()

	host := startSecured(t, topic, a, b, mirror.WithTranslatedTopics(topic), mirror.WithoutSync(mirror.SyncACLs))

	host.AwaitCaughtUp(topic)
	assertDenseCopy(t, a, b, topic)
	awaitOffsetStatus(host, topic, -1)
	// Below the start, on records, among the aborted ones, on a marker, and at the end.
	for _, commit := range [][2]int64{{500, 0}, {995, 5}, {1004, 10}, {1013, 12}, {1010, 10}, {1022, 20}} {
		a.Commit(topic, topic, commit[0])
		b.AwaitCommitted(topic, topic, commit[1])
	}
	host.AwaitRound(mirror.SyncTopics, mirror.SyncGroups)
	if markers, trims := proxy.Count(kmsg.WriteTxnMarkers), proxy.Count(kmsg.DeleteRecords); markers+trims > 0 {
		t.Errorf("the mirror sent %d requests for markers and %d to trim", markers, trims)
	}
}

func TestTranslatedTopicWithHostsKilledUnderTransactionalLoad(t *testing.T) {
	t.Parallel()
	const partitions = 3
	a, b, topic := pair(t)
	a.CreateFilled(topic, partitions, 1)
	// Once translated, a topic stays so under hosts that lack the option.
	first := mirrortest.Start(t, topic, a, b, mirror.WithTranslatedTopics(topic))
	first.AwaitCaughtUp(topic)
	first.Stop()
	load := startTransactionalLoad(t, a, topic, 1)

	for range 3 {
		before := sum(b.Ends(topic))
		host := startChild(t, topic, clusterA(t), clusterB(t))
		awaitTotal(t, load, b, before+1000)
		host.kill()
	}

	load.stop()
	mirrortest.StartSyncing(t, topic, a, b).AwaitCaughtUp(topic)
	source, ends := assertDenseCopy(t, a, b, topic), a.Ends(topic)
	for eighths := range int64(9) {
		var commits, want []int64
		for partition, end := range ends {
			commits, want = append(commits, end*eighths/8), append(want, recordsBefore(end*eighths/8, source[partition]))
		}
		a.Commit(topic, topic, commits...)
		b.AwaitCommitted(topic, topic, want...)
	}
}

func TestTranslatedTopicLosesNothingWhenRetentionPassesATrailingGap(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1)
	producer := a.NewTransactor()
	producer.Write(topic, 0, mirrortest.Records(0, 10)...).Commit()
	host := mirrortest.Start(t, topic, a, b, mirror.WithTranslatedTopics(topic))
	host.AwaitCaughtUp(topic)
	producer.Write(topic, 0, mirrortest.Records(10, 5)...).Abort()
	host.AwaitCaughtUp(topic)
	host.Stop()
	want := a.ReadCommitted(topic)[0]
	a.Trim(topic, 0, 17)
	a.Write(topic, 0, mirrortest.Records(20, 3)...)

	host = mirrortest.Start(t, topic, a, b)

	host.AwaitCaughtUp(topic)
	mirrortest.AssertContents(t, append(want, a.ReadCommitted(topic)[0]...), b.ReadUncommitted(topic)[0])
	host.Stop()
	// A true loss is still reported, and is the only one.
	a.Write(topic, 0, mirrortest.Records(30, 5)...)
	a.Trim(topic, 0, 23)
	host = mirrortest.Start(t, topic, a, b)
	lost := host.AwaitPartition(topic, 0, "to report a loss", func(p mirror.PartitionStatus) bool { return len(p.Lost) > 0 }).Lost
	if !slices.Equal(lost, []mirror.Range{{From: 20, To: 23}}) {
		t.Errorf("the lost offsets are %v, want 20-22", lost)
	}
}
