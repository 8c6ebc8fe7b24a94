package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figure is something that a run measures, and its column's title.
type figure string

const (
	seconds       figure = "seconds"
	speed         figure = "records/s"
	cpuSeconds    figure = "CPU s"
	brokerSeconds figure = "brokers' CPU s"
	allSeconds    figure = "CPU s with brokers"
	fromStart     figure = "from start s"
	untilWrite    figure = "to first write s"
	afterWrite    figure = "after first write s"
	peakMiB       figure = "peak MiB"
	allocations   figure = "allocations"
	medianDelay   figure = "p50 ms"
	tailDelay     figure = "p99 ms"
	startSeconds  figure = "start-up s"
	idleCPU       figure = "idle CPU %"
	stateRate     figure = "state KB/s"
	goroutines    figure = "goroutines"
	connections   figure = "connections"

	cleanSeconds figure = "until clean s"
	peakDisk     figure = "peak disk MB"
	extraDisk    figure = "more disk MB"
	exactLookups figure = "exact lookups %"

	stateShare      figure = "state/data"
	describeSeconds figure = "describe s"
	stopSeconds     figure = "stop s"

	wholeShare figure = "whole %"
)

var columns = []figure{
	seconds, fromStart, untilWrite, afterWrite, speed, cpuSeconds, brokerSeconds, peakMiB, allocations,
	medianDelay, tailDelay, startSeconds, idleCPU, stateRate, goroutines, connections,
	cleanSeconds, peakDisk, extraDisk, exactLookups, stateShare, describeSeconds, stopSeconds, wholeShare,
}

// sample is what one copy cost.
type sample map[figure]float64

// result is all timed runs of one trial.
type result struct {
	trial   trial
	volume  volume
	samples map[entrant][]sample
}

// values gives a figure's runs in rising order.
func (r result) values(e entrant, f figure) (values []float64) {
	for _, s := range r.samples[e] {
		if value, measured := s[f]; measured {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

func (r result) median(e entrant, f figure) (_ float64, measured bool) {
	values := r.values(e, f)
	if len(values) == 0 {
		return 0, false
	}
	return medianOf(values), true
}

func medianOf(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r result) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s: %d records", r.trial.Name, r.trial.Log.Records)
	if v := r.volume; v.batches > 0 {
		fmt.Fprintf(&text, " in %d batches, %.0f MB, %.0f MB as stored", v.batches, float64(v.plainBytes)/1e6, float64(v.storedBytes)/1e6)
	}
	text.WriteString("\n")
	r.writeTable(&text)
	for _, t := range r.trial.allTargets() {
		if line := r.judge(t); line != "" {
			fmt.Fprintf(&text, "  %s\n", line)
		}
	}
	for _, note := range r.notes() {
		fmt.Fprintf(&text, "  %s\n", note)
	}
	return text.String()
}

// leastSeconds is how long a mirror must run for fixed costs and noise not to decide its figures.
const leastSeconds = 5

// notes gives what a reader must know to trust the figures.
func (r result) notes() (notes []string) {
	for _, e := range r.trial.entrants {
		times := r.values(e, seconds)
		if len(times) == 0 {
			continue
		}
		if e.isOurs() && !r.trial.Live && times[0] < leastSeconds {
			notes = append(notes, fmt.Sprintf("TOO SHORT: a run of %s took %s s, which is under %d s: raise -size", e.Name, number(times[0]), leastSeconds))
		}
		if e.Once {
			notes = append(notes, fmt.Sprintf("Note: %s ran in the first round only, so its ratios are of that round", e.Name))
		}
		if share := replayShare(r.volume.storedBytes); e.Copier == byReplay && share < 1 {
			notes = append(notes, fmt.Sprintf("Note: %s sent the first %.0f%% of the log, unverified, and its figures are scaled up", e.Name, 100*share))
		}
	}
	if r.trial.IdleWatch > 0 {
		notes = append(notes, fmt.Sprintf("Note: idleness was watched for %s, and the mirror's rarest rounds come every %s", r.trial.IdleWatch, idleWatch))
	}
	return notes
}

// writeTable gives medians, and the range of the times.
func (r result) writeTable(text *strings.Builder) {
	shown := slices.DeleteFunc(slices.Clone(columns), func(f figure) bool {
		return !slices.ContainsFunc(r.trial.entrants, func(e entrant) bool { return len(r.values(e, f)) > 0 })
	})
	rows := []string{"\t"}
	for _, f := range shown {
		rows[0] += string(f) + "\t"
	}
	for _, e := range r.trial.entrants {
		row := e.Name + "\t"
		for _, f := range shown {
			if median, measured := r.median(e, f); measured {
				row += number(median)
			}
			if values := r.values(e, f); f == seconds && len(values) > 1 {
				row += fmt.Sprintf(" (%s-%s)", number(values[0]), number(values[len(values)-1]))
			}
			row += "\t"
		}
		rows = append(rows, row)
	}
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', tabwriter.AlignRight)
	// A strings.Builder never fails.
	_, _ = fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush()
}

// number keeps three digits.
func number(value float64) string {
	if math.Abs(value) < 100 {
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	return strconv.FormatFloat(value, 'f', 0, 64)
}
