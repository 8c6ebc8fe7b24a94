//go:build !race

package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/simulation/replayable"
)

var (
	seeds     = flag.Uint64("seeds", 300, "how many seeds TestSeeds plays")
	firstSeed = flag.Uint64("first", 1, "the first of them")
	replay    = flag.Uint64("seed", 1, "the seed that TestReplay plays with its trace")
)

func TestSeeds(t *testing.T) {
	totals, failures := make(map[string]int), 0
	var cpu time.Duration
	playAll(t.Context(), build(t), *firstSeed, *seeds, nil, func(o outcome) bool {
		for name, count := range o.Counts {
			totals[name] += count
		}
		if cpu += o.cpu; o.Violation != "" {
			failures++
			t.Errorf("seed %d %s", o.seed, o.Violation)
		}
		return true
	})
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		fmt.Printf("%10d  %s\n", totals[name], name)
	}
	fmt.Printf("%10d  seeds, at %v of CPU each\n%10d  failures\n", *seeds, (cpu / time.Duration(max(1, *seeds))).Round(time.Millisecond), failures)
	if failures > 0 {
		t.Log("to replay one: go test ./internal/simulation -run TestReplay -v -seed N")
	}
	expected := []string{"claims of no lag checked", "records compared at the end", "failovers by stop", "failovers by promotion", "failbacks"}
	for _, kind := range faultKinds {
		expected = append(expected, "fault: "+kind.name)
	}
	for _, name := range expected {
		if *seeds >= 300 && totals[name] == 0 {
			t.Errorf("no seed has counted %q", name)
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
		if first.Trace != again.Trace || first.Violation != again.Violation || !maps.Equal(first.Counts, again.Counts) {
			t.Errorf("seed %d gave %+v and then %+v", seed, first.Result, again.Result)
		}
		if seen[first.Trace] {
			t.Errorf("seed %d has another seed's trace", seed)
		}
		seen[first.Trace] = true
	}
}
