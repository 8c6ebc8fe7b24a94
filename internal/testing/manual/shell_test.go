package manual

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

const (
	root = "../../.."
	// patience is how long one command may take, and how long a page waits for the output that it shows.
	patience = 3 * time.Minute
	endMark  = "the command has ended with status "
)

// shell is a reader's terminal, which begins in the clone.
type shell struct {
	t      *testing.T
	input  io.Writer
	pipe   *os.File
	output *bufio.Reader
	// toReal turns the pages' addresses into those of this run. ToPage turns them back, and hides this machine's names.
	toReal, toPage *strings.Replacer
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// newShell takes the addresses by which the pages know the two clusters.
func newShell(t *testing.T, addresses ...string) *shell {
	desk := kafkatest.NewDesk(t)
	// The name that stands in for the history's actor is padded, to keep the table's columns in line.
	actor := must(user.Current())(t).Username + "@" + must(os.Hostname())(t)
	toPage := []string{actor, fmt.Sprintf("%-*s", len(actor), "ops@pc")}
	var toReal []string
	for _, shown := range addresses {
		free := must(desk.Addr())(t)
		toReal, toPage = append(toReal, shown, free), append(toPage, free, shown)
	}
	bash := desk.Command(t.Context(), "bash", "--norc")
	bash.Dir = must(filepath.Abs(root))(t)
	bash.Env = append(os.Environ(), "PATH="+desk.Bin()+string(filepath.ListSeparator)+os.Getenv("PATH"), "GOBIN="+desk.Bin(), "TMPDIR="+desk.Dir())
	input, pipe := must(bash.StdinPipe())(t), must(bash.StdoutPipe())(t)
	bash.Stderr = bash.Stdout
	if err := bash.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = bash.Wait() }) // The end of the test's context has killed it.
	return &shell{t, input, pipe.(*os.File), bufio.NewReader(pipe), strings.NewReplacer(toReal...), strings.NewReplacer(toPage...)}
}

// run gives what a command prints on both streams. It leaves the command's status in $? for the next one.
func (s *shell) run(command string) (output string, status int) {
	s.t.Helper()
	must(fmt.Fprintf(s.input, "{ %s\n} </dev/null; status=$?; echo \"%s$status\"; (exit $status)\n", s.toReal.Replace(command), endMark))(s.t)
	if err := s.pipe.SetReadDeadline(time.Now().Add(patience)); err != nil {
		s.t.Fatal(err)
	}
	for {
		line, err := s.output.ReadString('\n')
		if err != nil {
			s.t.Fatalf("%s: %v, after this output:\n%s", command, err, output)
		}
		line, code, ended := strings.Cut(line, endMark)
		if output += line; ended {
			return s.toPage.Replace(progress.ReplaceAllString(output, "")), must(strconv.Atoi(strings.TrimSpace(code)))(s.t)
		}
	}
}
