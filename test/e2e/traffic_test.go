package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestClientsTrustTheGatewayWithNoSetUp(t *testing.T) {
	t.Parallel()
	host := serve(hello)
	box := newBoxAllowing(t, host)
	require.Empty(t, sh(t, box, "env | grep -i _proxy= || true"))
	for _, client := range []string{
		"curl -sS URL", "sudo curl -sS --http1.1 URL", "env -i curl -sS URL",
		`python3 -c 'import urllib.request as u; print(u.urlopen("URL").read().decode())'`,
		`python3 -c 'from pip._vendor import requests; print(requests.get("URL").text)'`,
		`sudo node -e 'fetch("URL").then(r => r.text()).then(console.log)'`,
		"sudo update-ca-certificates >/dev/null 2>&1; curl -sS URL",
	} {
		require.Equal(t, "hello", sh(t, box, strings.ReplaceAll(client, "URL", "https://"+host+"/")), client)
	}
	require.Contains(t,
		sh(t, box, "openssl s_client -x509_strict -verify_return_error -connect "+host+":443 </dev/null 2>&1"),
		"Verification: OK")
}

func TestARequestAndItsReplyPassUnchanged(t *testing.T) {
	t.Parallel()
	host := serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header()["Date"] = nil
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, "<html>")
	})
	box := newBoxAllowing(t, host)
	const target = "/a%2fb/%7euser/{x}|y;z=1?q=%zz;b&&c=+"
	for _, version := range []string{"1.1", "2"} {
		mark := rand.Text()
		reply := sh(t, box, fmt.Sprintf(`curl -sSig --http%s -H 'User-Agent:' -H 'X-Forwarded-For: me' -H 'Two: 1' `+
			`-H 'Two: 2' -X PATCH -d %s 'https://%s%s'`, version, mark, host, target))
		require.Equal(t, "content-length: 6\r\nset-cookie: a=1\r\nset-cookie: b=2\r\n\r\n<html>", sortedHead(reply))
		require.Contains(t, reply, " 418")
		require.Equal(t, []string{fmt.Sprintf("PATCH %s HTTP/%s\r\nHost: %s\r\nAccept: */*\r\nContent-Length: 26\r\n"+
			"Content-Type: application/x-www-form-urlencoded\r\nTwo: 1\r\nTwo: 2\r\nX-Forwarded-For: me\r\n\r\n%s",
			target, strings.Replace(version, "2", "2.0", 1), host, mark)}, world.Seen(mark))
	}
}

// sortedHead drops the status line of an HTTP response, converts the rest to lower case, and sorts the headers.
func sortedHead(reply string) string {
	head, body, _ := strings.Cut(strings.ToLower(reply), "\r\n\r\n")
	lines := strings.Split(head, "\r\n")[1:]
	slices.Sort(lines)
	return strings.Join(lines, "\r\n") + "\r\n\r\n" + body
}

func TestNpmSeesItsScopedPackage(t *testing.T) {
	t.Parallel()
	host := serve(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name": "@demo/widget", "dist-tags": {"latest": "1.2.3"}, `+
			`"versions": {"1.2.3": {"name": "@demo/widget", "version": "1.2.3"}}}`)
	})
	require.Equal(t, "1.2.3",
		sh(t, newBoxAllowing(t, host), "npm view @demo/widget version --no-update-notifier --registry https://"+host+"/"))
	require.Contains(t, world.Seen(host)[0], "GET /@demo%2fwidget HTTP/1.1")
}

// Each part is sent only after the previous part has reached the sandbox, so any buffering hangs the test.
func TestResponseStreamsAreNotBuffered(t *testing.T) {
	t.Parallel()
	parts := make(chan string)
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		if r.URL.Path == "/sized" {
			w.Header().Set("Content-Type", "text/plain")
			w.Header().Set("Content-Length", "27")
		}
		for range 3 {
			fmt.Fprint(w, <-parts)
			_ = http.NewResponseController(w).Flush()
		}
	})
	box := newBoxAllowing(t, host)
	for _, how := range []string{
		"--http1.1 https://HOST/events",
		"--http2 https://HOST/events",
		"https://HOST/sized",
		"http://HOST/sized",
	} {
		curl := start(t, box, paddock.CommandRequest{Script: "curl -sSN " + strings.Replace(how, "HOST", host, 1)})
		for i := range 3 {
			parts <- fmt.Sprintf("data: %d\n\n", i)
			awaitOutput(t, curl, fmt.Sprintf("data: %d\n\n", i))
		}
		ended, err := curl.Wait(t.Context())
		require.NoError(t, err)
		require.True(t, ended.OK(), ended.Stderr)
	}
}

