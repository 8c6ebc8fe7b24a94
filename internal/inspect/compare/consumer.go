package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

const (
	// firstSilence is how long a consumer may give nothing before the broker is asked why.
	firstSilence = 250 * time.Millisecond
	// lastSilence is the longest of those waits, which double. So a read fails after about a minute with no progress.
	lastSilence = 32 * time.Second
)

// consumer reads one partition with a client of its own, so that no partition waits for another.
type consumer struct {
	log     kafkaLog
	client  *kgo.Client
	unread  lifecycle.Range
	start   int64
	fetched []*kgo.Record
	size    fetchSize
	mask    masking.Func
}

func (c *consumer) Start() int64 { return c.start }

func (c *consumer) Close() {
	if c.client != nil {
		c.client.Close()
	}
}

func (c *consumer) Next(ctx context.Context) (*kgo.Record, error) {
	for c.unread.Len() > 0 {
		if len(c.fetched) == 0 {
			if err := c.await(ctx); err != nil {
				return nil, c.log.fault(fmt.Errorf("at offset %d: %w", c.unread.From, err))
			}
			continue
		}
		record := c.fetched[0]
		c.fetched = c.fetched[1:]
		stranded := slices.ContainsFunc(c.log.stranded, func(r lifecycle.Range) bool { return r.Contains(record.Offset) })
		wanted := c.unread.Contains(record.Offset) && !record.Attrs.IsControl() && !stranded
		c.unread.From = max(c.unread.From, record.Offset+1)
		if wanted && c.mask != nil {
			var err error
			if wanted, err = c.mask(record); err != nil {
				return nil, err
			}
		}
		if wanted {
			return record, nil
		}
	}
	return nil, nil
}

// await returns once there are records, or the broker has shown that some offsets hold none.
// A consumer is silent both when it is slow and when only aborted records or holes are left.
func (c *consumer) await(ctx context.Context) error {
	if err := c.connect(); err != nil {
		return err
	}
	var fault error
	for silence := firstSilence; silence <= lastSilence; silence *= 2 {
		if err := c.poll(ctx, silence); err != nil || len(c.fetched) > 0 {
			return err
		}
		first, logStart, err := c.log.peek(ctx, c.unread)
		c.start, fault = max(c.start, logStart), err
		if first > c.unread.From {
			c.unread.From = first
			return nil
		}
	}
	return cmp.Or(fault, errors.New("the consumer gets no records"))
}

func (c *consumer) connect() (err error) {
	if c.client != nil {
		return nil
	}
	c.size = firstFetch
	c.client, err = kgo.NewClient(append(cluster.Options(c.log.Options),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.log.name(): {c.log.Partition: kgo.NewOffset().At(c.unread.From)}}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(c.log.isolation()),
		// A transaction marker is the only sign of progress past aborted records.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(requestBytes),
		kgo.FetchMaxPartitionBytes(int32(c.size)),
		kgo.FetchMaxWait(firstSilence),
		kgo.DisableFetchSessions(),
		kgo.WithDecompressor(c.log.decompressor()),
	)...)
	return err
}

func (c *consumer) poll(ctx context.Context, patience time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var failed error
	for len(c.fetched) == 0 && failed == nil && waiting.Err() == nil {
		c.client.PollFetches(waiting).EachPartition(func(p kgo.FetchTopicPartition) {
			c.fetched = append(c.fetched, p.Records...)
			c.start = max(c.start, p.LogStartOffset)
			if !errors.Is(p.Err, context.DeadlineExceeded) {
				failed = cmp.Or(failed, p.Err)
			}
		})
	}
	if len(c.fetched) > 0 {
		c.size = c.size.after(c.fetched)
		c.client.UpdateFetchMaxBytes(requestBytes, int32(c.size))
	}
	return cmp.Or(ctx.Err(), failed)
}

