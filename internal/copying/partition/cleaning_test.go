package partition

import (
	"math"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// unclean is an alignment at offset 44, in a history whose tombstones have reached some stage.
func unclean(stage ledger.FillerStage, sourceEnd int64) Aligned {
	aligned := alignedAt(44)
	aligned.SourceEnd, aligned.Appender.Record.Tombstones = sourceEnd, ledger.Tombstones{
		TombstonePlan: ledger.TombstonePlan{Below: 60, Latest: 9000, Protected: math.MaxInt64, Stride: 1000}, Stage: stage,
	}
	if stage != ledger.Filling {
		aligned.Appender.Record.Tombstones.Dirty = lifecycle.Range{From: 40, To: 44}
	}
	return aligned
}

func TestWhatAPartitionWithTombstonesWaitsFor(t *testing.T) {
	for _, test := range []struct {
		aligned    Aligned
		overridden bool
		phrase     string
	}{
		{unclean(ledger.Cleaning, 50), false, "the destination's cleaner"},
		{unclean(ledger.Rolling, 44), true, "the source's next record"},
		{unclean(ledger.Rolling, 50), false, "the config sync to set segment.ms=1"},
	} {
		s := start(t)
		check := func() *script {
			return s.on(must[*Align](s.align()).CheckCleaning(test.aligned.Result, test.overridden, s.clock))
		}
		check().says("LOG_ALIGNMENT").says(test.phrase).after(cleanerPatience)
		if remedy := check().says("FAILED").says(test.phrase).status().Failure.Remedy; !strings.Contains(remedy, "log.cleaner.enable") {
			t.Errorf("the remedy is %q", remedy)
		}
	}
}

func TestASegmentIsClosedOnlyAfterTheSettingHasSettled(t *testing.T) {
	s := start(t)
	plan, rolling := must[*Align](s.align()), unclean(ledger.Rolling, 50).Result
	if plan.CheckCleaning(unclean(ledger.Filling, 50).Result, false, s.clock) != nil || plan.CheckCleaning(rolling, true, s.clock) == nil || plan.CheckCleaning(rolling, true, s.after(align.QuietPeriod).clock) != nil {
		t.Error("only the first look at segment.ms=1 should wait")
	}
	plan.CheckCleaning(unclean(ledger.Cleaning, 50).Result, false, s.clock)
	if plan.MustRollAgain(s.clock) || !plan.MustRollAgain(s.clock.Add(rollAgainAfter)) {
		t.Error("only filler that stays should have its segment closed again")
	}
}

func TestAGapWaitsForTheRecordAfterItAndTheLastEndsTheStream(t *testing.T) {
	s := start(t).open(unclean(ledger.Filling, 70))
	s.on(s.reply(70, gap(route.Transactional, 44, 59)))
	s.on(s.next()).expect(streaming{}, "Free").says("LOG_ALIGNMENT")
	if produce := must[Produce](s.on(s.reply(70, data(59, 70))).send()); batch.Batch(produce.Batch).Count() != 16 {
		t.Errorf("the batch has %d records", batch.Batch(produce.Batch).Count())
	}
	s.on(s.ack(44))
	if stored := must[Store](s.on(s.next())).Record.Tombstones; stored.Written != 15 || stored.Last != 58 {
		t.Errorf("got %+v", stored)
	}
	s.on(Stored{}).expect(locating{}, "CloseStream Locate")
}

func TestAPackedHistoryEndsItsStreamAtTheHorizon(t *testing.T) {
	aligned := alignedAt(44)
	aligned.Appender.Record.Packing.Horizon = 50
	aligned.Appender.UseCheckpoints(true, true)
	s := start(t, Task{Packed: true}).open(aligned).fetch(data(44, 46), gap(route.Transactional, 46, 47), data(47, 50), data(50, 52))
	if produce := must[Produce](s.send()); batch.Batch(produce.Batch).Count() != 5 {
		t.Errorf("the batch has %d records", batch.Batch(produce.Batch).Count())
	}
	plan := must[*Align](s.on(s.ack(44)).align())
	if position, exact := plan.Remembered(aligned.Version).Position(49); position != 50 || !exact || plan.Remembered(aligned.Version+1) != nil {
		t.Errorf("the next alignment is told of source offset %d (exact: %t)", position, exact)
	}
}

func TestAReleasedPartitionStoresItsOffsetMapFirst(t *testing.T) {
	aligned := alignedAt(44)
	aligned.Appender.UseCheckpoints(true, false)
	s := start(t, Task{Translated: true}).open(aligned).fetch(data(44, 46), gap(route.Transactional, 46, 47), data(47, 50)).send()
	s.on(s.ack(44), Release{})
	if segments := must[Store](s.on(s.next())).Record.Segments; segments.Open() || !segments.Continues(50, 49) {
		t.Errorf("got %v", segments)
	}
	if s.on(Stored{}); !is[released](s.state) {
		t.Errorf("the state is %s", name(s.state))
	}
}
