package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestBadInputIsExplainedAndChangesNothing(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	box := createOn(t, client, paddock.CreateRequest{Name: "box", TTL: paddock.Hour})
	const create, command = "POST /v1/sandboxes", "POST /v1/sandboxes/box/commands"
	for _, c := range []struct {
		route, body string
		status      int
		says        string
	}{
		{create, `{"memroy": "1g"}`, 400, `no field "memroy"`},
		{create, `{"memory": "lots"}`, 400, `"lots" is not a size`},
		{create, `{"memory": 512}`, 400, "give a unit"},
		{create, `{"memory": -1}`, 400, "not a size"},
		{create, `{"memory": true}`, 400, "memory"},
		{create, `{"memory": "900t"}`, 400, "memory is 900 TiB"},
		{create, `{"cpus": 4096}`, 400, "cpus is 4096"},
		{create, `{"cpus": -1}`, 400, "cpus is -1"},
		{create, `{"ttl": "soon"}`, 400, `"soon" is not a duration`},
		{create, `{"ttl": 1e30}`, 400, "100 years"},
		{create, `{"name": "a/b"}`, 400, "cannot name a sandbox"},
		{create, `{"name": "` + box.ID + `"}`, 400, "form of an ID"},
		{create, `{"labels": {"a": "\u001b[2J"}}`, 400, "plain text"},
		{create, `{"env": {"A=B": ""}}`, 400, "environment variable"},
		{create, `{"isolation": "none"}`, 400, `no isolation "none"`},
		{create, `{"template": "nope"}`, 404, "choose from: base"},
		{create, `{"name": "x"`, 400, "JSON"},
		{create, `[]`, 400, "object"},
		{create, "\xff\xfe{\x00}\x00", 400, "UTF-8"},
		{create, `{"name": "` + strings.Repeat("x", 17<<20) + `"}`, 413, "16 MiB"},
		{"GET /v1/sandboxes?lable=a=b", "", 400, "lable"},
		{"GET /v1/sandboxes?label=a", "", 400, "KEY=VALUE"},
		{"GET /v1/sandboxes?cursor=zz", "", 400, "cursor"},
		{"GET /v1/sandboxes/nope", "", 404, `no sandbox "nope"`},
		{"DELETE /v1/sandboxes/sb2aaaaaaaaaaaaaaaaa", "", 404, "no sandbox"},
		{"GET /v1/nothing", "", 404, "no route"},
		{"PATCH /v1/sandboxes/box", `{"ttl": 5, "name": "not ok"}`, 400, "cannot name"},
		{"POST /v1/sandboxes/box/extend", `{}`, 400, "duration"},
		{"POST /v1/sandboxes/box/extend", `{"duration": "-5m"}`, 400, "not a duration"},
		{command, `{}`, 400, "empty"},
		{command, `{"argv": "touch made"}`, 400, "argv"},
		{command, `{"argv": ["touch", "made"], "script": "true"}`, 400, "both"},
		{command, `{"argv": ["touch", "made", "\u0000"]}`, 400, "NUL"},
		{command, `{"argv": ["touch", "made", "` + strings.Repeat("x", 200<<10) + `"]}`, 413, "128 KiB"},
		{command, `{"script": "touch made", "timout": 5}`, 400, "timout"},
		{command, `{"script": "touch made", "user": "ghost"}`, 400, `no user "ghost"`},
		{command, `{"script": "touch made", "cwd": "/no/where"}`, 400, "/no/where"},
		{command, `{"script": "touch made", "cwd": "/root"}`, 400, "permission denied"},
		{command, `{"script": "touch made", "max_output": "1g"}`, 400, "max_output"},
		{"GET /v1/sandboxes/box/commands/nope", "", 404, "no command"},
		{"GET /v1/sandboxes/box/commands/nope/output?offset=-1", "", 400, "offset"},
		{"GET /v1/sandboxes/box/files", "", 400, "path"},
		{"GET /v1/sandboxes/box/files?path=%zz", "", 400, "query"},
		{"GET /v1/sandboxes/box/files?path=nope", "", 404, "/home/user/nope"},
		{"PUT /v1/sandboxes/box/files?path=made&mode=999", "x", 400, "octal"},
	} {
		res := callOn(t, client.Endpoint(), c.route, c.body)
		require.Equal(t, c.status, res.StatusCode, "%s %.80s: %s", c.route, c.body, res.body)
		problem := res.problem(t)
		require.Contains(t, problem.Error(), c.says, "%s %.80s", c.route, c.body)
		require.NotEmpty(t, problem.Hint, "%s %.80s", c.route, c.body)
	}
	boxes, err := client.List(t.Context(), paddock.ListFilter{})
	require.NoError(t, err)
	require.Equal(t, []paddock.SandboxInfo{box.SandboxInfo}, boxes)
	require.Empty(t, sh(t, box, "ls"))
}

func TestLooselyFormattedRequestsAreAccepted(t *testing.T) {
	t.Parallel()
	var info paddock.SandboxInfo
	res := call(t, "POST /v1/sandboxes",
		"\ufeff{\r\n\"memory\": \"0.5 GiB\", \"disk\": 104857600, \"ttl\": \"1h 30m\", \"name\": null}\r\n",
		"Content-Type", "application/x-www-form-urlencoded", "Accept", "text/html")
	require.Equal(t, http.StatusCreated, res.StatusCode, res.body)
	res.decode(t, &info)
	require.Equal(t, []any{512 * paddock.MiB, 100 * paddock.MiB, 90 * time.Minute},
		[]any{info.Memory, info.Disk, info.ExpiresAt.Sub(info.CreatedAt)})
	require.Equal(t, http.StatusNoContent, call(t, "DELETE /v1/sandboxes/"+info.ID, "").StatusCode)

	call(t, "POST /v1/sandboxes", "").decode(t, &info)
	require.Equal(t, "running", info.State)
	require.NoError(t, shared.Client.Sandbox(info.ID).Delete(t.Context()))
}

