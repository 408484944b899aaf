package egress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/inject"
	"github.com/paddock-run/paddock/internal/host/gateway/mask"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// RefusalHeader marks a reply as the gateway's own, and names what decided.
const RefusalHeader = "Paddock-Refusal"

// methodOverrides are headers by which many servers take one method for another.
var methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// exchange is one request from the guest, with its reply.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	client *client
	scheme string
	// path is as it was sent.
	path string
	// screened says that the request's body is being checked as it is read.
	screened bool
	*flow
}

func (e *Egress) serveHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, client: r.Context().Value(clientKey{}).(*client), scheme: "http", path: rawPath(r)} //nolint:errcheck // web has set it
	x.client.understood.Store(true)
	// Even a refusal holds memory until the guest reads it, and HTTP/2 can ask for hundreds on each connection.
	defer e.handlers.Add(-1)
	if limit := e.state.Load().Budget.Connections; e.handlers.Add(1) > int64(2*limit+64) {
		e.refuse(describe(x.client.to), overBudget("%d requests and tunnels under way", limit, "max_connections"), false)
		x.client.Abort()
		return
	}
	if r.TLS != nil {
		x.scheme = "https"
	}
	if refused := e.handle(x); refused != nil {
		e.answerRefusal(x, refused)
	}
}

func (e *Egress) answerRefusal(x *exchange, refused *refusal) {
	status := http.StatusForbidden
	switch refused.rule {
	case "budget":
		status = http.StatusTooManyRequests
	case "unrecorded":
		status = http.StatusServiceUnavailable
	}
	x.w.Header().Set(RefusalHeader, refused.rule)
	x.fail(status, e.refuse(x.target(), refused, true))
}

func rawPath(r *http.Request) string {
	if !strings.HasPrefix(r.RequestURI, "/") {
		return r.URL.EscapedPath()
	}
	path, _, _ := strings.Cut(r.RequestURI, "?")
	return path
}

func (x *exchange) defaultPort() uint16 {
	if x.scheme == "https" {
		return 443
	}
	return 80
}

// target describes the request with no query, which is content.
func (x *exchange) target() string {
	host := x.client.to.Host
	if x.client.to.Port != x.defaultPort() {
		host = x.client.to.Destination()
	}
	return fmt.Sprintf("%s %s://%s%s", x.r.Method, x.scheme, host, x.path)
}

// check refuses a request whose meaning a policy could not judge.
func (x *exchange) check() *refusal {
	authority := url.URL{Host: x.r.Host}
	// Not ParseHost, which would take other spellings for a name that the server is then sent as they are.
	host := strings.TrimSuffix(authority.Hostname(), ".")
	if port := authority.Port(); !sameName(host, x.client.to.Host) || port != "" && port != strconv.Itoa(int(x.client.to.Port)) {
		return mismatch("Host", x.r.Host, x.client.to.Destination())
	}
	if x.r.Method == http.MethodConnect || !strings.HasPrefix(x.path, "/") {
		return &refusal{rule: "not a path", why: "it asks for a tunnel, or names no path", fix: "connect straight to the host, with no proxy"}
	}
	return nil
}

// sameName compares lengths too, since EqualFold takes the Kelvin sign for a k.
func sameName(a, ascii string) bool { return len(a) == len(ascii) && strings.EqualFold(a, ascii) }

func (x *exchange) isWebSocket() bool {
	return strings.EqualFold(x.r.Header.Get("Upgrade"), "websocket")
}

func (e *Egress) handle(x *exchange) *refusal {
	if refused := x.check(); refused != nil {
		return refused
	}
	req := x.client.to
	req.Protocol, req.Methods, req.Path, req.SendsData = netpolicy.HTTP, []string{x.r.Method}, x.path, x.r.ContentLength != 0 || x.isWebSocket()
	for _, name := range methodOverrides {
		req.Methods = append(req.Methods, x.r.Header.Values(name)...)
	}
	if len(req.Methods) > 1+len(methodOverrides) {
		return &refusal{rule: "not a path", why: "it names too many methods", fix: "send one"}
	}
	ctx, f, refused := e.admit(x.r.Context(), req)
	if refused != nil {
		return x.blameScope(refused, e.state.Load())
	}
	defer e.release(f)
	x.flow = f
	f.span.JoinTrace(x.r.Header.Get("Traceparent"))
	// The whole connection goes, since a guest that does not read could hold up anything less.
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errWithdrawn) {
			x.client.Abort()
		}
	})()
	if refused := x.checkProviderTools(); refused != nil {
		return refused
	}
	defer x.closeScreened()
	err := e.find(ctx, f, x.scheme)
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	if err == nil {
		e.lend(x)
		if refused := e.checkAccount(x); refused != nil {
			return refused
		}
	}
	if err := e.witness.Record(x.intent()...); err != nil {
		return unrecorded(err)
	}
	e.forward(ctx, x, err)
	return nil
}

// blameScope corrects the advice for a request that wants a secret, which a rule alone would not give it.
func (x *exchange) blameScope(r *refusal, s *state) *refusal {
	for _, use := range inject.Apply(s.Credentials, x.r) {
		if r.allow != "" && use.Fixed == nil && strings.Contains(x.r.Header.Get(use.Header), use.Placeholder) {
			r.fix = fmt.Sprintf("it is outside the scope of the secret %s, whose owner can set it again with another --scope '%s'", use.Name, r.allow)
		}
	}
	return r
}

// lend picks the credentials of the present state. They go only over TLS, which the dialer verifies for this very name.
func (e *Egress) lend(x *exchange) {
	e.mu.Lock()
	defer e.mu.Unlock()
	x.state = e.state.Load()
	var inScope []*inject.Credential
	for _, c := range x.state.Credentials {
		if x.scheme == "https" && x.r.Method != http.MethodTrace && c.Covers(&x.state.Policy, x.req) {
			inScope = append(inScope, c)
		}
	}
	x.uses = inject.Apply(inScope, x.r)
	x.lent = true
	if x.state.maskFor(x.req.Host) != nil {
		x.mask = mask.NewReply(x.state.maskFor(x.req.Host))
	}
}

func (x *exchange) intent() []*audit.Event {
	request := x.event(audit.NetRequest, x.target(), audit.Allowed, audit.Details{"method": audit.Truncate(x.r.Method)})
	if x.state.RecordContent {
		request.Content = audit.Content{}.Add("query", []byte(x.r.URL.RawQuery))
	}
	events := []*audit.Event{request}
	for _, use := range x.uses {
		if use.Credential.Value == "" {
			continue // mere text
		}
		events = append(events, x.event(audit.SecretUse, x.target(), audit.Allowed, audit.Details{"secret": use.Name, "secret_id": use.ID, "header": use.Header}))
	}
	return events
}

// fail answers in the form that the client is likeliest to show to its user.
func (x *exchange) fail(status int, text string) {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(greetingTimeout))
	text = "paddock: " + text
	header := x.r.Header
	if !strings.Contains(header.Get("Accept")+header.Get("Content-Type"), "json") && !strings.HasPrefix(header.Get("User-Agent"), "npm/") {
		http.Error(x.w, text, status)
		return
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	_ = json.NewEncoder(x.w).Encode(map[string]string{"error": text, "message": text}) //nolint:errchkjson // it fails only when the guest has gone
}
