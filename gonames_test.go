package clustermirror

import (
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/plumbing/gonames"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

func TestEveryKeyHasItsGoName(t *testing.T) {
	for _, key := range properties.MirrorKeys() {
		if gonames.Table[key.Name] == "" {
			t.Errorf("add the option for %s to the table in internal/plumbing/gonames", key.Name)
		}
	}
}

func TestEveryFlagInTheLibrarysTextsHasItsGoName(t *testing.T) {
	flag, found := regexp.MustCompile(`\B--[a-z][a-z-]*`), 0
	const files = `{{if .Module}}{{if .Module.Main}}{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}{{end}}`
	for _, file := range goList(t, "-deps", "-f", files, "./mirror") {
		file = strings.TrimPrefix(file, module+"/")
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(parsed) {
			if literal, is := node.(*ast.BasicLit); is {
				for _, name := range flag.FindAllString(literal.Value, -1) {
					if found++; gonames.Table[name] == "" {
						t.Errorf("%s names %s: add its method or option to the table in internal/plumbing/gonames", file, name)
					}
				}
			}
		}
	}
	if found < 30 {
		t.Errorf("only %d flags were found, so this test has lost sight of the remedies", found)
	}
}

func TestEveryGoNameExists(t *testing.T) {
	api := read(t, ".ci/api/mirror.txt")
	for word, name := range gonames.Table {
		name, _, _ = strings.Cut(name, "(")
		want := "func " + name + "("
		if receiver, method, is := strings.Cut(name, "."); is {
			want = "(*" + receiver + ") " + method + "("
		}
		if !strings.Contains(api, want) {
			t.Errorf("%s is given as %s, which package mirror lacks", word, name)
		}
	}
}
