package manual

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var rewrite = flag.Bool("rewrite", false, "write the real output into each page that is out of date")

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	newShell(t, "127.0.0.1:19092", "127.0.0.1:29092").play("docs/tutorial.md")
}

// The pages are one story on one pair of clusters: each begins where the one before it has ended.
func TestTheTaskPages(t *testing.T) {
	t.Parallel()
	s := newShell(t, "east:9092", "west:9092")
	s.play("internal/testing/manual/testdata/clusters.md")
	for _, page := range []string{"start", "verify", "pause", "drill", "recover", "disaster", "failback", "migrate", "streams"} {
		s.play("docs/tasks/" + page + ".md")
	}
}

// onlyLooks matches the commands that change nothing, and show a state that a host reaches in its own time.
var onlyLooks = regexp.MustCompile(`--(describe|status|verify|check|dry-run|list)\b|^grep `)

func (s *shell) play(page string) {
	path := filepath.Join(root, page)
	lines := strings.Split(string(must(os.ReadFile(path))(s.t)), "\n")
	steps := stepsOf(lines)
	if len(steps) == 0 {
		s.t.Fatalf("%s has no commands", page)
	}
	// A page is rewritten whole or not at all, so that all of its times come from one run.
	var rewritten []string
	done, differs := 0, false
	for _, step := range steps {
		s.t.Logf("%s:%d: %s", page, step.first, step.command)
		if step.unseen {
			if output, status := s.run(step.command); status != 0 {
				s.t.Fatalf("it has ended with status %d:\n%s", status, output)
			}
			continue
		}
		shown := strings.Join(lines[step.first:step.end], "\n")
		output := s.runFor(step.command, shown)
		if differs = differs || masked(output) != masked(shown); differs && !*rewrite {
			s.t.Fatalf("it prints:\n%s\nThe page shows:\n%s\nIf the page is out of date, run this test with -rewrite.", output, shown)
		}
		rewritten, done = append(rewritten, lines[done:step.first]...), step.end
		for line := range strings.Lines(output) {
			rewritten = append(rewritten, strings.TrimRight(line, " \n"))
		}
	}
	if differs {
		if err := os.WriteFile(path, []byte(strings.Join(slices.Concat(rewritten, lines[done:]), "\n")), 0o644); err != nil {
			s.t.Fatal(err)
		}
	}
}

// runFor repeats a command that only looks until it prints what the page shows, as a reader would.
// A page that is being rewritten cannot say what to wait for, so there it is enough that the output stands still.
func (s *shell) runFor(command, shown string) string {
	const pause, still = 500 * time.Millisecond, 3 * time.Second
	output, _ := s.run(command)
	began, changed := time.Now(), time.Now()
	for onlyLooks.MatchString(command) && masked(output) != masked(shown) && time.Since(began) < patience {
		if *rewrite && time.Since(changed) > still {
			break
		}
		time.Sleep(pause)
		before := output
		if output, _ = s.run(command); masked(output) != masked(before) {
			changed = time.Now()
		}
	}
	return output
}
