package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// requireRevocation gives an external key to a team that already has data, revokes the key, and then restores it.
func requireRevocation(t *testing.T, s *harness.Server, key string, revoke, restore func()) {
	t.Helper()
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(strings.ToUpper(r.Header.Get("Authorization"))))
	})
	cli(t, s, "", "team", "create", "tenant")
	client, err := paddock.NewClient(paddock.Options{
		URL:    s.Client.Endpoint().URL,
		APIKey: cli(t, s, "", "key", "create", "--team", "tenant", "--scope", "read,exec,manage,admin"),
	})
	require.NoError(t, err)
	secret := paddock.SecretRequest{Name: "TOKEN", Value: "the-real-value", Scope: []string{host}}
	require.NoError(t, errOf(client.SetSecret(t.Context(), secret)))
	require.NoError(t, errOf(client.UpdateTeam(t.Context(), "tenant", paddock.TeamChange{AuditContent: new(true)})))
	box := createOn(t, client, paddock.CreateRequest{Secrets: []string{"TOKEN"}})
	neighbour := createOn(t, s.Client, paddock.CreateRequest{})
	require.NoError(t, errOf(client.BuildTemplate(t.Context(), paddock.BuildRequest{
		Name:       "own",
		Dockerfile: "FROM scratch\nCOPY <<END /f\nin-plain-text\nEND",
	}, nil)))
	own := createOn(t, client, paddock.CreateRequest{Template: "own"})
	createOn(t, client, paddock.CreateRequest{Ephemeral: true})
	volume := newVolume(t, client, 0)
	require.NoError(t, errOf(client.VolumeFiles(volume).Write(t.Context(), "f", []byte("in-plain-text"))))
	fingerprint := startCounter(t, box, 1<<20)
	sh(t, box, "yes in-plain-text | head -1000 | tee f")
	snap := snapshot(t, box, paddock.SnapshotRequest{})

	before := teamStorage(t, client)
	requireCode(t, "forbidden", errOf(client.UpdateTeam(t.Context(), "tenant", paddock.TeamChange{Key: &key})))
	cli(t, s, "", "team", "set", "tenant", "--key", key)
	require.NoError(t, errOf(client.UpdateTeam(t.Context(), "tenant", paddock.TeamChange{RotateKey: true})))
	require.Equal(t, before, teamStorage(t, client), "no data was rewritten")
	addToCounter(t, box, 1)
	require.NotEmpty(t, filesWith(t, s.Home, "in-plain-text"), "the search sees a running sandbox's disk")

	revoke()
	read := func() error { return errOf(client.SnapshotFiles(snap.ID).Read(t.Context(), "f")) }
	await(t, "the revocation", func() bool { return paddock.ErrorCode(read()) == "key_unavailable" })
	require.Len(t, s.Runners(), 1)
	require.Empty(t, filesWith(t, s.Home, "in-plain-text"))
	require.Equal(t, []string{box.ID, own.ID}, idsOf(t, client, paddock.ListFilter{State: "paused"}))
	for range 2 {
		for _, err := range []error{
			read(),
			errOf(box.Run(t.Context(), paddock.CommandRequest{Script: "true"})),
			errOf(client.Create(t.Context(), paddock.CreateRequest{})),
			errOf(client.VolumeFiles(volume).Read(t.Context(), "f")),
			errOf(client.ExportTemplate(t.Context(), "own")),
			errOf(client.SetSecret(t.Context(), secret)),
			errOf(s.Client.UpdateTeam(t.Context(), "tenant", paddock.TeamChange{Key: new("")})),
		} {
			requireCode(t, "key_unavailable", err)
		}
		require.NoError(t, s.Signal(syscall.SIGKILL))
		require.NoError(t, s.Start())
	}
	for _, e := range events(t, client, box.ID, "command.end") {
		require.Empty(t, e.Content)
	}
	require.Contains(t, cli(t, s, "", "team", "ls"), "(revoked)")
	require.Equal(t, "fine", sh(t, neighbour, "echo fine"))

	restore()
	await(t, "the key to work again", func() bool { return read() == nil })
	require.Equal(t, "1"+fingerprint, addToCounter(t, box, 0), "it was saved before it stopped")
	require.Equal(t, "in-plain-text", readVolumeFile(t, client, volume, "f"))
	require.NoError(t, errOf(own.Files.Stat(t.Context(), "/f")))
	require.Equal(t, "BEARER THE-REAL-VALUE", sh(t, box, `curl -s -H "Authorization: Bearer $TOKEN" https://`+host))
	requireStorageIntact(t, s.Client)
}

func TestATeamsKeyInAFile(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t, "PADDOCK_KEY_CHECK_EVERY=200ms")
	content := cli(t, s, "", "team", "keygen")
	key := writeLocal(t, filepath.Join(s.Dir, "tenant.key"), content)
	for _, bad := range []string{
		filepath.Join(s.Dir, "absent"),
		writeLocal(t, filepath.Join(s.Dir, "other"), "top-secret"),
		"base64key://top-secret",
		content,
	} {
		result := s.CLI("team", "set", "--key", bad)
		require.Contains(t, result.Stderr, "cannot be used")
		require.NotRegexp(t, "top-secret|AGE-SECRET", result.Stderr)
	}
	requireRevocation(t, s, key,
		func() { writeLocal(t, key, cli(t, s, "", "team", "keygen")) }, // A wrong key counts as a revoked key.
		func() { writeLocal(t, key, "\ufeff"+strings.ReplaceAll(content, "\n", "\r\n")) })

	// After the team has moved to another key, the old key is no longer needed.
	cli(t, s, "", "team", "set", "tenant", "--key", "none")
	require.NoError(t, os.Remove(key))
	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.NoError(t, s.Start())
	requireStorageIntact(t, s.Client)
}
