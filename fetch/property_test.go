package fetch_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

const modelTopic = "model"

// The whole pool copies random logs, one for each seed and partition, and an
// ordinary consumer of the destination must see what the model says.
func TestCopyMatchesModel(t *testing.T) {
	for _, test := range []struct {
		name               string
		firstSeed          uint64
		translated, faults bool
	}{
		{name: "identical"},
		{name: "translated", firstSeed: 1000, translated: true},
		{name: "identical with unknown outcomes", firstSeed: 2000, faults: true},
		{name: "translated with unknown outcomes", firstSeed: 3000, translated: true, faults: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			logs := make([]*modelLog, 40)
			for i := range logs {
				logs[i] = randomLog(rand.New(rand.NewPCG(test.firstSeed+uint64(i), 0)))
			}
			source, destination := newCluster(t, "source", len(logs)), newCluster(t, "destination", len(logs))
			serveModel(source, logs, rand.New(rand.NewPCG(test.firstSeed, 1)))
			if test.faults {
				// These writes land, and are answered as if they might not have.
				random := rand.New(rand.NewPCG(test.firstSeed, 2))
				destination.Fault(kfake.Fault{
					Keys: []kmsg.Key{kmsg.Produce, kmsg.WriteTxnMarkers}, Err: kerr.RequestTimedOut, Count: 40,
					When: func(kmsg.Request) bool { return random.IntN(12) == 0 },
				})
			}
			store := coordinator.NewMemoryStore()
			copyAll(t, source, destination, store, logs, test.translated)

			copies := consumeAll(t, destination, logs)
			records, err := ledger.Open(store, "destination").Book("m").Partitions.List(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			for i, log := range logs {
				seed, segments := test.firstSeed+uint64(i), records[fmt.Sprintf("%s/%d", modelTopic, i)].Value.Segments
				want := lifecycle.Range{From: log.start, To: log.end}
				if test.translated {
					want = lifecycle.Range{To: int64(len(log.committed))}
				}
				if info := destination.PartitionInfo(modelTopic, int32(i)); info.LogStartOffset != want.From || info.HighWatermark != want.To {
					t.Errorf("seed %d: the log spans %d to %d, want %d to %d", seed, info.LogStartOffset, info.HighWatermark, want.From, want.To)
				}
				for j, record := range log.committed {
					if test.translated {
						if at, exact := segments.Translate(record.Offset); at != int64(j) || !exact {
							t.Fatalf("seed %d: offset %d translates to %d (exact: %t), want %d", seed, record.Offset, at, exact, j)
						}
						record.Offset = int64(j)
					}
					if got, want := describe(copies[i][j]), describe(record); got != want {
						t.Fatalf("seed %d: got %.200s, want %.200s", seed, got, want)
					}
				}
			}
		})
	}
}

func describe(r batchtest.Record) string {
	text := fmt.Sprintf("offset %d time %d key %#v value %t %q", r.Offset, r.Timestamp, r.Key, r.Value == nil, r.Value)
	for _, header := range r.Headers {
		text += fmt.Sprintf(" header %q %#v", header.Key, header.Value)
	}
	return text
}

