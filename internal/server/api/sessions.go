package api

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	signInRoute = "POST /v1/session"
	// socketProtocol is what a browser's WebSocket offers, beside its session's token, since it can send no other header.
	socketProtocol = "paddock"
	// mostCookies bounds the lookups that one request can cause.
	mostCookies = 8
)

// FromBrowser is a call that goes by where it was sent from.
type FromBrowser struct{ request *http.Request }

// Resolve implements huma.Resolver.
func (in *FromBrowser) Resolve(ctx huma.Context) []error {
	in.request, _ = humago.Unwrap(ctx)
	return nil
}

type (
	// session is for pages alone, so the Go SDK has no such type.
	session struct {
		Token     string    `json:"token" doc:"Takes the place of an API key, together with the cookie"`
		ExpiresAt time.Time `json:"expires_at"`
	}
	signInOutput struct {
		Cookie http.Cookie `header:"Set-Cookie"`
		Body   session
	}
	signOutOutput struct {
		Cookie http.Cookie `header:"Set-Cookie"`
	}
)

func (s *server) sessionRoutes() {
	link := operation("POST /v1/session/links", "create-sign-in-link", "Make a URL that signs one browser in to the dashboard, as this key")
	link.DefaultStatus = http.StatusCreated
	handle(s, link, func(ctx context.Context, in *FromBrowser) (*reply[paddock.SignInLink], error) {
		origins, err := s.Site.Origins(in.request)
		if err != nil {
			return nil, err
		}
		return answer(func(g auth.BrowserCredential) paddock.SignInLink {
			// A fragment reaches no log and no Referer.
			return paddock.SignInLink{URL: origins[0] + middleware.DashboardPath + "#" + g.Token, ExpiresAt: g.ExpiresAt}
		})(s.Access.CreateSignInLink(ctx, caller(ctx)))
	})

	signIn := operation(signInRoute, "sign-in", "Trade an API key, or a link's token, for a browser's session")
	signIn.DefaultStatus = http.StatusCreated
	signIn.Description = "Only a page of the server's own origin can do this, or use the session."
	handle(s, signIn, func(ctx context.Context, in *FromBrowser) (*signInOutput, error) {
		origin := in.request.Header.Get("Origin") // identify has checked it
		g, err := s.Access.SignIn(ctx, caller(ctx), origin)
		return &signInOutput{sessionCookie(origin, g.Cookie, int(time.Until(g.ExpiresAt).Seconds())), session{g.Token, g.ExpiresAt}}, err
	})
	handle(s, operation("DELETE /v1/session", "sign-out", "End a browser's session"),
		func(ctx context.Context, in *FromBrowser) (*signOutOutput, error) {
			return &signOutOutput{sessionCookie(in.request.Header.Get("Origin"), "", -1)}, s.Access.SignOut(ctx, caller(ctx))
		})
}

// sessionCookie is named for its origin, so that servers on two ports of a host do not sign each other out.
func sessionCookie(origin, value string, seconds int) http.Cookie {
	cookie := http.Cookie{ //nolint:gosec // on loopback there is no TLS
		Name: fmt.Sprintf("%s%.4x", middleware.SessionCookie, sha256.Sum256([]byte(origin))), Value: value,
		Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
	}
	if strings.HasPrefix(origin, "https:") {
		cookie.Name = "__Host-" + cookie.Name
		cookie.Secure = true
	}
	return cookie
}

// identify returns the key behind a call: by its own secret, by a session, or for signing in by a link.
func (s *server) identify(r *http.Request, pattern string) (*apikey.Key, error) {
	secret := middleware.Bearer(r)
	for offer := range strings.SplitSeq(r.Header.Get("Sec-WebSocket-Protocol"), ",") {
		offer = strings.TrimSpace(offer)
		if strings.HasPrefix(offer, auth.SessionPrefix) {
			secret = offer
		}
	}
	if pattern == signInRoute {
		if err := s.Site.Check(r, r.Header.Get("Origin")); err != nil {
			return nil, err
		} else if strings.HasPrefix(secret, auth.LinkPrefix) {
			return s.Access.RedeemSignInLink(r.Context(), secret)
		}
	}
	if strings.HasPrefix(secret, auth.SessionPrefix) {
		return s.resume(r, secret)
	}
	return s.Access.Authenticate(r.Context(), secret)
}

func (s *server) resume(r *http.Request, token string) (*apikey.Key, error) {
	origins, err := s.Site.Origins(r)
	if err != nil {
		return nil, err
	}
	var cookies []string
	for _, origin := range origins {
		for _, cookie := range r.CookiesNamed(sessionCookie(origin, "", 0).Name) {
			cookies = append(cookies, cookie.Value)
		}
	}
	key, origin, err := s.Access.AuthenticateSession(r.Context(), token, cookies[:min(len(cookies), mostCookies)])
	if err != nil {
		return nil, err
	}
	return key, s.Site.Check(r, origin)
}
