package sample

import (
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func TestASampleStandsForItsPart(t *testing.T) {
	spans := []route.Span{{Kind: route.Hole, From: 0, To: 6}, {Kind: route.Transactional, From: 6, To: 10}}
	for _, test := range []struct {
		to   int64
		want Estimate
	}{
		{10, Estimate{Holes: 6, Transactional: 4, Gaps: 2}},
		{1000, Estimate{Holes: 600, Transactional: 400, Gaps: 200}},
		{5, Estimate{Holes: 5, Gaps: 1}},
	} {
		var got Estimate
		if got.add(lifecycle.Range{To: test.to}, spans); got != test.want {
			t.Errorf("up to %d: got %+v, want %+v", test.to, got, test.want)
		}
	}
}

func TestOnlyAnEndThatTheBrokerTellsEndsTheLog(t *testing.T) {
	for _, test := range []struct {
		stable, high int64
		want         bool
	}{{10, 10, true}, {10, 20, true}, {-1, 10, true}, {11, 20, false}, {-1, -1, false}} {
		if got := atEnd(10, cluster.Fetched{StableEnd: test.stable, HighWatermark: test.high}); got != test.want {
			t.Errorf("with the stable end %d and the high watermark %d: got %t", test.stable, test.high, got)
		}
	}
}

func TestTheMarginFollowsTheNoiseAndNotTheTrend(t *testing.T) {
	step := slices.Concat(slices.Repeat([]float64{0.5}, 128), make([]float64, 128))
	if even, stepped, noisy := margin(slices.Repeat([]float64{0.1}, 256)), margin(step), margin(slices.Repeat([]float64{0.5, 0}, 128)); even != 0 || stepped > 0.005 || noisy < 0.05 {
		t.Errorf("the margins are %v, %v and %v", even, stepped, noisy)
	}
}
