package main

import (
	"fmt"
	"slices"
	"time"
)

// point is one sample of one figure, at some time since the run began.
type point struct {
	at    time.Duration
	value int64
}

// fewestPoints is how many samples a level needs, so that it is not just the lowest of them.
const fewestPoints = 5

// trend holds a figure's levels in the first and the last third of a run's second half.
type trend struct{ early, late int64 }

// trendOf ignores the first half, in which caches fill.
func trendOf(points []point, length time.Duration) (trend, error) {
	var early, late []int64
	for _, p := range points {
		switch {
		case p.at >= length*5/6:
			late = append(late, p.value)
		case p.at >= length/2 && p.at < length*4/6:
			early = append(early, p.value)
		}
	}
	if len(early) < fewestPoints || len(late) < fewestPoints {
		return trend{}, fmt.Errorf("there are %d early and %d late samples, and a verdict needs %d of each: run for longer", len(early), len(late), fewestPoints)
	}
	return trend{level(early), level(late)}, nil
}

// allowed is the growth that still counts as flat: 5% of the early level, or the figure's own noise if that is more.
func (t trend) allowed(noise int64) int64 { return max(t.early/20, noise) }

func (t trend) flat(noise int64) bool { return t.late-t.early <= t.allowed(noise) }

// level is the lower quartile. Work that is under way lifts some samples, and a leak lifts them all.
func level(values []int64) int64 { return slices.Sorted(slices.Values(values))[len(values)/4] }
