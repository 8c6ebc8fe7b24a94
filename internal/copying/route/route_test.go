package route

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

var small = MergeBelow{batch.None: 128 << 10, batch.LZ4: 16 << 10, batch.Zstd: 16 << 10}

// encode makes a batch of incompressible records at the offsets.
func encode(spec batchtest.Spec, recordBytes int, offsets ...int64) []byte {
	spec.Magic = 2
	random := rand.NewChaCha8([32]byte{})
	for _, offset := range offsets {
		value := make([]byte, recordBytes)
		_, _ = random.Read(value)
		spec.Records = append(spec.Records, batchtest.Record{Offset: offset, Timestamp: 5, Value: value})
	}
	return batchtest.Encode(spec)
}

func fetched(batches ...[]byte) cluster.Fetched {
	f := cluster.Fetched{HighWatermark: 100, StableEnd: 100}
	for _, b := range batches {
		f.Batches = append(f.Batches, b...)
	}
	return f
}

func TestTheCheapestCorrectRoute(t *testing.T) {
	plain, lz4 := batchtest.Spec{}, batchtest.Spec{Codec: batch.LZ4}
	for _, test := range []struct {
		name  string
		log   cluster.Fetched
		at    Cursor
		rules Rules
		route Route
		to    Cursor
	}{
		{name: "a lone small batch", log: fetched(encode(plain, 9, 0, 1)), route: PassThrough, to: Cursor{2, 2}},
		{name: "small batches in a row", log: fetched(encode(plain, 9, 0), encode(lz4, 9, 1), encode(plain, 9, 2)), route: Merge, to: Cursor{3, 3}},
		{name: "large batches in a row", log: fetched(encode(lz4, 50_000, 0), encode(lz4, 50_000, 1)), route: PassThrough, to: Cursor{1, 1}},
		{name: "medium batches that are cheap to open", log: fetched(encode(plain, 50_000, 0), encode(plain, 50_000, 1)), route: Merge, to: Cursor{2, 2}},
		{name: "a marker between", log: fetched(encode(plain, 9, 0), batchtest.Marker(1, 1, true), encode(plain, 9, 2)), route: PassThrough, to: Cursor{1, 1}},
		{name: "a marker between, translated", log: fetched(encode(plain, 9, 0), batchtest.Marker(1, 1, true), encode(plain, 9, 2)), rules: Rules{Translated: true}, route: Merge, to: Cursor{3, 2}},
		{name: "a start inside a batch", log: fetched(encode(lz4, 9, 0, 1, 2)), at: Cursor{1, 1}, route: Reencode, to: Cursor{3, 3}},
		{name: "up to a hole", log: fetched(encode(plain, 9, 0, 1, 5)), route: Reencode, to: Cursor{2, 2}},
		{name: "at a hole", log: fetched(encode(plain, 9, 0, 1, 5)), at: Cursor{2, 2}, route: Padding, to: Cursor{5, 5}},
		{name: "LogAppendTime", log: fetched(encode(batchtest.Spec{LogAppendTime: true}, 9, 0)), route: Reencode, to: Cursor{1, 1}},
		{name: "over the limit", log: fetched(encode(plain, 400, 0, 1, 2)), rules: Rules{MaxBatchBytes: 1000}, route: Reencode, to: Cursor{2, 2}},
		{name: "a gap absorbs a shift", log: fetched(encode(plain, 9, 9)), at: Cursor{0, 4}, route: Skip, to: Cursor{4, 4}},
		{name: "a gap absorbs part of a shift", log: fetched(encode(plain, 9, 2)), at: Cursor{0, 4}, route: Skip, to: Cursor{2, 4}},
	} {
		spans, err := Scan(test.at.Source, test.log)
		if err != nil {
			t.Fatal(err)
		}
		if test.rules.MergeBelow = small; test.rules.MaxBatchBytes == 0 {
			test.rules.MaxBatchBytes = 1 << 20
		}
		write, err := NewShaper(new(Shared)).Next(spans, test.at, test.rules)
		if err != nil || write.Route != test.route || write.To != test.to {
			t.Errorf("%s: got route %d to %v and error %v, want route %d to %v", test.name, write.Route, write.To, err, test.route, test.to)
		}
	}
}

func TestScanStopsAtABadBatch(t *testing.T) {
	flipped := encode(batchtest.Spec{}, 9, 2)
	flipped[len(flipped)-2] ^= 1
	for name, bad := range map[string][]byte{"a flipped bit": flipped, "offsets beyond the end": encode(batchtest.Spec{}, 9, 1<<40)} {
		spans, err := Scan(0, fetched(encode(batchtest.Spec{}, 9, 0, 1), bad))
		if !errors.Is(err, batch.ErrCorrupt) || len(spans) != 1 || spans[0].To != 2 {
			t.Errorf("%s: got %d spans and error %v", name, len(spans), err)
		}
	}
}

