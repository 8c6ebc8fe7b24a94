package ledger

import (
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestOnlyAStopAmongTheFillerLetsTheFillGoOn(t *testing.T) {
	packed := Partition{Origin: 10, Packing: Packing{Horizon: 900, First: 300}}
	for name, test := range map[string]struct {
		record      Partition
		fork        Point
		extent      lifecycle.Range
		start, want int64
	}{
		"below the source's start":   {record: Partition{Origin: 500}, fork: Point{40, 40}, extent: span(40, 41), want: 500},
		"below start.position":       {extent: span(0, 5), start: 700, want: 700},
		"below a packed history":     {record: packed, fork: Point{10, 200}, extent: span(200, 201), want: 300},
		"with no marker":             {record: Partition{Origin: 500}, fork: Point{40, 40}, extent: span(40, 40)},
		"with headroom past a start": {record: Partition{Origin: 500}, fork: Point{40, 40}, extent: span(40, 501)},
		"after the first record":     {record: packed, fork: Point{11, 301}, extent: span(300, 302)},
	} {
		p := test.record
		p.Join = &Join{Point: test.fork}
		if goesOn := p.FillOn(test.fork, test.extent, test.start); p.FillTo != test.want || goesOn != (test.want > 0) || goesOn != (p.Join == nil) {
			t.Errorf("%s: got %t and %+v", name, goesOn, p)
		}
	}
}

func TestAFillingIsPlannedAnewOnceAtEachPositionAndKeepsItsProtectedTime(t *testing.T) {
	var p Partition
	p.BeginTombstones(TombstonePlan{Below: 100, Protected: 8000})
	p.EndTombstones()
	if !p.MayResample(0) || p.MayResample(0) || !p.MayResample(1) {
		t.Errorf("got %+v", p.Tombstones)
	}
	p.BeginTombstones(TombstonePlan{Below: 200, Protected: 9000})
	if got := p.Tombstones; got.Ended || got.Below != 200 || got.Protected != 8000 {
		t.Errorf("got %+v", got)
	}
}

func TestFillerOfALogThatLostItsTailIsLookedForEverywhere(t *testing.T) {
	var p Partition
	p.BeginTombstones(TombstonePlan{Below: 100})
	p.WriteTombstones(90, 98, 1)
	p.SealTombstones(100, true)
	p.ReopenTombstones()
	if p.SealTombstones(60, true); p.Tombstones.Stage != Rolling || p.Tombstones.Dirty != span(0, 60) {
		t.Errorf("got %+v", p.Tombstones)
	}
}

func TestAnEstimatedPositionKeepsTheLaterEpochs(t *testing.T) {
	p := Partition{Segments: offsetmap.Map{}.OpenAt(150, 90), SourceEpochs: Epochs{{Epoch: 0}, {Epoch: 1, Offset: 150}}}
	if _, exact := p.Rewind(93); exact || p.SourceEpochs.At(152).Epoch != 1 {
		t.Errorf("beyond the checkpoint the epochs are %v (exact: %t)", p.SourceEpochs, exact)
	}
	if _, exact := p.Rewind(90); !exact || len(p.SourceEpochs) != 1 {
		t.Errorf("at the checkpoint the epochs are %v (exact: %t)", p.SourceEpochs, exact)
	}
}

func TestOnlyAForkBelowTheStartLowersIt(t *testing.T) {
	stored := Topic{Starts: []int64{22, 30}}
	topic := stored
	if topic.LowerStart(1, 30) || topic.LowerStart(2, 0) || !topic.LowerStart(0, 19) || topic.Start(0) != 19 || topic.Start(1) != 30 || stored.Start(0) != 22 {
		t.Errorf("the starts %v have become %v", stored.Starts, topic.Starts)
	}
}

func TestALoneTombstoneAtTheEndVouchesForNoOther(t *testing.T) {
	p := Partition{Tombstones: Tombstones{Stage: Filling}}
	p.WriteTombstones(89, 180, 0)
	p.EndInLoneTombstone()
	if p.SealTombstones(181, false); p.Tombstones.Dirty != span(0, 181) {
		t.Errorf("only %v is looked at", p.Tombstones.Dirty)
	}
}

func TestAStopBetweenTwoStretchesMayLeaveATombstone(t *testing.T) {
	p := Partition{Tombstones: Tombstones{Stage: Filling}}
	if p.MayShowFiller() {
		t.Error("a copy that has not begun shows filler")
	}
	p.WriteTombstones(89, 182, 1000)
	p.SeeTimestamp(1000)
	p.SealTombstones(183, false)
	if p.TombstonesCleaned(); !p.MayShowFiller() {
		t.Error("the tombstone at the log's end counts as cleaned")
	}
	if p.SealTombstones(200, true); p.MayShowFiller() {
		t.Error("a finished filling shows filler")
	}
}

func TestFillerThatLandsAfterItsStretchWasSealedReopensIt(t *testing.T) {
	p := Partition{Tombstones: Tombstones{Stage: Filling}}
	p.WriteTombstones(30, 219, 0)
	p.SealTombstones(190, true)
	for end, want := range map[int64]bool{189: true, 190: false, 191: false, 220: true} {
		if got := p.Tombstones.Outdated(end); got != want {
			t.Errorf("with the log's end at %d the stretch is outdated: %t", end, got)
		}
	}
	p.ReopenTombstones()
	if p.SealTombstones(220, true); p.Tombstones.Dirty != span(0, 220) || p.Tombstones.Outdated(221) {
		t.Errorf("sealed again, it is %+v", p.Tombstones)
	}
}
