//go:build !race

package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/simulation/replayable"
)

const usualSeeds, shortSeeds = 200, 20

var (
	seeds     = flag.Uint64("seeds", 0, fmt.Sprintf("how many seeds TestSeeds plays (default %d, or %d under -short)", usualSeeds, shortSeeds))
	firstSeed = flag.Uint64("first", 1, "the first of them")
	replay    = flag.Uint64("seed", 1, "the seed that TestReplay plays with its trace")
)

// run adds up the outcomes of many seeds.
type run struct {
	totals     map[string]int
	excuses    Tally
	violations []string
	cpu        time.Duration
	// excusedSeeds lists the seeds that needed each excuse.
	excusedSeeds map[string][]uint64
}

func newRun() *run {
	return &run{totals: make(map[string]int), excusedSeeds: make(map[string][]uint64)}
}

func (r *run) add(o outcome) bool {
	for name, count := range o.Counts {
		r.totals[name] += count
	}
	r.excuses.Add(o.Result)
	for name := range o.Excused {
		r.excusedSeeds[name] = append(r.excusedSeeds[name], o.seed)
	}
	if r.cpu += o.cpu; o.Violation != "" {
		r.violations = append(r.violations, fmt.Sprintf("seed %d %s", o.seed, o.Violation))
	}
	return true
}

// failures gives all that fails the run.
func (r *run) failures() []string { return slices.Concat(r.violations, r.excuses.Excesses()) }

func TestSeeds(t *testing.T) {
	r := newRun()
	playAll(t.Context(), build(t), *firstSeed, *seeds, nil, r.add)
	for _, name := range slices.Sorted(maps.Keys(r.totals)) {
		fmt.Printf("%10d  %s\n", r.totals[name], name)
	}
	fmt.Printf("%10d  seeds, at %v of CPU each\n", *seeds, (r.cpu / time.Duration(max(1, *seeds))).Round(time.Millisecond))
	fmt.Printf("%10d  failures\n\n%s", len(r.violations), &r.excuses)
	const fewEnoughToReplay = 20
	for _, name := range slices.Sorted(maps.Keys(r.excusedSeeds)) {
		if seeds := r.excusedSeeds[name]; len(seeds) <= fewEnoughToReplay {
			t.Logf("%s: seeds %v", name, seeds)
		}
	}
	for _, failure := range r.failures() {
		t.Error(failure)
	}
	if len(r.violations) > 0 {
		t.Log("to replay one: go test ./internal/testing/simulation -run TestReplay -v -seed N")
	}
	expected := []string{"claims of no lag checked", "records compared at the end", "failovers by stop", "failovers by promotion", "failbacks"}
	expected = append(expected, "tombstones written as filler", "packed histories", "inexact translations", "records left out")
	expected = append(expected, "batches in flight behind another", "markers that share a batch's wait")
	expected = append(expected, "cuts checked", "commits held against their outputs", "runs of a mirror that shares its host's clients")
	expected = append(expected, "losses to retention", "records trimmed as on the source", "commits of the position group")
	expected = append(expected, "tombstones of the applications", "start offsets of a share group")
	for _, kind := range faultKinds {
		expected = append(expected, "fault: "+kind.name)
	}
	for _, name := range expected {
		if *seeds >= usualSeeds && r.totals[name] == 0 {
			t.Errorf("no seed has counted %q", name)
		}
	}
}

// pinnedSeeds have each found a bug. A change to the code can give a seed another schedule,
// so each bug also has a test of its own, which is named here.
var pinnedSeeds = []uint64{
	106206, // align.TestABatchThatLandsTooLowIsStrandedWhole
	107670, // align.TestTheMapFollowsTheAttemptThatLanded
	2770,   // appender.TestThePaddingAfterAPackedHistoryKeepsItsEpochs
	2380,   // failover.TestAnEstimatedPositionStrandsNothingByItself
	5368,   // ledger.TestOnlyAForkBelowTheStartLowersIt
	6383,   // ledger.TestAnEstimatedPositionKeepsTheLaterEpochs
	2695,   // mirror.TestRecordsThatReplaceALeftOutTailAreNotLeftOut
	1413,   // ledger.TestUnpairedRecordsOfAPackedHistoryDoNotPassForIdentical
	2343,   // mirror.TestACutDoesNotRepeatRecordsThatTheSourceHasCompactedAway
	1335,   // ownership.TestAStopCanLearnOfWritesThatMayStillLand
	3913,   // mirror.TestAStopWithdrawsAFirstCommitThatTheCutHasNotRead
	7775,   // pairing.TestUnpairedRecordsNeedHolesOfTheSource
	13024,  // failover.TestACommitThatWasNotExactDoesNotBecomeSo
	13328,  // mirror.TestFillerShutsOutALateMarkerForTheSameGap
	866,    // ledger.TestALoneTombstoneAtTheEndVouchesForNoOther
	2540,   // mirror.TestAHostThatHasNotAlignedYetSaysWhatItWaitsFor
	2864,   // ledger.TestAStopBetweenTwoStretchesMayLeaveATombstone
	2797,   // groups.TestACommitThatRacesARestoredOneForgetsNeither
	27274,  // mirror.TestTheNextBatchShutsOutAFenceWhoseGapALateMarkerHasFilled
	31429,  // align.TestTheSourcesOwnTombstoneDoesNotPassForFiller
	39192,  // recovery.TestRecordsThatReplaceALeftOutTailAreNotReached
	59775,  // ledger.TestFillerThatLandsAfterItsStretchWasSealedReopensIt
	7447,   // appender.TestTheRecordAfterTheLastTombstoneEndsTheFilling
}

func TestPinnedSeeds(t *testing.T) {
	for _, seed := range pinnedSeeds {
		if o := play(t.Context(), build(t), seed); o.Violation != "" {
			t.Errorf("seed %d %s", seed, o.Violation)
		}
	}
}

// TestReplay is also what each seed's own process runs.
func TestReplay(t *testing.T) {
	if seed, inOwnProcess := replayable.Seed(); inOwnProcess {
		playHere(t, seed)
		return
	}
	o := play(t.Context(), build(t), *replay, traceVariable+"=1")
	fmt.Printf("%s", o.output)
	if o.Violation != "" {
		t.Error(o.Violation)
	}
}

// The replay prints its trace and the first run does not, so they differ in their addresses and their real time.
func TestSeedReplaysExactly(t *testing.T) {
	binary, seen := build(t), make(map[uint64]bool)
	for seed := *firstSeed; seed < *firstSeed+max(2, *seeds/30); seed++ {
		first, again := play(t.Context(), binary, seed), play(t.Context(), binary, seed, traceVariable+"=1")
		if first.Trace != again.Trace || first.Violation != again.Violation || !maps.Equal(first.Counts, again.Counts) || !maps.Equal(first.Excused, again.Excused) {
			t.Errorf("seed %d gave %+v and then %+v", seed, first.Result, again.Result)
		}
		if seen[first.Trace] {
			t.Errorf("seed %d has another seed's trace", seed)
		}
		seen[first.Trace] = true
	}
}
