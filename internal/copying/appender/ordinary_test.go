package appender

import (
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestARecordThatIsTooLargeGoesAlone(t *testing.T) {
	for _, test := range []struct {
		sizes []int
		want  int
	}{{[]int{400, 400, 400}, 2}, {[]int{2000, 1}, 1}, {[]int{1, 2000, 1}, 1}, {make([]int, 6000), 5000}} {
		if got := FitInBatch(test.sizes, 1000, func(size int) int { return size }); got != test.want {
			t.Errorf("%d records: %d fit, want %d", len(test.sizes), got, test.want)
		}
	}
}

func TestAnOrdinaryWriteIsMappedWhicheverPartOfItLands(t *testing.T) {
	a := &Appender{Cursor: route.Cursor{Source: 10, Destination: 10}, Record: ledger.Partition{SourceEpochs: ledger.Epochs{{Epoch: 1}}}}
	if plain := []Origin{{Offset: 10, Epoch: 1}}; a.FromFirstGap(plain).Len() != 0 || a.Map(plain).Source != 11 || a.Unstored {
		t.Fatalf("a write with no gap has changed the record: %+v", a.Record)
	}
	next := []Origin{{Offset: 10, Epoch: 1}, {Offset: 13, Epoch: 2, Transactional: true}, {Offset: 14, Epoch: 2}}
	if got := a.FromFirstGap(next); got != (lifecycle.Range{From: 11, To: 15}) {
		t.Errorf("from the first gap: %v", got)
	}
	a.Cursor = a.Map(next)
	for end, want := range map[int64]int64{10: 10, 11: 13, 12: 14, 13: 15} {
		if got := a.Record.Mirrored(end).Source; got != want {
			t.Errorf("a log that ends at %d stands at %d, want %d", end, got, want)
		}
	}
	if !a.Unstored || !a.Record.Transactional {
		t.Errorf("got %+v", a)
	}
	a.Unstored = false
	if at := a.Pass([]route.Span{{Kind: route.Transactional, Epoch: 3, From: 15, To: 17}}); !a.Unstored || a.Record.Mirrored(13) != ledger.Point(at) || at.Source != 17 {
		t.Errorf("after a gap at the end: %v in %+v", at, a.Record)
	}
	if want := (ledger.Epochs{{Epoch: 1}, {Epoch: 2, Offset: 11}, {Epoch: 3, Offset: 15}}); !slices.Equal(a.Record.SourceEpochs, want) {
		t.Errorf("the epochs are %v, want %v", a.Record.SourceEpochs, want)
	}
}
