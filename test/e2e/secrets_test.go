package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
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

// newSecret returns the name and the value of a secret on the shared server.
func newSecret(t *testing.T, flags ...string) (name, value string) {
	t.Helper()
	name = "S" + rand.Text()
	value = "sk-" + rand.Text()
	cli(t, shared, value+"\r\n", append([]string{"secret", "set", name}, flags...)...)
	return name, value
}

// sentRequest runs curl in the sandbox, and returns the request as the upstream server received it.
func sentRequest(t *testing.T, box *paddock.Sandbox, args string) string {
	t.Helper()
	mark := rand.Text()
	sh(t, box, "curl -sS -H 'Mark: "+mark+"' "+args)
	require.Len(t, world.Seen(mark), 1)
	return world.Seen(mark)[0]
}

func basicAuth(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestTheGatewayInjectsSecrets(t *testing.T) {
	t.Parallel()
	swapped := serve(hello)
	named := serve(hello)
	bearer := serve(hello)
	formatted := serve(hello)
	a, aValue := newSecret(t, "--scope", "GET "+swapped+"/a/*", swapped+"/b")
	b, bValue := newSecret(t, "--scope", named, "--header", "x-service-key")
	c, cValue := newSecret(t, "--scope", bearer, "--header", "Authorization")
	d, dValue := newSecret(t, "--scope", formatted, "--header", "Authorization: Token token={secret}")
	box := createOn(t, shared.Client, paddock.CreateRequest{Secrets: []string{"KEY=" + a, b, c, d}})
	require.Regexp(t, "^paddock-placeholder-", sh(t, box, "echo $"+b))
	for args, want := range map[string]string{
		`-H "Authorization: Bearer $KEY" https://` + swapped + "/a/x": "Authorization: Bearer " + aValue,
		`-H "x-api-key: $KEY" https://` + swapped + "/b":              "X-Api-Key: " + aValue,
		`-u "me:$KEY" https://` + swapped + "/b":                      "Authorization: " + basicAuth("me:"+aValue),
		"-H 'X-Service-Key: mine' https://" + named:                   "X-Service-Key: " + bValue,
		"-H 'Connection: Authorization' --http1.1 https://" + bearer:  "Authorization: Bearer " + cValue,
		"https://" + formatted:                                        "Authorization: Token token=" + dValue,
	} {
		require.Contains(t, sentRequest(t, box, args), "\r\n"+want+"\r\n", args)
	}
	require.NotContains(t, sentRequest(t, box, "https://"+swapped+"/b"), aValue)
	require.NotContains(t, sentRequest(t, box, "-X TRACE https://"+named), bValue)
	wrongMethod := curlStatus(t, box, "-d x https://"+swapped+"/a/x")
	wrongPath := curlStatus(t, box, "https://"+swapped+"/c")
	require.Equal(t, "403 403", wrongMethod+" "+wrongPath, "it allows its scope and no more")

	other := createOn(t, shared.Client, paddock.CreateRequest{
		Allow: []string{swapped},
		Env:   map[string]string{"KEY": sh(t, box, "echo $KEY")},
	})
	require.NotContains(t, sentRequest(t, other, `-H "Authorization: $KEY" https://`+swapped+"/b"), aValue,
		"a placeholder is worth nothing elsewhere")
	requireCode(t, "secret_not_found", errOf(newTeam(t).Create(t.Context(), paddock.CreateRequest{Secrets: []string{a}})))
	uses := events(t, shared.Client, box.ID, "secret.use")
	require.Len(t, uses, 6)
	require.Contains(t, []any{a, b, c, d}, uses[0].Details["secret"])
}

func TestSecretsRotateAndAreRevokedLive(t *testing.T) {
	t.Parallel()
	gone := make(chan struct{}, 1)
	later := make(chan string)
	first := ""
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stream" {
			for line := "begun"; line != ""; line = <-later {
				fmt.Fprintln(w, line)
				_ = http.NewResponseController(w).Flush()
			}
			endlessStream(gone)(w, r)
		}
		fmt.Fprint(w, "once you sent ", first)
	})
	name, first := newSecret(t, "--scope", host)
	box := newBoxAllowing(t, host)
	sh(t, box, "echo ran before")
	cli(t, shared, "", "secret", "grant", box.ID, "KEY="+name)
	signed := `-H "Authorization: $KEY" https://` + host
	require.Contains(t, sentRequest(t, box, signed), first)
	commands, err := box.ListCommands(t.Context())
	require.NoError(t, err)
	require.Len(t, commands, 2, "a grant forgets no command")

	stream := start(t, box, paddock.CommandRequest{Script: "curl -sSN " + signed + "/stream"})
	awaitOutput(t, stream, "begun")
	cli(t, shared, "second-value\n", "secret", "set", name)
	require.Contains(t, sentRequest(t, box, signed), "Authorization: second-value\r\n")
	require.Equal(t, "once you sent "+strings.Repeat("*", len(first)), sh(t, box, "curl -sS "+signed))
	later <- "now second-value."
	awaitOutput(t, stream, "now ************.") // A rotation keeps streams open, and masks the new value at once.
	close(later)

	placeholder := sh(t, box, "echo $KEY")
	cli(t, shared, "", "secret", "rm", name)
	<-gone
	require.Empty(t, sh(t, box, "echo $KEY"))
	cli(t, shared, "third-value", "secret", "set", name, "--scope", host)
	require.Contains(t, sentRequest(t, box, "-H 'Authorization: "+placeholder+"' https://"+host), placeholder,
		"a new secret of the same name is not granted")
}