func TestUploadsAreNotBuffered(t *testing.T) {
	t.Parallel()
	var received syncBuffer
	host := serve(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&received, r.Body) })
	upload := start(t, newBoxAllowing(t, host), paddock.CommandRequest{
		StdinOpen: true,
		Argv: []string{"python3", "-c", `import http.client, sys
c = http.client.HTTPSConnection("` + host + `"); c.request("POST", "/", iter(sys.stdin.buffer.readline, b"")); ` +
			`print(c.getresponse().status)`},
	})
	stdin := upload.Stdin(t.Context())
	for _, line := range []string{"first\n", "second\n"} {
		require.NoError(t, errOf(io.WriteString(stdin, line)))
		received.await(t, line)
	}
	require.NoError(t, stdin.Close())
	awaitOutput(t, upload, "200")
}

func TestLargeBodiesPassIntact(t *testing.T) {
	t.Parallel()
	body := make([]byte, 50<<20)
	_, _ = rand.Read(body)
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		hash := sha256.New()
		_, _ = io.Copy(hash, r.Body)
		switch r.URL.Path {
		case "/down":
			_, _ = io.Copy(w, bytes.NewReader(body))
		case "/cut":
			_, _ = w.Write(body[:1<<20])
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprintf(w, "%x", hash.Sum(nil))
		}
	})
	box := newBoxAllowing(t, host)
	for _, version := range []string{"--http1.1", "--http2"} {
		require.Equal(t, fmt.Sprintf("%x", sha256.Sum256(body)),
			sh(t, box, fmt.Sprintf("curl -sS %s https://%s/down | curl -sS %[1]s -T - https://%[2]s/up", version, host)))
		cut := run(t, box,
			paddock.CommandRequest{Script: fmt.Sprintf("curl -sS -o /dev/null %s https://%s/cut", version, host)})
		require.False(t, cut.OK(), "a reply that broke off must not look whole")
	}
}

func TestWebSocketsAndGRPC(t *testing.T) {
	t.Parallel()
	server := grpc.NewServer()
	status := health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, status)
	sockets := serve(greetAndEcho)
	calls := serve(server.ServeHTTP)
	box := newBoxAllowing(t, "*.mock.test")
	installGoClient(t, box)
	for _, scheme := range []string{"wss", "ws"} {
		require.Equal(t,
			"MessageText \"welcome, Bearer\"\nMessageText \"héllo\"\nMessageBinary \"\\x00\\xff\\r\\n\"\nclosed: <nil>",
			sh(t, box, fmt.Sprintf("client websocket %s://%s/echo", scheme, sockets)))
	}
	for how, target := range map[string]string{"grpcs": calls + ":443", "grpc": calls + ":80"} {
		status.SetServingStatus(target, grpc_health_v1.HealthCheckResponse_SERVING)
		client := start(t, box, paddock.CommandRequest{Argv: []string{"client", how, target}})
		awaitOutput(t, client, "SERVING\nNotFound\nSERVING\n")
		status.SetServingStatus(target, grpc_health_v1.HealthCheckResponse_NOT_SERVING)
		awaitOutput(t, client, "NOT_SERVING\n")
	}
	require.Empty(t, events(t, shared.Client, box.ID, "net.refusal"))
}

func TestTunnelsAreLoggedAndUntouched(t *testing.T) {
	t.Parallel()
	box := newBoxAllowing(t, "tcp://db.test:5432", "203.0.113.1")
	require.Equal(t, "b'raw \\x00' b''\nb'datagram'", sh(t, box, `#!/usr/bin/python3
import socket
s = socket.create_connection(("db.test", 5432)); s.send(b"raw \0"); s.shutdown(socket.SHUT_WR)
print(s.recv(99), s.recv(99))
u = socket.socket(type=socket.SOCK_DGRAM); u.connect(("203.0.113.1", 53)); u.send(b"datagram"); print(u.recv(99))`))
	require.NoError(t, errOf(box.UpdateNetwork(t.Context(), paddock.NetworkChange{Rules: []paddock.Rule{}})))
	require.ElementsMatch(t, []string{
		"net.connect allowed tcp://db.test:5432 allow tcp://db.test:5432",
		"net.close ok tcp://db.test:5432 allow tcp://db.test:5432",
		"net.connect allowed udp://203.0.113.1:53 allow 203.0.113.1/32",
		"net.close failed udp://203.0.113.1:53 allow 203.0.113.1/32",
	}, summarize(events(t, shared.Client, box.ID, "net.connect", "net.close")))
}

func TestTheIntermediateCertificateIsShortLivedAndRenewed(t *testing.T) {
	t.Parallel()
	host := serve(hello)
	s := newWorldServer(t, "PADDOCK_CERTIFICATE_TTL=20s")
	box := createOn(t, s.Client, paddock.CreateRequest{Allow: []string{host}})
	intermediate := func() string {
		return sh(t, box,
			"openssl s_client -showcerts -connect "+host+`:443 </dev/null 2>/dev/null | sed '1,/END CERT/d' >ca.pem
			! openssl x509 -in ca.pem -checkend 21 >/dev/null && openssl x509 -in ca.pem -noout -serial -ext basicConstraints`)
	}
	first := intermediate()
	require.Contains(t, first, "pathlen:0")
	await(t, "another intermediate", func() bool { return intermediate() != first })
	require.Equal(t, "hello", sh(t, box, "curl -sS https://"+host))
}
