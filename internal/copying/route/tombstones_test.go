package route

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

func keyedAt(offsets ...int64) []byte {
	spec := batchtest.Spec{Magic: 2}
	for _, offset := range offsets {
		spec.Records = append(spec.Records, batchtest.Record{Offset: offset, Timestamp: 1000 + offset, Key: fmt.Append(nil, "k", offset), Value: []byte("v")})
	}
	return batchtest.Encode(spec)
}

// spell gives a batch's records as key@timestamp, with a minus before a tombstone.
func spell(t *testing.T, b batch.Batch) string {
	t.Helper()
	if b == nil {
		return ""
	}
	var words []string
	reader := batch.NewReader(UsualInflatedBytes)
	_ = reader.Reset(b)
	for record, ok := reader.Next(); ok; record, ok = reader.Next() {
		words = append(words, fmt.Sprintf("%s%s@%d", map[bool]string{true: "-"}[record.Value() == nil], record.Key(), record.Timestamp))
	}
	if err := reader.Err(); err != nil {
		t.Fatal(err)
	}
	return strings.Join(words, " ")
}

func TestTombstonesBearTheKeyAndTimeOfTheNextRecord(t *testing.T) {
	otherEpoch := batchtest.Encode(batchtest.Spec{Magic: 2, LeaderEpoch: 1, Records: []batchtest.Record{{Offset: 3, Timestamp: 1003, Key: []byte("k3"), Value: []byte("v")}}})
	for name, test := range map[string]struct {
		log   [][]byte
		edit  func(*Fill)
		route Route
		want  string
	}{
		"holes in and between batches": {log: [][]byte{keyedAt(1, 3), keyedAt(5)}, route: Tombstones, want: "-k1@1001 k1@1001 -k3@1003 k3@1003 -k5@1005 k5@1005"},
		"a marker":                     {log: [][]byte{keyedAt(0), batchtest.Marker(1, 1, true), keyedAt(2)}, route: Tombstones, want: "k0@1000 -k2@1002 k2@1002"},
		"no gap":                       {log: [][]byte{keyedAt(0), keyedAt(1)}, route: Reencode, want: "k0@1000 k1@1001"},
		"up to the plan's end":         {log: [][]byte{keyedAt(1, 2, 4)}, edit: func(f *Fill) { f.Below = 2 }, route: Tombstones, want: "-k1@1001 k1@1001"},
		"up to a protected record":     {log: [][]byte{keyedAt(1, 3)}, edit: func(f *Fill) { f.Protected = 1003 }, route: Tombstones, want: "-k1@1001 k1@1001"},
		"up to the next leader epoch":  {log: [][]byte{keyedAt(1), otherEpoch}, route: Tombstones, want: "-k1@1001 k1@1001"},
		"to close a segment":           {log: [][]byte{keyedAt(1)}, edit: func(f *Fill) { f.AtLeast = 1005 }, route: Tombstones, want: "-k1@1005 k1@1001"},
		"before a protected record":    {log: [][]byte{keyedAt(1)}, edit: func(f *Fill) { f.Protected = 1001 }, route: Padding},
		"before a null key":            {log: [][]byte{encode(batchtest.Spec{}, 9, 1)}, route: Padding},
		"with no later timestamp":      {log: [][]byte{keyedAt(1)}, edit: func(f *Fill) { f.Below, f.LastGapBefore = 2, 1001 }, route: Padding},
		"the record is yet to come":    {log: [][]byte{batchtest.Marker(0, 1, true)}, route: Await},
		"no record is to come":         {log: [][]byte{batchtest.Marker(0, 1, true)}, edit: func(f *Fill) { f.Fetchable = 1 }, route: Padding},
	} {
		fill := Fill{Below: 100, Fetchable: 100, Protected: math.MaxInt64, LastGapBefore: math.MaxInt64}
		if test.edit != nil {
			test.edit(&fill)
		}
		spans, _ := Scan(0, fetched(test.log...))
		write, err := NewShaper(new(Shared)).Next(spans, Cursor{}, Rules{MaxBatchBytes: 1 << 20, MergeBelow: small, Fill: &fill})
		if got := spell(t, write.Batch); err != nil || write.Route != test.route || got != test.want || write.Filled != int64(strings.Count(got, "-")) {
			t.Errorf("%s: got route %d with %q and error %v, want route %d with %q", name, write.Route, got, err, test.route, test.want)
		}
	}
}

func TestALongGapKeepsToTheLimitsOfABatch(t *testing.T) {
	const gap = 250_000
	for _, test := range []struct{ keyBytes, limit int }{{8, 1 << 20}, {8, 20_000}, {300, 1 << 20}} {
		key := make([]byte, test.keyBytes)
		_, _ = rand.NewChaCha8([32]byte{}).Read(key)
		spans := []Span{{Kind: Hole, To: gap}, {From: gap, To: gap + 1, Batch: batchtest.Encode(batchtest.Spec{Magic: 2, Records: []batchtest.Record{{Offset: gap, Key: key, Value: key}}})}}
		rules := Rules{MaxBatchBytes: test.limit, Fill: &Fill{Below: gap + 1, Protected: math.MaxInt64, LastGapBefore: math.MaxInt64}}
		shaper, reader, filled := NewShaper(new(Shared)), batch.NewReader(UsualInflatedBytes), int64(0)
		for at := (Cursor{}); at.Source <= gap; spans = Consume(spans, at.Source) {
			write, err := shaper.Next(spans, at, rules)
			if err != nil || len(write.Batch) > test.limit || int64(write.Batch.Count()) != write.Offsets() || reader.Reset(write.Batch) != nil {
				t.Fatalf("%+v: at %v got %d bytes for %d offsets, and error %v", test, at, len(write.Batch), write.Offsets(), err)
			}
			at, filled = write.To, filled+write.Filled
		}
		if filled != gap {
			t.Errorf("%+v: %d tombstones", test, filled)
		}
	}
}

func TestFillingStopsBeforeADamagedBatch(t *testing.T) {
	miscounted := keyedAt(3)
	miscounted[batch.HeaderSize]++
	spans := []Span{{Kind: Hole, To: 1}, {From: 1, To: 2, Batch: keyedAt(1)}, {Kind: Hole, From: 2, To: 3}, {From: 3, To: 4, Batch: miscounted}}
	rules := Rules{MaxBatchBytes: 1 << 20, Fill: &Fill{Below: 100, Fetchable: 100, Protected: math.MaxInt64, LastGapBefore: math.MaxInt64}}
	if write, err := NewShaper(new(Shared)).Next(spans, Cursor{}, rules); err != nil || write.To.Source != 2 {
		t.Errorf("got a write up to %v, and error %v", write.To, err)
	}
}

func TestBelowCutsAGapAtTheOffset(t *testing.T) {
	spans := []Span{{Kind: Data, To: 5}, {Kind: Hole, From: 5, To: 20}, {Kind: Data, From: 20, To: 25}}
	for offset, want := range map[int64][]Span{5: spans[:1], 9: {spans[0], {Kind: Hole, From: 5, To: 9}}, 99: spans} {
		if got := Below(spans, offset); !reflect.DeepEqual(got, want) || spans[1].To != 20 {
			t.Errorf("below %d: got %+v", offset, got)
		}
	}
}
