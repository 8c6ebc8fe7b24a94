package main

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// anHourOf samples a figure every 20 seconds.
func anHourOf(value func(minute float64) float64) (points []point) {
	for at := time.Duration(0); at < time.Hour; at += 20 * time.Second {
		points = append(points, point{at, int64(value(at.Minutes()))})
	}
	return points
}

func TestTheRuleCatchesSlowLeaksAndPassesNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	jitter := func(by float64) float64 { return by * (2*random.Float64() - 1) }
	for _, c := range []struct {
		name  string
		noise int64
		value func(minute float64) float64
		flat  bool
	}{
		{"a constant", 0, func(float64) float64 { return 40 }, true},
		{"a heap that jitters by 300 KiB", 256, func(float64) float64 { return 2500 + jitter(300) }, true},
		{"a cache that fills in the first half", 256, func(m float64) float64 { return 1000 + 100*min(m, 29) }, true},
		{"a restart near the end", 3, func(m float64) float64 { return map[bool]float64{false: 40, true: 400}[m > 58] }, true},
		{"a segment that fills and is cleaned every 4 minutes", 4096, func(m float64) float64 { return 2000 + float64(int(m*1024)%4096) }, true},
		{"a fall", 0, func(m float64) float64 { return 1000 - m }, true},
		{"20 KiB a minute under 300 KiB of jitter", 256, func(m float64) float64 { return 2500 + 20*m + jitter(300) }, false},
		{"a goroutine every 4 minutes", 3, func(m float64) float64 { return 40 + m/4 }, false},
		{"a connection at each restart of a broker", 3, func(m float64) float64 { return 30 + m/5 }, false},
		{"a record a minute", 10, func(m float64) float64 { return 300 + m }, false},
		{"a leak that begins after 45 minutes", 3, func(m float64) float64 { return 40 + max(0, m-45) }, false},
	} {
		got, err := trendOf(anHourOf(c.value), time.Hour)
		if err != nil || got.flat(c.noise) != c.flat {
			t.Errorf("%s: got %+v and %v, want flat to be %t", c.name, got, err, c.flat)
		}
	}
}

func TestARunThatBrokeOffGetsNoVerdict(t *testing.T) {
	points := anHourOf(func(float64) float64 { return 1 })
	if got, err := trendOf(points[:len(points)*5/6+fewestPoints-1], time.Hour); err == nil {
		t.Errorf("got %+v", got)
	}
}

func TestTheReportFailsForTheFigureThatGrows(t *testing.T) {
	s := &soak{length: time.Hour}
	for _, p := range anHourOf(func(m float64) float64 { return 40 + m }) {
		s.samples = append(s.samples, sample{At: p.at, Hosts: [hostCount]usage{1: {Goroutines: p.value}}})
	}
	text, verdict := s.report()
	if verdict == nil || !strings.Contains(verdict.Error(), "Host 1: goroutines") || strings.Count(text, "GROWS") != 1 {
		t.Errorf("got %v and\n%s", verdict, text)
	}
}
