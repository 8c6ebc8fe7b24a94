package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
)

// report is the outcome of a campaign.
type report struct {
	injected         []*injection
	records, aborted int
	leaderOnly       int64
	// live is the destination as a consumer followed it, and afterwards as a new one read it.
	source, live, afterwards checker.Verdict
	halts                    []halt
	// unsettled is what never came to pass after the last fault.
	unsettled error
}

// tally sums up injections.
type tally struct{ injected, struck, moving, overlapped, monthOld int }

// tally takes the faults of one kind, or with an empty name all.
func (r report) tally(name string) (t tally) {
	one := map[bool]int{true: 1}
	for _, in := range r.injected {
		if name == "" || in.name == name {
			t = tally{t.injected + 1, t.struck + one[in.struck], t.moving + one[in.arrived > 0], t.overlapped + one[in.overlapped], t.monthOld + in.monthOld}
		}
	}
	return t
}

// String gives Markdown.
func (r report) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	row := func(name string) {
		t := r.tally(name)
		line("| %s | %d | %d | %d | %d |", cmp.Or(name, "**All**"), t.injected, t.struck, t.moving, t.overlapped)
	}
	line("| Fault | Injected | Hit a copy in progress | Records arrived meanwhile | Overlapped another |\n|---|--:|--:|--:|--:|")
	for _, k := range kinds {
		row(k.name)
	}
	row("")

	line("\n| Destination | Lost | Duplicated | Reordered | Misplaced |\n|---|--:|--:|--:|--:|")
	counts := func(view string, v checker.Verdict) {
		line("| %s | %d | %d | %d | %d |", view, len(v.Lost), len(v.Duplicated), len(v.Reordered), len(v.Misplaced))
	}
	counts("Followed during the faults", r.live)
	counts("Read again afterwards", r.afterwards)

	halted := make(map[string]bool)
	for _, h := range r.halts {
		halted[h.subject] = true
	}
	line("\n| Also counted | |\n|---|--:|")
	line("| Partitions that halted | %d |", len(halted))
	line("| Committed records | %d |", r.records)
	line("| Aborted records | %d |", r.aborted)
	line("| Requests that left the wait for the replicas to a later batch or a marker | %d |", r.leaderOnly)
	line("| Records compacted away on the source | %d |", r.source.Cleaned)
	line("| Records compacted away on the destination | %d |", r.afterwards.Cleaned)
	line("| Records compacted away before the following consumer got them | %d |", r.live.Cleaned)
	line("| Month-old records that arrived during rolling restarts | %d |", r.tally(rollingRestart).monthOld)
	for _, h := range r.halts {
		line("\nHalt of %s at %s: %s\n  %s", h.subject, h.at.Local().Format(time.TimeOnly), h.reason, cmp.Or(h.explanation, "UNEXPLAINED"))
	}
	return text.String()
}

// err is nil if the campaign has passed.
func (r report) err() error {
	err := multierr.Combine(r.unsettled, harm("the source itself", r.source), harm("the destination as followed", r.live), harm("the destination afterwards", r.afterwards))
	for _, h := range r.halts {
		if h.explanation == "" {
			err = multierr.Append(err, fmt.Errorf("nothing explains the halt of %s: %s", h.subject, h.reason))
		}
	}
	if all := r.tally(""); all.struck*2 <= all.injected {
		err = multierr.Append(err, fmt.Errorf("only %d of %d faults hit a copy in progress, which proves too little", all.struck, all.injected))
	}
	return err
}

func harm(view string, v checker.Verdict) (err error) {
	for what, records := range map[string][]checker.Record{"lost": v.Lost, "duplicated": v.Duplicated, "reordered": v.Reordered, "misplaced": v.Misplaced} {
		if len(records) > 0 {
			err = multierr.Append(err, fmt.Errorf("%s has %d %s records, first %s at %s", view, len(records), what, records[0].ID, records[0].Place))
		}
	}
	return err
}
