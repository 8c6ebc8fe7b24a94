package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
)

// What a campaign counts, beside what the checker does.
const (
	countEpisodes      = "Episodes"
	countStops         = "Stops after a disaster"
	countHostsDied     = "Of those, with all hosts dead"
	countWhole         = "Of those, with the atomic set reported whole"
	countBehind        = "Of those, with a quota holding the copy back"
	countGroupSafe     = "Of those, with no risk named for the reader's group"
	countHorizons      = "Packed partitions that ended with identical offsets"
	countPromotions    = "Promotions"
	countReruns        = "Times that a stop or a promotion had to be run again"
	countFailbacks     = "Failbacks"
	countStrandedHalts = "Partitions FAILED by what a disaster had left behind"
	countElectionHalts = "Partitions FAILED by an unclean election on the source"
	countAppends       = "Topics recovered with `append`"
	countRebuilds      = "Topics recovered with `rebuild`"
	countTaken         = "Offsets that an unclean election took from the destination"
	countAborted       = "Aborted records"
	countLeaderOnly    = "Writes that left the wait for the replicas to a later one"
	countThrottled     = "Samples of a partition that a quota held back"
)

var counts = []string{
	countEpisodes, countStops, countHostsDied, countBehind, countWhole, countGroupSafe, countPromotions, countReruns, countFailbacks,
	countStrandedHalts, countElectionHalts, countAppends, countRebuilds,
	checker.CountCompared, checker.CountIdentical, countHorizons, checker.CountFollowed, countAborted, checker.CountCleaned, checker.CountFiller,
	checker.CountElected, countTaken, checker.CountLeft, checker.CountExported, checker.CountPoints, checker.CountFigures, checker.CountGroups,
	checker.CountAgain, checker.CountOnce, countLeaderOnly, countThrottled,
}

// A run of longRun faults must have met every case that it counts, at leastRate records a second.
const longRun, leastRate = 1000, 5000

// report is the outcome of a campaign so far.
type report struct {
	injected []*injection
	// checked counts the faults that a verdict has followed, and unchecked those of the legs that broke off.
	checked, unchecked int
	verdict            checker.Verdict
	// records counts the committed ones, and took is the time for them, with all failovers and checks.
	records         int64
	took            time.Duration
	longestSettling time.Duration
}

// tally sums up injections.
type tally struct{ injected, struck, overlapped, inFailover int }

// tally takes the faults of one kind, or with an empty name all.
func (r report) tally(name string) (t tally) {
	one := map[bool]int{true: 1}
	for _, in := range r.injected {
		if name == "" || in.name == name {
			overlapped := slices.ContainsFunc(r.injected, func(other *injection) bool {
				return other != in && other.began.Before(in.ended) && in.began.Before(other.ended)
			})
			t = tally{t.injected + 1, t.struck + one[in.struck], t.overlapped + one[overlapped], t.inFailover + one[in.inFailover]}
		}
	}
	return t
}

func (r report) rate() float64 { return float64(r.records) / max(1, r.took.Seconds()) }

func sum[K comparable](counts map[K]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (r report) summary() string {
	return fmt.Sprintf("%d faults checked in %v, %d stops, %d promotions, %d records at %.0f a second, %d harms, %d excuses", r.checked, r.took.Round(time.Second),
		r.verdict.Counts[countStops], r.verdict.Counts[countPromotions], r.records, r.rate(), sum(r.verdict.Harms), sum(r.verdict.Excuses))
}

// String gives Markdown.
func (r report) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	row := func(name string) {
		t := r.tally(name)
		line("| %s | %d | %d | %d | %d |", cmp.Or(name, "**All**"), t.injected, t.struck, t.overlapped, t.inFailover)
	}
	line("| Fault | Injected | Hit a copy in progress | Overlapped another | In a failover |\n|---|--:|--:|--:|--:|")
	for _, k := range kinds {
		row(k.name)
	}
	row("")
	line("\n| Harm | Found |\n|---|--:|")
	for _, harm := range checker.Harms {
		line("| %s | %d |", harm, r.verdict.Harms[harm])
	}
	line("\n| Excused by a stated limit | Times |\n|---|--:|")
	for _, excuse := range checker.Excuses {
		line("| %s | %d |", excuse, r.verdict.Excuses[excuse])
	}
	line("\n| Also counted | |\n|---|--:|")
	line("| Faults after which the copy was checked | %d |", r.checked)
	line("| Length | %v |", r.took.Round(time.Second))
	line("| Committed records | %d |", r.records)
	line("| Committed records a second, over the whole length | %.0f |", r.rate())
	line("| Longest time to get over a leg's faults | %v |", r.longestSettling.Round(time.Second))
	for _, what := range counts {
		line("| %s | %d |", what, r.verdict.Counts[what])
	}
	return text.String()
}

// err is nil if the campaign has passed.
func (r report) err() (err error) {
	for _, finding := range r.verdict.Findings {
		err = multierr.Append(err, errors.New(finding))
	}
	if all := r.tally(""); all.struck*2 <= all.injected {
		err = multierr.Append(err, fmt.Errorf("only %d of %d faults hit a copy in progress, which proves too little", all.struck, all.injected))
	}
	if len(r.injected) < longRun {
		return err
	}
	// A mirror that called every stop unsafe, or a load that had died, would otherwise pass.
	for _, what := range counts {
		if r.verdict.Counts[what] == 0 && what != countReruns {
			err = multierr.Append(err, fmt.Errorf("the campaign counted none of: %s", what))
		}
	}
	if r.rate() < leastRate {
		err = multierr.Append(err, fmt.Errorf("the applications committed only %.0f records a second, and a long run needs %d", r.rate(), leastRate))
	}
	return err
}