func TestKeys(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	admin := newTeam(t, "read", "exec", "manage", "admin")
	key, err := admin.CreateKey(ctx, paddock.KeyRequest{Name: "ci"})
	require.NoError(t, err)
	require.Regexp(t, "^pdk_[0-9a-f]{40}$", key.Secret)
	requireCode(t, "forbidden", errOf(admin.CreateKey(ctx, paddock.KeyRequest{Scopes: []string{"operator"}})))
	requireCode(t, "forbidden", errOf(admin.CreateKey(ctx, paddock.KeyRequest{Team: "default"})))
	requireCode(t, "invalid_request", errOf(admin.CreateKey(ctx, paddock.KeyRequest{Scopes: []string{"all"}})))
	requireCode(t, "not_found", newTeam(t, "admin").RevokeKey(ctx, key.ID))
	listed, err := admin.ListKeys(ctx, "")
	require.NoError(t, err)
	require.Len(t, listed, 2)
	require.Empty(t, listed[1].Secret)
	stored, _ := filepath.Glob(filepath.Join(shared.Home, "paddock.db*"))
	require.NotEmpty(t, stored)
	for _, name := range stored {
		require.False(t, strings.Contains(readLocal(t, name), key.Secret[4:]), "%s holds the secret", name)
	}

	client, err := paddock.NewClient(paddock.Options{URL: admin.Endpoint().URL, APIKey: "e2b_" + key.Secret[4:]})
	require.NoError(t, err)
	box := createOn(t, admin, paddock.CreateRequest{})
	requireCode(t, "conflict", shared.Client.DeleteTeam(ctx, key.Team))
	command := start(t, client.Sandbox(box.ID), paddock.CommandRequest{Script: "echo on; sleep 600"})
	var out syncBuffer
	ended := make(chan error, 1)
	go func() { ended <- errOf(command.Stream(ctx, paddock.StreamOptions{Stdout: &out})) }()
	out.await(t, "on")
	require.NoError(t, admin.RevokeKey(ctx, key.ID))
	require.ErrorContains(t, errOf(client.Me(ctx)), "revoked")
	requireCode(t, "unauthenticated", <-ended)

	brief, err := admin.CreateKey(ctx, paddock.KeyRequest{TTL: paddock.Millisecond})
	require.NoError(t, err)
	time.Sleep(time.Until(*brief.ExpiresAt))
	require.Contains(t,
		callOn(t, paddock.Endpoint{URL: admin.Endpoint().URL, APIKey: brief.Secret}, "GET /v1/me", "").body, "expired")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	save := func(kind string, der []byte) string {
		text := strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
		return writeLocal(t, filepath.Join(t.TempDir(), "pem"), "\ufeff"+text)
	}
	certFile := save("CERTIFICATE", cert)

	refused := harness.Home(t).CLI("serve", "--listen", "0.0.0.0:0")
	require.Equal(t, 1, refused.Status)
	require.Contains(t, refused.Stderr, "--tls-cert")

	s := newServer(t, "PADDOCK_LISTEN=127.0.0.1:0", "PADDOCK_TLS_CERT="+certFile,
		"PADDOCK_TLS_KEY="+save("PRIVATE KEY", key))
	await(t, "the log", func() bool { return strings.Contains(s.Log(), "https://") })
	address := regexp.MustCompile(`https://\S+`).FindString(s.Log())
	remote := []string{"PADDOCK_URL=" + address, "PADDOCK_API_KEY=" + s.Client.Endpoint().APIKey}
	require.Contains(t, harness.Home(t, remote...).CLI("ls").Stderr, "certificate")
	result := harness.Home(t, append(remote, "PADDOCK_CA_FILE="+certFile)...).CLI("run", "--", "echo", "secure")
	require.Equal(t, "secure\n", result.Stdout, result.Stderr)

	roots := x509.NewCertPool()
	p := pageOf(t, s.Client)
	require.True(t, roots.AppendCertsFromPEM(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	p.server = address
	p.origin = address
	p.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	p = p.signedIn()
	require.Regexp(t, "^__Host-paddock_session_.*; Secure;", p.cookie.Raw)
	p.requireStatus(http.StatusOK, "GET /v1/me")
}

func TestSandboxFilesAreNeverServedAsHTML(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	write(t, box.Files, "x.html", "<html><script>alert(1)</script>")
	res := call(t, "GET /v1/sandboxes/"+box.ID+"/files?path=x.html", "")
	require.Equal(t, []string{"application/octet-stream", "nosniff", "attachment"}, []string{
		res.Header.Get("Content-Type"),
		res.Header.Get("X-Content-Type-Options"),
		res.Header.Get("Content-Disposition"),
	})
}

func TestADownloadThatIsCutShortFails(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	sh(t, box, "truncate -s 5G big")
	body, err := box.Files.Open(t.Context(), "big")
	require.NoError(t, err)
	defer body.Close()
	require.NoError(t, box.Delete(t.Context()))
	require.ErrorIs(t, errOf(io.Copy(io.Discard, body)), io.ErrUnexpectedEOF)
}

func TestTheHomeIsPrivate(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"", "server.json", "paddock.db", "runners"} {
		info, err := os.Stat(filepath.Join(shared.Home, name))
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, name)
	}
}
