package ingress

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

const (
	// TokenHeader carries a port's token, for clients that would rather not put the token in the URL.
	TokenHeader = "Paddock-Token"
	// tokenCookie carries the token in a browser's requests after the first.
	tokenCookie = "paddock_token"
)

// cutQueryToken takes the token out of a raw query. It leaves the rest of the query byte for byte as it was.
func cutQueryToken(query string) (token, rest string) {
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		if value, isToken := strings.CutPrefix(pair, ports.TokenParameter+"="); isToken {
			token = value
		} else {
			kept = append(kept, pair)
		}
	}
	return token, strings.Join(kept, "&")
}

func setTokenCookie(w http.ResponseWriter, token string, secure bool) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // it cannot always be Secure, because loopback has no TLS
		Name:     tokenCookie,
		Value:    token,
		Path:     "/",
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   secure,
	})
}

// cookieToken returns the token in a request's cookie. It ignores the cookie in a request from another origin, unless
// the user is following a link. SameSite is not enough here: to a browser, all sandboxes' pages are on the same site.
func cookieToken(r *http.Request) string {
	cookie, err := r.Cookie(tokenCookie)
	if err != nil {
		return ""
	}
	if isCrossOrigin(r) && !isNavigation(r) {
		return ""
	}
	return cookie.Value
}

// isCrossOrigin reports whether a browser says that a page of another origin caused a request.
func isCrossOrigin(r *http.Request) bool {
	// The values in question are "same-site" and "cross-site". The others are "same-origin" and "none".
	if strings.HasSuffix(r.Header.Get("Sec-Fetch-Site"), "-site") {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil {
		return true
	}
	return origin.String() != "" && !strings.EqualFold(origin.Host, r.Host)
}

// isNavigation reports whether a browser is loading a page at the top level, as it does for a link.
func isNavigation(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// removeCredentials takes Paddock's own credentials out of a request that is going to a sandbox. Any other credentials
// are meant for the sandbox's server, and stay.
func removeCredentials(header http.Header) {
	header.Del(TokenHeader)

	// A client that is set up for the API may send its API key with every request.
	_, bearer, _ := strings.Cut(header.Get("Authorization"), " ")
	if isAPIKey(bearer) {
		header.Del("Authorization")
	}
	if isAPIKey(header.Get("X-Api-Key")) {
		header.Del("X-Api-Key")
	}

	cookies := strings.Split(strings.Join(header.Values("Cookie"), "; "), ";")
	cookies = slices.DeleteFunc(cookies, isPaddockCookie)
	header.Del("Cookie")
	if strings.Join(cookies, "") != "" {
		header.Set("Cookie", strings.TrimSpace(strings.Join(cookies, ";")))
	}
}

func isAPIKey(text string) bool {
	_, wellFormed := apikey.Hash(strings.TrimSpace(text))
	return wellFormed
}

// isPaddockCookie reports whether a cookie is a port's token or a dashboard's session, which no sandbox may see or set.
func isPaddockCookie(cookie string) bool {
	name, _, _ := strings.Cut(cookie, "=")
	return strings.TrimSpace(name) == tokenCookie || strings.Contains(name, middleware.SessionCookiePrefix)
}

// confineCookies keeps a sandbox's reply from setting Paddock's own cookies, or any cookie for other hosts.
func confineCookies(res *http.Response) error {
	cookies := slices.DeleteFunc(res.Header["Set-Cookie"], isPaddockCookie)
	for i, cookie := range cookies {
		cookies[i] = withoutDomain(cookie)
	}
	res.Header["Set-Cookie"] = cookies
	return nil
}

// withoutDomain removes the Domain attribute from a Set-Cookie value, so that only the port's own host gets the cookie.
func withoutDomain(setCookie string) string {
	parts := strings.Split(setCookie, ";")
	kept := []string{parts[0]} // the name and value
	for _, attribute := range parts[1:] {
		if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(attribute)), "domain") {
			kept = append(kept, attribute)
		}
	}
	return strings.Join(kept, ";")
}
