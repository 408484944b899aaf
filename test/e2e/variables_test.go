package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func requireNotInDatabase(t *testing.T, s *harness.Server, value string) {
	t.Helper()
	requireNowhere(t, filepath.Join(s.Home, "paddock.db"), value)
	requireNowhere(t, filepath.Join(s.Home, "paddock.db-wal"), value)
}

func TestVariablesAreEncryptedAtRest(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t, "PADDOCK_KEY_CHECK_EVERY=200ms")
	cli(t, s, "", "team", "create", "tenant")
	apiKey := cli(t, s, "", "key", "create", "--team", "tenant", "--scope", "read,exec,manage")
	client, err := paddock.NewClient(paddock.Options{URL: s.Client.Endpoint().URL, APIKey: apiKey})
	require.NoError(t, err)
	identity := cli(t, s, "", "team", "keygen")
	teamKey := writeLocal(t, filepath.Join(s.Dir, "tenant.key"), identity)
	cli(t, s, "", "team", "set", "tenant", "--key", teamKey)

	value := rand.Text()
	request := paddock.CreateRequest{Env: map[string]string{"API_KEY": value}}
	box := createOn(t, client, request)
	doomed := createOn(t, client, request)
	require.Equal(t, strconv.Itoa(len(value)), sh(t, box, "echo ${#API_KEY}"))
	requireNowhere(t, s.Home, value)

	build, err := client.BuildTemplate(t.Context(), paddock.BuildRequest{
		Name: "own", Dockerfile: "FROM scratch\nARG A\nENV A=$A B=" + value, Args: map[string]string{"A": value},
		TemplateSettings: paddock.TemplateSettings{Env: map[string]string{"C": value}},
	}, nil)
	require.NoError(t, err)
	createOn(t, client, paddock.CreateRequest{Template: "own"})
	_, err = client.BuildTemplate(t.Context(), paddock.BuildRequest{
		Name: "broken", Dockerfile: "FROM scratch\nARG A\nCOPY --from=own /$A /", Args: map[string]string{"A": value},
	}, nil)
	require.ErrorContains(t, err, value, "its owner still sees the whole error")
	requireNotInDatabase(t, s, value)

	require.NoError(t, os.Remove(teamKey))
	await(t, "the revocation", func() bool { return len(idsOf(t, client, paddock.ListFilter{State: "paused"})) == 3 })
	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.NoError(t, s.Start())
	require.Len(t, idsOf(t, client, paddock.ListFilter{}), 3)
	require.NoError(t, errOf(box.Info(t.Context())))
	require.NoError(t, doomed.Delete(t.Context()))
	own, err := client.Template(t.Context(), "own")
	require.NoError(t, err)
	require.Equal(t, build.Digest, own.Digest)

	writeLocal(t, teamKey, identity)
	await(t, "the key to work again", func() bool {
		return errOf(box.Run(t.Context(), paddock.CommandRequest{Script: "true"})) == nil
	})
	require.Equal(t, value, sh(t, box, "echo $API_KEY"))
	requireNotInDatabase(t, s, value)
}

func TestADevcontainerTakesNoVariableFromTheHost(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	value := rand.Text()
	u.write("project/.devcontainer.json", `{"image": "tiny", "remoteEnv": {"T": "${localEnv:T}"}}`)
	cmd := u.Command("template", "build", "dev", filepath.Join(u.Dir, "project"))
	cmd.Env = append(cmd.Env, "T="+value)
	result := harness.Run(cmd)
	require.NotZero(t, result.Status)
	require.Contains(t, result.Stderr, "paddock secret set T")
	require.NotContains(t, result.Stderr, value)
	requireNotInDatabase(t, shared, value)
}
