package command

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// hostile would set a terminal's title, clear it in two ways, forge a line and reverse the text.
const hostile = "\x1b]0;x\a\x1b[2J\u009b2J\x7f\nforged\u202e"

func (p *process) expectEscaped() *process {
	p.t.Helper()
	text := p.stdout.String() + p.stderr.String()
	if !utf8.ValidString(text) || strings.Contains(text, "\nforged") || strings.ContainsFunc(text, func(char rune) bool { return char != '\n' && !unicode.IsPrint(char) }) {
		p.t.Errorf("%q printed what is not escaped: %q", p.Args[1:], text)
	}
	return p
}

// expectJSONError checks that stdout is one JSON value, which tells of an error.
func (p *process) expectJSONError() *process {
	p.t.Helper()
	var value any
	mirrortest.Must(p.t, "decoding "+p.stdout.String(), json.Unmarshal(p.stdout.Bytes(), &value))
	if object, _ := value.(map[string]any); object["ok"] != false && (object["errorMessage"] == nil || object["errorMessage"] == "") {
		p.t.Errorf("%q printed no error: %s", p.Args[1:], &p.stdout)
	}
	return p
}

func (p *process) expectJSONLog() *process {
	p.t.Helper()
	for line := range strings.Lines(p.stderr.String()) {
		if !json.Valid([]byte(line)) {
			p.t.Errorf("%q logged %q", p.Args[1:], line)
		}
	}
	return p
}

// lifeStep is a call that ends with status 0, and a part of the JSON that it prints.
type lifeStep struct {
	args []string
	want string
}

// life takes one mirror through every action.
func life(file string) []lifeStep {
	return []lifeStep{
		{[]string{"--check"}, `"ok":true`},
		{[]string{"--create", "--reason", hostile}, `"action":"create"`},
		{[]string{"--run"}, ""},
		{[]string{"--list"}, `"topics":["orders"]`},
		{[]string{"--describe"}, `"state":"MIRRORING"`},
		{[]string{"--status", "--max-loss", "1h"}, `"safe":true`},
		{[]string{"--verify"}, `"result":"VERIFIED"`},
		{[]string{"--translate", "--partition", "0", "--offset", "3"}, `"destinationOffset":3`},
		{[]string{"--export-stranded", file}, `[]`},
		{[]string{"--pause"}, `"to":"PAUSED"`},
		{[]string{"--resume"}, `"from":"PAUSED"`},
		{[]string{"--recover"}, `"action":"recover"`},
		{[]string{"--stop"}, `"state":"STOPPED"`},
		{[]string{"--start"}, `"from":"STOPPED"`},
		{[]string{"--promote", "--quiet-period", "1ms"}, `"state":"STOPPED"`},
		{[]string{"--reverse"}, `"opposite":{`},
		{[]string{"--delete"}, `"action":"delete"`},
		{[]string{"--history"}, `\u001b[2J\u009b2J\u007f\nforged\u202e`},
	}
}

func TestEveryActionEndsWithEachStatus(t *testing.T) {
	t.Parallel()
	steps := life(filepath.Join(t.TempDir(), "stranded.jsonl"))
	for _, a := range actions {
		if !slices.ContainsFunc(steps, func(step lifeStep) bool { return step.args[0] == "--"+a.name }) {
			t.Errorf("--%s has no step", a.name)
		}
	}
	source, destination := mirrortest.FakeSite(t, kfake.ClusterID("east"+hostile)), mirrortest.FakeSite(t, kfake.ClusterID("west"+hostile))
	source.CreateTopic("orders", 1)
	source.Write("orders", 0, mirrortest.Records(0, 5)...)
	source.Commit("billing"+hostile, "orders", 2)
	p := pairOf(t, source, destination)
	// No action can work with a mirror that is not registered, and whose source is its destination.
	broken := pairOf(t, source, source)

	for _, step := range steps {
		broken.start(append(step.args, "--json")...).wait(exitFailed).expectJSONError().expectEscaped()
		broken.start(append(step.args, "--nonsense", "--json")...).wait(exitUsage).expectJSONError().expectNotes("--nonsense")
	}
	var host *process
	for _, step := range steps {
		call := p.start(append(step.args, "--json")...)
		if step.args[0] == "--run" {
			host = call
			p.await("orders 0 5 5 0 MIRRORING")
			p.awaitSafe()
			continue
		}
		if call.wait(exitDone).expectOutput(step.want).expectEscaped(); !json.Valid(call.stdout.Bytes()) {
			t.Errorf("%q printed %s", step.args, &call.stdout)
		}
	}
	host.stop(os.Interrupt).expectTable().expectJSONLog().expectEscaped()
	p.done("--history").expectEscaped().expectOutput(escape(hostile))
}

