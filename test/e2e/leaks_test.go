package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestEscapedEchoesAreMasked(t *testing.T) {
	t.Parallel()
	const value = "first+second/third=fourth0123456789"
	encoded := base64.StdEncoding.EncodeToString([]byte(value + "!"))
	echoes := []string{
		"first%2Bsecond/third%3Dfourth0123456789",
		"first%2bsecond%2fthird%3dfourth0123456789",
		url.QueryEscape(url.QueryEscape(value)),
		`first\u002Bsecond/third\u003dfourth0123456789`,
		"first&#43;second/third=fourth0123456789",
		fmt.Sprintf("%X", value),
		encoded[:20] + "\r\n" + encoded[20:],
	}
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/socket" {
			fmt.Fprint(w, strings.Join(echoes, "\n\n"))
			return
		}
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		message, err := socket.Writer(r.Context(), websocket.MessageText)
		if err != nil {
			return
		}
		_, _ = io.WriteString(message, value[:9]) // Each write becomes a separate frame.
		_, _ = io.WriteString(message, value[9:])
		err = message.Close()
		for err == nil {
			kind, data, readErr := socket.Read(r.Context())
			err = readErr
			if err == nil {
				err = socket.Write(r.Context(), kind, data)
			}
		}
	})
	name := "S" + rand.Text()
	cli(t, shared, value, "secret", "set", name, "--scope", host)
	box := createOn(t, shared.Client, paddock.CreateRequest{Secrets: []string{"KEY=" + name}})
	got := strings.Split(sh(t, box, "curl -sS https://"+host), "\n\n")
	require.Len(t, got, len(echoes))
	for i, echo := range got {
		require.Regexp(t, `^[*\r\n]+\w{0,2}$`, echo, echoes[i])
	}
	installGoClient(t, box)
	require.Contains(t, sh(t, box, "client websocket wss://"+host+"/socket"), strings.Repeat("*", len(value)))
}

func TestASecretsScopeRefusesOtherCredentials(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		w.Header().Set("Set-Cookie", "visit=issued")
		if r.URL.Path == "/download" {
			http.Redirect(w, r, "/file?token=signed", http.StatusFound)
		}
	})
	name, _ := newSecret(t, "--scope", host)
	box := createOn(t, shared.Client, paddock.CreateRequest{Secrets: []string{"KEY=" + name}})
	signed := `-H "Authorization: Bearer $KEY" https://` + host
	own := []string{
		"-H 'Authorization: Bearer hunter2' https://" + host,
		"-u me:hunter2 https://" + host,
		"-u me:hunter2 http://" + host,
		"-H 'X-Api-Key: hunter2' " + signed,
		"-b session=hunter2 " + signed,
		signed + "/?key=hunter2",
	}
	for _, args := range own {
		require.Equal(t, "403", curlStatus(t, box, args), args)
	}
	require.Zero(t, reached.Load())
	await(t, "the refusals", func() bool {
		return len(events(t, shared.Client, box.ID, "net.refusal")) == len(own)
	})
	refusals := events(t, shared.Client, box.ID, "net.refusal")
	require.Equal(t, "own credential", refusals[0].Rule)
	require.NotContains(t, fmt.Sprint(refusals), "hunter2")

	for _, args := range []string{
		"https://" + host,
		"-c jar " + signed,
		"-b jar " + signed,
		"-L " + signed + "/download",
	} {
		require.Equal(t, "200", curlStatus(t, box, args), args)
	}
	cli(t, shared, "", "net", "allow", box.ID, host)
	for _, args := range own {
		require.Equal(t, "200", curlStatus(t, box, args), args)
	}
}

func TestProviderWebToolsAreRefusedByDefault(t *testing.T) {
	t.Parallel()
	var whole atomic.Int32
	host := serve(func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			whole.Add(1)
		}
	})
	box := newBoxAllowing(t, host)
	sh(t, box, `{ printf '{"input": "'; head -c 3000000 /dev/zero | tr '\0' x; printf '"'; } >start
		{ cat start; echo '}'; } >long; { cat start; echo ', "tools": [{"type": "web_search"}]}'; } >long-search`)
	post := func(body, path string) string { return curlStatus(t, box, "-d '"+body+"' https://"+host+path) }
	reaching := map[string]string{
		`{"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}`:    "/v1/messages",
		`{"messages": [{"content": [{"source": {"url": "http://a.test"}}]}]}`: "/v1/messages",
		`{"tools": [{"type": "mcp", "server_url": "https://a.test"}]}`:        "/v1/responses",
		`{"tools": [{"urlContext": {}}]}`:                                     "/v1beta/models/m:generateContent",
		"@long-search":                                                        "/v1/responses",
	}
	for body, path := range reaching {
		require.Equal(t, "403", post(body, path), body)
	}
	require.Zero(t, whole.Load())
	await(t, "the refusals", func() bool {
		return len(events(t, shared.Client, box.ID, "net.refusal")) == len(reaching)
	})
	require.Equal(t, "provider-tools", events(t, shared.Client, box.ID, "net.refusal")[0].Details["would_allow"])
	require.Equal(t, "200", post(`{"tools": [{"name": "web_search"}]}`, "/v1/messages"))
	require.Equal(t, "200", post("@long", "/v1/responses"))

	for _, rule := range []string{"provider-tools", "*"} {
		cli(t, shared, "", "net", "allow", box.ID, rule)
		for body, path := range reaching {
			require.Equal(t, "200", post(body, path), body)
		}
		cli(t, shared, "", "net", "rm", box.ID, rule)
	}
}
