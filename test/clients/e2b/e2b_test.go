//go:build slow

// Package e2b runs E2B's published clients, unchanged, against a real server.
package e2b

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

var here = filepath.Join(harness.Root(), "test", "clients", "e2b")

// user is an E2B user with a separate team. The only settings in its environment are the E2B variables that `paddock
// env` prints.
type user struct {
	dir string
	env []string
}

func newUser(t *testing.T, s *harness.Server, image string) *user {
	t.Helper()
	team, err := s.Client.CreateTeam(t.Context(), strings.NewReplacer("/", "-").Replace(t.Name()))
	require.NoError(t, err)
	key, err := s.Client.CreateKey(t.Context(), paddock.KeyRequest{Team: team.ID})
	require.NoError(t, err)
	cli := func(args ...string) string {
		cmd := s.Command(args...)
		cmd.Env = append(cmd.Env, "PADDOCK_URL="+s.Client.Endpoint().URL, "PADDOCK_API_KEY="+key.Secret)
		return succeed(t, cmd)
	}
	cli("template", "build", "shell", image)

	u := &user{dir: t.TempDir()}
	variables := map[string]string{}
	require.NoError(t, json.Unmarshal([]byte(cli("env", "--json")), &variables))
	u.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.dir, "NO_COLOR=1"}
	for name, value := range variables {
		if strings.HasPrefix(name, "E2B_") {
			u.env = append(u.env, name+"="+value)
		}
	}
	return u
}

func (u *user) command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	// The timeout only turns a hang into an error that includes the output.
	cmd := exec.CommandContext(t.Context(), "timeout", append([]string{"10m", program}, args...)...)
	cmd.Dir = u.dir
	cmd.Env = u.env
	return cmd
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := harness.Run(cmd)
	require.Zero(t, result.Status, "%s\n%s\n%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

// mirror answers with the X-Test header reversed, so that the gateway's secret masking does not hide the value.
func mirror(w http.ResponseWriter, r *http.Request) {
	value := []rune(r.Header.Get("X-Test"))
	slices.Reverse(value)
	fmt.Fprint(w, string(value))
}

func TestClients(t *testing.T) {
	require.Zero(t, os.Geteuid(), "volumes need root")
	world, err := mock.Start()
	require.NoError(t, err)
	t.Cleanup(world.Close)
	world.Mux.HandleFunc("/", mirror)
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_IMAGE_ALIAS=debian:13=shell")
	require.NoError(t, s.Reach(world))
	require.NoError(t, s.Start())
	image := harness.Saved(t, s.Dir, harness.Shell(t))

	run := func(name string, test func(*testing.T, *user)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newUser(t, s, image))
		})
	}
	for _, set := range []string{"newest", "older"} {
		run("python-"+set, func(t *testing.T, u *user) { testPython(t, u, set) })
		run("node-"+set, func(t *testing.T, u *user) { testNode(t, u, set) })
	}
	run("cli", testCLI)
}

func testPython(t *testing.T, u *user, set string) {
	args := []string{"-B", "-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider",
		filepath.Join(here, "python")}
	if set != "newest" {
		args = append(args, "--ignore", filepath.Join(here, "python", "test_newest.py"))
	}
	report := succeed(t, u.command(t, filepath.Join(harness.Root(), ".build", "e2b", set, "bin", "python"), args...))
	t.Log(report)
	require.Regexp(t, `(?m)^\d+ passed( in|, \d+ warning)`, report)
}

func testNode(t *testing.T, u *user, set string) {
	require.NoError(t, os.CopyFS(u.dir, os.DirFS(filepath.Join(here, "node"))))
	require.NoError(t, os.Symlink(filepath.Join(here, set, "node_modules"), filepath.Join(u.dir, "node_modules")))
	report := succeed(t, u.command(t, "node", "--test", "--test-reporter=spec", "--test-concurrency=1"))
	t.Log(report)
	count := regexp.MustCompile(`(?m)^\S+ tests ([1-9]\d*)$`).FindStringSubmatch(report)
	require.NotNil(t, count, "no test has run")
	require.Contains(t, report, fmt.Sprintf(" pass %s\n", count[1]))
}
