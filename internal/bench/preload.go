package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// flushRecords are buffered before any is sent, so that batches are full however fast the broker is.
const flushRecords = 100_000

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

func preload(ctx context.Context, source site, w workload) (volume, error) {
	if err := source.createTopic(ctx, w); err != nil {
		return volume{}, err
	}
	var written meter
	client, err := kgo.NewClient(append(source.kafka.ClientOpts(),
		kgo.WithHooks(&written), kgo.DefaultProduceTopic(w.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(w.codec), kgo.ProducerBatchMaxBytes(w.batchBytes),
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(2*flushRecords),
	)...)
	if err != nil {
		return volume{}, err
	}
	defer client.Close()
	random := rand.New(rand.NewPCG(1, 2))
	outcome := kgo.AbortingFirstErrPromise(client)
	for i := int64(0); i < w.Records && ctx.Err() == nil; i++ {
		client.Produce(ctx, &kgo.Record{
			Partition: int32(i % int64(w.Partitions)),
			Key:       fmt.Appendf(nil, "order-%d", i),
			Value:     order(random, w.valueBytes),
		}, outcome.Promise())
		if (i+1)%flushRecords == 0 || i+1 == w.Records {
			// It fails only when ctx ends.
			_ = client.Flush(ctx)
		}
	}
	if ctx.Err() != nil {
		return volume{}, ctx.Err()
	}
	err = outcome.Err()
	return volume{written.batches.Load(), written.plainBytes.Load(), written.storedBytes.Load()}, err
}

var (
	cities   = []string{"Lisbon", "Osaka", "Nairobi", "Toronto", "Lima", "Tallinn", "Auckland", "Chennai"}
	products = []string{"kettle", "desk lamp", "notebook", "rain jacket", "headphones", "backpack", "bicycle pump", "teapot"}
)

// order makes JSON of exactly size bytes. Repeated names and random IDs make it compress as events do.
func order(random *rand.Rand, size int) []byte {
	const noteStart, noteEnd = `],"note":"`, `"}`
	pick := func(words []string) string { return words[random.IntN(len(words))] }
	value := fmt.Appendf(make([]byte, 0, size+128), `{"id":"%016x%016x","customer":%d,"city":"%s","status":"confirmed","items":[`,
		random.Uint64(), random.Uint64(), random.IntN(1e6), pick(cities))
	for separator := ""; ; separator = "," {
		longer := fmt.Appendf(value, `%s{"sku":"%08x","name":"%s","quantity":%d,"unitPriceCents":%d,"currency":"EUR"}`,
			separator, random.Uint32(), pick(products), 1+random.IntN(5), random.IntN(1e5))
		if len(longer)+len(noteStart)+len(noteEnd) > size {
			break
		}
		value = longer
	}
	for value = append(value, noteStart...); len(value) < size; {
		value = append(append(value, pick(products)...), ' ')
	}
	return append(value[:size-len(noteEnd)], noteEnd...)
}
