package clustermirror

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The quickstart is built in a module of its own, which takes this one from a git URL as the README says.
func TestAnotherModuleTakesThisOneFromAGitURL(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a whole module, which -short leaves out")
	}
	repository, user := t.TempDir(), t.TempDir()
	environment := append(os.Environ(), "GOPRIVATE="+module, "GOWORK=off", "GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"))
	run := func(dir string, command ...string) string {
		t.Helper()
		c := exec.CommandContext(t.Context(), command[0], command[1:]...)
		c.Dir, c.Env = dir, environment
		output, err := c.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", command, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	for _, path := range []string{"coordinator", "failover", "fetch", "internal", "metasync", "mirror", "go.mod", "go.sum", "doc.go"} {
		run(".", "cp", "-R", path, repository)
	}
	run(repository, "git", "init", "-q", "-b", "main")
	run(repository, "git", "add", ".")
	run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-q", "-m", "test")
	if err := os.CopyFS(user, os.DirFS("examples/quickstart")); err != nil {
		t.Fatal(err)
	}

	run(user, "git", "config", "--global", "url.file://"+repository+".insteadOf", "https://"+module)
	run(user, "go", "mod", "init", "example.com/user")
	run(user, "go", "get", module+"/mirror@main")
	// The quickstart also imports the test kit, and so franz-go's in-process cluster.
	run(user, "go", "get", ".")

	// The program checks its own copy, and fails on a difference.
	if output := run(user, "go", "run", "."); !strings.Contains(output, "Verified") {
		t.Errorf("the quickstart printed %s", output)
	}
}

// A test that was renamed would come back into CI unnoticed, and .ci/long would no longer run it.
func TestEveryLongTestExists(t *testing.T) {
	list, err := os.ReadFile(".ci/long-tests")
	if err != nil {
		t.Fatal(err)
	}
	var sources strings.Builder
	err = filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			var source []byte
			source, err = os.ReadFile(path)
			sources.Write(source)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.SplitSeq(string(list), "\n") {
		if count := strings.Count(sources.String(), "\nfunc "+name+"("); strings.HasPrefix(name, "Test") && count != 1 {
			t.Errorf(".ci/long-tests lists %s, and %d tests have that name", name, count)
		}
	}
}
