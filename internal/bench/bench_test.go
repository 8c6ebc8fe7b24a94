package main

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestRecordsAreJSONOfTheStatedSize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, w := range workloads {
		for range 1000 {
			if value := order(random, w.valueBytes); len(value) != w.valueBytes || !json.Valid(value) {
				t.Fatalf("%s has a value of %d bytes: %s", w.Name, len(value), value)
			}
		}
	}
}

func TestReportJudgesMedians(t *testing.T) {
	run := func(wall, cpu time.Duration) sample { return sample{Wall: wall * time.Second, CPU: cpu * time.Second} }
	report := result{workload: workload{target: target{leastSpeed: 2, mostCPU: 0.25}}, samples: map[copier][]sample{
		byMirror: {run(90, 3), run(1, 1), run(2, 4)},
		byLoop:   {run(5, 10), run(7, 10)},
	}}.String()
	for _, want := range []string{"3.00 times the loop's (target at least 2: met)", "0.30 times the loop's (target at most 0.25: MISSED)"} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:%s", want, report)
		}
	}
}
