//go:build slow

package python

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

var pythonBlock = regexp.MustCompile("(?ms)^```python\n(.*?)^```$")

func blocks(t *testing.T, page string) (code []string) {
	t.Helper()
	for _, match := range pythonBlock.FindAllStringSubmatch(read(t, inRoot(page)), -1) {
		code = append(code, match[1])
	}
	return code
}

// install returns the Python of an environment that has the requirement and what it needs, and not even pip.
func install(t *testing.T, s *harness.Server, requirement string) string {
	t.Helper()
	packaging := inRoot(".build", "python-packaging")
	env := t.TempDir()
	python := filepath.Join(env, "bin", "python")
	succeed(t, command(t, s, filepath.Join(packaging, "bin", "python"), "-m", "venv", "--without-pip", env))
	succeed(t, command(t, s, filepath.Join(packaging, "bin", "pip"), "--python", python, "install", "--quiet", "--disable-pip-version-check",
		"--no-compile", "--no-index", "--find-links", filepath.Join(packaging, "wheels"), requirement))
	return python
}

// runREADMEs runs each block alone, as a reader would paste it.
func runREADMEs(t *testing.T, s *harness.Server, python string) {
	t.Helper()
	all := slices.Concat(blocks(t, "README.md"), blocks(t, "sdk/python/README.md"))
	slices.Sort(all)
	var printed string
	for _, code := range slices.Compact(all) {
		printed += succeed(t, command(t, s, python, "-W", "error", "-c", code))
	}
	require.Contains(t, printed, "450\n")
}

// withoutAModel puts the agent that takes orders in place of each harness, and orders in place of the prompts.
func withoutAModel(t *testing.T, code string) string {
	t.Helper()
	agent := fmt.Sprintf(`harness="acp:python3 -c 'import os; exec(os.environ[\"AGENT\"])'", env={"AGENT": %q}`, read(t, inRoot("test", "model", "agent.py")))
	orders := strings.NewReplacer("Write fib.py", `edit fib.py pass\nsay Done.`, "Now delete it", "ask rm fib.py")
	return regexp.MustCompile(`harness="[^"]*"`).ReplaceAllLiteralString(orders.Replace(code), agent)
}

func testWheel(t *testing.T, s *harness.Server) {
	packages, err := filepath.Glob(inRoot(".build", "sdk", "paddock_sdk-*"))
	require.NoError(t, err)
	require.Len(t, packages, 2, "a wheel and an sdist, which `make test-clients` builds")
	python := install(t, s, packages[0])
	require.Equal(t, "True\n", succeed(t, command(t, s, python, "-c", "import importlib.resources as r; print((r.files('paddock') / 'py.typed').is_file())")))
	runREADMEs(t, s, python)

	// The manual's blocks build on each other.
	printed := succeed(t, command(t, s, python, "-W", "error", "-c", withoutAModel(t, strings.Join(blocks(t, "docs/python-sdk.md"), "\n"))))
	for _, want := range []string{
		"hello\n", "False 2 ls:", "stdout a\nb\n", "{'x': 3, 'y': 9}", "AttributeError", "\n42\n", "remove /home/user/project/main.py", "+a mistake",
		"completed Done.\n ['/home/user/fib.py']", "It wants to: rm fib.py", "sum passed 1", "typo failed 0", "\n0.5 {", "trained\n", "True weights",
	} {
		require.Contains(t, printed, want)
	}
}

// testGit commits a copy, so that it tries the files as they are now, in a checkout or not.
func testGit(t *testing.T, s *harness.Server) {
	repository := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(repository, "sdk", "python"), os.DirFS(inRoot("sdk", "python"))))
	require.NoError(t, os.WriteFile(filepath.Join(repository, ".gitignore"), []byte(read(t, inRoot(".gitignore"))), 0o600))
	for _, step := range []string{"init --quiet", "add .", "-c user.name=Test -c user.email=test@example.com commit --quiet --message=SDK"} {
		succeed(t, command(t, s, "git", append([]string{"-C", repository}, strings.Fields(step)...)...))
	}
	runREADMEs(t, s, install(t, s, "git+file://"+repository+"#subdirectory=sdk/python"))
}
