package main

import (
	"fmt"
	"slices"
	"strings"
)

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
	// alternative, if it is set, may be met in place of this bound.
	alternative *target
}

func atLeast(least float64) bound   { return bound{least: least} }
func atMost(most float64) bound     { return bound{most: most} }
func atMostMore(most float64) bound { return bound{most: most, difference: true} }

func (b bound) or(alternative target) bound {
	b.alternative = &alternative
	return b
}

// allTargets adds what holds for every catch-up trial: each speed is also compared from the start of the processes, and memory is bounded.
func (t trial) allTargets() []target {
	all := slices.Clone(t.targets)
	if t.Live {
		return all
	}
	for _, own := range t.targets {
		if own.figure == speed {
			all = append(all, target{figure: fromStart, of: own.against, against: own.of})
		}
	}
	for _, e := range t.entrants {
		if e.isOurs() {
			all = append(all, target{figure: peakMiB, of: e, bound: atMost(mostMiB)})
		}
	}
	return all
}

// rounds gives a target's value in each round that has it, in rising order. A ratio is of two runs
// in one round, so that a machine that changes its pace changes both.
func (r result) rounds(t target) (values []float64) {
	for round, s := range r.samples[t.of] {
		value, measured := s[t.figure]
		if t.against != (entrant{}) {
			others := r.samples[t.against]
			if round >= len(others) {
				break
			}
			other, both := others[round][t.figure]
			if measured = measured && both; t.bound.difference {
				value -= other
			} else {
				value /= other
			}
		}
		if measured {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

// judge gives a target's line of the report, or nothing if it was not measured.
func (r result) judge(first target) string {
	var clauses []string
	verdict := ": MISSED"
	for t := &first; t != nil; t = t.bound.alternative {
		if values := r.rounds(*t); len(values) > 0 {
			clause, met := t.describe(values)
			if clauses = append(clauses, clause); met {
				verdict = ": met"
			}
		}
	}
	if len(clauses) == 0 || first.bound == (bound{}) {
		verdict = ""
	}
	return strings.Join(clauses, "; or ") + verdict
}

// describe gives the median and the range of the rounds' values, and the bound.
func (t target) describe(values []float64) (text string, met bool) {
	text = fmt.Sprintf("%s of %s", t.figure, t.of.Name)
	if t.bound.difference {
		text += " less " + t.against.Name
	} else if t.against != (entrant{}) {
		text += " over " + t.against.Name
	}
	value, highest := medianOf(values), values[len(values)-1]
	if text += ": " + number(value); len(values) > 1 {
		text += fmt.Sprintf(" (%s-%s)", number(values[0]), number(highest))
	}
	if t.figure == peakMiB && t.against == (entrant{}) {
		// The bound on memory is a promise for every run.
		value = highest
	}
	switch {
	case t.bound.least > 0:
		return text + ", at least " + number(t.bound.least), value >= t.bound.least
	case t.bound.most > 0:
		return text + ", at most " + number(t.bound.most), value <= t.bound.most
	}
	return text, false
}
