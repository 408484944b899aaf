package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

const signIn, signOut = "POST /v1/session", "DELETE /v1/session"

// browserPage sends the requests that a browser would send for a page of the dashboard.
type browserPage struct {
	t *testing.T
	// server is the address that receives the requests, whatever the page's origin is.
	server, origin string
	token          string
	cookie         *http.Cookie
	transport      http.RoundTripper
}

// pageOf returns a page that has a client's API key and has not signed in.
func pageOf(t *testing.T, client *paddock.Client) browserPage {
	t.Helper()
	to := client.Endpoint()
	return browserPage{t: t, server: to.URL, origin: to.URL, token: to.APIKey, transport: http.DefaultTransport}
}

// linkedPage returns a page that was opened from a new sign-in link.
func linkedPage(t *testing.T, client *paddock.Client) browserPage {
	t.Helper()
	link, err := client.SignInLink(t.Context())
	require.NoError(t, err)
	p := pageOf(t, client)
	p.origin, p.token, _ = strings.Cut(link.URL, "/dashboard/#")
	return p
}

// request builds a browser's request. The given headers replace the browser's, and an empty value removes a header.
func (p browserPage) request(route string, headers ...string) *http.Request {
	_, host, _ := strings.Cut(p.origin, "://")
	own := []string{"Host", host, "Sec-Fetch-Site", "same-origin"}
	if !strings.HasPrefix(route, "GET") {
		own = append(own, "Origin", p.origin)
	}
	if p.cookie != nil {
		own = append(own, "Cookie", p.cookie.Name+"="+p.cookie.Value)
	}
	req := request(p.t, paddock.Endpoint{URL: p.server, APIKey: p.token}, route, nil, append(own, headers...)...)
	req.Host = req.Header.Get("Host")
	for name, values := range req.Header {
		if name == "Host" || values[0] == "" {
			req.Header.Del(name)
		}
	}
	return req
}

func (p browserPage) call(route string, headers ...string) response {
	p.t.Helper()
	res, err := p.transport.RoundTrip(p.request(route, headers...))
	require.NoError(p.t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(p.t, err)
	return response{res, string(body)}
}

func (p browserPage) requireStatus(want int, route string, headers ...string) {
	p.t.Helper()
	res := p.call(route, headers...)
	require.Equal(p.t, want, res.StatusCode, "%s %q: %s", route, headers, res.body)
}

func (p browserPage) signedIn() browserPage {
	p.t.Helper()
	res := p.call(signIn)
	require.Equal(p.t, http.StatusCreated, res.StatusCode, res.body)
	require.Len(p.t, res.Cookies(), 1)
	var session struct{ Token string }
	res.decode(p.t, &session)
	p.token = session.Token
	p.cookie = res.Cookies()[0]
	return p
}

// dial opens a WebSocket. It returns the socket, or nil if the handshake was refused, and the handshake's status.
func (p browserPage) dial(path string, headers ...string) (*websocket.Conn, int) {
	p.t.Helper()
	req := p.request("GET "+path,
		append([]string{"Authorization", "", "Sec-Fetch-Site", "", "Origin", p.origin}, headers...)...)
	socket, res, err := websocket.Dial(p.t.Context(), req.URL.String(),
		&websocket.DialOptions{Host: req.Host, HTTPHeader: req.Header, Subprotocols: []string{"paddock", p.token}})
	require.NotNil(p.t, res, "%v", err)
	if socket != nil {
		p.t.Cleanup(func() { _ = socket.CloseNow() })
		require.Equal(p.t, "paddock", socket.Subprotocol(), "the token is not sent back")
	}
	return socket, res.StatusCode
}

func newTerminal(t *testing.T, box *paddock.Sandbox) (path string) {
	t.Helper()
	command := start(t, box, paddock.CommandRequest{Terminal: &paddock.TerminalSize{Cols: 80, Rows: 24}})
	return commandPath(box, command.ID) + "/terminal"
}

// readUntil reads from a socket until it has received a text, and returns everything that it read.
func readUntil(t *testing.T, socket *websocket.Conn, text string) (all string) {
	t.Helper()
	for !strings.Contains(all, text) {
		_, data, err := socket.Read(t.Context())
		require.NoError(t, err, all)
		all += string(data)
	}
	return all
}

func TestASignInLinkWorksOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	require.Regexp(t, `^`+u.Client.Endpoint().URL+`/dashboard/#pdl_\w{26}$`, u.ok("dashboard"))

	p := linkedPage(t, u.Client)
	for _, route := range []string{"GET /v1/me", "GET /v1/session", "POST /v1/session/links", signOut, "POST /mcp"} {
		p.requireStatus(http.StatusUnauthorized, route)
	}
	for _, origin := range []string{"", "null", "https://elsewhere.test"} {
		p.requireStatus(http.StatusForbidden, signIn, "Origin", origin)
	}
	p.signedIn().requireStatus(http.StatusOK, "GET /v1/me")
	require.Contains(t, p.call(signIn).body, "has been used")

	p = linkedPage(t, u.Client)
	statuses := make([]int, 8)
	var racers sync.WaitGroup
	for i := range statuses {
		racers.Go(func() { statuses[i] = p.call(signIn).StatusCode })
	}
	racers.Wait()
	slices.Sort(statuses)
	require.Equal(t, []int{201, 401, 401, 401, 401, 401, 401, 401}, statuses)
}

