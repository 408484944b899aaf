package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// echoServerScript listens on two ports. Port 8000 echoes each HTTP request, and greets WebSocket clients. Port 9000
// sends a greeting, and returns its input in upper case after the client has finished sending.
const echoServerScript = `const web = require("http").createServer((req, res) => {
  res.setHeader("Set-Cookie", [
    "wide=1; Domain=localhost; Path=/",
    "paddock_token=forged",
    "paddock_session_0=forged",
    "__Host-paddock_session_0=forged",
  ]);
  res.end(req.url + "\n" + JSON.stringify(req.headers));
});
web.on("upgrade", (req, socket) => {
  const accept = require("crypto").createHash("sha1")
    .update(req.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
  socket.on("error", () => {});
  socket.write(Buffer.from("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
    "Sec-WebSocket-Accept: " + accept + "\r\n\r\n\x81\x02hi", "latin1"));
});
require("net").createServer({allowHalfOpen: true}, socket => {
  let all = "";
  socket.on("data", data => all += data).on("end", () => socket.end(all.toUpperCase())).write("ready ");
}).listen(9000, "::1", () => web.listen(8000, "127.0.0.1", () => console.log("listening")));`

func newEchoServerBox(t *testing.T) *paddock.Sandbox {
	t.Helper()
	box := newBox(t)
	awaitOutput(t, start(t, box, paddock.CommandRequest{Argv: []string{"node", "-e", echoServerScript}, Background: true}),
		"listening")
	return box
}

// visit sends a request to the shared server, with the host name of a port's URL in the Host header.
func visit(t *testing.T, address, route string, headers ...string) response {
	t.Helper()
	return visitOn(t, shared, address, route, headers...)
}

