package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

func TestAMaskLeavesGapsForWhatItDrops(t *testing.T) {
	errMask := errors.New("no schema")
	// Offsets 3 and 7 are holes.
	log := fetched(encode(batchtest.Spec{}, 9, 0, 1, 2, 4), encode(batchtest.Spec{Codec: batch.Zstd}, 9, 5, 6, 8))
	for name, c := range map[string]struct {
		from, failAt int64
		dropped      []int64
		want         string
	}{
		"nothing is dropped":    {failAt: -1, want: "data:3 hole:4 data:5 data:7 hole:8 data:9"},
		"drops across batches":  {failAt: -1, dropped: []int64{0, 4, 5, 8}, want: "dropped:1 data:3 hole:4 dropped:6 data:7 hole:8 dropped:9"},
		"from inside a batch":   {from: 2, failAt: 1, want: "data:3 hole:4 data:5 data:7 hole:8 data:9"},
		"an error":              {failAt: 8, dropped: []int64{4, 5}, want: "data:3 hole:4 dropped:5 error"},
		"in the very first one": {failAt: 2, want: "error"},
	} {
		spans, err := new(Shared).Mask(c.from, log, func(record batch.Record) ([]byte, error) {
			if record.Offset == c.failAt {
				return record.Body, errMask
			} else if slices.Contains(c.dropped, record.Offset) {
				return nil, nil
			}
			return batch.AppendBody(nil, nil, []byte("masked")), nil
		})
		var got []string
		for _, span := range spans {
			got = append(got, fmt.Sprintf("%s:%d", map[Kind]string{Data: "data", Hole: "hole", Dropped: "dropped"}[span.Kind], span.To))
			if span.From != c.from || span.Kind == Data && (span.Batch.BaseOffset() != span.From || span.Batch.LastOffset() != span.To-1 || !span.Batch.CanPassThrough()) {
				t.Errorf("%s: after offset %d comes %+v", name, c.from, span)
			}
			c.from = span.To
		}
		if errors.Is(err, errMask) {
			got = append(got, "error")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v and %v, want %s", name, got, err, c.want)
		}
	}
}

func TestAMaskThatSwellsRecordsTakesAFetchInSteps(t *testing.T) {
	log := fetched(encode(batchtest.Spec{}, 9, 0, 1, 2, 3, 4), encode(batchtest.Spec{}, 9, 5))
	spans, err := new(Shared).Mask(0, log, func(batch.Record) ([]byte, error) {
		return batch.AppendBody(nil, nil, make([]byte, maxBuiltBytes)), nil
	})
	if err != nil || len(spans) != 5 || spans[4].To != 5 {
		t.Errorf("got %d spans and %v", len(spans), err)
	}
}
