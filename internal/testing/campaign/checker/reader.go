package checker

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const idHeader = "id"

var hashSeed = maphash.MakeSeed()

// Label gives the headers that carry a record's ID and Ref.
func Label(id, ref Stamp) []kgo.RecordHeader {
	value := binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(id))
	return []kgo.RecordHeader{{Key: idHeader, Value: binary.BigEndian.AppendUint64(value, uint64(ref))}}
}

// RecordOf converts a record that was acknowledged or consumed.
func RecordOf(r *kgo.Record) Record {
	record := Record{Offset: r.Offset, Key: maphash.Bytes(hashSeed, r.Key), Tombstone: r.Value == nil}
	type field struct {
		before, bytes uint64
		null          bool
	}
	record.Sum = uint64(r.Timestamp.UnixMilli())
	mix := func(bytes uint64, null bool) {
		record.Sum = maphash.Comparable(hashSeed, field{record.Sum, bytes, null})
	}
	mix(record.Key, r.Key == nil)
	mix(maphash.Bytes(hashSeed, r.Value), r.Value == nil)
	for _, h := range r.Headers {
		mix(maphash.String(hashSeed, h.Key), false)
		mix(maphash.Bytes(hashSeed, h.Value), h.Value == nil)
		if h.Key == idHeader && len(h.Value) == 16 {
			record.ID, record.Ref = Stamp(binary.BigEndian.Uint64(h.Value)), Stamp(binary.BigEndian.Uint64(h.Value[8:]))
		}
	}
	return record
}

// Ends gives the offset after each partition's last.
type Ends map[Partition]int64

// ListEnds asks for the high watermarks.
func ListEnds(ctx context.Context, client *kgo.Client, topics []string) (Ends, error) {
	return endsOf(kadm.NewClient(client).ListEndOffsets(ctx, topics...))
}

// ListStableEnds asks for the offsets up to which every transaction is decided.
func ListStableEnds(ctx context.Context, client *kgo.Client, topics []string) (Ends, error) {
	return endsOf(kadm.NewClient(client).ListCommittedOffsets(ctx, topics...))
}

func endsOf(listed kadm.ListedOffsets, err error) (Ends, error) {
	if err != nil {
		return nil, err
	}
	ends := make(Ends)
	listed.Each(func(o kadm.ListedOffset) { ends[Partition{o.Topic, o.Partition}] = o.Offset })
	return ends, listed.Error()
}

// Logs holds records by partition, in the order in which they were read.
type Logs map[Partition][]Record

// Reader is a read_committed consumer that keeps all that it reads.
type Reader struct {
	client *kgo.Client
	done   chan struct{}

	mu      sync.Mutex
	logs    Logs
	reached Ends
	lastErr error
}

// Follow starts to read each partition from its offset. The caller must Close the reader.
func Follow(cluster []kgo.Opt, from Ends) (*Reader, error) {
	offsets := make(map[string]map[int32]kgo.Offset)
	for p, offset := range from {
		if offsets[p.Topic] == nil {
			offsets[p.Topic] = make(map[int32]kgo.Offset)
		}
		offsets[p.Topic][p.Number] = kgo.NewOffset().At(offset)
	}
	// Markers are asked for only because a log may end in one.
	client, err := kgo.NewClient(append(slices.Clone(cluster), kgo.ConsumePartitions(offsets), kgo.KeepControlRecords(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(250*time.Millisecond), kgo.FetchMinBytes(256<<10))...)
	if err != nil {
		return nil, err
	}
	r := &Reader{client: client, done: make(chan struct{}), logs: make(Logs), reached: maps.Clone(from)}
	go func() {
		defer close(r.done)
		for {
			fetches := client.PollFetches(context.Background())
			if fetches.IsClientClosed() {
				return
			}
			r.keep(fetches)
		}
	}()
	return r, nil
}

func (r *Reader) keep(fetches kgo.Fetches) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := fetches.Err(); err != nil {
		r.lastErr = err
	}
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		p := Partition{fetched.Topic, fetched.Partition}
		log, reached := r.logs[p], r.reached[p]
		for _, record := range fetched.Records {
			if reached = record.Offset + 1; !record.Attrs.IsControl() {
				log = append(log, RecordOf(record))
			}
		}
		r.logs[p], r.reached[p] = log, reached
	})
}

// Await waits for the reader to reach the ends.
func (r *Reader) Await(ctx context.Context, ends Ends) error {
	for {
		if err := r.short(ends); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (r *Reader) short(ends Ends) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, end := range ends {
		if r.reached[p] < end {
			return fmt.Errorf("a consumer of %s stands at %d, short of %d (its last error: %v)", p, r.reached[p], end, r.lastErr) //nolint:errorlint // It may be nil.
		}
	}
	return nil
}

// Close stops the consumer, and gives what it has read and how far it has come.
func (r *Reader) Close() (Logs, Ends) {
	r.client.Close()
	<-r.done
	return r.logs, r.reached
}