func TestEchoesAreMasked(t *testing.T) {
	t.Parallel()
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Authorization")
		switch r.URL.Path {
		case "/socket":
			greetAndEcho(w, r)
		case "/unknown":
			w.Header().Set("Content-Encoding", "compress")
			fmt.Fprint(w, key)
		case "/packed":
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, key, " ", r.Header.Get("Accept-Encoding"))
			_ = packed.Close()
		default:
			w.Header().Set("Link", key)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "Late")
			w.Header().Set("Location", "/?"+key)
			fmt.Fprint(w, key)
			w.Header().Set("Late", key)
		}
	})
	name, value := newSecret(t, "--scope", host)
	box := createOn(t, shared.Client, paddock.CreateRequest{Secrets: []string{"KEY=" + name}})
	installGoClient(t, box)
	stars := strings.Repeat("*", len(value))
	curl := `curl -sS -H "Authorization: $KEY" https://` + host
	for _, version := range []string{" --http1.1", " --http2"} {
		everywhere := sh(t, box, curl+" -D -"+version)
		require.NotContains(t, everywhere, value)
		require.GreaterOrEqual(t, strings.Count(everywhere, stars), 4, everywhere)
	}
	require.NotContains(t, sh(t, box, `curl -sS -u "me:$KEY" https://`+host), basicAuth("me:" + value)[12:])
	require.Equal(t, stars+" gzip", sh(t, box, curl+"/packed -H 'Accept-Encoding: compress, gzip' | gunzip"))
	require.Contains(t, sh(t, box, curl+"/unknown"), `cannot be searched for secrets: it is compressed with "compress"`)
	require.Contains(t, sh(t, box, "client websocket wss://"+host+"/socket"), `"welcome, Bearer `+stars+`"`)
	require.NotZero(t, events(t, shared.Client, box.ID, "net.response")[0].Details["masked"])
}

func TestBadSecretsAreRefusedWithoutBeingRepeated(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		stdin string
		args  []string
	}{
		"is empty":                     {"\n", []string{"--scope", "a.test"}},
		"several lines":                {"hunter2\nhunter2", []string{"--scope", "a.test"}},
		"needs a scope":                {"hunter2", nil},
		"scope[1]: a secret cannot be": {"hunter2", []string{"--scope", "a.test", "--scope", "*"}},
		"scope[0]: a secret cannot be": {"hunter2", []string{"--scope", "tcp://a.test:1"}},
		"cannot be a secret's header":  {"hunter2", []string{"--scope", "a.test", "--header", "Host"}},
		"does not say where":           {"hunter2", []string{"--scope", "a.test", "--header", "X-Key: hunter2"}},
		"goes on stdin":                {"", []string{"hunter2", "--scope", "a.test"}},
	} {
		cmd := shared.Command(append([]string{"secret", "set", "refused"}, c.args...)...)
		cmd.Stdin = strings.NewReader(c.stdin)
		result := harness.Run(cmd)
		require.NotZero(t, result.Status)
		require.Contains(t, result.Stderr, want)
		require.NotContains(t, result.Stderr, "hunter2")
	}
	require.NotContains(t, cli(t, shared, "", "secret", "ls"), "refused")
}

// requireNowhere checks that no file under a directory contains any of the texts.
func requireNowhere(t *testing.T, dir string, texts ...string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(name) // A journal file may have just been removed.
			for _, text := range texts {
				require.False(t, bytes.Contains(content, []byte(text)), "%s holds %s", name, text)
			}
		}
		return nil
	}))
}

func TestSecretsAreEncryptedAtRest(t *testing.T) {
	t.Parallel()
	host := serve(hello)
	value := rand.Text()
	s := newWorldServer(t)
	cli(t, s, value, "secret", "set", "KEY", "--scope", host, "--header", "X-Key")
	cli(t, s, "", "team", "set", "--audit-content")
	box := createOn(t, s.Client, paddock.CreateRequest{Secrets: []string{"KEY"}})
	output := sh(t, box, "curl -sS -o /dev/null https://"+host+"; head -c15 /dev/urandom | base32")
	shown := cli(t, s, "", "audit", "export") + cli(t, s, "", "secret", "ls", "--json") +
		cli(t, s, "", "net", "ls", box.ID, "--json")
	require.Contains(t, shown, output)
	require.NotContains(t, shown, value)
	requireNowhere(t, s.Home, value, "PRIVATE KEY", "PRIVATE+KEY")
	requireNowhere(t, filepath.Join(s.Home, "paddock.db-wal"), output)

	require.NoError(t, s.Signal(syscall.SIGTERM))
	master := filepath.Join(s.Home, "master.key")
	key := readLocal(t, master)
	require.NoError(t, os.Remove(master))
	require.ErrorContains(t, s.Start(), "restore the file")
	writeLocal(t, master, "paddock-master-key-1:"+strings.Repeat("0", 64))
	require.ErrorContains(t, s.Start(), "not the master key of this database")
	s.Env = append(s.Env,
		"PADDOCK_MASTER_KEY="+writeLocal(t, filepath.Join(s.Dir, "moved.key"), strings.TrimSpace(key)+"\r\n"))
	require.NoError(t, s.Start())
	later := createOn(t, s.Client, paddock.CreateRequest{Secrets: []string{"KEY"}})
	require.Contains(t, sentRequest(t, later, "https://"+host), value)
}
