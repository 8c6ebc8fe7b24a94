package batch_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

func TestARunInflatesToTheSameBytesAsItsRecordsOneByOne(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	var runs, plain batch.Builder
	for seed := range uint64(300) {
		random, most := rand.New(rand.NewPCG(seed, 0)), batch.HeaderSize+20
		runs.Reset()
		plain.Reset()
		for range 1 + random.IntN(4) {
			timestamp, key := random.Int64N(1<<40), bytes.Repeat([]byte{byte(seed)}, random.IntN([]int{8, 140, batch.MaxRunBody - 5}[random.IntN(3)]))
			body, count := batch.AppendBody(nil, key, nil), 1+random.Int32N([]int32{5, 70, 200, int32(min(20_000, 1_000_000/(1+len(key))))}[random.IntN(4)])
			runs.AddRun(timestamp, body, count)
			for range count {
				plain.Add(timestamp, body)
			}
			once, each := batch.RunBytes(body)
			most += once + each*int(count)
		}
		got, want := runs.Finish(nil, batch.Zstd), plain.Finish(nil, batch.None)
		records := []byte(got[batch.HeaderSize:])
		if got.Codec() == batch.Zstd {
			records, err = decoder.DecodeAll(records, nil)
		}
		if err != nil || !bytes.Equal(records, want[batch.HeaderSize:]) || got.Count() != want.Count() || got.MaxTimestamp() != want.MaxTimestamp() {
			t.Fatalf("seed %d: %d records inflate to %d bytes, %v, want %d of %d", seed, got.Count(), len(records), err, want.Count(), len(want)-batch.HeaderSize)
		}
		if len(mustNext(t, got)) > most || runs.Size() != plain.Size() {
			t.Errorf("seed %d: the batch takes %d bytes of at most %d, and stands for %d of %d", seed, len(got), most, runs.Size(), plain.Size())
		}
	}
}
