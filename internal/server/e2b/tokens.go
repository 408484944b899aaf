package e2b

import (
	"cmp"
	"context"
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

// withToken adds a route whose token is for its {subject}. It is the bearer's, or the last step of the path.
func (s *server) withToken(pattern string, use scopedtoken.Purpose, next http.Handler) {
	s.content.Handle(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, err := s.Passes.Check(r.Context(), use, r.PathValue("subject"), cmp.Or(r.PathValue("token"), middleware.Bearer(r)))
		if token := r.PathValue("token"); token != "" {
			r.URL.Path = strings.TrimSuffix(r.URL.Path, token)
			r.URL.RawPath = "" // out of the audit log
		}
		if err != nil {
			s.guard(refuse).Reject(w, r, pattern, err)
			return
		}
		s.guard(refuse).ServeAs(w, r, key, pattern, next)
	}))
}

// identify returns the key that a call to a guest stands for, and its sandbox, which a signed URL does not name.
func (s *server) identify(r *http.Request, a ports.Address) (string, *apikey.Key, error) {
	token := r.Header.Get(accessHeader)
	use := scopedtoken.Guest
	switch {
	case token != "":
	case a.Port == envdPort && r.URL.Path == "/files":
		return s.signer(r.Context(), r, a.Sandbox)
	case a.Port == interpreterPort && r.URL.Path != "/execute": // clients send no other with these
		token = r.Header.Get(visitsHeader)
		use = scopedtoken.Visits
	}
	key, err := s.Passes.Check(r.Context(), use, a.Sandbox, token)
	return a.Sandbox, key, err
}

// signer also takes the signature out of the request, and so out of the audit log.
func (s *server) signer(ctx context.Context, r *http.Request, sandbox string) (string, *apikey.Key, error) {
	query := r.URL.Query()
	operation := "read"
	if r.Method == http.MethodPost {
		operation = "write"
	}
	signature := query.Get("signature")
	expiry := ""
	if signature == "" {
		return "", nil, errdefs.New(errdefs.Unauthenticated, "the request has no token and no signature").WithHint("have the client make the URL")
	}
	if query.Has("signature_expiration") {
		expiry = ":" + query.Get("signature_expiration")
		if at, _ := strconv.ParseInt(expiry[1:], 10, 64); at < time.Now().Unix() {
			return "", nil, errdefs.New(errdefs.Unauthenticated, "signature is already expired")
		}
	}
	// With a colon in it, the name could take a part of another URL's path.
	if strings.Contains(query.Get("username"), ":") {
		return "", nil, errdefs.New(errdefs.Invalid, "a signed URL's username has a colon").WithHint("name a user alone")
	}
	signed := query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"
	query.Del("signature")
	r.URL.RawQuery = query.Encode()
	return s.Passes.FindSigner(ctx, sandbox, func(token string) bool {
		sum := sha256.Sum256([]byte(signed + token + expiry))
		return subtle.ConstantTimeCompare([]byte(signature), []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))) == 1
	})
}
