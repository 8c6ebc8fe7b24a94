package appender

import (
	"cmp"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// pastGap skips one source offset and writes some records. It gives the map that had to be stored first, if any.
func pastGap(t *testing.T, a *Appender, records int64) (stored offsetmap.Map) {
	t.Helper()
	write(t, a, route.Write{Route: route.Skip, Epoch: batch.NoEpoch, From: a.Cursor, To: route.Cursor{Source: a.Cursor.Source + 1, Destination: a.Cursor.Destination}})
	step, err := a.Prepare(data(a, records, batch.NoEpoch), roomy, now)
	if step.StoreFirst {
		record, _ := a.ToStore()
		stored = record.Segments
	}
	if err := cmp.Or(err, a.Acknowledge(step, step.From.Destination)); err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestAStreamsFirstWriteUnderAClosedMapStoresItsGaps(t *testing.T) {
	a := &Appender{}
	a.UseCheckpoints(false, false)
	if first, second := pastGap(t, a, 5), pastGap(t, a, 5); first.Open() || !first.Continues(1, 0) || !second.Open() {
		t.Errorf("the stored maps were %v and %v", first, second)
	}
}

func TestABurstHasFewerCheckpoints(t *testing.T) {
	a := &Appender{wrote: true}
	a.UseCheckpoints(false, false)
	var checkpoints []int64
	for a.Cursor.Destination < 250_000 {
		if stored := pastGap(t, a, 1000); stored != nil {
			checkpoints = append(checkpoints, stored[len(stored)-1].Destination)
		}
	}
	if want := []int64{0, 100_000, 200_000}; !slices.Equal(checkpoints, want) {
		t.Errorf("the map was stored at %v, want %v", checkpoints, want)
	}
}

// afterAWhile makes the last checkpoint older than a burst.
func afterAWhile(a *Appender) { a.checkpoints.lastCheckpoint = now.Add(-burstTime) }

func TestGapsAreStoredOnlyNowAndThen(t *testing.T) {
	a := &Appender{wrote: true}
	a.UseCheckpoints(false, false)
	var checkpoints []int64
	for ; a.Cursor.Destination < 25_000; afterAWhile(a) {
		if stored := pastGap(t, a, 100); stored != nil {
			if !stored.Open() {
				t.Fatalf("a write follows the closed map %v", stored)
			}
			checkpoints = append(checkpoints, stored[len(stored)-1].Destination)
		}
	}
	if want := []int64{0, 10_000, 20_000}; !slices.Equal(checkpoints, want) {
		t.Errorf("the map was stored at %v, want %v", checkpoints, want)
	}
	if position, exact := a.Remembered().Position(25_000); position != 25_250 || !exact || !a.Checkpointing() {
		t.Errorf("the map in memory ends at source offset %d (exact: %t)", position, exact)
	}
}

func TestAMapClosesOnceItsLogHasNoMoreGaps(t *testing.T) {
	a := &Appender{wrote: true}
	a.UseCheckpoints(false, false)
	pastGap(t, a, 100)
	var open []bool
	for range 50 {
		if afterAWhile(a); write(t, a, data(a, 1000, batch.NoEpoch)).StoreFirst {
			record, _ := a.ToStore()
			open = append(open, record.Segments.Open())
		}
	}
	if !slices.Equal(open, []bool{true, false}) || a.MapBehind() || a.Remembered() != nil {
		t.Errorf("the stored maps were open: %v", open)
	}
}

func TestRestingIsPaidForByTheRecords(t *testing.T) {
	a := &Appender{}
	a.UseCheckpoints(false, false)
	rests := 0
	for range 1000 {
		if pastGap(t, a, 1); a.Rest(false, now).StoreFirst {
			if record, _ := a.ToStore(); record.Segments.Open() {
				t.Fatal("a rest has left the map open")
			}
			rests++
		}
	}
	if rests == 0 || rests > 30 {
		t.Errorf("1,000 tiny transactions have paid for %d rests", rests)
	}
	if !a.MapBehind() || a.WorthResting(now.Add(restAfter)) || !a.WorthResting(now.Add(restInterval)) || !a.Rest(true, now).StoreFirst || a.MapBehind() {
		t.Error("a map should be stored after a quiet while, and at the stream's end")
	}
}

func TestAPartitionThatIsBehindRestsOnlyAfterAQuietWhile(t *testing.T) {
	a := &Appender{wrote: true}
	a.UseCheckpoints(false, false)
	pastGap(t, a, 100)
	if a.NoteFetchable(500); a.WorthResting(now) || !a.WorthResting(now.Add(restAfter)) {
		t.Error("a wait for the next fetch is no rest, unless it lasts")
	}
	if a.NoteFetchable(a.Cursor.Source); !a.WorthResting(now) {
		t.Error("a partition that has caught up does not rest")
	}
}

func TestAMapStaysOpenWhileAnEarlierWriteMayLand(t *testing.T) {
	a := &Appender{}
	a.UseCheckpoints(true, false)
	write(t, a, route.Write{Route: route.Skip, Epoch: batch.NoEpoch, To: route.Cursor{Source: 5}})
	a.Rest(true, now)
	if record, _ := a.ToStore(); !record.Segments.Open() {
		t.Errorf("the stored map is %v", record.Segments)
	}
}

func TestPackingEndsAtTheHorizon(t *testing.T) {
	a := &Appender{Record: ledger.Partition{Packing: ledger.Packing{Horizon: 22}}}
	a.UseCheckpoints(false, true)
	for _, want := range []bool{false, true} {
		if pastGap(t, a, 10); a.AtHorizon() != want {
			t.Errorf("at %v AtHorizon is %t", a.Cursor, !want)
		}
	}
}
