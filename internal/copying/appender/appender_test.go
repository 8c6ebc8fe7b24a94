package appender

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

var (
	roomy = Limits{Markers: 1000, Budget: math.MaxInt64}
	now   = time.Unix(1_700_000_000, 0)
)

func gap(a *Appender, kind route.Kind, to int64) route.Write {
	return route.Write{Route: route.Padding, Kind: kind, Epoch: batch.NoEpoch, From: a.Cursor, To: route.Cursor{Source: to, Destination: to}}
}

func data(a *Appender, count int64, epoch int32) route.Write {
	to := route.Cursor{Source: a.Cursor.Source + count, Destination: a.Cursor.Destination + count}
	return route.Write{Route: route.PassThrough, Epoch: epoch, Batch: batch.Filler(int32(count)), From: a.Cursor, To: to}
}

func write(t *testing.T, a *Appender, w route.Write) Step {
	t.Helper()
	step, err := a.Prepare(w, roomy, now)
	if err != nil {
		t.Fatal(err)
	}
	answer := step.From.Destination
	if step.ReadEnd {
		answer = step.To.Destination
	}
	if err := a.Acknowledge(step, answer); err != nil {
		t.Fatal(err)
	}
	return step
}

func TestAGapStartsWithAFenceAndEndsWithALoneMarker(t *testing.T) {
	a := &Appender{Record: ledger.Partition{ProducerEpoch: 4}, Producer: batch.Producer{Epoch: 3, Sequence: 70}}
	type sent struct {
		markers             int64
		storeFirst, readEnd bool
	}
	var got []sent
	for a.Cursor.Source < 1500 {
		step := write(t, a, gap(a, route.Transactional, 1500))
		got = append(got, sent{step.Offsets(), step.StoreFirst, step.ReadEnd})
	}
	if want := []sent{{1, true, true}, {1000, false, true}, {498, false, true}, {1, false, false}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if want := (batch.Producer{Epoch: 5}); a.Producer != want || a.Record.ProducerEpoch != 5 {
		t.Errorf("the producer is %+v with epoch %d reserved, want %+v", a.Producer, a.Record.ProducerEpoch, want)
	}
}

func TestDataKeepsTheEpochAndStoresOnlyNews(t *testing.T) {
	a := &Appender{Producer: batch.Producer{ID: 9, Epoch: 2, Sequence: math.MaxInt32 - 1}}
	for i, test := range []struct {
		sourceEpoch, sequence int32
		storeFirst            bool
	}{{7, math.MaxInt32 - 1, true}, {7, 1, false}, {8, 4, true}} {
		step := write(t, a, data(a, 3, test.sourceEpoch))
		if b := step.Batch; b.ProducerID() != 9 || b.ProducerEpoch() != 2 || b.BaseSequence() != test.sequence || step.StoreFirst != test.storeFirst {
			t.Errorf("batch %d has epoch %d and sequence %d, StoreFirst %t", i, b.ProducerEpoch(), b.BaseSequence(), step.StoreFirst)
		}
	}
	if want := (ledger.Epochs{{Epoch: 7}, {Epoch: 8, Offset: 6}}); !slices.Equal(a.Record.SourceEpochs, want) {
		t.Errorf("the epochs are %v, want %v", a.Record.SourceEpochs, want)
	}
}

func TestASegmentIsStoredWithTheFirstRecordsThatNeedIt(t *testing.T) {
	a := &Appender{}
	if step := write(t, a, route.Write{Route: route.Skip, Epoch: batch.NoEpoch, To: route.Cursor{Source: 10}}); step.StoreFirst {
		t.Error("a skipped gap was stored")
	}
	step := write(t, a, data(a, 2, batch.NoEpoch))
	if want := (offsetmap.Map{{Source: 10}}); !step.StoreFirst || !slices.Equal(a.Record.Segments, want) {
		t.Errorf("StoreFirst is %t with segments %v", step.StoreFirst, a.Record.Segments)
	}
}

func TestTheBudgetCountsHolesAndNotTransactions(t *testing.T) {
	for kind, over := range map[route.Kind]bool{route.Hole: true, route.Lost: false, route.Transactional: false} {
		a := &Appender{Record: ledger.Partition{PaddedHoles: 60}}
		_, err := a.Prepare(gap(a, kind, 41), Limits{Markers: 10, Budget: 100}, now)
		if _, got := errors.AsType[BudgetError](err); got != over {
			t.Errorf("kind %d: got error %v", kind, err)
		}
	}
}

func TestLongPaddingLeavesCheckpoints(t *testing.T) {
	a := &Appender{}
	write(t, a, data(a, 5, batch.NoEpoch))
	for a.Cursor.Source < 3*checkpointMarkers {
		write(t, a, gap(a, route.Hole, 3*checkpointMarkers))
	}
	if checkpoint := a.Record.Checkpoint; a.Cursor.Destination-checkpoint.End > checkpointMarkers+roomy.Markers || checkpoint.DataEnd != 5 {
		t.Errorf("the checkpoint is %+v at %d", checkpoint, a.Cursor.Destination)
	}
}

func TestAWriteAtAnotherOffsetIsMisplaced(t *testing.T) {
	a := &Appender{}
	for _, w := range []route.Write{data(a, 3, batch.NoEpoch), gap(a, route.Transactional, 5)} {
		step, _ := a.Prepare(w, roomy, now)
		if err := a.Acknowledge(step, 2); !errors.Is(err, ErrMisplaced) || a.Cursor != (route.Cursor{}) {
			t.Errorf("got error %v and cursor %v", err, a.Cursor)
		}
	}
}

func TestAFenceReservesNoHolesBeyondItsGap(t *testing.T) {
	a := &Appender{Record: ledger.Partition{HolesEnd: 1024}}
	if write(t, a, gap(a, route.Hole, 1)); a.Record.HolesEnd != 1 {
		t.Errorf("a marker that a stray pushes to offset 1 would pass for a hole below %d", a.Record.HolesEnd)
	}
	write(t, a, data(a, 1, batch.NoEpoch))
	if step := write(t, a, gap(a, route.Hole, 3)); !step.StoreFirst || a.Record.HolesEnd < 3 {
		t.Errorf("the next hole is padded with holes stored up to %d", a.Record.HolesEnd)
	}
}

func TestThePaddingAfterAPackedHistoryKeepsItsEpochs(t *testing.T) {
	record := ledger.Partition{SourceEpochs: ledger.Epochs{{Epoch: 1}, {Epoch: 2, Offset: 80}}, Packing: ledger.Packing{Horizon: 87}}
	record.ReachHorizon(ledger.Point{Source: 87, Destination: 69})
	a := &Appender{Record: record, Cursor: route.Cursor{Source: 69, Destination: 69}}
	for a.Cursor.Source < 87 {
		write(t, a, gap(a, route.Transactional, 87))
	}
	if epochs := a.Record.SourceEpochs; epochs.At(79).Epoch != 1 || epochs.At(86).Epoch != 2 {
		t.Errorf("the epochs are %v", epochs)
	}
}
