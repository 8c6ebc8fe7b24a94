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
	peakMiB       figure = "peak MiB"
	allocations   figure = "allocations"
	medianDelay   figure = "p50 ms"
	tailDelay     figure = "p99 ms"
	startSeconds  figure = "start-up s"
	idleCPU       figure = "idle CPU %"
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
	seconds, speed, cpuSeconds, brokerSeconds, peakMiB, allocations, medianDelay, tailDelay, startSeconds, idleCPU, goroutines, connections,
	cleanSeconds, peakDisk, extraDisk, exactLookups, stateShare, describeSeconds, stopSeconds, wholeShare,
}

// sample is what one copy cost.
type sample map[figure]float64

// target bounds an entrant's figure, or its ratio to another's. With no bound it is only shown.
type target struct {
	figure      figure
	of, against entrant
	bound       bound
}

type bound struct {
	least, most float64
	// difference bounds by how much the figure exceeds the other's, in place of their ratio.
	difference bool
}

func atMostMore(most float64) bound { return bound{most: most, difference: true} }

func atLeast(least float64) bound { return bound{least: least} }
func atMost(most float64) bound   { return bound{most: most} }

func (b bound) judge(value float64) string {
	verdict := map[bool]string{true: "met", false: "MISSED"}
	switch {
	case b.least > 0:
		return fmt.Sprintf(" (at least %s: %s)", number(b.least), verdict[value >= b.least])
	case b.most > 0:
		return fmt.Sprintf(" (at most %s: %s)", number(b.most), verdict[value <= b.most])
	}
	return ""
}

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
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2, true
}

func (r result) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s: %d records", r.trial.Name, r.trial.Log.Records)
	if v := r.volume; v.batches > 0 {
		fmt.Fprintf(&text, " in %d batches, %.0f MB, %.0f MB as stored", v.batches, float64(v.plainBytes)/1e6, float64(v.storedBytes)/1e6)
	}
	text.WriteString("\n")
	r.writeTable(&text)
	for _, t := range r.trial.targets {
		value, measured := r.median(t.of, t.figure)
		subject := fmt.Sprintf("%s of %s", t.figure, t.of.Name)
		if t.against != (entrant{}) {
			other, both := r.median(t.against, t.figure)
			if measured = measured && both; t.bound.difference {
				value, subject = value-other, subject+" less "+t.against.Name
			} else {
				value, subject = value/other, subject+" over "+t.against.Name
			}
		}
		if measured {
			fmt.Fprintf(&text, "  %s: %s%s\n", subject, number(value), t.bound.judge(value))
		}
	}
	return text.String()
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
