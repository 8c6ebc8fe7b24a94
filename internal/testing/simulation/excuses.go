package simulation

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Every check that fails and is let pass goes through leg.excused, under one of these kinds.
// The number sets the kind's ceiling: how many seeds in 10,000 may need it. Each is somewhat above the measured rate.
var (
	// After a late write.
	wrongLog            = allow("logs that a late write made wrong", 20)
	lateWriteDivergence = allow("divergences that only a late write explains", 22)
	claimOnWrongLog     = allow("claims of no lag on a log that a late write made wrong", 5)
	pointOnWrongLog     = allow("recovery points of a log that a late write made wrong", 5)
	groupOnWrongLog     = allow("groups out of place on a log that a late write made wrong", 10)
	loweredRecord       = allow("records that a late write moved below a group's commit", 5)
	lateWriteInHole     = allow("records that a late write put at offsets which the source has cleaned", 4)
	strandedNeedless    = allow("records listed as stranded that the source has", 27)
	reportOnWrongLog    = allow("failover reports on a log that a late write made wrong", 5)
	cutOnWrongLog       = allow("cuts on a log that a late write made wrong", 5)
	outputOnWrongLog    = allow("outputs missing from a log that a late write made wrong", 5)
	trimOnWrongLog      = allow("records trimmed early from a log that a late write made wrong", 5)
	stopBeforeFinding   = allow("stops that came before a late write's damage was detected", 5)

	// After another request that came late.
	writeInPause       = allow("late writes during a pause", 42)
	overtakenCommit    = allow("groups held back by a commit that landed after a newer one", 55)
	cutOvertaken       = allow("cuts whose commit a late one replaced", 5)
	writeBeforeFence   = allow("late writes before a stop's fence, which its report names", 15)
	writePastFence     = allow("late writes after the broker forgot a stop's fence", 5)
	hostAfterStop      = allow("late batches and markers from a host after a failover", 5)
	adminAfterStop     = allow("late markers from an admin after a failover", 190)
	commitBeforeFiller = allow("commits that were sent before filler landed", 5)
	configOvertaken    = allow("configs that a failover restored, and a late change replaced", 3)
	changeAfterStop    = allow("late commits and changes of topics after a failover", 145)

	// On a deposed leader's word.
	staleClaim          = allow("claims of no lag on a deposed leader's word", 200)
	stalePoint          = allow("recovery points on the word of a deposed leader that no other broker contradicts", 3)
	outputBehindDeposed = allow("commits that waited only for a deposed leader's end of the source", 0)
	staleSourceEnd      = allow("failover reports with a deposed leader's end of the source", 30)
	staleStop           = allow("stops that took too early an end from a deposed leader", 0)
	stalePromotion      = allow("promotions that stranded records on a deposed leader's word, and said so", 0)

	// After the source has lost its tail.
	markerAfterLoss   = allow("markers out of place after the source lost its tail", 45)
	reportAfterLoss   = allow("failover reports that the source's lost tail made untrue", 35)
	positionAfterLoss = allow("commits of position.group that the source's lost tail made untrue", 20)
	trimAfterLoss     = allow("copied records of a lost tail, beyond which the source has then deleted", 30)
	unreadAndLost     = allow("unread records that a group skips after their cluster lost them", 5)
	cleanedAndBack    = allow("records that a failback returns to a cluster which had cleaned them away below a fork", 3)
	commitIntoLoss    = allow("records skipped by a commit that the source's group had made in its lost tail", 3)
	notCopiedBack     = allow("records that a failback does not return to the cluster that lost them", 95)

	// Where the oracle cannot tell right from wrong, or the mirror has said what is wrong.
	markerInShiftedLog = allow("markers not judged in a shifted log", 85)
	markerInFailover   = allow("markers from a host out of place during a failover", 5)
	afterStranded      = allow("records copied after stranded ones into a log that was shifted before", 5)
	warnedGroup        = allow("groups that skip records after a failover, which its report names", 5)
	incompleteTopic    = allow("topics that a failover reports as incomplete, without their partitions", 25)
	estimatedPosition  = allow("positions that a failover could only estimate, and said so", 215)
	orphanedTombstone  = allow("tombstones that stay, as their record could not follow", 510)
	droppedUnpaired    = allow("records misplaced in an offset map, which the source dropped before they were paired", 20)
	groupBehindFiller  = allow("groups held back by a partition that failed with filler in it", 12)
	lostBelowStart     = allow("offsets that a failback calls lost, after the old source lost its tail below start.position", 5)
	groupInCleanedGap  = allow("groups set too early where compaction hides the gaps", 90)
	historyBySkew      = allow("records from before start.position=latest that a host's clock dates after it", 3)
	packedTooHigh      = allow("packed histories that pass their horizon, as their gaps were overestimated", 3)
	outputOutsideSet   = allow("records outside the atomic set that a group at the cut has not waited for", 3)
	slowCleaning       = allow("waits of over two minutes for the cleaner, among month-old records", 4)
	noFailback         = allow("topics left out of a failback", 310)
)

