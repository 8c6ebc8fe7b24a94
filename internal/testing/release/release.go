package release

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A release is the first commit to be published with a format of stored records.
type release struct {
	format int
	commit string
}

// releases has one line for each format. No line is ever changed or removed.
var releases = []release{
	{format: 1, commit: "04ee00660cfa8684f76b703b256a998c364d2589"},
}

// BuildWithFirst compiles a main package, given as its files' names and contents, inside the first release's module.
// The working directory must be in a clone. The program and its sources go into dir.
func BuildWithFirst(ctx context.Context, dir string, sources map[string]string) (program string, _ error) {
	const added = "internal/added"
	tree, err := releases[0].files(ctx)
	if err != nil {
		return "", err
	}
	replaced := make(map[string]string)
	for name, source := range sources {
		replaced[filepath.Join(tree, added, name)] = filepath.Join(dir, name)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	overlay, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "first-release")
	encoded, err := json.Marshal(map[string]any{"Replace": replaced})
	if err == nil {
		err = os.WriteFile(overlay, encoded, 0o600)
	}
	if err != nil {
		return "", err
	}
	return program, runIn(ctx, tree, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlay, "-o", program, "./"+added)
}

// files returns the root of the release's files. They stay at one path in the user's cache, since Go's build cache goes
// by path. With -trimpath any path would do, but the standard library and all dependencies would be compiled once more.
func (r release) files(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	dir := filepath.Join(cache, "clustermirror", "release-"+r.commit)
	if err != nil || exists(dir) {
		return dir, err
	}
	repository, err := exec.CommandContext(ctx, "git", "rev-parse", "--show-toplevel").Output()
	if err != nil {
		return "", fmt.Errorf("the release comes from git's history, so run this in a clone: %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "unpacking-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	if err := r.unpack(ctx, strings.TrimSpace(string(repository)), draft); err != nil {
		return "", err
	}
	// Another process may have been quicker.
	if err := os.Rename(draft, dir); !exists(dir) {
		return "", err
	}
	return dir, nil
}

func runIn(ctx context.Context, dir string, command ...string) error {
	c := exec.CommandContext(ctx, command[0], command[1:]...)
	// The compiler is faster with fewer collections.
	c.Dir, c.Env = dir, append(os.Environ(), "GOWORK=off", "GOGC=400")
	if output, err := c.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, bytes.TrimSpace(output))
	}
	return nil
}

// unpack writes the release's files, as a repository's history has them, into a directory.
func (r release) unpack(ctx context.Context, repository, dir string) error {
	archive := filepath.Join(dir, "release.tar")
	if err := runIn(ctx, repository, "git", "archive", "--output", archive, r.commit); err != nil {
		return fmt.Errorf("cannot take the release of format %d from git's history: run `git fetch --unshallow` in a shallow clone, "+
			"and use a clone in place of a copy of the files: %w", r.format, err)
	}
	if err := runIn(ctx, dir, "tar", "-xf", archive); err != nil {
		return err
	}
	return os.Remove(archive)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