func visitOn(t *testing.T, s *harness.Server, address, route string, headers ...string) response {
	t.Helper()
	u, err := url.Parse(address)
	require.NoError(t, err)
	req := request(t, paddock.Endpoint{URL: s.Client.Endpoint().URL}, route, nil, headers...)
	req.Host = u.Host
	res, err := http.DefaultTransport.RoundTrip(req)
	require.NoError(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return response{res, string(body)}
}

func TestAPortsURL(t *testing.T) {
	t.Parallel()
	box := newEchoServerBox(t)
	address := cli(t, shared, "", "port", box.ID, "8000")
	require.Regexp(t, `^http://8000-`+box.ID+`\.localhost:\d+/\?paddock_token=\w{40}$`, address)
	require.Equal(t, address, cli(t, shared, "", "port", box.ID, "8000"))
	_, token, _ := strings.Cut(address, "=")
	require.True(t,
		strings.HasPrefix(harness.Run(exec.Command("curl", "-sS", "--noproxy", "*", address+"&a=%zz")).Stdout, "/?a=%zz\n"),
		"it works as it is printed")

	key := "Bearer " + shared.Client.Endpoint().APIKey
	require.Equal(t, http.StatusUnauthorized, visit(t, address, "GET /v1/sandboxes", "Authorization", key).StatusCode,
		"the API is not on this origin")
	require.Equal(t, http.StatusNotFound, call(t, "GET /x?paddock_token="+token, "").StatusCode,
		"nor the port on the API's")
	res := visit(t, address, "POST /x", "Paddock-Token", token, "Cookie", "a=1; paddock_token="+token+"; b=2",
		"Authorization", key)
	require.Contains(t, res.body, `"cookie":"a=1; b=2"`)
	require.NotRegexp(t, token+"|pdk_", res.body)
	require.Equal(t, []string{"wide=1; Path=/"}, res.Header["Set-Cookie"])

	res = visit(t, address, "GET //evil.test/x?paddock_token="+token+"&b", "Sec-Fetch-Dest", "document")
	require.Equal(t, "/evil.test/x?b", res.Header.Get("Location"))
	require.Contains(t, res.Header.Get("Set-Cookie"), "HttpOnly")
	cookie := []string{"Cookie", "paddock_token=" + token, "Sec-Fetch-Site"}
	require.Equal(t, http.StatusOK, visit(t, address, "POST /", append(cookie, "same-origin")...).StatusCode)
	require.Equal(t, http.StatusUnauthorized, visit(t, address, "GET /", append(cookie, "same-site")...).StatusCode,
		"a neighbour's page")

	silent := cli(t, shared, "", "port", box.ID, "8001", "--public")
	require.Contains(t, visit(t, silent, "GET /").body, "nothing in the sandbox listens on port 8001")
	require.Equal(t, http.StatusNotFound,
		visit(t, strings.Replace(address, "8000", "9000", 1), "GET /", "Paddock-Token", token).StatusCode)
	requireCode(t, "invalid_request", errOf(box.OpenPort(t.Context(), paddock.PortRequest{Port: 1})))
	requireCode(t, "invalid_request", errOf(box.Dial(t.Context(), 1)))
	requireCode(t, "forbidden", errOf(newKey(t, "", "read").Sandbox(box.ID).ListPorts(t.Context())))
	requireCode(t, "forbidden", errOf(newKey(t, "", "exec").Sandbox(box.ID).OpenPort(t.Context(), paddock.PortRequest{
		Port:   8000,
		Public: new(true),
	})))
	require.Subset(t, summarize(events(t, shared.Client, box.ID, "port")),
		[]string{"port.open 8000", "port.request allowed POST /x", "port.request denied GET /v1/sandboxes"})
	require.NotContains(t, cli(t, shared, "", "audit", "ls", box.ID, "--json"), token)
}

func TestClosingAPortCutsOffItsVisitors(t *testing.T) {
	t.Parallel()
	box := newEchoServerBox(t)
	for _, public := range []bool{true, false} {
		port, err := box.OpenPort(t.Context(), paddock.PortRequest{Port: 8000, Public: &public})
		require.NoError(t, err)
		u, _ := url.Parse(port.URL)
		socket, _, err := websocket.Dial(t.Context(), shared.Client.Endpoint().URL+u.RequestURI(),
			&websocket.DialOptions{Host: u.Host})
		require.NoError(t, err)
		_, greeting, err := socket.Read(t.Context())
		require.NoError(t, err)
		require.Equal(t, "hi", string(greeting))
		if public {
			cli(t, shared, "", "port", box.ID, "8000", "--public=false")
		} else {
			cli(t, shared, "", "port", box.ID, "8000", "--close")
			cli(t, shared, "", "port", box.ID, "8000")
		}
		_, _, err = socket.Read(t.Context())
		require.Error(t, err)
		require.Equal(t, http.StatusUnauthorized, visit(t, port.URL, "GET "+u.RequestURI()).StatusCode)
	}
}

func TestForwardingALocalPort(t *testing.T) {
	t.Parallel()
	box := newEchoServerBox(t)
	forward := shared.Command("port", box.ID, "9000", "--listen", "0")
	stdout, err := forward.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, forward.Start())
	defer forward.Wait()
	defer forward.Process.Kill()
	address, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	conn, err := net.Dial("tcp", strings.TrimSpace(address))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, errOf(io.WriteString(conn, "quiet")))
	require.NoError(t, conn.(*net.TCPConn).CloseWrite()) //nolint:errcheck // it is TCP
	reply, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, "ready QUIET", string(reply))
	requireCode(t, "port_closed", errOf(box.Dial(t.Context(), 9001)))
}

func TestVisitorsCannotFillTheAuditLog(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t, "PADDOCK_MAX_REQUEST_RATE=1")
	address := cli(t, s, "", "port", createOn(t, s.Client, paddock.CreateRequest{}).ID, "8000", "--public")
	statuses := harness.Run(exec.Command("curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code} ",
		address+"[1-1000]")).Stdout
	require.Contains(t, statuses, "429 ")
	require.Len(t, events(t, s.Client, "", "port.request"), strings.Count(statuses, "502 "))
}