// excuse is a kind of case that the oracle lets pass. Only allow makes one, so each has a ceiling.
type excuse interface {
	// when gives the ground for this excuse, which holds if the oracle has seen its cause.
	when(seen bool) ground
}

// allowance is an excuse's name, and how many seeds in 10,000 may need it.
type allowance struct {
	name           string
	perTenThousand int
}

var allowances []allowance

func allow(name string, perTenThousand int) excuse {
	allowances = append(allowances, allowance{name, perTenThousand})
	return allowances[len(allowances)-1]
}

type ground struct {
	allowance
	seen bool
}

func (a allowance) when(seen bool) ground { return ground{a, seen} }

// ceiling gives how many seeds of a run may need the excuse. A change to the code deals all schedules
// anew, so it leaves room for chance: four standard deviations, and one seed for the rarest.
func (a allowance) ceiling(seeds int) int {
	expected := float64(a.perTenThousand) * float64(seeds) / 10_000
	return int(math.Ceil(expected+4*math.Sqrt(expected))) + 1
}

// excusedCase keeps a check that runs again and again from counting one case twice.
type excusedCase struct{ excuse, leg, what string }

// excused counts what is wrong under the first of the grounds that holds, and reports whether one does.
func (l *leg) excused(wrong string, grounds ...ground) bool {
	i := slices.IndexFunc(grounds, func(g ground) bool { return g.seen })
	if i < 0 {
		return false
	}
	if key := (excusedCase{grounds[i].name, l.name, wrong}); !l.excusedCases[key] {
		l.excusedCases[key] = true
		l.excuses[key.excuse]++
		l.note("excused: %s: %s", key.excuse, wrong)
	}
	return true
}

// judge takes what is wrong with a partition, if anything. That ends the run unless one of the grounds holds.
func (l *leg) judge(c *copyState, wrong string, grounds ...ground) {
	if wrong != "" && !l.excused(c.about(wrong), grounds...) {
		l.violated("%s", c.about(wrong))
	}
}

// Tally adds up the excuses of many seeds.
type Tally struct {
	played       int
	cases, seeds map[string]int
}

// Add takes one seed's result.
func (t *Tally) Add(result Result) {
	if t.played++; t.cases == nil {
		t.cases, t.seeds = make(map[string]int), make(map[string]int)
	}
	for name, count := range result.Excused {
		t.cases[name] += count
		t.seeds[name]++
	}
}

// String gives a table with a line for each kind of excuse, needed or not.
func (t *Tally) String() string {
	var table strings.Builder
	fmt.Fprintf(&table, "%10s %7s %7s  excused\n", "cases", "seeds", "ceiling")
	for _, a := range allowances {
		fmt.Fprintf(&table, "%10d %7d %7d  %s\n", t.cases[a.name], t.seeds[a.name], a.ceiling(t.played), a.name)
	}
	return table.String()
}

// Excesses describes each kind of excuse that more seeds have needed than its ceiling allows.
func (t *Tally) Excesses() (excesses []string) {
	for _, a := range allowances {
		if needed, ceiling := t.seeds[a.name], a.ceiling(t.played); needed > ceiling {
			excesses = append(excesses, fmt.Sprintf("%d of %d seeds needed the excuse for %s, and its ceiling is %d", needed, t.played, a.name, ceiling))
		}
	}
	return excesses
}
