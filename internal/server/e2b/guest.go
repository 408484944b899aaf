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

// guest is whom a call to E2B's agent or interpreter is for.
type guest struct {
	sandboxes.Target
	// user is empty for the template's.
	user string
}

type guestKey struct{}

func guestOf(ctx context.Context) guest { return ctx.Value(guestKey{}).(guest) } //nolint:errcheck // serveGuest has set it

// fromHome starts a relative path from the user's home, whatever folder the template has.
func fromHome(name string) string {
	if name == "" || name == "~" || path.IsAbs(name) || strings.HasPrefix(name, "~/") {
		return name
	}
	return "~/" + name
}

// file is privileged, since E2B's agent works as root and gives what it makes to the user.
func (g guest) file(name string) *guestpb.Target {
	return &guestpb.Target{Path: []byte(cmp.Or(fromHome(name), ".")), User: g.user, Detailed: true, Privileged: true}
}

// sandboxHandler answers for the two ports of E2B's own, and carries the rest into the sandbox.
func (s *server) sandboxHandler(a ports.Address) http.Handler {
	switch a.Port {
	case envdPort:
		return middleware.ForBrowsers(s.serveGuest(a, s.envd, refuseGuest))
	case interpreterPort:
		return middleware.ForBrowsers(s.serveGuest(a, s.interpreter, refusePlainly))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get(visitsHeader); token != "" {
			r.Header.Set(ingress.TokenHeader, token)
		}
		if _, ours := s.Passes.Holder(scopedtoken.Guest, a.Sandbox, r.Header.Get(accessHeader)); ours {
			r.Header.Del(accessHeader)
		}
		r.Header.Del(visitsHeader)
		// So that no cache takes a sandbox's page for one of the API's origin.
		w.Header().Add("Vary", sandboxHeader+", "+portHeader)
		s.Ingress.Serve(w, r, a, func(w http.ResponseWriter, f *errdefs.Error) { refuseVisit(w, a, f) })
	})
}

func refuseVisit(w http.ResponseWriter, a ports.Address, f *errdefs.Error) {
	status := http.StatusBadGateway
	message := goneText
	switch {
	case f.Code == errdefs.Unauthenticated:
		status = http.StatusForbidden
		message = "The sandbox takes visitors only with its token, in the header " + visitsHeader
	case f.Code == errdefs.PortClosed:
		message = closedText
	case !gone(f) && f.Code != errdefs.NotFound:
		ingress.WriteError(w, f)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	writeJSON(w, status, failure{Code: status, Message: message, Sandbox: a.Sandbox})
}

func (s *server) serveGuest(a ports.Address, routes *table, refuse refusal) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			s.health(w, r, a)
			return
		}
		_, pattern := routes.Handler(r)
		id, key, err := s.identify(r, a)
		if err != nil {
			s.guard(refuse).Reject(w, r, pattern, err)
			return
		}
		user, _, _ := r.BasicAuth()
		if r.URL.Path == "/files" {
			user = r.URL.Query().Get("username")
		}
		g := guest{Target: sandboxes.Target{Caller: key, Ref: id}, user: strings.ToValidUTF8(user[:min(len(user), 128)], "?")}
		s.guard(refuse).ServeAs(w, r.WithContext(context.WithValue(r.Context(), guestKey{}, g)), key, pattern, routesOf(routes, r, refuse))
	}
}

// health takes no token, and wakes nothing.
func (s *server) health(w http.ResponseWriter, r *http.Request, a ports.Address) {
	switch runs, err := s.Ports.IsRunning(r.Context(), a.Sandbox); {
	case err != nil:
		refuseGuest(w, r, err)
	case !runs:
		refuseVisit(w, a, &errdefs.Error{Code: errdefs.SandboxNotFound})
	case a.Port == envdPort:
		w.WriteHeader(http.StatusNoContent)
	default:
		writeJSON(w, http.StatusOK, "OK")
	}
}
