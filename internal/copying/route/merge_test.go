package route

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

// seen is a record with the leader epoch of its span.
type seen struct {
	batch.Record
	epoch int32
}

func recordsOf(t *testing.T, spans []Span) (all []seen) {
	t.Helper()
	reader := batch.NewReader(UsualInflatedBytes)
	for i, span := range spans {
		if i > 0 && spans[i-1].To != span.From {
			t.Fatalf("span %d starts at %d, after one that ends at %d", i, span.From, spans[i-1].To)
		}
		if span.Batch == nil {
			continue
		}
		b, rest, err := batch.Next(span.Batch)
		if err != nil || len(rest) > 0 || b.LastOffset()+1 != span.To || reader.Reset(b) != nil {
			t.Fatalf("span %d is not one sound batch: %v", i, err)
		}
		for record, ok := reader.Next(); ok; record, ok = reader.Next() {
			record.Body = bytes.Clone(record.Body)
			all = append(all, seen{record, span.Epoch})
		}
	}
	return all
}

// randomLog has long rows of small batches, and now and then anything that ends a row.
func randomLog(random *rand.Rand) cluster.Fetched {
	var log cluster.Fetched
	spec := batchtest.Spec{}
	for range 600 {
		at := log.StableEnd
		next, taken := encode(spec, 200+random.IntN(600), at, at+1), int64(2)
		switch random.IntN(300) {
		case 0:
			spec.LeaderEpoch++
		case 1:
			spec.Codec = []batch.Codec{batch.None, batch.LZ4, batch.Zstd}[random.IntN(3)]
		case 2:
			next, taken = batchtest.Marker(at, 1, true), 1
		case 3:
			next, taken = encode(spec, 9, at, at+2), 3
		case 4:
			next, taken = encode(spec, 9, at+1), 2
		case 5:
			next, taken = encode(spec, 200_000, at), 1
		}
		log.Batches, log.StableEnd = append(log.Batches, next...), at+taken
	}
	return log
}

func TestMergingKeepsEveryRecordAtItsOffset(t *testing.T) {
	shared := new(Shared)
	shaper, opened := NewShaper(shared), 0
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		log, offset := randomLog(random), random.Int64N(2)
		rules := Merging{Below: small, BatchBytes: []int{100 << 10, 1 << 20}[seed%2]}
		plain, _ := Scan(offset, log)
		withRuns, err := rules.Scan(offset, log)
		if err != nil {
			t.Fatal(err)
		}
		var spans []Span
		for _, span := range withRuns {
			if span.Kind != Run {
				spans = append(spans, span)
				continue
			}
			merged := shaper.Merge(span, rules.BatchBytes)
			if slices.ContainsFunc(merged.Spans, func(s Span) bool { return !s.Merged || len(s.Batch) > rules.BatchBytes }) {
				t.Errorf("seed %d: the run at %d was not merged within the limit", seed, span.From)
			}
			spans, opened = append(spans, merged.Spans...), opened+merged.Batches
		}
		if !reflect.DeepEqual(recordsOf(t, spans), recordsOf(t, plain)) {
			t.Errorf("seed %d: the records differ", seed)
		}
		shared.Recycle(Merged{Spans: spans})
	}
	if opened < 30*600/2 {
		t.Errorf("only %d batches were in runs", opened)
	}
}

func TestARunThatCannotBeMergedStaysAsItIs(t *testing.T) {
	miscounted := encode(batchtest.Spec{}, 9, 1)
	miscounted[batch.HeaderSize]++
	zstd := batchtest.Spec{Codec: batch.Zstd}
	huge := batchtest.Encode(batchtest.Spec{Magic: 2, Codec: batch.Zstd, Records: []batchtest.Record{{Offset: 1, Value: make([]byte, 2*UsualInflatedBytes)}}})
	for name, batches := range map[string][][]byte{
		"a damaged record":        {encode(batchtest.Spec{}, 9, 0), miscounted},
		"a batch too big to open": {encode(zstd, 9, 0), huge},
		"a record over the limit": {encode(zstd, 9, 0), encode(zstd, 5000, 1)},
	} {
		merged := NewShaper(new(Shared)).Merge(Span{Kind: Run, To: 2, Batch: slices.Concat(batches...)}, 4000)
		final := name == "a record over the limit"
		if want := []Span{{Final: final, To: 1, Batch: batches[0]}, {Final: final, From: 1, To: 2, Batch: batches[1]}}; !reflect.DeepEqual(merged.Spans, want) {
			t.Errorf("%s: got %d spans, or others", name, len(merged.Spans))
		}
	}
}

func TestTheWorkOnARunIsBounded(t *testing.T) {
	run := Span{Kind: Run, To: 100}
	for offset := range run.To {
		records := []batchtest.Record{{Offset: offset, Value: make([]byte, 500_000)}}
		run.Batch = append(run.Batch, batchtest.Encode(batchtest.Spec{Magic: 2, Codec: batch.Zstd, Records: records})...)
	}
	merged := NewShaper(new(Shared)).Merge(run, 1<<20)
	if records := recordsOf(t, merged.Spans); merged.Batches > 40 || len(records) != 100 || records[99].Offset != 99 {
		t.Errorf("%d batches were opened, and there are %d records", merged.Batches, len(records))
	}
}

func TestNothingIsMergedWithoutASize(t *testing.T) {
	spans, _ := Scan(0, randomLog(rand.New(rand.NewPCG(1, 0))))
	write, err := NewShaper(new(Shared)).Next(spans, Cursor{}, Rules{MaxBatchBytes: 1 << 20})
	if err != nil || write.Route != PassThrough || slices.ContainsFunc(spans, func(s Span) bool { return s.Kind == Run }) {
		t.Errorf("got route %d and error %v, or a run", write.Route, err)
	}
}

func BenchmarkScanAndMergeOfOneRecordBatches(b *testing.B) {
	log := cluster.Fetched{StableEnd: 20_000}
	for offset := range log.StableEnd {
		log.Batches = append(log.Batches, encode(batchtest.Spec{}, 300, offset)...)
	}
	shared, rules := new(Shared), Merging{Below: small, BatchBytes: 1 << 20}
	shaper := NewShaper(shared)
	b.SetBytes(int64(len(log.Batches)))
	for b.Loop() {
		spans, _ := rules.Scan(0, log)
		for _, span := range spans {
			if span.Kind == Run {
				shared.Recycle(shaper.Merge(span, rules.BatchBytes))
			}
		}
	}
}
