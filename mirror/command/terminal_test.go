package command

import (
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// transcript is output that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// awaitMatch gives the first match and its groups.
func awaitMatch(t *testing.T, text func() string, expression string) (match []string) {
	t.Helper()
	mirrortest.Eventually(t, expression, func() error {
		got := text()
		if match = regexp.MustCompile(expression).FindStringSubmatch(got); match == nil {
			return errors.New(got)
		}
		return nil
	})
	return match
}

// terminal is a real pseudo-terminal of 80 columns and 10 rows.
type terminal struct {
	transcript
	closed chan struct{}
}

// startOnTerminal connects stderr to a terminal, and stdout if the process has none.
func startOnTerminal(p *process) *terminal {
	p.t.Helper()
	outside, inside, err := pty.Open()
	mirrortest.Must(p.t, "opening a terminal", err)
	p.t.Cleanup(func() { _ = outside.Close() })
	if p.Stderr, p.Env = inside, append(os.Environ(), "TERM=xterm"); p.Stdout == nil {
		p.Stdout = inside
	}
	mirrortest.Must(p.t, "starting", multierr.Combine(pty.Setsize(outside, &pty.Winsize{Cols: 80, Rows: 10}), p.Start(), inside.Close()))
	term := &terminal{closed: make(chan struct{})}
	go func() {
		defer close(term.closed)
		_, _ = io.Copy(term, outside)
	}()
	return term
}

// screen plays the output as a terminal would, and gives all its lines, with those that have scrolled away.
func (term *terminal) screen() string {
	lines, row, column := [][]rune{nil}, 0, 0
	for _, char := range strings.NewReplacer("\x1b[A", "↑", "\x1b[J", "⌧").Replace(term.String()) {
		switch char {
		case '\r':
			column = 0
		case '\n':
			if row++; row == len(lines) {
				lines = append(lines, nil)
			}
		case '↑':
			row = max(0, row-1)
		case '⌧':
			lines = append(lines[:row], lines[row][:min(column, len(lines[row]))])
		default:
			for len(lines[row]) <= column {
				lines[row] = append(lines[row], ' ')
			}
			lines[row][column] = char
			column++
		}
	}
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = string(line)
	}
	return strings.Join(texts, "\n")
}

// lastScreen waits for the process's last output.
func (term *terminal) lastScreen() string {
	<-term.closed
	return term.screen()
}
