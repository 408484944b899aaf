package e2b

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/ingress"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// maxUserLength bounds the user name that a request passes to the guest agent.
const maxUserLength = 128

// guest is the sandbox and the user that a request to envd or the interpreter is for.
type guest struct {
	sandboxes.Target

	// user is empty for the template's default user.
	user string
}

type guestKey struct{}

func guestFrom(ctx context.Context) guest {
	return ctx.Value(guestKey{}).(guest) //nolint:errcheck // guestHandler sets it before any route runs
}

// file returns the guest agent's description of a path. Access is privileged, because envd works as root and only gives
// the user ownership of what it creates.
func (g guest) file(name string) *guestpb.Target {
	return &guestpb.Target{Path: []byte(cmp.Or(fromHome(name), ".")), User: g.user, Detailed: true, Privileged: true}
}

// fromHome makes a relative path start at the user's home, as in envd, and not at the template's working directory.
func fromHome(name string) string {
	if name == "" || name == "~" || path.IsAbs(name) || strings.HasPrefix(name, "~/") {
		return name
	}
	return "~/" + name
}

// sandboxHandler returns the handler of one port of a sandbox.
func (s *server) sandboxHandler(address ports.Address) http.Handler {
	switch address.Port {
	case envdPort:
		return middleware.AllowCrossOrigin(s.guestHandler(address, &s.envd, writeEnvdError))
	case interpreterPort:
		return middleware.AllowCrossOrigin(s.guestHandler(address, &s.interpreter, writeInterpreterError))
	}
	return s.proxyHandler(address)
}

// proxyHandler forwards requests to a port inside the sandbox. The program there sees none of the sandbox's tokens.
func (s *server) proxyHandler(address ports.Address) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get(trafficTokenHeader); token != "" {
			r.Header.Set(ingress.TokenHeader, token)
		}
		r.Header.Del(trafficTokenHeader)
		// X-Access-Token is a common name, so any other value in it may be meant for the program.
		if _, isOurs := s.ScopedTokens.Holder(scopedtoken.Guest, address.Sandbox, r.Header.Get(accessTokenHeader)); isOurs {
			r.Header.Del(accessTokenHeader)
		}

		// A cache must not mistake a sandbox's page for a page of the API's own origin.
		w.Header().Add("Vary", sandboxHeader+", "+portHeader)
		s.Ingress.Serve(w, r, address, func(w http.ResponseWriter, problem *errdefs.Error) {
			writeProxyError(w, address, problem)
		})
	}
}

// guestHandler authenticates a request to envd or the interpreter, and serves it with a guest in its context.
func (s *server) guestHandler(address ports.Address, routes *routeTable, writeErr errorWriter) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			s.serveHealth(w, r, address)
			return
		}

		handler, pattern := routes.match(r, writeErr)
		sandboxID, caller, err := s.authenticateGuestCall(r, address)
		if err != nil {
			s.guard(writeErr).Reject(w, r, pattern, err)
			return
		}

		g := guest{Target: sandboxes.Target{Caller: caller, Ref: sandboxID}, user: requestedUser(r)}
		ctx := context.WithValue(r.Context(), guestKey{}, g)
		s.guard(writeErr).ServeRaw(w, r.WithContext(ctx), caller, pattern, handler)
	}
}

// requestedUser returns the user to act as. File transfers name the user in the query, and RPCs in basic
// authentication.
func requestedUser(r *http.Request) string {
	user, _, _ := r.BasicAuth()
	if r.URL.Path == filesPath {
		user = r.URL.Query().Get("username")
	}
	return strings.ToValidUTF8(user[:min(len(user), maxUserLength)], "?")
}

// serveHealth reports whether a sandbox is running. It needs no token, and does not wake a paused sandbox.
func (s *server) serveHealth(w http.ResponseWriter, r *http.Request, address ports.Address) {
	running, err := s.Ports.IsRunning(r.Context(), address.Sandbox)
	switch {
	case err != nil:
		writeEnvdError(w, r, err)
	case !running:
		writeProxyError(w, address, &errdefs.Error{Code: errdefs.SandboxNotFound})
	case address.Port == envdPort:
		w.WriteHeader(http.StatusNoContent)
	default:
		writeJSON(w, http.StatusOK, "OK")
	}
}
