package clustermirror

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages() []string {
	top, _ := filepath.Glob("docs/*.md")
	inFolders, _ := filepath.Glob("docs/*/*.md")
	return slices.Concat(top, inFolders, []string{"README.md"})
}

// quotable gives the files from which a page may take its Go code: the Examples, the example programs and snippets_test.go.
func quotable() []string {
	files := []string{"snippets_test.go"}
	for _, pattern := range []string{"example*_test.go", "*/example*_test.go", "*/*/example*_test.go", "examples/*/*.go"} {
		found, _ := filepath.Glob(pattern)
		files = append(files, found...)
	}
	return files
}

func TestTheManualsCodeCompiles(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var compiled []string
	for _, file := range quotable() {
		compiled = append(compiled, words(read(t, file)))
	}
	blocks := 0
	for _, page := range pages() {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			quoted := words(block[1])
			if blocks++; !slices.ContainsFunc(compiled, func(code string) bool { return strings.Contains(code, quoted) }) {
				t.Errorf("neither an example nor snippets_test.go has this code of %s:\n%s", page, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("the manual has no code")
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	punctuation := regexp.MustCompile(`[^\w\n# -]`)
	for _, page := range pages() {
		if page != "README.md" && !strings.Contains(read(t, "README.md"), "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s has a dead link: %v", page, err)
				continue
			}
			anchors := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(read(t, target)), ""), " ", "-")
			if link[2] != "" && !strings.Contains(anchors, "#-"+link[2]+"\n") {
				t.Errorf("%s links to %s, which has no heading %s", page, target, link[2])
			}
		}
	}
}

// Package properties holds the keys and their defaults against the same page.
func TestTheConfigurationPageHasEveryOption(t *testing.T) {
	files, _ := filepath.Glob("mirror/*.go")
	var options []string
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(parsed) {
			if function, ok := node.(*ast.FuncDecl); ok && function.Name.IsExported() && function.Type.Results.NumFields() == 1 {
				if result, ok := function.Type.Results.List[0].Type.(*ast.Ident); ok && strings.HasSuffix(result.Name, "Option") {
					options = append(options, function.Name.Name)
				}
			}
		}
	}
	page := read(t, "docs/reference/configuration.md")
	for _, option := range options {
		if !strings.Contains(page, "`"+option+"`") {
			t.Errorf("the page lacks %s", option)
		}
	}
	for _, named := range regexp.MustCompile("`(With\\w+)").FindAllStringSubmatch(page, -1) {
		if !slices.Contains(options, named[1]) {
			t.Errorf("the code lacks %s", named[1])
		}
	}
}
