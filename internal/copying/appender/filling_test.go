package appender

import (
	"testing"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func filling(stride int64) *Appender {
	a := &Appender{}
	a.Record.BeginTombstones(ledger.TombstonePlan{Below: 100, Latest: 9000, Protected: 8000, Stride: stride})
	return a
}

// filled is a write of some tombstones and their record.
func filled(a *Appender, tombstones, timestamp int64) route.Write {
	w := data(a, tombstones+1, batch.NoEpoch)
	var builder batch.Builder
	builder.Reset()
	builder.Add(timestamp, batch.AppendBody(nil, []byte("key"), nil))
	w.Batch, w.Filled, w.LastFilled = builder.Finish(nil, batch.None), tombstones, w.To.Destination-2
	return w
}

func TestTheFirstTombstoneIsStoredBeforeItIsSent(t *testing.T) {
	a := filling(1000)
	for i, want := range []bool{true, false} {
		if step := write(t, a, filled(a, 9, 1000)); step.StoreFirst != want || !a.Record.Unclean() || a.StageEnded() {
			t.Errorf("write %d has StoreFirst %t, and leaves %+v", i, step.StoreFirst, a.Record.Tombstones)
		}
	}
}

func TestWhatEndsAStretchOfFiller(t *testing.T) {
	for name, test := range map[string]struct {
		next        func(*Appender) route.Write
		end         int64
		pastThePlan bool
	}{
		"the last gap":       {func(a *Appender) route.Write { return filled(a, 89, 1000) }, 100, false},
		"the stride":         {func(a *Appender) route.Write { return filled(a, 49, 1000) }, 60, false},
		"a protected record": {func(a *Appender) route.Write { return filled(a, 0, 8000) }, 10, true},
		"a marker":           {func(a *Appender) route.Write { return gap(a, route.Hole, 20) }, 10, true},
	} {
		a := filling(50)
		write(t, a, filled(a, 9, 1000))
		write(t, a, test.next(a))
		got := a.Record.Tombstones
		if !a.StageEnded() || a.Cursor.Destination != test.end || got.Ended != test.pastThePlan || !a.Rest(false, now).StoreFirst {
			t.Errorf("%s: got %+v at %v", name, got, a.Cursor)
		}
	}
}

func TestOnlyALaterTimestampOrAMarkerClosesTheSegment(t *testing.T) {
	rolling := func() *Appender {
		a := filling(5)
		write(t, a, filled(a, 9, 1000))
		a.Record.SealTombstones(a.Cursor.Destination, false)
		return &Appender{Record: a.Record, Cursor: a.Cursor}
	}
	a := rolling()
	if fill := a.Fill(100); fill.AtLeast != 1002 {
		t.Errorf("the next tombstones get %+v", fill)
	}
	for _, timestamp := range []int64{1001, 1002} {
		if write(t, a, filled(a, 0, timestamp)); a.StageEnded() != (timestamp == 1002) {
			t.Errorf("timestamp %d leaves %+v", timestamp, a.Record.Tombstones)
		}
	}
	a = rolling()
	if write(t, a, gap(a, route.Hole, 20)); a.Record.Tombstones.Stage != ledger.Cleaning {
		t.Errorf("a marker leaves %+v", a.Record.Tombstones)
	}
	// No record is later than a marker, so only markers can close the segments from here on.
	a.Record.RollAgain()
	if fill := a.Fill(100); fill != nil {
		t.Errorf("after a marker the next gap gets %+v", fill)
	}
}

func TestAStreamThatClosesNoSegmentEndsAllTheSame(t *testing.T) {
	for name, next := range map[string]func(*Appender){
		"it has caught up": (*Appender).CaughtUp,
		"its time is up": func(a *Appender) {
			step, _ := a.Prepare(filled(a, 0, 1000), roomy, now.Add(rollingFor))
			_ = a.Acknowledge(step, step.From.Destination)
		},
	} {
		a := filling(1000)
		write(t, a, filled(a, 9, 1000))
		a.Record.SealTombstones(a.Cursor.Destination, false)
		write(t, a, filled(a, 0, 1000))
		early := a.StageEnded()
		if next(a); early || !a.StageEnded() {
			t.Errorf("%s: the stage has ended: %t before, and %t after", name, early, a.StageEnded())
		}
	}
}

func TestTheRecordAfterTheLastTombstoneEndsTheFilling(t *testing.T) {
	a := filling(1000)
	a.Record.AwaitRecord(true)
	if write(t, a, gap(a, route.Hole, 1)); a.Fill(100) != nil || a.StageEnded() || !a.Record.Unclean() {
		t.Errorf("a marker leaves %+v", a.Record.Tombstones)
	}
	if write(t, a, filled(a, 0, 1000)); !a.StageEnded() || a.Record.Unclean() || !a.Rest(false, now).StoreFirst {
		t.Errorf("a record leaves %+v", a.Record.Tombstones)
	}
}
