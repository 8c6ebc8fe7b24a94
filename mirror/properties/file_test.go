package properties

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/mirror"
)

const secret = "hunter2"

func parse(t *testing.T, lines ...string) *File {
	t.Helper()
	f, err := Parse("dr.properties", strings.NewReader(strings.Join(lines, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func expectRefusal(t *testing.T, err error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, mirror.ErrInvalid) || strings.Contains(err.Error(), secret) {
		t.Errorf("got %v, want ErrInvalid with %q and no secret", err, mentions)
		return
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Errorf("%q lacks %q", err, mention)
		}
	}
}

func expectValue(t *testing.T, f *File, key, want string) {
	t.Helper()
	if got, set, err := f.Lookup(key); got != want || !set || err != nil {
		t.Errorf("%v: %s is %q, %v, %v; want %q", f, key, got, set, err, want)
	}
}

func TestOtherSpellingsOfTheSample(t *testing.T) {
	paths, _ := filepath.Glob("testdata/sample*.properties")
	if len(paths) < 2 {
		t.Fatal("the samples are missing")
	}
	for _, path := range paths {
		f, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		expectValue(t, f, "bootstrap.servers", "east-1:9092,[::1]:9093")
		expectValue(t, f, "client.id", "zürich")
		expectValue(t, f, "topics.include", `orders\..*,pay{1,2}`)
		if options, err := f.Options(); len(options) != 4 || err != nil || f.Warnings() != nil {
			t.Errorf("%s gave %d options, %v, %v", path, len(options), err, f.Warnings())
		}
	}
}

func TestTrimsAsKafkaDoes(t *testing.T) {
	f := parse(t, "\uFEFFa = 1 \t", "\uFEFFb=\\ x\u00a0\\n")
	expectValue(t, f, "a", "1")
	expectValue(t, f, "b", "x\u00a0")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestRefusesWhatIsNoPropertiesFile(t *testing.T) {
	for content, mention := range map[string]string{
		"a=1\n\n=" + secret:                 "line 3 has a value and no key",
		"a=1\\\n2\nb=" + secret + `\users`:  `line 3 has a \u`,
		"a\x00=\x001\x00":                   "UTF-16",
		"\xff\xfea":                         "UTF-16",
		"\xff\xfe\x00\x00a\x00\x00\x00":     "UTF-32",
		strings.Repeat("#", maxFileBytes+1): "1 MiB",
	} {
		_, err := Parse("dr.properties", strings.NewReader(content))
		expectRefusal(t, err, "dr.properties", mention)
	}
	parse(t, strings.Repeat("#", maxFileBytes))
	_, err := Parse("pipe", endless{})
	expectRefusal(t, err, "pipe", "1 MiB")
	_, err = Load(t.TempDir())
	expectRefusal(t, err, "cannot be read")
	if _, err = Load("absent"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestPrintsNoContent(t *testing.T) {
	f := parse(t, "password="+secret, secret)
	var text strings.Builder
	for _, value := range []any{f, *f, struct{ hidden File }{*f}, struct{ hidden *File }{f}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%d"} {
			fmt.Fprintf(&text, verb, value)
		}
		slog.New(slog.NewTextHandler(&text, nil)).Info("", "file", value)
		slog.New(slog.NewJSONHandler(&text, nil)).Info("", "file", value)
	}
	if got := text.String(); strings.Contains(got, secret) || !strings.Contains(got, `"file":"dr.properties"`) {
		t.Error(got)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range append(awkwardFiles()[:20], "\xff\xfea\x00", "topics.exlude=(\nbuffer.memory=${env:X}", "acls.include=a;b\\ \n") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		file, err := Parse("fuzz", strings.NewReader(content))
		// Made-up references must not open files.
		if err == nil && !strings.Contains(fmt.Sprint(file.document().entries), "${") {
			_, err = file.Options()
			_, _ = file.seeds(nil)
		}
		if err != nil && !errors.Is(err, mirror.ErrInvalid) {
			t.Errorf("%v is not ErrInvalid", err)
		}
		if file != nil {
			for _, w := range append(file.Warnings(), file.ClientWarnings()...) {
				if w.Line < 1 || w.Line > len(content) || strings.ContainsAny(w.String(), "\n\x1b") {
					t.Errorf("got %q", w)
				}
			}
		}
	})
}