func TestASessionNeedsBothItsCookieAndItsToken(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	p := pageOf(t, client).signedIn()
	other := pageOf(t, client).signedIn()
	require.Regexp(t, `^paddock_session_[0-9a-f]{8}=\w{26}; Path=/; Max-Age=604\d{3}; HttpOnly; SameSite=Strict$`,
		p.cookie.Raw)
	require.Equal(t, callOn(t, client.Endpoint(), "GET /v1/me", "").body, p.call("GET /v1/me").body)

	name := p.cookie.Name + "="
	own := p.cookie.Name + "=" + p.cookie.Value
	for _, headers := range [][]string{
		{"Authorization", ""},
		{"Authorization", "Bearer " + p.cookie.Value},
		{"Cookie", ""},
		{"Cookie", name},
		{"Cookie", name + other.cookie.Value},
	} {
		p.requireStatus(http.StatusUnauthorized, "GET /v1/me", headers...)
	}
	for _, cookies := range []string{name + "junk; " + own, own + "; " + name + "junk"} {
		p.requireStatus(http.StatusOK, "GET /v1/me", "Cookie", cookies)
	}
}

func TestASessionServesOnlyItsOwnPages(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	box := createOn(t, client, paddock.CreateRequest{})
	p := linkedPage(t, client).signedIn()
	own, err := url.Parse(p.origin)
	require.NoError(t, err)
	terminal := newTerminal(t, box)
	mkdir := "POST /v1/sandboxes/" + box.ID + "/files/mkdir?path=made"
	rebound := "rebound.test:" + own.Port()
	for _, headers := range [][]string{
		{"Origin", "http://" + own.Hostname() + ":1"},
		{"Origin", fmt.Sprintf("http://8000-%s.localhost:%s", box.ID, own.Port())},
		{"Origin", "null"},
		{"Origin", "https://" + own.Host},
		{"Sec-Fetch-Site", "same-site"},
		{"Sec-Fetch-Site", "cross-site"},
		{"Sec-Fetch-Site", "none"},
		{"Host", rebound},
		{"Host", rebound, "Origin", "http://" + rebound},
	} {
		p.requireStatus(http.StatusForbidden, "GET /v1/me", headers...)
		p.requireStatus(http.StatusForbidden, mkdir, headers...)
		pageOf(t, client).requireStatus(http.StatusForbidden, signIn, headers...)
		_, status := p.dial(terminal, headers...)
		require.Equal(t, http.StatusForbidden, status, headers)
	}
	p.requireStatus(http.StatusForbidden, mkdir, "Origin", "")
	_, status := p.dial(terminal, "Origin", "")
	require.Equal(t, http.StatusForbidden, status)
	_, status = p.dial(terminal, "Cookie", "")
	require.Equal(t, http.StatusUnauthorized, status)
	require.Empty(t, sh(t, box, "ls"))
	preflight := p.call("OPTIONS /v1/me", "Origin", "https://elsewhere.test", "Access-Control-Request-Method", "GET")
	require.Empty(t, preflight.Header["Access-Control-Allow-Credentials"])

	require.Less(t, p.call(mkdir).StatusCode, http.StatusMultipleChoices)
	socket, status := p.dial(terminal)
	require.Equal(t, http.StatusSwitchingProtocols, status)
	require.NoError(t, socket.Write(t.Context(), websocket.MessageBinary, []byte("ls\n")))
	readUntil(t, socket, "made")
}

func TestASessionHasNoMoreRightsThanItsKey(t *testing.T) {
	t.Parallel()
	reader := newTeam(t, "read")
	p := linkedPage(t, reader).signedIn()
	p.requireStatus(http.StatusOK, "GET /v1/sandboxes")
	for _, route := range []string{"POST /v1/sandboxes", "GET /v1/keys", "POST /v1/session/links", signIn} {
		p.requireStatus(http.StatusForbidden, route)
	}
	pageOf(t, reader).requireStatus(http.StatusBadRequest, signOut)
	pageOf(t, newTeam(t, "admin")).requireStatus(http.StatusForbidden, signIn)

	admin := newTeam(t, "read", "admin")
	key, err := admin.CreateKey(t.Context(), paddock.KeyRequest{Scopes: []string{"read"}, TTL: 5 * paddock.Minute})
	require.NoError(t, err)
	p.token = key.Secret
	for _, route := range []string{"POST /v1/session/links", signIn} {
		var grant struct {
			ExpiresAt time.Time `json:"expires_at"`
		}
		p.call(route).decode(t, &grant)
		require.Equal(t, *key.ExpiresAt, grant.ExpiresAt, route)
	}
}

