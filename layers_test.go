package clustermirror

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "github.com/clustermirror/clustermirror"

// layers lists the product's folders, lowest first. A package imports only its own layer and those below.
// A folder stands for everything under it, except for what has a line of its own.
var layers = [][]string{
	{"coordinator/lifecycle"},
	{"internal/plumbing"},
	{"internal/kafka"},
	{"coordinator"},
	{"internal/state"},
	{"internal/metadata"},
	{"internal/copying"},
	{"internal/inspect"},
	{"internal/control"},
	{"fetch", "metasync", "failover"},
	{"mirror", "fetch/pooltest"},
	{"examples"},
}

// rigs is the folder of all test rigs. A rig may import anything, and only tests and other rigs may import a rig.
const rigs = "internal/testing"

// purePackages decide, and leave I/O, goroutines and the clock to their callers.
// Each is listed with the imports of impureImports that it may have all the same.
var purePackages = map[string][]string{
	"coordinator/lifecycle":      nil,
	"internal/control/failback":  nil,
	"internal/copying/cut":       nil,
	"internal/copying/failure":   nil,
	"internal/copying/appender":  nil,
	"internal/copying/pacing":    {"sync/atomic"}, // The goroutines of one broker share an Allowance.
	"internal/copying/pairing":   nil,
	"internal/copying/partition": nil,
	"internal/copying/route":     {"sync"}, // Shapers share a pool of buffers, and take turns with very large batches.
	"internal/inspect/status":    {"sync"}, // The syncs note their rounds from several goroutines.
	"internal/kafka/batch":       nil,
	"internal/metadata/scope":    nil,
	"internal/plumbing/gonames":  nil,
	"internal/plumbing/lists":    nil,
	"internal/plumbing/pattern":  nil,
	"internal/state/hostoptions": nil,
	"internal/state/offsetmap":   nil,
}

var (
	impureImports  = []string{"net", "os", "sync", "syscall", "github.com/twmb/franz-go/pkg/kgo", "github.com/twmb/franz-go/pkg/kadm"}
	clockFunctions = []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
)

func TestTheProductKeepsToItsLayers(t *testing.T) {
	for _, problem := range layerProblems(t, os.DirFS(".")) {
		t.Error(problem)
	}
}

func TestInternalHasFewFolders(t *testing.T) {
	folders, err := os.ReadDir("internal")
	if err != nil || len(folders) > 8 {
		t.Errorf("internal has %d entries, want at most 8: put the new package into one of the layers (%v)", len(folders), err)
	}
}

func TestTheLayerCheckFindsEachKindOfProblem(t *testing.T) {
	imports := func(folder string) string { return fmt.Sprintf("import %q", module+"/"+folder) }
	for _, c := range []struct{ file, source, want string }{
		{"fetch/a.go", imports("internal/copying/route"), ""},
		{"fetch/a.go", imports("metasync"), ""},
		{"fetch/a.go", imports("mirror"), "a higher layer"},
		{"coordinator/lifecycle/a.go", imports("coordinator"), "a higher layer"},
		{"internal/kafka/cluster/a.go", imports("coordinator/lifecycle"), ""},
		{"internal/kafka/cluster/a.go", imports("coordinator/storetest"), "a higher layer"},
		{"mirror/a.go", imports("internal/testing/kafkatest"), "a test rig"},
		{"mirror/a_test.go", imports("internal/testing/kafkatest"), ""},
		{"internal/testing/bench/a.go", imports("mirror"), ""},
		{"mirrors/a.go", "", "in no layer"},
		{"internal/kafka/batch/a.go", `import "net/http"`, "is pure"},
		{"internal/kafka/batch/a.go", `import "sync"`, "is pure"},
		{"internal/kafka/batch/a.go", `import "time"; var now = time.Now`, "reads the clock"},
		{"internal/kafka/batch/a.go", `import "time"; var wait = time.Second`, ""},
	} {
		tree := fstest.MapFS{c.file: {Data: []byte("package a; " + c.source)}}
		got := strings.Join(layerProblems(t, tree), "\n")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s with %s: got %q, want %q", c.file, c.source, got, c.want)
		}
	}
}

// layerProblems reads all of the product's Go files in a tree, and says where they break the rules above.
func layerProblems(t *testing.T, tree fs.FS) (problems []string) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == rigs || entry.Name() == "testdata" || name != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || name == "doc.go":
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, problem := range append(importProblems(path.Dir(name), file), purityProblems(path.Dir(name), file)...) {
			problems = append(problems, name+" "+problem)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return problems
}

func importProblems(folder string, file *ast.File) (problems []string) {
	own := layerOf(folder)
	if own < 0 {
		return []string{"is in no layer: move it into one, or add its folder to the table of layers"}
	}
	for _, imported := range importsOf(file) {
		imported, ours := strings.CutPrefix(imported, module+"/")
		if ours && within(imported, rigs) {
			problems = append(problems, "imports "+imported+", which is a test rig")
		} else if ours && layerOf(imported) > own {
			problems = append(problems, "imports "+imported+", which is in a higher layer")
		}
	}
	return problems
}

func purityProblems(folder string, file *ast.File) (problems []string) {
	excused, pure := purePackages[folder]
	if !pure {
		return nil
	}
	for _, imported := range importsOf(file) {
		impure := slices.ContainsFunc(impureImports, func(root string) bool { return within(imported, root) })
		if impure && !slices.Contains(excused, imported) {
			problems = append(problems, "imports "+imported+", but its package is pure: leave that to the caller")
		}
	}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok && slices.Contains(clockFunctions, selector.Sel.Name) {
			if qualifier, ok := selector.X.(*ast.Ident); ok && qualifier.Name == "time" {
				problems = append(problems, "reads the clock with time."+selector.Sel.Name+": take the time as an argument")
			}
		}
	}
	return problems
}

// layerOf returns the index in layers of the nearest listed folder at or above a package's, or -1.
func layerOf(folder string) int {
	for ; folder != "."; folder = path.Dir(folder) {
		if i := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) }); i >= 0 {
			return i
		}
	}
	return -1
}

func importsOf(file *ast.File) (paths []string) {
	for _, spec := range file.Imports {
		unquoted, _ := strconv.Unquote(spec.Path.Value)
		paths = append(paths, unquoted)
	}
	return paths
}

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }
