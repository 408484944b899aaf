package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

func conda(program string) string {
	return filepath.Join(harness.Root(), ".build", "conda", "kubernetes", "bin", program)
}

func unpacked(name string) string { return filepath.Join(harness.Root(), ".build", "debs", name) }

// Env returns the whole environment of the cluster's programs.
func (c *Cluster) Env() []string {
	path := []string{
		conda(""),
		filepath.Join(harness.Root(), ".build", "tools"),
		unpacked("bin"),
		unpacked("usr/bin"),
		unpacked("usr/sbin"),
		os.Getenv("PATH"),
		"/usr/sbin",
		"/sbin",
	}
	return []string{"PATH=" + strings.Join(path, ":"), "HOME=" + c.path("tmp"), "KUBECONFIG=" + c.Kubeconfig()}
}

// Command returns a command for one of the cluster's programs, such as kubectl or helm, or for a host program.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	// env searches the cluster's PATH, whereas exec.Command would search this process's PATH.
	cmd := exec.Command("env", append([]string{program}, args...)...) //nolint:noctx // tests have their own timeout
	cmd.Env = c.Env()
	return cmd
}

// Run runs a program that must succeed, and returns its output.
func (c *Cluster) Run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return output(t, c.Command(program, args...))
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := harness.Run(cmd)
	require.Zero(t, result.Status, "%s\n%s%s", strings.Join(cmd.Args[1:], " "), result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

// Kubectl is Run for kubectl.
func (c *Cluster) Kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return c.Run(t, "kubectl", args...)
}

// Helm is Run for helm.
func (c *Cluster) Helm(t *testing.T, args ...string) string {
	t.Helper()
	return c.Run(t, "helm", args...)
}

// Apply applies a manifest, in YAML or JSON.
func (c *Cluster) Apply(t *testing.T, manifest string) {
	t.Helper()
	cmd := c.Command("kubectl", "apply", "--validate=false", "--filename=-")
	cmd.Stdin = strings.NewReader(manifest)
	output(t, cmd)
}

// Get evaluates a JSONPath on the result of `kubectl get`. It returns "" if kubectl fails.
func (c *Cluster) Get(jsonPath string, args ...string) string {
	out, _ := c.Command("kubectl", append([]string{"get", "--output=jsonpath=" + jsonPath}, args...)...).Output()
	return strings.TrimSpace(string(out))
}

// Await is like harness.Await, but polls slowly enough for done to run a program each time.
func (c *Cluster) Await(t *testing.T, what string, done func() bool) {
	t.Helper()
	defer func(began time.Time) {
		if waited := time.Since(began); waited > 3*time.Second {
			t.Logf("waited %.0f s for %s", waited.Seconds(), what)
		}
	}(time.Now())
	require.NoError(t, harness.Await(what, func() bool {
		if done() {
			return true
		}
		time.Sleep(300 * time.Millisecond)
		return false
	}))
}

// spawn starts a program with its output in the named log file.
func (c *Cluster) spawn(t *testing.T, name string, cmd *exec.Cmd) {
	t.Helper()
	log, err := os.OpenFile(c.path("logs/"+name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	require.NoError(t, cmd.Start())
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
