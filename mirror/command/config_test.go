package command

import (
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

const maxFileBytes = 1 << 20

func TestTopicsMatchWholeNames(t *testing.T) {
	var topics patternList
	if err := topics.Set("a|ab,c.*?"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"a": true, "ab": true, "cde": true, "abc": false, "ba": false} {
		if topics.match(name) != want {
			t.Errorf("match(%q) is not %v", name, want)
		}
	}
}

func TestAMirrorKeyInTheCommandConfigGetsAWarning(t *testing.T) {
	t.Parallel()
	config := writeFile(t, "topics.include=hunter2", "linger.ms=5")
	p := start(t, "--bootstrap-server", "PLAINTEXT://"+address(mirrortest.FakeSite(t)), "--list", "--command-config", config).wait(exitDone)
	if notes := p.stderr.String(); strings.Count(notes, "WARN") != 1 || !strings.Contains(notes, "line=1 key=topics.include") || strings.Contains(notes, "hunter2") {
		t.Errorf("got %s", notes)
	}
}

// --create needs each file twice.
func TestAFileMayBeAPipe(t *testing.T) {
	t.Parallel()
	source, destination := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	p := prepare(t, "--create", "--mirror", "dr", "--command-config", "/dev/stdin", "--mirror-config", writeFile(t, "bootstrap.servers="+address(source)))
	p.Stdin = strings.NewReader("bootstrap.servers=" + address(destination))
	mirrortest.Must(t, "starting", p.Start())
	p.wait(exitDone)
}
