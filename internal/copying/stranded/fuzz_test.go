package stranded

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/allocation"
)

// FuzzSavedRecord takes its input both as a record of the stranded topic, and as a record to save there.
func FuzzSavedRecord(f *testing.F) {
	f.Add([]byte(formatOneKey), []byte(formatOneValue))
	f.Add([]byte(`{"format":2}`), []byte{})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		open := func(key, value []byte) (Record, error) {
			return decode(batch.Record{Body: batch.AppendBody(nil, key, value)})
		}
		comesBack := func(want Record) {
			key, _ := json.Marshal(want.Origin)
			value, _ := json.Marshal(savedOf(want))
			got, err := open(key, value)
			if len(got.Headers)+len(want.Headers) == 0 {
				got.Headers = want.Headers
			}
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%+v comes back as %+v, %v", want, got, err)
			}
		}
		allocation.Bounded(t, len(key)+len(value), func() {
			if record, err := open(key, value); err == nil {
				comesBack(record)
			} else if !errors.Is(err, lifecycle.ErrUnreadableState) {
				t.Errorf("got %v", err)
			}
		})
		origin := Origin{format, "dr", lifecycle.TopicPartition{Topic: "orders"}, cluster.TopicID{1}, 7}
		comesBack(Record{Origin: origin, Key: key, Value: value, Headers: []batch.Header{{Key: string(value), Value: key}, {}}})
	})
}

// FuzzStrandedRanges holds the ranges against a model that asks of each offset whether the stored record names it.
func FuzzStrandedRanges(f *testing.F) {
	stored, _ := json.Marshal(ledger.Partition{Stranded: []lifecycle.Range{{From: 30, To: 40}, {From: 2, To: 9}, {From: 5, To: 12}}, Divergence: &ledger.Divergence{}})
	f.Add(stored, uint8(3), uint8(35))
	f.Fuzz(func(t *testing.T, stored []byte, start, end uint8) {
		var record ledger.Partition
		if json.Unmarshal(stored, &record) != nil {
			return
		}
		var want, got []int64
		for offset := int64(start); offset < int64(end); offset++ {
			diverged := record.Divergence != nil && offset >= record.Divergence.Fork.Destination && (record.Stop == nil || offset < record.Stop.End)
			if diverged || slices.ContainsFunc(record.Stranded, func(r lifecycle.Range) bool { return r.From <= offset && offset < r.To }) {
				want = append(want, offset)
			}
		}
		for _, r := range Ranges(record, lifecycle.Range{From: int64(start), To: int64(end)}) {
			if r.From >= r.To || r.To > int64(end) || r.From < int64(start) {
				t.Fatalf("the range %+v is empty or outside the log", r)
			}
			for offset := r.From; offset < r.To; offset++ {
				got = append(got, offset)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got the offsets %v, want %v", got, want)
		}
	})
}
