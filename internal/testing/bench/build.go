package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// releaseCommit is the release that today's command is compared with.
const releaseCommit = "04ee00660cfa8684f76b703b256a998c364d2589"

// buildCommand compiles the kafka-mirrors command of the working tree or of the release into dir, and gives its path.
func buildCommand(ctx context.Context, c copier, dir string) (string, error) {
	log.Printf("building kafka-mirrors for the copier %s", c)
	tree, err := runIn(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}")
	if err == nil && c == byRelease {
		tree, err = releaseTree(ctx, tree)
	}
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "kafka-mirrors-"+string(c))
	_, err = runIn(ctx, tree, "go", "build", "-buildvcs=false", "-o", path, "./examples/kafka-mirrors")
	return path, err
}

// releaseTree gives the root of the release's files. They lie where the release tests keep them, since Go's build cache goes by path.
func releaseTree(ctx context.Context, repository string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	tree := filepath.Join(cache, "clustermirror", "release-"+releaseCommit)
	if _, err := os.Stat(tree); err == nil {
		return tree, nil
	}
	if err := os.MkdirAll(filepath.Dir(tree), 0o755); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(filepath.Dir(tree), "unpacking-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	archive := filepath.Join(draft, "release.tar")
	if _, err := runIn(ctx, repository, "git", "archive", "--prefix=tree/", "--output", archive, releaseCommit); err != nil {
		return "", fmt.Errorf("%w\nrun `git fetch --unshallow` in a shallow clone, or leave release out of -copiers", err)
	}
	if _, err := runIn(ctx, draft, "tar", "-xf", archive); err != nil {
		return "", err
	}
	return tree, os.Rename(filepath.Join(draft, "tree"), tree)
}

func runIn(ctx context.Context, dir string, command ...string) (string, error) {
	var complaints strings.Builder
	c := exec.CommandContext(ctx, command[0], command[1:]...)
	// The compiler is faster with fewer collections.
	c.Dir, c.Env, c.Stderr = dir, append(os.Environ(), "GOWORK=off", "GOGC=400"), &complaints
	output, err := c.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}
