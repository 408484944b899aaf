package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestTheHomesOwnerIsNeverLockedOut(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	u := user{s, t}
	server := s.PID()
	id := u.ok("create")
	old, err := paddock.NewClient(paddock.Options{URL: s.Client.Endpoint().URL, APIKey: s.Client.Endpoint().APIKey})
	require.NoError(t, err)
	me, err := old.Me(t.Context())
	require.NoError(t, err)

	u.ok("key", "revoke", me.Key.ID)
	require.Equal(t, id, u.ok("ls", "-q"))
	require.NoError(t, errOf(s.Client.Me(t.Context())), "a client that found the server by its home follows the new key")
	requireCode(t, "unauthenticated", errOf(old.Me(t.Context())))
	u.fails(1, "it is the default team", "team", "rm", me.Team.ID)

	file := filepath.Join(s.Home, paddock.ServerFile)
	for name, damage := range map[string]func() error{
		"removed":  func() error { return os.Remove(file) },
		"emptied":  func() error { return os.Truncate(file, 0) },
		"replaced": func() error { return os.Rename(writeLocal(t, u.path("other.json"), "{}"), file) },
	} {
		require.NoError(t, damage())
		require.Equal(t, "alive", u.ok("exec", id, "echo", "alive"), name)
		require.Equal(t, server, s.PID(), "a second server took the home whose file was %s", name)
	}
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())

	me, err = s.Client.Me(t.Context())
	require.NoError(t, err)
	u.ok("key", "revoke", me.Key.ID)
	u.ok("shutdown", "--force")
	require.Zero(t, s.PID())
}

func TestAServerExitsWhenItsHomeIsDeleted(t *testing.T) {
	t.Parallel()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	var log syncBuffer
	cmd := s.Command("serve")
	cmd.Stderr = &log
	require.NoError(t, cmd.Start())
	log.await(t, "serving")
	await(t, "the home to be removed", func() bool { return os.RemoveAll(s.Home) == nil })
	require.NoError(t, cmd.Wait())
	require.Contains(t, log.String(), "the home has been deleted")
}
