package main

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// topic is the one that is copied, and idlePrefix begins the names of those that stay empty.
	topic      = "orders"
	idlePrefix = "idle-"
	// transactionRecords is the size of a small transaction.
	transactionRecords = 10
)

// workload describes the source's topic.
type workload struct {
	Partitions int32
	Records    int64
	// Start is the first offset of each partition.
	Start      int64
	Codec      codec
	ValueBytes int
	// BatchBytes bounds a batch before compression.
	BatchBytes int32
	// LaidBatch, unless it is 0, has the log's one partition laid on the broker's disk, in batches of that many records.
	LaidBatch int64
	// Transactional makes each batch a small transaction, with its marker.
	Transactional bool
	// Holes is how many offsets compaction has emptied before each record, except for the last, which follows at once.
	Holes int64
}

func (w workload) perTransaction() int64 { return cmp.Or(w.LaidBatch, transactionRecords) }

func (w workload) configs() map[string]*string {
	if w.Holes == 0 {
		return nil
	}
	return map[string]*string{"cleanup.policy": new("compact")}
}

type codec int

const (
	plain codec = iota
	lz4
	zstd
)

// String gives the name in Kafka's configs.
func (c codec) String() string { return [...]string{"none", "lz4", "zstd"}[c] }

func (c codec) option() kgo.Opt {
	const fastest = 1
	return kgo.ProducerBatchCompression([...]kgo.CompressionCodec{kgo.NoCompression(), kgo.Lz4Compression(), kgo.ZstdCompression().WithLevel(fastest)}[c])
}

// scaled keeps the partitions and the transactions equal, and the laps whole.
func (w workload) scaled(size float64) workload {
	unit := int64(w.Partitions)
	if w.Transactional {
		unit *= w.perTransaction()
	} else if w.LaidBatch == 0 && float64(w.Records)*size > lapRecords {
		unit = lapRecords
	}
	w.Records, w.Start = max(1, int64(float64(w.Records)*size)/unit)*unit, int64(float64(w.Start)*size)
	return w
}

// ends gives the sum of the partitions' end offsets.
func (w workload) ends() int64 {
	ends := w.Start*int64(w.Partitions) + w.Records + w.Holes*(w.Records-1)
	if w.Transactional {
		ends += w.Records / w.perTransaction()
	}
	return ends
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func (w workload) record(random *rand.Rand, i int64) *kgo.Record {
	return w.recordOf(i, order(random, w.ValueBytes))
}

func (w workload) recordOf(i int64, value []byte) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: int32(i % int64(w.Partitions)), Key: fmt.Appendf(nil, "order-%d", i), Value: value}
}

// records gives the log's records in order. Its values repeat after a lap, which saves making them.
func (w workload) records() iter.Seq2[int64, *kgo.Record] {
	return func(yield func(int64, *kgo.Record) bool) {
		random, values := newRandom(), make([][]byte, min(w.Records, lapRecords))
		for i := range values {
			values[i] = order(random, w.ValueBytes)
		}
		for i := range w.Records {
			if !yield(i, w.recordOf(i, values[i%lapRecords])) {
				return
			}
		}
	}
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
