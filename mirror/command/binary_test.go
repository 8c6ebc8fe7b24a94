package command

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

var binary string

func TestMain(m *testing.M) {
	// The tests mostly wait for the command, so more of them than there are cores can run. A -parallel flag still wins.
	_ = flag.Set("test.parallel", "6")
	dir, err := os.MkdirTemp("", "kafka-mirrors-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "kafka-mirrors")
	status := 1
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../../examples/kafka-mirrors").CombinedOutput(); err != nil {
		fmt.Printf("building the command: %v\n%s", err, output)
	} else {
		status = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// process is a run of the built command. Its output may be read after wait.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
}

func prepare(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), mirrortest.Patience)
	p := &process{Cmd: exec.CommandContext(ctx, binary, args...), t: t}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	t.Cleanup(func() {
		cancel()
		_ = p.Wait()
	})
	return p
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	p := prepare(t, args...)
	mirrortest.Must(t, "starting the command", p.Start())
	return p
}

func (p *process) wait(status int) *process {
	p.t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%q ended with %v, want status %d\n%s%s", p.Args[1:], err, status, &p.stdout, &p.stderr)
	}
	return p
}

func (p *process) stop(signal os.Signal) *process {
	p.t.Helper()
	mirrortest.Must(p.t, "signalling", p.Process.Signal(signal))
	return p.wait(exitDone)
}

// table gives stdout with single spaces, and " | " between lines.
func (p *process) table() string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.TrimSpace(p.stdout.String()), "\n", " | ")), " ")
}

func (p *process) expectTable(lines ...string) *process {
	p.t.Helper()
	if want := strings.Join(lines, " | "); p.table() != want {
		p.t.Errorf("%q printed\n%s\nwant\n%s", p.Args[1:], p.table(), want)
	}
	return p
}

func (p *process) expectNotes(words ...string) *process {
	p.t.Helper()
	for _, word := range words {
		if !strings.Contains(p.stderr.String(), word) {
			p.t.Errorf("%q does not mention %q:\n%s", p.Args[1:], word, &p.stderr)
		}
	}
	return p
}

func (p *process) rows() (rows []map[string]any) {
	p.t.Helper()
	mirrortest.Must(p.t, "decoding "+p.stdout.String(), json.Unmarshal(p.stdout.Bytes(), &rows))
	return rows
}

func writeFile(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.properties")
	mirrortest.Must(t, "writing a file", os.WriteFile(path, []byte(strings.Join(lines, "\r\n")), 0o600))
	return path
}

func address(site *mirrortest.Site) string {
	return strings.Join(site.Client.OptValue(kgo.SeedBrokers).([]string), ",")
}
