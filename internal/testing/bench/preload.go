package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// volume is what a source topic holds.
type volume struct {
	batches int64
	// plainBytes and storedBytes count the records before and after compression.
	plainBytes, storedBytes int64
}

// meter is a hook that adds up the batches that were really written.
type meter struct{ batches, plainBytes, storedBytes atomic.Int64 }

func (m *meter) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.ProduceBatchMetrics) {
	m.batches.Add(1)
	m.plainBytes.Add(int64(batch.UncompressedBytes))
	m.storedBytes.Add(int64(batch.CompressedBytes))
}

// preload makes the source's topic.
func preload(ctx context.Context, source site, w workload) (volume, error) {
	if w.LaidBatch > 0 {
		return preloadSegment(ctx, source, w)
	}
	if err := source.createTopic(ctx, topic, w.Partitions, nil); err != nil {
		return volume{}, err
	}
	if w.Transactional {
		return preloadTransactions(ctx, source, w)
	}
	if w.Start > 0 {
		if err := raiseStart(ctx, source, w); err != nil {
			return volume{}, err
		}
	}
	v, err := produceLap(ctx, source, w)
	laps := w.Records / lapRecords
	if err != nil || laps <= 1 {
		return v, err
	}
	return volume{v.batches * laps, v.plainBytes * laps, v.storedBytes * laps}, repeatLap(ctx, source, w, laps-1)
}

// produceLap writes the first lap with an ordinary producer. It sends only at the end, so that batches are full however fast the broker is.
func produceLap(ctx context.Context, source site, w workload) (volume, error) {
	var written meter
	client, err := source.producer(w, kgo.WithHooks(&written), kgo.ManualFlushing(), kgo.MaxBufferedRecords(2*lapRecords))
	if err != nil {
		return volume{}, err
	}
	defer client.Close()
	random, outcome := newRandom(), kgo.AbortingFirstErrPromise(client)
	first := time.Now().Add(-time.Duration(w.Records) * lapTime / lapRecords)
	for i := range min(w.Records, lapRecords) {
		record := w.record(random, i)
		record.Timestamp = first.Add(time.Duration(i) * lapTime / lapRecords)
		client.Produce(ctx, record, outcome.Promise())
	}
	if err := client.Flush(ctx); err != nil {
		return volume{}, err
	}
	err = outcome.Err()
	return volume{written.batches.Load(), written.plainBytes.Load(), written.storedBytes.Load()}, err
}

// preloadTransactions writes the batches and markers itself, many times faster than a transaction coordinator would.
func preloadTransactions(ctx context.Context, source site, w workload) (v volume, _ error) {
	scripts := make([]script, w.Partitions)
	var builder batch.Builder
	for _, record := range w.records() {
		if builder.Add(time.Now().UnixMilli(), batch.AppendBody(nil, record.Key, record.Value)); builder.Count() == transactionRecords {
			next := &scripts[v.batches%int64(w.Partitions)]
			*next = append(*next, builder.Finish(nil, batch.None), marker)
			v.batches, v.plainBytes = v.batches+1, v.plainBytes+int64(builder.Size())
			builder.Reset()
		}
	}
	v.storedBytes = v.plainBytes
	return v, playOn(ctx, source, scripts)
}

func raiseStart(ctx context.Context, source site, w workload) error {
	scripts := make([]script, w.Partitions)
	for i := range scripts {
		scripts[i] = fillerScript(w.Start)
	}
	if err := playOn(ctx, source, scripts); err != nil {
		return err
	}
	return trimTo(ctx, source.client, w.Start)
}

func playOn(ctx context.Context, s site, scripts []script) error {
	p, err := newPlayer(ctx, s.kafka.Addrs(), scripts)
	if err != nil {
		return err
	}
	defer p.close()
	return p.play(ctx)
}

func trimTo(ctx context.Context, client cluster.Client, start int64) error {
	logs, err := logsOf(ctx, client, topic)
	if err != nil {
		return err
	}
	var cuts []cluster.Cut
	for _, log := range logs {
		cuts = append(cuts, cluster.Cut{Log: log, Before: start})
	}
	_, err = total(client.Trim(ctx, cuts...))
	return err
}
