package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestASingleHostOnPostgreSQL(t *testing.T) {
	t.Parallel()
	postgres := harness.Postgres(t)
	key := "pdk_" + strings.Repeat("ab", 20)
	env := []string{
		"PADDOCK_POOL_SIZE=0",
		"PADDOCK_DATABASE=" + postgres.Database(t),
		"PADDOCK_OPERATOR_KEY=" + writeLocal(t, filepath.Join(t.TempDir(), "key"), "\ufeff"+key+"\r\n"),
	}
	s := newServer(t, env...)
	require.Equal(t, key, s.Client.Endpoint().APIKey)
	require.NoFileExists(t, filepath.Join(s.Home, "paddock.db"))
	box := createOn(t, s.Client, paddock.CreateRequest{})
	pid := sh(t, box, "sleep 1000 &>/dev/null & echo $!")
	user{harness.Home(t, env...), t}.fails(1, "is using this database", "serve")

	postgres.Stop()
	noRetries, err := paddock.NewClient(paddock.Options{URL: s.Client.Endpoint().URL, APIKey: key, RetryFor: -1})
	require.NoError(t, err)
	_, err = noRetries.Create(t.Context(), paddock.CreateRequest{})
	requireCode(t, "unavailable", err)
	require.ErrorContains(t, err, "database")
	require.NoError(t, postgres.Start())
	sh(t, box, "kill -0 "+pid)

	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, s.Start())
	sh(t, box, "kill -0 "+pid)

	keys, err := s.Client.ListKeys(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, keys, 1)
	require.NoError(t, s.Client.RevokeKey(t.Context(), keys[0].ID))
	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.NoError(t, s.Start())
	require.NotContains(t, cli(t, s, "", "env"), key, "a key that was revoked has come back")
}

func TestAClustersSettingsAreChecked(t *testing.T) {
	t.Parallel()
	u := user{harness.Home(t), t}
	whole := []string{
		"serve",
		"--kubernetes",
		"a/b",
		"--database",
		"postgres://127.0.0.1:1/d",
		"--storage",
		"s3://b",
		"--master-key",
		u.path("missing"),
		"--replica-address",
		"127.0.0.1:0",
	}
	for says, flags := range map[string][]string{
		"NAMESPACE/NAME":              {"--kubernetes", "paddock"},
		"must share their records":    {"--storage", u.path("folder")},
		"other replicas cannot reach": {"--replica-address", "0.0.0.0:8701"},
		"must be above 0 and at most": {"--pod-cpu-share", "NaN"},
		"at least 15s":                {"--pod-lease", "1s"},
		"cannot use the master key":   nil,
	} {
		u.fails(1, says, append(whole[:len(whole):len(whole)], flags...)...)
	}
	u.fails(1, "is not pdk_ and 40", "serve", "--operator-key", writeLocal(t, u.path("key"), "hunter2"))
	u.fails(1, "only in the pods that Paddock's Helm chart sets up", "pod")
	u.fails(2, "an s3:// URL", "template", "upload", "base")
}