func TestPassThroughAllocatesNothingForARecord(t *testing.T) {
	allocations := func(records int64) float64 {
		var offsets []int64
		for offset := range records {
			offsets = append(offsets, offset)
		}
		log, shaper := fetched(encode(batchtest.Spec{Codec: batch.Zstd}, 1000, offsets...)), NewShaper(new(Shared))
		return testing.AllocsPerRun(10, func() {
			spans, _ := Scan(0, log)
			write, _ := shaper.Next(spans, Cursor{}, Rules{MaxBatchBytes: 1 << 20, MergeBelow: small})
			if write.Batch.Stamp(batch.Producer{ID: 1}); write.Route != PassThrough {
				t.Fatalf("got route %d", write.Route)
			}
		})
	}
	// The one is the fetch's list of spans.
	if few, many := allocations(1), allocations(100); few != 1 || many != 1 {
		t.Errorf("%v allocations for one record, and %v for 100", few, many)
	}
}

func TestABatchIsNotOverwrittenUntilItIsReclaimedAsUnread(t *testing.T) {
	shaper := NewShaper(new(Shared))
	merge := func(recordBytes int) batch.Batch {
		spans, _ := Scan(0, fetched(encode(batchtest.Spec{}, recordBytes, 0), encode(batchtest.Spec{}, recordBytes, 1)))
		write, _ := shaper.Next(spans, Cursor{}, Rules{MaxBatchBytes: 1 << 20, MergeBelow: small})
		return write.Batch
	}
	merge(90)
	shaper.Reclaim(true)
	first := merge(80)
	want := slices.Clone(first)
	merge(70)
	shaper.Reclaim(false)
	merge(60)
	if merge(50); !slices.Equal(first, want) {
		t.Error("a batch that may still be sent has changed")
	}
}

func TestLargeBatchesAreOpenedOnlyIfTheyMustBe(t *testing.T) {
	spanOf := func(first int64, valueBytes int) Span {
		records := []batchtest.Record{{Offset: first, Value: make([]byte, valueBytes)}, {Offset: first + 1}}
		return Span{From: first, To: first + 2, Batch: batchtest.Encode(batchtest.Spec{Magic: 2, Codec: batch.Zstd, Records: records})}
	}
	shaper, rules := NewShaper(new(Shared)), Rules{MaxBatchBytes: 1 << 20, MergeBelow: small}
	for _, test := range []struct {
		valueBytes int
		from       int64
		route      Route
		err        error
	}{
		{100, 0, Merge, nil},
		{2 * UsualInflatedBytes, 0, PassThrough, nil},
		{2 * UsualInflatedBytes, 1, Reencode, nil},
		{MaxInflatedBytes, 1, 0, batch.ErrTooLarge},
	} {
		write, err := shaper.Next([]Span{spanOf(0, test.valueBytes), spanOf(2, 100)}, Cursor{test.from, test.from}, rules)
		if write.Route != test.route || !errors.Is(err, test.err) {
			t.Errorf("%d bytes from offset %d: got route %d, %v", test.valueBytes, test.from, write.Route, err)
		}
	}
}

func TestAbortedRecordsAndMarkersBecomeOneGap(t *testing.T) {
	inside := batchtest.Spec{ProducerID: 1, Transactional: true}
	log := fetched(encode(inside, 9, 0, 1), batchtest.Marker(2, 1, false), encode(inside, 9, 3), batchtest.Marker(4, 1, true))
	log.Aborted = []cluster.Aborted{{ProducerID: 1, FirstOffset: 0}}
	spans, err := Scan(0, log)
	for i := range spans {
		spans[i].Batch = nil
	}
	want := []Span{{Kind: Transactional, InTransaction: true, To: 3}, {Kind: Data, InTransaction: true, From: 3, To: 4}, {Kind: Transactional, From: 4, To: 5}}
	if err != nil || !reflect.DeepEqual(spans, want) {
		t.Errorf("got %+v and error %v", spans, err)
	}
	if left := Consume(spans, 3); !reflect.DeepEqual(left, want[1:]) {
		t.Errorf("from offset 3 on there is %+v", left)
	}
}

func TestFillerKeepsToTheGapAndTheSizeLimit(t *testing.T) {
	for _, test := range []struct {
		end      int64
		maxBytes int
		records  int64
	}{{30, 1 << 20, 30}, {1 << 30, 1 << 20, fillerRecords}, {1 << 30, 8000, 1000}, {30, 1, 1}} {
		write, err := NewShaper(new(Shared)).Next([]Span{{Kind: Trimmed, To: test.end}}, Cursor{}, Rules{MaxBatchBytes: test.maxBytes})
		if err != nil || write.Route != Filler || write.Offsets() != test.records || int64(write.Batch.Count()) != test.records {
			t.Errorf("%+v: got %d offsets and error %v", test, write.Offsets(), err)
		}
	}
}

// After filler, a stream asks for one record by a limit of one byte.
func TestOnlyALimitThatCanBeMetChangesTheCodec(t *testing.T) {
	log := fetched(batchtest.Encode(batchtest.Spec{Magic: 2, Codec: batch.Snappy, Records: []batchtest.Record{{Value: make([]byte, 10_000)}}}))
	for limit, want := range map[int]batch.Codec{1: batch.Snappy, 200: batch.Gzip} {
		spans, _ := Scan(0, log)
		write, err := NewShaper(new(Shared)).Next(spans, Cursor{}, Rules{MaxBatchBytes: limit})
		if err != nil || write.Batch.Codec() != want {
			t.Errorf("a limit of %d bytes gives %v, %v, want %v", limit, write.Batch.Codec(), err, want)
		}
	}
}
