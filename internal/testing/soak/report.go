package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/multierr"
)

// sample is all that is measured at the end of one round.
type sample struct {
	At    time.Duration
	Hosts [hostCount]usage
	State stateSize
}

// figure is one number of each sample.
type figure struct {
	name string
	// noise is how far the figure's level moves with no leak.
	noise int64
	of    func(sample) int64
}

func figures() []figure {
	var all []figure
	for i := range hostCount {
		host, scale := fmt.Sprintf("Host %d: ", i), int64(1)
		if i == restartedHost {
			// What this host holds depends on how long ago it has started.
			scale = 4
		}
		all = append(all,
			figure{host + "live heap, KiB", 256 * scale, func(s sample) int64 { return s.Hosts[i].HeapBytes >> 10 }},
			figure{host + "goroutines", 3 * scale, func(s sample) int64 { return s.Hosts[i].Goroutines }},
			figure{host + "connections", 3 * scale, func(s sample) int64 { return s.Hosts[i].Connections }},
		)
	}
	return append(all,
		figure{"State: records", 10, func(s sample) int64 { return s.State.Records }},
		figure{"State: bytes", 4 << 10, func(s sample) int64 { return s.State.Bytes }},
		// The cleaner works on whole segments, of 4 MiB.
		figure{"State: on the broker's disk, KiB", 4 << 10, func(s sample) int64 { return s.State.DiskBytes >> 10 }},
	)
}

// report gives two tables in Markdown, and an error for each figure that is not flat.
func (s *soak) report() (_ string, verdict error) {
	if len(s.samples) == 0 {
		return "", errors.New("no round has ended")
	}
	var text strings.Builder
	last := s.samples[len(s.samples)-1]
	row := func(what string, count any) { fmt.Fprintf(&text, "| %s | %v |\n", what, count) }
	text.WriteString("| Soak | |\n|---|--:|\n")
	row("Length", last.At.Round(time.Second))
	row("Rounds", len(s.samples))
	row("Topics and groups that came and went, each", len(s.samples)*topicsPerRound)
	row("Restarts of a host", s.hostRestarts)
	row("Restarts of a broker", s.brokerRestarts)
	row("Records compared", s.compared.Load())

	text.WriteString("\n| Figure | Early level | Late level | Growth | Allowed | |\n|---|--:|--:|--:|--:|---|\n")
	for _, f := range figures() {
		var points []point
		for _, each := range s.samples {
			points = append(points, point{each.At, f.of(each)})
		}
		t, err := trendOf(points, s.length)
		if err != nil {
			return text.String(), err
		}
		word := "flat"
		if !t.flat(f.noise) {
			word, verdict = "GROWS", multierr.Append(verdict, fmt.Errorf("%q grew from %d to %d", f.name, t.early, t.late))
		}
		fmt.Fprintf(&text, "| %s | %d | %d | %+d | %d | %s |\n", f.name, t.early, t.late, t.late-t.early, t.allowed(f.noise), word)
	}
	return text.String(), verdict
}