func TestLogsAreEscaped(t *testing.T) {
	for _, inJSON := range []bool{false, true} {
		p := &process{t: t, Cmd: prepare(t).Cmd}
		output{stderr: &p.stderr, json: inJSON}.logger().Warn(hostile, "error", hostile+"\xff", "unquoted", "a\x7f", hostile, []string{hostile})
		if p.expectEscaped().expectNotes("forged"); inJSON {
			p.expectJSONLog()
		}
	}
}

func TestHostileTopicsAreEscaped(t *testing.T) {
	t.Parallel()
	source := mirrortest.FakeSite(t, kfake.SeedTopics(1, "orders"+strings.ReplaceAll(hostile, "\n", "")))
	p := pairOf(t, source, mirrortest.FakeSite(t))
	host := p.start("--run")
	p.await(`orders\u001b]0;x`)
	for _, action := range []string{"--describe", "--verify", "--pause", "--stop", "--history"} {
		call := p.start(action)
		// Whether such a topic can be mirrored is up to the broker.
		_ = call.Wait()
		call.expectEscaped().expectOutput(`orders\u001b]0;x`)
	}
	host.stop(os.Interrupt).expectEscaped()
}

func TestInstalledCommandWorksOutsideTheCheckout(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles a copy of the library, which -short leaves out")
	}
	t.Parallel()
	tree, bin, checkout := t.TempDir(), t.TempDir(), os.DirFS("../..")
	mirrortest.Must(t, "copying the tree", fs.WalkDir(checkout, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir():
			return os.Mkdir(filepath.Join(tree, path), 0o700)
		case !entry.Type().IsRegular():
			return nil
		}
		content, err := fs.ReadFile(checkout, path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(tree, path), content, 0o600)
	}))
	install := exec.CommandContext(t.Context(), "go", "install", "-buildvcs=false", "./examples/kafka-mirrors")
	install.Dir, install.Env = tree, append(os.Environ(), "GOBIN="+bin, "GOWORK=off", "GOGC=400")
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("go install: %v\n%s", err, output)
	}
	mirrortest.Must(t, "removing the tree", os.RemoveAll(tree))

	p := newPair(t)
	installed := func(args ...string) *process {
		call := p.prepare(args...)
		call.Path, call.Dir, call.Env = filepath.Join(bin, "kafka-mirrors"), t.TempDir(), []string{}
		mirrortest.Must(t, "starting the installed command", call.Start())
		return call
	}
	installed("--help").wait(exitDone).expectOutput("Examples:", "--metrics-addr HOST:PORT")
	host := installed("--run")
	p.await("orders 0 5 5 0 MIRRORING")
	installed("--verify").wait(exitDone).expectTable(verifyHead, "dr orders 0 5 0 0 VERIFIED")
	host.stop(os.Interrupt)
}

func TestTheExamplesOfHelpParse(t *testing.T) {
	var shown []string
	for _, example := range regexp.MustCompile(`(?m)^  kafka-mirrors (.*)`).FindAllStringSubmatch(helpTail, -1) {
		var c command
		if err := c.parse(regexp.MustCompile(`'[^']*'|\S+`).FindAllString(example[1], -1)); err != nil {
			t.Errorf("%s: %v", example[0], err)
		}
		shown = append(shown, c.action.name)
	}
	if !slices.Contains(shown, "check") || !slices.Contains(shown, "run") {
		t.Errorf("the examples are of %v", shown)
	}
}
