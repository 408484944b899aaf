//go:build slow

package cluster

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

func suiteDir() string { return filepath.Join(harness.Root(), "test", "e2e") }

// sharedTests finds in the suite's source the tests that use its shared server and start no other. So a new one is not forgotten.
func sharedTests(t *testing.T) (tests []string) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(suiteDir(), "*_test.go"))
	mentions := map[string][]string{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments|parser.SkipObjectResolution)
		require.NoError(t, err)
		if len(file.Comments) > 0 && strings.HasPrefix(file.Comments[0].List[0].Text, "//go:build") {
			continue
		}
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil {
				mentions[f.Name.Name] = identifiers(f.Body)
			}
		}
	}
	for name := range mentions {
		if !strings.HasPrefix(name, "Test") || name == "TestMain" {
			continue
		}
		reached := map[string]bool{}
		for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
			if !reached[queue[0]] {
				reached[queue[0]] = true
				queue = append(queue, mentions[queue[0]]...)
			}
		}
		if reached["shared"] && !reached["newServer"] && !reached["newWorldServer"] {
			tests = append(tests, name)
		}
	}
	return tests
}

// identifiers leaves out fields and methods.
func identifiers(node ast.Node) (all []string) {
	ast.Inspect(node, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.SelectorExpr:
			all = append(all, identifiers(n.X)...)
			return false
		case *ast.Ident:
			all = append(all, n.Name)
		}
		return true
	})
	return all
}

// result is that of a test with its subtests, or with no name that of the suite.
type result struct {
	test, output string
	passed       bool
}

// readResults follows `go test -json`.
func readResults(stream io.Reader, results chan<- result) {
	defer close(results)
	output := map[string]string{}
	for decoder := json.NewDecoder(stream); ; {
		var e struct{ Action, Test, Output string }
		if decoder.Decode(&e) != nil {
			return
		}
		name, _, nested := strings.Cut(e.Test, "/")
		output[name] += e.Output
		if !nested && slices.Contains([]string{"pass", "fail", "skip"}, e.Action) {
			results <- result{name, output[name], e.Action == "pass"}
		}
	}
}
