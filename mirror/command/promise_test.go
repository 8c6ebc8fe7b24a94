package command

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/promise"
)

func TestPromisedNames(t *testing.T) {
	var names []string
	for _, a := range actions {
		names = append(names, "--"+a.name)
		for _, flag := range slices.Concat(a.needs, a.takes, commonFlags) {
			names = append(names, "--"+a.name+" --"+flag)
		}
	}
	files, _ := filepath.Glob("*.go")
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
		names = append(names, jsonFields(t, file)...)
	}
	// Scripts find a column by its place.
	for table, columns := range map[string][]string{
		"change": changeColumns, "check": checkColumns, "describe": describeColumns, "export": exportColumns, "history": historyColumns,
		"list": listColumns, "report": reportColumns, "translate": translateColumns, "verify": verifyColumns,
	} {
		for i, column := range columns {
			names = append(names, fmt.Sprintf("%s column %d %s", table, i+1, column))
		}
	}
	promise.Keep(t, "../../examples/kafka-mirrors/testdata/promised.txt", names)
}

// encoded names the structs whose fields others take in.
var encoded = map[string]bool{"heading": true, "changes": true, "syncFields": true, "recoveryFields": true, "summary": true}

// jsonFields names each field after the declaration that it stands in.
func jsonFields(t *testing.T, file string) (names []string) {
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	var owner string
	for node := range ast.Preorder(parsed) {
		switch node := node.(type) {
		case *ast.TypeSpec:
			owner = node.Name.Name
		case *ast.FuncDecl:
			owner = node.Name.Name
		case *ast.StructType:
			for _, field := range node.Fields.List {
				if embedded, ok := field.Type.(*ast.Ident); ok && field.Names == nil && encoded[embedded.Name] {
					names = append(names, owner+" embeds "+embedded.Name)
				}
			}
		case *ast.Field:
			if node.Tag != nil {
				name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(node.Tag.Value, "`")).Get("json"), ",")
				names = append(names, owner+"."+name)
			}
		}
	}
	return names
}
