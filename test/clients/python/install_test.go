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

func pythonBlocks(t *testing.T, page string) (code []string) {
	t.Helper()
	for _, match := range pythonBlock.FindAllStringSubmatch(read(t, repoPath(page)), -1) {
		code = append(code, match[1])
	}
	return code
}

// install creates a virtual environment that has only the requirement and its dependencies, and returns the path of
// that environment's Python.
func install(t *testing.T, s *harness.Server, requirement string) string {
	t.Helper()
	packaging := repoPath(".build", "python-packaging")
	env := t.TempDir()
	python := filepath.Join(env, "bin", "python")
	mustRun(t, command(t, s, filepath.Join(packaging, "bin", "python"), "-m", "venv", "--without-pip", env))

	pip := filepath.Join(packaging, "bin", "pip")
	wheels := filepath.Join(packaging, "wheels")
	mustRun(t, command(t, s, pip, "--python", python, "install", "--quiet", "--disable-pip-version-check",
		"--no-compile", "--no-index", "--find-links", wheels, requirement))
	return python
}

// runREADMEs runs each Python block of the READMEs on its own, as a reader would paste it.
func runREADMEs(t *testing.T, s *harness.Server, python string) {
	t.Helper()
	all := slices.Concat(pythonBlocks(t, "README.md"), pythonBlocks(t, "sdk/python/README.md"))
	slices.Sort(all)
	var printed string
	for _, code := range slices.Compact(all) {
		printed += mustRun(t, command(t, s, python, "-W", "error", "-c", code))
	}
	require.Contains(t, printed, "450\n")
}

// withTestAgent replaces each harness with the test agent, which needs no model, and each prompt with instructions for
// that agent.
func withTestAgent(t *testing.T, code string) string {
	t.Helper()
	source := read(t, repoPath("test", "model", "agent.py"))
	agent := fmt.Sprintf(`harness="acp:python3 -c 'import os; exec(os.environ[\"AGENT\"])'", env={"AGENT": %q}`, source)
	prompts := strings.NewReplacer("Write fib.py", `edit fib.py pass\nsay Done.`, "Now delete it", "ask rm fib.py")
	return regexp.MustCompile(`harness="[^"]*"`).ReplaceAllLiteralString(prompts.Replace(code), agent)
}

func testWheel(t *testing.T, s *harness.Server) {
	packages, err := filepath.Glob(repoPath(".build", "sdk", "paddock_sdk-*"))
	require.NoError(t, err)
	require.Len(t, packages, 2, "a wheel and an sdist, which `make test-clients` builds")
	python := install(t, s, packages[0])

	const hasTypeMarker = "import importlib.resources as r; print((r.files('paddock') / 'py.typed').is_file())"
	require.Equal(t, "True\n", mustRun(t, command(t, s, python, "-c", hasTypeMarker)))
	runREADMEs(t, s, python)

	// The manual's blocks build on each other, so they run as one program.
	manual := strings.Join(pythonBlocks(t, "docs/python-sdk.md"), "\n")
	printed := mustRun(t, command(t, s, python, "-W", "error", "-c", withTestAgent(t, manual)))
	for _, want := range []string{
		"hello\n", "False 2 ls:", "stdout a\nb\n", "{'x': 3, 'y': 9}", "AttributeError", "\n42\n",
		"remove /home/user/project/main.py", "+a mistake",
		"completed Done.\n ['/home/user/fib.py']", "It wants to: rm fib.py",
		"sum passed 1", "typo failed 0", "\n0.5 {", "trained\n", "True weights",
	} {
		require.Contains(t, printed, want)
	}
}

// testGit installs the SDK from a git URL. It commits a copy of the files to a new repository, so it tests uncommitted
// changes and works outside a checkout.
func testGit(t *testing.T, s *harness.Server) {
	repository := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(repository, "sdk", "python"), os.DirFS(repoPath("sdk", "python"))))
	gitignore := read(t, repoPath(".gitignore"))
	require.NoError(t, os.WriteFile(filepath.Join(repository, ".gitignore"), []byte(gitignore), 0o600))

	const commit = "-c user.name=Test -c user.email=test@example.com commit --quiet --message=SDK"
	for _, step := range []string{"init --quiet", "add .", commit} {
		mustRun(t, command(t, s, "git", append([]string{"-C", repository}, strings.Fields(step)...)...))
	}
	runREADMEs(t, s, install(t, s, "git+file://"+repository+"#subdirectory=sdk/python"))
}
