package clustermirror

import (
	"os"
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
	allowed := regexp.MustCompile(`^(github\.com/(clustermirror/clustermirror|twmb/franz-go(/pkg/(kadm|kmsg|sr))?|klauspost/compress|pierrec/lz4/v4|cenkalti/backoff/v4)|go\.uber\.org/multierr|golang\.org/x/\w+)$`)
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
			if got, want := strings.Contains(dependencies, library), importer == module+"/mirror/properties/"+login || importer == module+"/mirror/command"; got != want {
				t.Errorf("that %s pulls in %s is %v, want %v", importer, library, got, want)
			}
		}
	}
}

// A file that the command loads without them would tell its user to import a Go package.
func TestTheCommandGivesEveryFileItsLogins(t *testing.T) {
	for _, name := range goList(t, "-f", `{{join .GoFiles " "}}`, "./mirror/command") {
		source, err := os.ReadFile("mirror/command/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, call := range regexp.MustCompile(`properties\.(Load|Parse)\(.*`).FindAllString(string(source), -1) {
			if !strings.Contains(call, "logins") {
				t.Errorf("%s: add the option logins to %s", name, call)
			}
		}
	}
}

func TestEachMetricsBridgeDoesWithoutTheOthersLibrary(t *testing.T) {
	for bridge, library := range map[string]string{"./mirror/metrics": "go.opentelemetry.io/", "./mirror/otelmetrics": "github.com/prometheus/"} {
		if strings.Contains(strings.Join(goList(t, "-deps", bridge), " "), library) {
			t.Errorf("%s pulls in %s", bridge, library)
		}
	}
}

func TestTheProductDoesWithoutTheTestKit(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}}:{{join .Deps ","}}`, "./...") {
		importer, dependencies, _ := strings.Cut(strings.TrimPrefix(line, module+"/"), ":")
		mayUse := within(importer, rigs) || importer == "examples/quickstart" || importer == "examples/failover"
		if !mayUse && strings.Contains(dependencies, module+"/mirror/testkit") {
			t.Errorf("%s pulls in the test kit", importer)
		}
	}
}

// A user must be able to copy them.
func TestPackageExamplesUseOnlyThePublicAPI(t *testing.T) {
	for _, folder := range goList(t, "-f", "{{.Dir}}", "./...") {
		if source, _ := os.ReadFile(folder + "/example_test.go"); strings.Contains(string(source), "/internal/") {
			t.Errorf("the examples in %s import an internal package", folder)
		}
	}
}

func TestExamplesUseOnlyThePublicAPI(t *testing.T) {
	for _, imported := range goList(t, "-f", `{{join .Imports " "}}`, "./examples/...", "./mirror/command") {
		if strings.Contains(imported, "clustermirror/internal/") {
			t.Errorf("an example imports %s", imported)
		}
	}
}

func TestOnlyTheStoresPullInTheirDrivers(t *testing.T) {
	for driver, store := range map[string]string{"github.com/jackc/": "pgstore", "go.etcd.io/": "etcdstore"} {
		for _, line := range goList(t, "-f", `{{.ImportPath}}:{{join .Deps ","}}`, "./coordinator/...", "./failover/...", "./fetch/...", "./metasync/...", "./mirror/...") {
			importer, dependencies, _ := strings.Cut(line, ":")
			if got, want := strings.Contains(dependencies, driver), importer == module+"/coordinator/"+store; got != want {
				t.Errorf("that %s pulls in %s is %v, want %v", importer, driver, got, want)
			}
		}
	}
}
