//go:build slow

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestSlowMigrateToPostgresAndS3(t *testing.T) {
	s3 := harness.S3(t)
	database := harness.Postgres(t).Database(t)
	old := newServer(t, s3.Env...)
	box := createOn(t, old.Client, mountRequest(newVolume(t, old.Client, 0), false))
	fingerprint := startCounter(t, box, 20<<20)
	sh(t, box, "echo kept >/data/note")
	earlier, err := old.Client.AuditCheckpoint(t.Context(), "")
	require.NoError(t, err)
	args := []string{"migrate", "--database", database, "--storage", s3.URL}
	require.Contains(t, old.CLI(args...).Stderr, "a server is running")

	cli(t, old, "", "shutdown")
	masterKey := filepath.Join(old.Home, "master.key")
	require.Regexp(t, `(?s)^Moved \d+ records.*--from-file=master-key=`+masterKey, cli(t, old, "", args...))
	require.Contains(t, cli(t, old, "", args...), "moved there already")

	s := newServer(t, append(s3.Env, "PADDOCK_POOL_SIZE=0", "PADDOCK_DATABASE="+database, "PADDOCK_STORAGE="+s3.URL,
		"PADDOCK_MASTER_KEY="+masterKey)...)
	client, err := paddock.NewClient(paddock.Options{URL: s.Client.Endpoint().URL, APIKey: old.Client.Endpoint().APIKey})
	require.NoError(t, err)
	moved := client.Sandbox(box.ID)
	require.Equal(t, []string{"0" + fingerprint, "kept"},
		[]string{addToCounter(t, moved, 0), sh(t, moved, "cat /data/note")})
	requireStorageIntact(t, client)
	verdict, err := client.VerifyAudit(t.Context(), "", paddock.VerifyRequest{Checkpoint: earlier.Checkpoint})
	require.NoError(t, err)
	require.True(t, verdict.Verified, verdict.Error)

	require.NoError(t, old.Start())
	require.Equal(t, "0"+fingerprint, addToCounter(t, box, 0), "the home is still whole")
}
