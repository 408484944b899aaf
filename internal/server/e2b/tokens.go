package e2b

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

// addContentRoute adds a route that takes a scoped token for the {subject} in its path. The token is either the last
// segment of the path, {token}, or a bearer token.
func (s *server) addContentRoute(pattern string, purpose scopedtoken.Purpose, next http.Handler) {
	s.content.Handle(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pathToken := r.PathValue("token")
		token := cmp.Or(pathToken, middleware.BearerToken(r))
		caller, err := s.ScopedTokens.Check(r.Context(), purpose, r.PathValue("subject"), token)

		// The guard writes the path to the audit log, where no token may appear.
		if pathToken != "" {
			r.URL.Path = strings.TrimSuffix(r.URL.Path, pathToken)
			r.URL.RawPath = ""
		}
		if err != nil {
			s.guard(writeError).Reject(w, r, pattern, err)
			return
		}
		s.guard(writeError).ServeRaw(w, r, caller, pattern, next)
	}))
}

// authenticateGuestCall returns the sandbox that a request to envd or the interpreter is for, and the API key that the
// request's token or signature stands for.
func (s *server) authenticateGuestCall(r *http.Request, address ports.Address) (string, *apikey.Key, error) {
	token := r.Header.Get(accessTokenHeader)
	if token == "" && address.Port == envdPort && r.URL.Path == filesPath {
		return s.authenticateSignedURL(r, address.Sandbox)
	}

	purpose := scopedtoken.Guest
	if token == "" && address.Port == interpreterPort && r.URL.Path != "/execute" {
		// Clients send only the traffic token to the /contexts routes.
		token = r.Header.Get(trafficTokenHeader)
		purpose = scopedtoken.Visits
	}
	caller, err := s.ScopedTokens.Check(r.Context(), purpose, address.Sandbox, token)
	return address.Sandbox, caller, err
}

// authenticateSignedURL finds the access token that signed a URL, and returns that token's sandbox and API key.
// sandboxID is empty if the URL names no sandbox, and then the tokens of every sandbox are tried.
//
// It removes the signature from the request, to keep it out of the audit log.
func (s *server) authenticateSignedURL(r *http.Request, sandboxID string) (string, *apikey.Key, error) {
	query := r.URL.Query()
	signature := query.Get("signature")
	if signature == "" {
		return "", nil, errdefs.New(errdefs.Unauthenticated, "the request has neither a token nor a signature").
			WithHint("use a download or upload URL from E2B's SDK")
	}

	// The signature is a hash of PATH:OPERATION:USER:TOKEN, followed by :EXPIRY if the URL expires.
	suffix := ""
	if query.Has("signature_expiration") {
		expiry := query.Get("signature_expiration")
		expiresAt, _ := strconv.ParseInt(expiry, 10, 64) // text that is not a number counts as expired
		if expiresAt < time.Now().Unix() {
			// This is E2B's own text, which clients may match.
			return "", nil, errdefs.New(errdefs.Unauthenticated, "signature is already expired")
		}
		suffix = ":" + expiry
	}
	// With a colon in the user's name, a signature would also be valid for a URL that splits the fields differently.
	user := query.Get("username")
	if strings.Contains(user, ":") {
		return "", nil, errdefs.New(errdefs.Invalid, "the username in a signed URL cannot contain a colon").
			WithHint("name a user without a group")
	}
	operation := "read"
	if r.Method == http.MethodPost {
		operation = "write"
	}
	prefix := query.Get("path") + ":" + operation + ":" + user + ":"

	query.Del("signature")
	r.URL.RawQuery = query.Encode()

	return s.ScopedTokens.FindSigner(r.Context(), sandboxID, func(token string) bool {
		sum := sha256.Sum256([]byte(prefix + token + suffix))
		want := "v1_" + base64.RawStdEncoding.EncodeToString(sum[:])
		return subtle.ConstantTimeCompare([]byte(signature), []byte(want)) == 1
	})
}
