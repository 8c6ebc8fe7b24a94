package release

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// today is the root of the tree under test.
const today = "../../.."

func TestMain(m *testing.M) { os.Exit(kafkatest.Main(m)) }

func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	for _, r := range releases {
		t.Run(fmt.Sprint("format-", r.format), func(t *testing.T) { test(t, r) })
	}
}

// tree returns the root of the release's files.
func (r release) tree(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs git's history, which -short leaves out")
	}
	kafkatest.Require(t, "git", "install git")
	dir, err := r.files(t.Context())
	mirrortest.Must(t, "unpack", err)
	return dir
}

func TestCloneWithoutTheReleaseIsToldTheRemedy(t *testing.T) {
	if testing.Short() {
		t.Skip("needs git, which -short leaves out")
	}
	kafkatest.Require(t, "git", "install git")
	repository := t.TempDir()
	mirrortest.Must(t, "make a repository", runIn(t.Context(), repository, "git", "init", "-q"))
	if err := releases[0].unpack(t.Context(), repository, t.TempDir()); err == nil || !strings.Contains(err.Error(), "git fetch --unshallow") {
		t.Errorf("got %v, want the remedy", err)
	}
}

// Only the newest format may still be unreleased.
func TestEveryEarlierFormatHasARelease(t *testing.T) {
	formats, err := filepath.Glob(filepath.Join(today, "internal/state/ledger/testdata/format-*.jsonl"))
	if err != nil || len(formats) < len(releases) || len(formats) > len(releases)+1 {
		t.Errorf("%d releases are listed for the formats %v (%v): add the commit that released each", len(releases), formats, err)
	}
	for i, r := range releases {
		if r.format != i+1 {
			t.Errorf("line %d of the releases has format %d", i+1, r.format)
		}
	}
}