func newCluster(t *testing.T, id string, partitions int) *kfake.Cluster {
	t.Helper()
	c, err := kfake.NewCluster(kfake.ClusterID(id), kfake.NumBrokers(2), kfake.SeedTopics(int32(partitions), modelTopic))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// serveModel has a cluster answer for the model's logs, which no producer could write.
func serveModel(c *kfake.Cluster, logs []*modelLog, random *rand.Rand) {
	c.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		switch request := request.(type) {
		case *kmsg.FetchRequest:
			reply := request.ResponseKind().(*kmsg.FetchResponse)
			topic := kmsg.FetchResponseTopic{Topic: request.Topics[0].Topic, TopicID: request.Topics[0].TopicID}
			idle := true
			for _, asked := range request.Topics[0].Partitions {
				part := kmsg.NewFetchResponseTopicPartition()
				part.Partition = asked.Partition
				logs[asked.Partition].serve(random, asked.FetchOffset, &part)
				topic.Partitions, idle = append(topic.Partitions, part), idle && len(part.RecordBatches) == 0
			}
			if idle {
				c.SleepControl(func() { time.Sleep(time.Duration(min(request.MaxWaitMillis, 10)) * time.Millisecond) })
			}
			reply.Topics = append(reply.Topics, topic)
			return reply, nil, true
		case *kmsg.ListOffsetsRequest:
			reply := request.ResponseKind().(*kmsg.ListOffsetsResponse)
			reply.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: modelTopic}}
			for _, asked := range request.Topics[0].Partitions {
				offset := map[int64]int64{-1: logs[asked.Partition].end, -2: logs[asked.Partition].start}[asked.Timestamp]
				reply.Topics[0].Partitions = append(reply.Topics[0].Partitions, kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Offset: offset})
			}
			return reply, nil, true
		case *kmsg.OffsetForLeaderEpochRequest:
			reply := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
			reply.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: modelTopic}}
			for _, asked := range request.Topics[0].Partitions {
				reply.Topics[0].Partitions = append(reply.Topics[0].Partitions,
					kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: asked.Partition, EndOffset: logs[asked.Partition].end})
			}
			return reply, nil, true
		}
		return nil, nil, false
	})
}

func copyAll(t *testing.T, source, destination *kfake.Cluster, store coordinator.Store, logs []*modelLog, translated bool) {
	t.Helper()
	pool, err := fetch.NewPool(t.Context(), fetch.Config{
		Mirror: "m", SourceClusterID: "source", DestinationClusterID: "destination",
		Source: []kgo.Opt{kgo.SeedBrokers(source.ListenAddrs()...)}, Destination: []kgo.Opt{kgo.SeedBrokers(destination.ListenAddrs()...)},
		Store: store, Held: func() bool { return true }, BufferMemory: 4 << 20, PaddingBudget: 1 << 20,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	for i := range logs {
		pool.Assign([]fetch.Task{{
			TopicPartition: lifecycle.TopicPartition{Topic: modelTopic, Partition: int32(i)},
			Translated:     translated, MaxBatchBytes: []int32{0, 1000, 20_000}[i%3],
		}})
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		behind := slices.DeleteFunc(pool.Progress(), func(p lifecycle.Progress) bool {
			lag, known := p.Lag()
			return known && lag == 0 && p.State == lifecycle.Mirroring
		})
		if len(behind) == 0 {
			return
		}
		if failed := slices.IndexFunc(behind, func(p lifecycle.Progress) bool { return p.Failure != nil }); failed >= 0 {
			t.Fatal(behind[failed].Failure)
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d partitions are behind, such as %+v", len(behind), behind[0])
		}
	}
}

// consumeAll reads every offset, and gives the records of each partition.
func consumeAll(t *testing.T, c *kfake.Cluster, logs []*modelLog) [][]batchtest.Record {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.ConsumeTopics(modelTopic), kgo.KeepControlRecords())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var left int64
	for _, info := range c.PartitionInfos(modelTopic) {
		left += info.HighWatermark - info.LogStartOffset
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	copies := make([][]batchtest.Record, len(logs))
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("with %d offsets left to read: %v", left, err)
		}
		for record := range fetches.RecordsAll() {
			if left--; record.Attrs.IsControl() {
				continue
			}
			copied := batchtest.Record{Offset: record.Offset, Timestamp: record.Timestamp.UnixMilli(), Key: record.Key, Value: record.Value}
			for _, header := range record.Headers {
				copied.Headers = append(copied.Headers, kmsg.Header{Key: header.Key, Value: header.Value})
			}
			copies[record.Partition] = append(copies[record.Partition], copied)
		}
	}
	for i, log := range logs {
		if len(copies[i]) != len(log.committed) {
			t.Fatalf("partition %d has %d records, want %d", i, len(copies[i]), len(log.committed))
		}
	}
	return copies
}
