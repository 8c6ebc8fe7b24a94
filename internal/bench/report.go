package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// result is all timed runs of one workload.
type result struct {
	workload workload
	volume   volume
	samples  map[copier][]sample
}

func median[T ~int64](samples []sample, figure func(sample) T) T {
	values := make([]T, len(samples))
	for i, s := range samples {
		values[i] = figure(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// medians takes each figure's median on its own.
func medians(samples []sample) sample {
	return sample{
		Wall:      median(samples, func(s sample) time.Duration { return s.Wall }),
		CPU:       median(samples, func(s sample) time.Duration { return s.CPU }),
		PeakBytes: median(samples, func(s sample) int64 { return s.PeakBytes }),
	}
}

func (r result) String() string {
	var text strings.Builder
	w, v := r.workload, r.volume
	fmt.Fprintf(&text, "\n%s: %d records in %d batches, %.0f MB, %.0f MB as stored; medians of %d runs\n",
		w.Name, w.Records, v.batches, float64(v.plainBytes)/1e6, float64(v.storedBytes)/1e6, len(r.samples[byMirror]))
	fmt.Fprintf(&text, "%-8s%9s%12s%9s%13s%13s%14s\n", "COPIER", "SECONDS", "RECORDS/S", "MB/S", "STORED-MB/S", "CPU-SECONDS", "PEAK-RSS-MIB")
	for _, c := range []copier{byMirror, byLoop} {
		s := medians(r.samples[c])
		rate := func(amount int64) float64 { return float64(amount) / s.Wall.Seconds() }
		fmt.Fprintf(&text, "%-8s%9.2f%12.0f%9.0f%13.0f%13.2f%14d\n",
			c, s.Wall.Seconds(), rate(w.Records), rate(v.plainBytes)/1e6, rate(v.storedBytes)/1e6, s.CPU.Seconds(), s.PeakBytes>>20)
	}
	ours, loop := medians(r.samples[byMirror]), medians(r.samples[byLoop])
	speed, cpu := loop.Wall.Seconds()/ours.Wall.Seconds(), ours.CPU.Seconds()/loop.CPU.Seconds()
	fmt.Fprintf(&text, "speed: %.2f times the loop's%s\n", speed, judge("at least", w.target.leastSpeed, speed >= w.target.leastSpeed))
	fmt.Fprintf(&text, "CPU:   %.2f times the loop's%s\n", cpu, judge("at most", w.target.mostCPU, cpu <= w.target.mostCPU))
	return text.String()
}

func judge(relation string, bound float64, met bool) string {
	switch {
	case bound == 0:
		return ""
	case met:
		return fmt.Sprintf(" (target %s %v: met)", relation, bound)
	}
	return fmt.Sprintf(" (target %s %v: MISSED)", relation, bound)
}
