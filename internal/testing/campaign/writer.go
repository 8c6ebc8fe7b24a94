package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
)

// maxBacklog is how much of an outage a writer makes up for afterwards.
const maxBacklog = 15 * time.Second

// writer is one producer.
type writer struct {
	*load
	role   *role
	name   string
	random *rand.Rand
	// sentUntil is the time up to which it has kept to its rate.
	sentUntil time.Time
	sent      int
}

func (l *load) newWriter(r *role, number int, random *rand.Rand) *writer {
	return &writer{load: l, role: r, name: fmt.Sprint(l.topic(r), "-", number), random: rand.New(rand.NewPCG(random.Uint64(), 0)), sentUntil: time.Now()}
}

func (w *writer) client() (*kgo.Client, error) {
	codecs := []kgo.CompressionCodec{kgo.Lz4Compression(), kgo.NoCompression(), kgo.SnappyCompression(), kgo.ZstdCompression()}
	options := w.producing(kgo.ProducerBatchCompression(codecs[w.random.IntN(len(codecs))]))
	if w.role.transactional {
		options = append(options, transactional(w.name)...)
	}
	if w.role == bursts {
		options = append(options, kgo.ProducerBatchMaxBytes(8<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
	}
	return kgo.NewClient(options...)
}

func (w *writer) connect() (*kgo.Client, step, error) {
	client, err := w.client()
	return client, func(ctx context.Context) error {
		if !w.role.transactional {
			return w.produce(ctx, client, w.due(ctx, 0)...)
		}
		id := newID()
		return w.transact(ctx, client, 1+w.random.IntN(2), w.random.IntN(4) > 0, func() []*kgo.Record { return w.due(ctx, id) })
	}, err
}

func (w *writer) transact(ctx context.Context, client *kgo.Client, batches int, commit bool, next func() []*kgo.Record) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for range batches {
		batch := next()
		records = append(records, batch...)
		if err := client.ProduceSync(ctx, batch...).FirstErr(); err != nil {
			w.noteAborted(records)
			return err
		}
	}
	if !commit {
		w.noteAborted(records)
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	err := client.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		w.noteCommitted(records)
	}
	return err
}

// due waits for the next beat, and gives the records that the rate then calls for.
func (w *writer) due(ctx context.Context, transaction checker.Stamp) []*kgo.Record {
	pause(ctx, w.role.beat)
	now := time.Now()
	if oldest := now.Add(-maxBacklog); w.sentUntil.Before(oldest) {
		w.sentUntil = oldest
	}
	span := min(now.Sub(w.sentUntil), 8*w.role.beat)
	w.sentUntil = w.sentUntil.Add(span)
	partition := w.random.Int32N(w.role.partitions)
	if w.role == bursts && w.random.IntN(2) == 0 {
		// Partition 0 gets most bursts, since a partition that has been still for a second sends its next batch alone.
		partition = 0
	}
	// Among transactions, an old batch makes the destination forget the producer just before a marker.
	if w.role == monthOld || w.role == padded && w.random.IntN(20) == 0 {
		now = now.Add(-month)
	}
	return w.batch(1+int(span.Seconds()*float64(w.role.rate)), partition, now, transaction)
}

// batch starts with a key that never comes again, so that no cleaner can excuse the loss of a whole batch.
func (w *writer) batch(count int, partition int32, at time.Time, transaction checker.Stamp) []*kgo.Record {
	records, repeats := make([]*kgo.Record, count), 2
	if w.role == bursts {
		repeats = 20
	}
	for i := range records {
		w.sent++
		id := newID()
		text := strconv.AppendInt(nil, int64(id), 36)
		r := &kgo.Record{
			Topic: w.topic(w.role), Partition: partition, Timestamp: at, Headers: checker.Label(id, transaction),
			Key: text, Value: bytes.Repeat(text, 1+w.random.IntN(repeats)),
		}
		if w.role == compacted && i > 0 {
			// Keys go out of use as time passes, so that some end on a tombstone that then expires.
			// They come in turn, so that the cleaner leaves few and long holes: each costs a live copy round trips, and it must be able to catch up.
			r.Key = fmt.Append(nil, "key-", w.sent/3000, "-", w.sent%50)
			if w.random.IntN(5) == 0 {
				r.Value = nil
			}
		}
		records[i] = r
	}
	return records
}

// writeHistories gives the compacted, packed and translated topics a past with long gaps, and another topic one that is deleted.
func (l *load) writeHistories(ctx context.Context, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, r := range []*role{compacted, packed, translated} {
		if err := l.newWriter(r, 0, random).writeHistory(ctx); err != nil {
			return fmt.Errorf("writing the history of %s: %w", l.topic(r), err)
		}
	}
	if err := l.newWriter(monthOld, 0, random).writeDeletedHistory(ctx); err != nil {
		return fmt.Errorf("writing the history of %s: %w", l.topic(monthOld), err)
	}
	return await(ctx, "the source's cleaner", l.checkCleaned)
}

const historyBatch = 2000

func (w *writer) writeHistory(ctx context.Context) error {
	client, err := w.client()
	if err != nil {
		return err
	}
	defer client.Close()
	for round := range 3 {
		var records []*kgo.Record
		for partition := range w.role.partitions {
			// Each round is so much later than the last that it closes a compacted topic's segment.
			records = append(records, w.batch(historyBatch, partition, time.Now().Add(time.Duration(round-2)*2*time.Minute), 0)...)
		}
		if w.role.transactional {
			err = w.transact(ctx, client, 1, round != 1, func() []*kgo.Record { return records })
		} else {
			err = w.produce(ctx, client, records...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) writeDeletedHistory(ctx context.Context) error {
	client, err := w.client()
	if err != nil {
		return err
	}
	defer client.Close()
	var starts kadm.Offsets
	for partition := range w.role.partitions {
		results := client.ProduceSync(ctx, w.batch(historyBatch, partition, time.Now().Add(-month), 0)...)
		if err := results.FirstErr(); err != nil {
			return err
		}
		const highWatermark = -1
		starts.AddOffset(w.topic(w.role), partition, highWatermark, -1)
	}
	deleted, err := kadm.NewClient(client).DeleteRecords(ctx, starts)
	return multierr.Append(err, deleted.Error())
}

// checkCleaned passes once the compacted history has more gaps than the 1,000 that the mirror would pad.
func (l *load) checkCleaned(ctx context.Context) error {
	ends, err := checker.ListEnds(ctx, l.cluster.client, []string{l.topic(compacted)})
	if err != nil {
		return err
	}
	digests, err := checker.Digests(ctx, l.cluster.direct(), kgo.ReadCommitted(), l.topic(compacted), ends)
	for p, digest := range digests {
		if gaps := ends[p] - digest.Records; gaps <= 1000 {
			return fmt.Errorf("%s has only %d gaps", p, gaps)
		}
	}
	return err
}