// fetchSize is how many bytes a fetch asks for. A broker sends at least one batch, however large.
// The size bounds a consumer's memory: one fetch in hand and one under way. Compressed records
// may grow a thousandfold, so the size adapts to what the last fetch took once it was decoded.
type fetchSize int32

const (
	leastFetch fetchSize = 1 << 10
	firstFetch fetchSize = 4 << 10
	mostFetch  fetchSize = 1 << 20

	// requestBytes is so high that the partition's limit binds. When a request's limit binds, kfake omits the aborted transactions.
	requestBytes = 50 << 20

	decodedBudget = 4 << 20
	// These are about the sizes of franz-go's structs for a record and a header.
	recordOverhead, headerOverhead = 200, 40
)

// after gives the size to go on with, once a fetch has brought these records.
func (s fetchSize) after(records []*kgo.Record) fetchSize {
	var decoded int64
	for _, record := range records {
		decoded += int64(recordOverhead + len(record.Key) + len(record.Value))
		for _, header := range record.Headers {
			decoded += int64(headerOverhead + len(header.Key) + len(header.Value))
		}
	}
	switch {
	case decoded > decodedBudget:
		return max(leastFetch, fetchSize(int64(s)*decodedBudget/decoded))
	case decoded < decodedBudget/2:
		return min(mostFetch, 2*s)
	}
	return s
}

// peek gives the first of the offsets that may hold a record, which a consumer that gets
// nothing has no way to tell. It also gives the log's start, if that has passed some of them.
// It parses fetches as franz-go's consumer does, and hands out no record.
func (l kafkaLog) peek(ctx context.Context, offsets lifecycle.Range) (first, logStart int64, _ error) {
	first = offsets.From
	metadata, err := l.Client.Describe(ctx, l.names)
	if err != nil {
		return first, logStart, err
	}
	log, err := metadata.Log(l.TopicPartition)
	if err != nil {
		return first, logStart, err
	}
	for size := firstFetch; first < offsets.To; size = size.after(nil) {
		reply, err := l.fetch(ctx, log, first, size)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			if start := l.Client.Starts(ctx, log)[l.TopicPartition]; start.Err == nil && start.Offset > first {
				first, logStart = start.Offset, start.Offset
				continue
			}
		}
		if err != nil {
			return first, logStart, err
		}
		fetched, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Offset: first, IsolationLevel: l.isolation(), Topic: l.name(), Partition: l.Partition},
			reply, l.decompressor(), nil)
		readable := reply.HighWatermark
		if l.committed {
			readable = reply.LastStableOffset
		}
		switch {
		case fetched.Err != nil:
			return first, logStart, fetched.Err
		case len(fetched.Records) > 0:
			first = fetched.Records[0].Offset
			return first, logStart, nil
		case next > first:
			first = next
		case len(reply.RecordBatches) == 0 && readable >= offsets.To:
			// The cleaner has left no batch at all between here and the end.
			first = offsets.To
		default:
			return first, logStart, errors.New("the broker serves nothing there, though the log went further a moment ago")
		}
	}
	return first, logStart, nil
}

func (l kafkaLog) fetch(ctx context.Context, log cluster.Log, offset int64, size fetchSize) (*kmsg.FetchResponseTopicPartition, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.CurrentLeaderEpoch = log.Partition, log.Epoch
	partition.FetchOffset, partition.PartitionMaxBytes = offset, int32(size)
	request := kmsg.NewPtrFetchRequest()
	// Waiting for a byte gives a broker time to load a segment from tiered storage. Without that it answers with nothing.
	request.MaxBytes, request.MinBytes, request.MaxWaitMillis = requestBytes, 1, 1000
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.name(), TopicID: log.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	if l.committed {
		request.IsolationLevel = 1
	}
	reply, err := cluster.Read[*kmsg.FetchResponse](ctx, l.Client.Broker(int(log.Leader)), cluster.Addressed(request))
	if err != nil {
		return nil, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return nil, cluster.OrNoAnswer(kerr.ErrorForCode(reply.ErrorCode))
	}
	answer := &reply.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}
