package clustermirror

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func goList(t *testing.T, arguments ...string) []string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, arguments...)...).Output()
	if err != nil || len(output) == 0 {
		t.Fatalf("go list %v: %v", arguments, err)
	}
	return strings.Fields(string(output))
}

func TestTheLibraryPullsInFewModules(t *testing.T) {
	allowed := regexp.MustCompile(`^(github\.com/(clustermirror/clustermirror|twmb/franz-go(/pkg/(kadm|kmsg))?|klauspost/compress|pierrec/lz4/v4|cenkalti/backoff/v4)|go\.uber\.org/multierr|golang\.org/x/\w+)$`)
	for _, module := range goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./mirror") {
		if !allowed.MatchString(module) {
			t.Errorf("importing mirror pulls in %s", module)
		}
	}
}

func TestOnlyTheLoginsPullInTheirLibraries(t *testing.T) {
	for library, login := range map[string]string{"github.com/aws/": "mskiam", "github.com/jcmturner/": "kerberos"} {
		for _, line := range goList(t, "-f", `{{.ImportPath}}:{{join .Deps ","}}`, "./coordinator/...", "./failover/...", "./fetch/...", "./metasync/...", "./mirror/...") {
			importer, dependencies, _ := strings.Cut(line, ":")
			if got, want := strings.Contains(dependencies, library), importer == module+"/mirror/properties/"+login; got != want {
				t.Errorf("that %s pulls in %s is %v, want %v", importer, library, got, want)
			}
		}
	}
}

func TestExamplesUseOnlyThePublicAPI(t *testing.T) {
	for _, imported := range goList(t, "-f", `{{join .Imports " "}}`, "./examples/...") {
		if strings.Contains(imported, "clustermirror/internal/") {
			t.Errorf("an example imports %s", imported)
		}
	}
}
