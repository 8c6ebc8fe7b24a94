package sample

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// packingParts is many more than a check takes, since each offset by which the estimate falls short costs a marker.
const packingParts = 256

// AtLeast gives a number of offsets in a range that very likely have no committed record. It is exact for a short range.
func AtLeast(ctx context.Context, client cluster.Client, log cluster.Log, extent lifecycle.Range) (int64, error) {
	// An estimate that has seen no marker adds one that is still to come, and this one must not.
	total, counted := Estimate{Transactional: 1}, int64(1)
	var shares []float64
	var sampled int64
	err := total.sample(ctx, client, log, extent, packingParts, func(part lifecycle.Range, spans []route.Span) {
		gaps := total.Holes + total.Transactional - counted
		if counted += gaps; spans[len(spans)-1].To < part.To {
			shares, sampled = append(shares, float64(gaps)/float64(part.Len())), sampled+part.Len()
		}
	})
	return max(0, counted-1-int64(math.Ceil(margin(shares)*float64(sampled)))), withoutNothingServed(err)
}

// margin gives three standard errors of the mean of some shares. It goes by the differences between neighbours, since the
// samples are spread evenly: a log whose first half has all the gaps is estimated well, although its shares differ widely.
func margin(shares []float64) float64 {
	if len(shares) < 2 {
		return float64(len(shares))
	}
	var squares float64
	for i := range shares[1:] {
		step := shares[i+1] - shares[i]
		squares += step * step
	}
	n := float64(len(shares))
	return 3 * math.Sqrt(squares/(2*(n-1))/n)
}

// TombstoneStride is how many tombstones are written between two cleanings. They take about 200 MB.
const TombstoneStride = 250_000_000

// clockTolerance is how far a record's timestamp may lie ahead of this host's clock, and a marker still soon be later.
const clockTolerance = time.Minute

// fewGaps take 78 KB as markers, which spare a small topic the wait for the cleaner.
const fewGaps = 1000

// WorthTombstones reports whether a compacted history has too many gaps for markers.
func (e Estimate) WorthTombstones(paddingBudget int64) bool {
	return e.Holes > paddingBudget || e.Holes+e.Transactional > fewGaps
}

// PlanTombstones finds where the gaps of a compacted history end. The forced cleaning then reaches no further than it must,
// and the records that the source has not compacted yet stay on the destination too.
func PlanTombstones(ctx context.Context, client cluster.Client, log cluster.Log, history lifecycle.Range, paddingBudget int64, lag time.Duration) (
	plan ledger.TombstonePlan, worthIt bool, err error,
) {
	plan = ledger.TombstonePlan{Protected: time.Now().Add(clockTolerance).UnixMilli(), Stride: TombstoneStride}
	if lag > 0 {
		plan.Protected = time.Now().Add(-lag).UnixMilli()
	}
	var whole, rest Estimate
	// Each pass samples what the one before did not read of the part with the last gap.
	for total, unread := &whole, history; unread.Len() > 0; total = &rest {
		within := unread
		unread = lifecycle.Range{}
		err = total.sample(ctx, client, log, within, parts, func(part lifecycle.Range, spans []route.Span) {
			if end, found := lastGapEnd(spans); found {
				plan.Below, unread = end+1, lifecycle.Range{From: spans[len(spans)-1].To, To: part.To}
			}
		})
		if err != nil && !errors.Is(err, ErrNothingServed) || !whole.WorthTombstones(paddingBudget) {
			return plan, false, withoutNothingServed(err)
		}
	}
	// The log's last record is the likeliest to have the latest timestamp.
	err = rest.sample(ctx, client, log, lifecycle.Range{From: max(history.From, history.To-2), To: history.To}, 1, func(lifecycle.Range, []route.Span) {})
	plan.Latest = max(whole.Newest.UnixMilli(), rest.Newest.UnixMilli())
	return plan, plan.Below > 0, withoutNothingServed(err)
}

// withoutNothingServed is for a log that may end in a hole. The copy waits there, or finds records after all.
func withoutNothingServed(err error) error {
	if errors.Is(err, ErrNothingServed) {
		return nil
	}
	return err
}

// lastGapEnd gives the offset after the last gap in the spans. A batch that cannot be opened counts as dense.
func lastGapEnd(spans []route.Span) (end int64, found bool) {
	reader := batch.NewReader(route.UsualInflatedBytes)
	for _, span := range slices.Backward(spans) {
		if span.Kind != route.Data {
			return span.To, true
		}
		if span.Batch.CanPassThrough() || reader.Reset(span.Batch) != nil {
			continue
		}
		next := span.From
		for record, ok := reader.Next(); ok; record, ok = reader.Next() {
			if record.Offset > next {
				end, found = record.Offset, true
			}
			next = max(next, record.Offset+1)
		}
		if next < span.To {
			return span.To, true
		}
		if found {
			return end, true
		}
	}
	return 0, false
}
