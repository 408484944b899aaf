//go:build slow

// Package typescript tests the TypeScript SDK as it is shipped. The tests install the npm package in an empty
// directory, and run it against a real server.
package typescript

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

var (
	nodeModules = filepath.Join(harness.Root(), "tools", "node", "node_modules")
	tsx         = harness.Tsx()

	typeScriptBlock = regexp.MustCompile("(?ms)^```(?:ts|typescript)\n(.*?)^```")
)

// project is a directory in which the SDK's package is installed.
type project struct {
	dir string
	env []string
}

func newProject(t *testing.T, s *harness.Server) *project {
	t.Helper()
	packages, _ := filepath.Glob(filepath.Join(harness.Root(), ".build", "sdk", "paddock-run-sdk-*.tgz"))
	require.Len(t, packages, 1, "run `make test-clients`, which packs the SDK")
	dir, err := os.MkdirTemp(s.Dir, "project-")
	require.NoError(t, err)
	p := &project{dir: dir, env: append(s.Command().Env, "TMPDIR="+s.Dir, "NO_COLOR=1")}
	p.write(t, "package.json", []byte(`{"private": true, "type": "module"}`))
	p.run(t, "npm", "install", "--offline", "--no-audit", "--no-fund", "--no-update-notifier", packages[0])
	return p
}

func (p *project) write(t *testing.T, name string, content []byte) string {
	t.Helper()
	name = filepath.Join(p.dir, name)
	require.NoError(t, os.WriteFile(name, content, 0o644))
	return name
}

// linkPackages makes some of the repository's pinned npm packages available to the project.
func (p *project) linkPackages(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		require.NoError(t, os.Symlink(filepath.Join(nodeModules, name), filepath.Join(p.dir, "node_modules", name)))
	}
}

func (p *project) copy(t *testing.T, from string) {
	t.Helper()
	source := os.DirFS(filepath.Join(harness.Root(), from))
	require.NoError(t, os.CopyFS(filepath.Join(p.dir, filepath.Base(from)), source))
}

func (p *project) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	// The timeout exists only to turn a hang into a failure that shows the output.
	cmd := exec.CommandContext(t.Context(), "timeout", append([]string{"5m", program}, args...)...)
	cmd.Dir = p.dir
	cmd.Env = p.env
	result := harness.Run(cmd)
	require.Zero(t, result.Status, "%s%s", result.Stdout, result.Stderr)
	return result.Stdout
}

// tsx runs a TypeScript file, as `npx tsx` does.
func (p *project) tsx(t *testing.T, args ...string) string {
	t.Helper()
	return p.run(t, "node", append([]string{"--import", tsx}, args...)...)
}

// test runs one file of Node tests, and requires all of them to pass.
func (p *project) test(t *testing.T, file string) {
	t.Helper()
	report := p.tsx(t, "--test-reporter=spec", file)
	t.Log(report)
	harness.RequireNodeTestsPassed(t, report)
}

func startServer(t *testing.T, env ...string) *harness.Server {
	t.Helper()
	// A warm pool would start sandboxes that no test claims.
	s := harness.Home(t, append(env, "PADDOCK_POOL_SIZE=0")...)
	require.NoError(t, s.Start())
	return s
}

// startTLSProxy starts a TLS proxy in front of the server, and returns the environment variables that give the proxy's
// URL and certificate.
func startTLSProxy(t *testing.T, s *harness.Server, p *project) []string {
	t.Helper()
	address, err := url.Parse(s.Client.Endpoint().URL)
	require.NoError(t, err)
	proxy := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(address))
	t.Cleanup(proxy.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	root := p.write(t, "root.pem", certificate)
	return []string{"TEST_TLS_URL=" + proxy.URL, "TEST_TLS_ROOT=" + root}
}

func TestReadmes(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	p := newProject(t, s)
	sales, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "sales-report", "sales.csv"))
	require.NoError(t, err)
	p.write(t, "sales.csv", sales)

	// A block that appears in both READMEs runs only once.
	done := map[string]bool{}
	for _, name := range []string{"README.md", "sdk/typescript/README.md"} {
		text, err := os.ReadFile(filepath.Join(harness.Root(), name))
		require.NoError(t, err)
		for i, block := range typeScriptBlock.FindAllStringSubmatch(string(text), -1) {
			if done[block[1]] {
				continue
			}
			done[block[1]] = true
			t.Run(fmt.Sprint(name, " ", i+1), func(t *testing.T) {
				printed := p.tsx(t, p.write(t, "block.mts", []byte(block[1])))
				require.NotRegexp(t, "undefined|Error", printed)
				left, err := s.Client.List(t.Context(), paddock.ListFilter{})
				require.NoError(t, err)
				require.Empty(t, left)
			})
		}
	}
	require.NotEmpty(t, done)
}

func TestSDK(t *testing.T) {
	t.Parallel()
	s := startServer(t, "PADDOCK_GPU=stand-in-0", "PADDOCK_PRICE=cpu=1/h")
	p := newProject(t, s)
	p.linkPackages(t, "openai", "playwright-core", "typescript")
	p.copy(t, "sdk/typescript/test")
	p.copy(t, "examples")
	p.copy(t, "docs")
	p.env = append(p.env,
		"TEST_TSX="+tsx,
		"TEST_PROGRAM="+s.Program,
		"TEST_SPARE_HOME="+harness.Home(t).Home,
		"TEST_REACHED="+p.write(t, "reached.txt", nil),
		"TEST_AGENT="+filepath.Join(harness.Root(), "test", "model", "agent.py"),
	)
	p.env = append(p.env, startTLSProxy(t, s, p)...)

	files, _ := filepath.Glob(filepath.Join(p.dir, "test", "*.test.ts"))
	require.NotEmpty(t, files)
	t.Run("files", func(t *testing.T) {
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				t.Parallel()
				p.test(t, file)
			})
		}
	})
	t.Run("coverage of the API", func(t *testing.T) { p.test(t, "test/api.last.ts") })
}
