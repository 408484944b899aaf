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

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	signInPattern = "POST /v1/session"
	// maxSessionCookies limits the database lookups that one request can cause.
	maxSessionCookies = 8
)

// BrowserRequest gives a handler the HTTP request, from which it finds the browser's origin.
type BrowserRequest struct{ request *http.Request }

// Resolve implements huma.Resolver.
func (in *BrowserRequest) Resolve(ctx huma.Context) []error {
	in.request, _ = humago.Unwrap(ctx)
	return nil
}

func (in *BrowserRequest) origin() string { return in.request.Header.Get("Origin") }

func (s *server) addBrowserSessionRoutes() {
	handle(s, s.createSignInLink,
		newRoute("POST /v1/session/links", "create-sign-in-link",
			"Create a single-use URL that signs a browser in to the dashboard with the caller's permissions").
			withStatus(http.StatusCreated))
	handle(s, s.signIn,
		newRoute(signInPattern, "sign-in", "Exchange an API key or the token of a sign-in link for a browser session").
			withStatus(http.StatusCreated).
			withDescription("Only a page from the server's own origin can sign in or use the session."))
	handle(s, s.signOut,
		newRoute("DELETE /v1/session", "sign-out", "End a browser session"))
}

func (s *server) createSignInLink(ctx context.Context, in *BrowserRequest) (*response[paddock.SignInLink], error) {
	origins, err := s.Site.Origins(in.request)
	if err != nil {
		return nil, err
	}
	credential, err := s.Auth.CreateSignInLink(ctx, caller(ctx))
	if err != nil {
		return nil, err
	}
	// The token goes in the fragment, which browsers keep out of server logs and the Referer header.
	link := origins[0] + middleware.DashboardPath + "#" + credential.Token
	return respondWith(paddock.SignInLink{URL: link, ExpiresAt: credential.ExpiresAt}, nil)
}

// session is not in the Go SDK, because only browsers use it.
type session struct {
	Token     string    `json:"token" doc:"A bearer token that works like an API key, but only together with the session cookie"`
	ExpiresAt time.Time `json:"expires_at"`
}

type signInOutput struct {
	Cookie http.Cookie `header:"Set-Cookie"`
	Body   session
}

func (s *server) signIn(ctx context.Context, in *BrowserRequest) (*signInOutput, error) {
	origin := in.origin() // authenticate has checked it
	credential, err := s.Auth.SignIn(ctx, caller(ctx), origin)
	if err != nil {
		return nil, err
	}
	maxAge := int(time.Until(credential.ExpiresAt).Seconds())
	return &signInOutput{
		Cookie: sessionCookie(origin, credential.Cookie, maxAge),
		Body:   session{Token: credential.Token, ExpiresAt: credential.ExpiresAt},
	}, nil
}

type signOutOutput struct {
	Cookie http.Cookie `header:"Set-Cookie"`
}

func (s *server) signOut(ctx context.Context, in *BrowserRequest) (*signOutOutput, error) {
	if err := s.Auth.SignOut(ctx, caller(ctx)); err != nil {
		return nil, err
	}
	// A negative age deletes the cookie.
	return &signOutOutput{Cookie: sessionCookie(in.origin(), "", -1)}, nil
}

// authenticateSession returns the API key of a browser session. The request needs the session's token and cookie, and
// must come from the origin that signed in.
func (s *server) authenticateSession(r *http.Request, token string) (*apikey.Key, error) {
	origins, err := s.Site.Origins(r)
	if err != nil {
		return nil, err
	}
	var cookies []string
	for _, origin := range origins {
		for _, cookie := range r.CookiesNamed(sessionCookieName(origin)) {
			cookies = append(cookies, cookie.Value)
		}
	}
	cookies = cookies[:min(len(cookies), maxSessionCookies)]

	key, origin, err := s.Auth.AuthenticateSession(r.Context(), token, cookies)
	if err != nil {
		return nil, err
	}
	if err := s.Site.CheckOrigin(r, origin); err != nil {
		return nil, err
	}
	return key, nil
}

func sessionCookie(origin, value string, maxAge int) http.Cookie {
	return http.Cookie{ //nolint:gosec // a server on loopback has no TLS, so Secure cannot always be set
		Name:     sessionCookieName(origin),
		Value:    value,
		Path:     "/",
		MaxAge:   maxAge,
		Secure:   isHTTPS(origin),
		HttpOnly: true,
		SameSite: http.SameSiteStrictMode,
	}
}

// sessionCookieName includes a hash of the origin. Browsers share cookies between the ports of a host, so two servers
// on one host would otherwise overwrite each other's cookie.
func sessionCookieName(origin string) string {
	name := fmt.Sprintf("%s%.4x", middleware.SessionCookiePrefix, sha256.Sum256([]byte(origin)))
	if isHTTPS(origin) {
		return "__Host-" + name
	}
	return name
}

func isHTTPS(origin string) bool { return strings.HasPrefix(origin, "https:") }
