package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// step is one command of a page.
type step struct {
	command string
	// unseen is set for a command in a comment. It has no output to compare, and must succeed.
	unseen bool
	// The output is the page's lines from first up to end, counted from 0.
	first, end int
}

func stepsOf(lines []string) (steps []step) {
	const prose, console, comment = 0, 1, 2
	within := prose
	for i := 0; i < len(lines); i++ {
		switch line := lines[i]; {
		case within == prose && line == "```console":
			within = console
		case within == prose && line == "<!-- unseen":
			within = comment
		case within == console && line == "```", within == comment && line == "-->":
			within = prose
		case within == comment:
			steps = append(steps, step{command: line, unseen: true, first: i + 1, end: i + 1})
		case within == console && strings.HasPrefix(line, "$ "):
			for strings.HasSuffix(line, `\`) && i+1 < len(lines) {
				i++
				line += "\n" + lines[i]
			}
			steps = append(steps, step{command: line[2:], first: i + 1, end: i + 1})
		case within == console && len(steps) > 0:
			steps[len(steps)-1].end = i + 1
		}
	}
	return steps
}

var (
	// progress matches the lines that a command prints only if it is slow.
	progress = regexp.MustCompile(`(?m)^.*[:,] (\S+ so far|about \S+ left)"?\n`)
	// rateAdvice matches a line that --status prints only if a host has happened to see the source take records.
	rateAdvice = regexp.MustCompile(`(?m)^.*to that headroom for each second.*\n?`)
	// varying matches what differs from run to run: times, durations, and the figures that follow from a rate.
	varying = regexp.MustCompile(strings.Join([]string{
		`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)`, `\b\d{13}\b`, `\b(\d+m)?[\d.]+m?s\b`, `--headroom \d+`,
	}, "|"))
)

// masked gives what must be the same in each run. The width of a table's columns is not.
func masked(output string) string {
	lines := strings.Split(strings.TrimSpace(varying.ReplaceAllString(rateAdvice.ReplaceAllString(output, ""), "#")), "\n")
	for i, line := range lines {
		lines[i] = strings.Join(strings.Fields(line), " ")
	}
	return strings.Join(lines, "\n")
}

func TestStepsAreFoundWithTheirOutput(t *testing.T) {
	page := "$ prose\n```sh\n$ not played\n```\n<!-- unseen\nprepare\n-->\n```console\n$ one \\\n  two\nout\n\nput\n$ silent\n```\nprose"
	want := []step{{"prepare", true, 6, 6}, {"one \\\n  two", false, 10, 13}, {"silent", false, 14, 14}}
	if got := stepsOf(strings.Split(page, "\n")); !slices.Equal(got, want) {
		t.Errorf("the steps are %v, not %v", got, want)
	}
}

func TestMasksHideTimesAndNoOffsets(t *testing.T) {
	const shown = "orders  0  STOPPED  5  1.2s\nat 2026-03-01T09:30:00Z, 900ms ago"
	for output, same := range map[string]bool{
		"orders 0 STOPPED 5 1m3s\nat 2027-01-01T00:00:01.5+01:00, 2s ago\n": true,
		strings.Replace(shown, "5", "6", 1):                                 false,
		strings.Replace(shown, "STOPPED", "STOPPING", 1):                    false,
		shown + "\nWARNING": false,
	} {
		if (masked(output) == masked(shown)) != same {
			t.Errorf("%q counts as the same: %v", output, !same)
		}
	}
}