func TestEndingASessionClosesItsStreams(t *testing.T) {
	t.Parallel()
	admin := newTeam(t, "read", "exec", "manage", "admin")
	terminal := newTerminal(t, createOn(t, admin, paddock.CreateRequest{}))
	key, err := admin.CreateKey(t.Context(), paddock.KeyRequest{})
	require.NoError(t, err)
	client, err := paddock.NewClient(paddock.Options{URL: admin.Endpoint().URL, APIKey: key.Secret})
	require.NoError(t, err)
	first := linkedPage(t, client).signedIn()
	second := pageOf(t, client).signedIn()
	unused := linkedPage(t, client)

	requireEnd := func(p browserPage, end func()) {
		socket, status := p.dial(terminal)
		require.Equal(t, http.StatusSwitchingProtocols, status)
		stream, err := p.transport.RoundTrip(p.request("GET /v1/audit/follow?type=audit.gap"))
		require.NoError(t, err)
		defer stream.Body.Close()
		require.Equal(t, http.StatusOK, stream.StatusCode)
		end()
		p.requireStatus(http.StatusUnauthorized, "GET /v1/me")
		readUntil(t, socket, `"code":"unauthenticated"`)
		rest, err := io.ReadAll(stream.Body)
		require.NoError(t, err)
		require.Contains(t, string(rest), `"code":"unauthenticated"`)
	}
	requireEnd(first, func() {
		res := first.call(signOut)
		require.Equal(t, http.StatusNoContent, res.StatusCode, res.body)
		require.Equal(t, first.cookie.Name+"=; Path=/; Max-Age=0; HttpOnly; SameSite=Strict", res.Header.Get("Set-Cookie"))
	})
	requireEnd(second, func() { require.NoError(t, admin.RevokeKey(t.Context(), key.ID)) })
	unused.requireStatus(http.StatusUnauthorized, signIn)

	all := events(t, admin, "", "session")
	started := "session.start " + first.origin
	require.Equal(t, []string{"session.link", started, started, "session.link", "session.end"}, summarize(all))
	for _, e := range all {
		require.Equal(t, key.ID, e.Actor, e.Type)
	}
	require.NotRegexp(t, "pd[ls]_|"+first.cookie.Value, fmt.Sprint(events(t, admin, "")))
}

func TestSessionsBehindAProxyAndThroughARestart(t *testing.T) {
	t.Parallel()
	require.Contains(t, harness.Home(t).CLI("serve", "--public-url", "https://paddock.test/path").Stderr,
		"must have no path")
	s := newWorldServer(t, "PADDOCK_PUBLIC_URL=https://Paddock.test:443/")
	p := linkedPage(t, s.Client).signedIn()
	unused := linkedPage(t, s.Client)
	require.Equal(t, "https://paddock.test", p.origin)
	require.Regexp(t, `^__Host-paddock_session_\w+=\w+; Path=/; Max-Age=\d+; HttpOnly; Secure; SameSite=Strict$`,
		p.cookie.Raw)

	// A reverse proxy either forwards the public host name or sends the server's own address.
	terminal := newTerminal(t, createOn(t, s.Client, paddock.CreateRequest{}))
	for _, host := range []string{"paddock.test", strings.TrimPrefix(p.server, "http://")} {
		p.requireStatus(http.StatusOK, "GET /v1/me", "Host", host)
		for origin, want := range map[string]int{
			p.origin:                    101,
			"http://paddock.test":       403,
			"https://paddock.test:8443": 403,
			p.server:                    403,
		} {
			_, status := p.dial(terminal, "Host", host, "Origin", origin)
			require.Equal(t, want, status, "%s from %s", host, origin)
		}
	}
	p.requireStatus(http.StatusForbidden, "GET /v1/me", "Host", "other.test")
	pageOf(t, s.Client).signedIn().requireStatus(http.StatusOK, "GET /v1/me")

	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, s.Start())
	require.NoError(t, errOf(s.Client.Me(t.Context())), "the client finds the new address")
	p.server = s.Client.Endpoint().URL
	unused.server = s.Client.Endpoint().URL
	p.requireStatus(http.StatusOK, "GET /v1/me")
	unused.signedIn().requireStatus(http.StatusOK, "GET /v1/me")
}

func TestAPortNeitherSeesNorSetsASessionsCookie(t *testing.T) {
	t.Parallel()
	p := pageOf(t, shared.Client).signedIn()
	port, err := newEchoServerBox(t).OpenPort(t.Context(), paddock.PortRequest{Port: 8000, Public: new(true)})
	require.NoError(t, err)
	cookie := p.cookie.Name + "=" + p.cookie.Value
	res := visit(t, port.URL, "GET /", "Cookie", "a=1; "+cookie+"; __Host-"+cookie+"; b=2")
	require.Contains(t, res.body, `"cookie":"a=1; b=2"`)
	require.Equal(t, []string{"wide=1; Path=/"}, res.Header["Set-Cookie"], "it has tried to set both kinds")
}
