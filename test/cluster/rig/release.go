package rig

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

const (
	// Name is the name of the Helm release, of its namespace and of the server's Kubernetes objects.
	Name = "paddock"
	// Sandboxes is the namespace of the sandboxes' pods.
	Sandboxes = Name + "-sandboxes"
)

// Image is the name of the image that `make image` builds.
const Image = "localhost/paddock:dev"

// Release is Paddock installed from its chart. Its database and bucket run in the hub.
type Release struct {
	// URL is the address of the Service, which balances over the replicas. APIKey is the operator's key.
	URL, APIKey string
	// Database is the URL of the release's database on Postgres.
	Database string
	Postgres *harness.PostgresServer
	S3       *harness.Service

	cluster *Cluster
	values  []string
}

// Chart returns the chart's directory.
func Chart() string { return filepath.Join(harness.Root(), "deploy", "helm", "paddock") }

// Install loads the image and installs the chart, with any extra values given as YAML. It does not wait for pods.
func (c *Cluster) Install(t *testing.T, values ...string) *Release {
	t.Helper()
	archive := filepath.Join(harness.Root(), ".build", "image.tar")
	require.FileExists(t, archive, "`make image` builds it")
	c.Import(t, archive)

	postgres, err := harness.NewPostgres(harness.PostgresOptions{Listen: Hub, Settings: []string{"fsync=off"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, postgres.Close()) })
	r := &Release{Database: postgres.Database(t), Postgres: postgres, S3: harness.S3On(t, Hub), cluster: c}
	env := map[string]string{}
	for _, entry := range r.S3.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	r.Upgrade(t, append([]string{fmt.Sprintf(`
image: {tag: dev, pullPolicy: Never}
database: {url: %q}
storage: {url: %q, accessKeyID: %q, secretAccessKey: %q}
control: {extraEnv: [{name: AWS_EC2_METADATA_DISABLED, value: "true"}]}
`, r.Database, r.S3.URL, env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"])}, values...)...)

	r.APIKey = r.Key(t, "operator-key")
	return r
}

// MasterKeyFile writes the master key where programs outside the cluster can read it.
func (r *Release) MasterKeyFile(t *testing.T) string {
	t.Helper()
	file := r.cluster.path("master.key")
	require.NoError(t, os.WriteFile(file, []byte(r.Key(t, "master-key")), 0o600))
	return file
}

// Upload copies built-in templates from this machine's cache to the bucket. The cluster cannot build them, because it
// has no internet access.
func (r *Release) Upload(t *testing.T, templates ...string) {
	t.Helper()
	args := []string{"template", "upload", "--storage", r.S3.URL, "--master-key", r.MasterKeyFile(t)}
	cmd := r.cluster.Command(filepath.Join(harness.Root(), "bin", "paddock"), append(args, templates...)...)
	cmd.Env = append(append(cmd.Env, r.S3.Env...), "PADDOCK_CACHE="+harness.Cache())
	output(t, cmd)
}

// Upgrade applies the chart again, with these values on top of all earlier values. It does not wait for pods.
func (r *Release) Upgrade(t *testing.T, values ...string) {
	t.Helper()
	for _, text := range values {
		file := r.cluster.path(fmt.Sprintf("values-%02d.yaml", len(r.values)/2))
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		r.values = append(r.values, "--values", file)
	}
	args := []string{"upgrade", "--install", Name, Chart(), "--namespace", Name, "--create-namespace"}
	r.cluster.Helm(t, append(args, r.values...)...)
	r.URL = "http://" + r.cluster.Get("{.spec.clusterIP}:{.spec.ports[0].port}", "service", Name, "--namespace", Name)
}

// Key reads master-key or operator-key from the chart's Secret.
func (r *Release) Key(t *testing.T, name string) string {
	t.Helper()
	encoded := r.cluster.Get("{.data."+name+"}", "secret", Name+"-keys", "--namespace", Name)
	key, err := base64.StdEncoding.DecodeString(encoded)
	require.NoError(t, err)
	require.NotEmpty(t, key)
	return string(key)
}

// AwaitReady waits until the latest upgrade has rolled out to every replica and every node's pod.
func (r *Release) AwaitReady(t *testing.T) {
	t.Helper()
	r.cluster.Kubectl(t, "rollout", "status", "--timeout=3m", "--namespace", Name, "deployment/"+Name)
	r.cluster.Kubectl(t, "rollout", "status", "--timeout=3m", "--namespace", Sandboxes, "daemonset/"+Name+"-node")
}

// Env points the CLI and the SDKs at the release.
func (r *Release) Env() []string {
	return []string{"PADDOCK_URL=" + r.URL, "PADDOCK_API_KEY=" + r.APIKey}
}
