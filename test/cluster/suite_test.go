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

// sharedTests lists the end-to-end tests that use the shared server and start no other. It reads the suite's source, so
// that a new test is included automatically.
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

// identifiers lists the identifiers under node, except the names of fields and methods.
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

// result is the outcome of a test and its subtests. If test is empty, it is the outcome of the whole suite.
type result struct {
	test, output string
	passed       bool
}

// readResults parses the output of `go test -json`.
func readResults(stream io.Reader, results chan<- result) {
	defer close(results)
	output := map[string]string{}
	decoder := json.NewDecoder(stream)
	for {
		var event struct{ Action, Test, Output string }
		if decoder.Decode(&event) != nil {
			return
		}
		name, _, nested := strings.Cut(event.Test, "/")
		output[name] += event.Output
		if !nested && slices.Contains([]string{"pass", "fail", "skip"}, event.Action) {
			results <- result{name, output[name], event.Action == "pass"}
		}
	}
}
