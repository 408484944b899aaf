package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// LinkPrefix starts the token of a sign-in link.
	LinkPrefix = "pdl_"
	// SessionPrefix starts the token of a browser session.
	SessionPrefix = "pds_"

	linkLifetime    = 10 * time.Minute
	sessionLifetime = 7 * 24 * time.Hour
)

// BrowserCredential is a sign-in link or a session. Only its hash is stored, so it can never be read again.
//
// A link has only a token. A session needs both its token and its cookie. The cookie alone would not be safe: a browser
// sends cookies to every port of a host, and some port may lead into a sandbox. So the dashboard keeps the token in
// storage that only its own origin can read.
type BrowserCredential struct {
	Token     string
	Cookie    string
	ExpiresAt time.Time
}

// hash returns the value by which the database finds the credential. Its input is part of the stored format.
func (c BrowserCredential) hash() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Token, c.Cookie)))
}

// CreateSignInLink returns a token that signs one browser in as the caller.
func (s *Service) CreateSignInLink(ctx context.Context, caller *apikey.Key) (BrowserCredential, error) {
	link := BrowserCredential{Token: LinkPrefix + rand.Text(), ExpiresAt: database.Now().Add(linkLifetime)}
	return s.issue(ctx, caller, link, "", audit.SessionLink)
}

// SignIn starts a session, which only the pages of one origin may use.
func (s *Service) SignIn(ctx context.Context, caller *apikey.Key, origin string) (BrowserCredential, error) {
	session := BrowserCredential{
		Token:     SessionPrefix + rand.Text(),
		Cookie:    rand.Text(),
		ExpiresAt: database.Now().Add(sessionLifetime),
	}
	return s.issue(ctx, caller, session, origin, audit.SessionStart)
}

// issue stores a credential that stands for the caller's key. It returns the credential with its final expiry.
func (s *Service) issue(
	ctx context.Context, caller *apikey.Key, credential BrowserCredential, origin string, eventType audit.Type,
) (BrowserCredential, error) {
	// A session that could start another session would never have to expire.
	if caller.Session != "" {
		return BrowserCredential{}, errdefs.New(errdefs.Forbidden, "a session cannot start another session").
			WithHint("use an API key")
	}
	if err := caller.Require(apikey.Read); err != nil {
		return BrowserCredential{}, err
	}

	credential.ExpiresAt = limitExpiry(credential.ExpiresAt, caller)
	record := &database.Session{Hash: credential.hash(), Key: caller.ID, Origin: origin, ExpiresAt: credential.ExpiresAt}
	event := audit.New(ctx, caller.Team, eventType, origin, audit.Details{"expires_at": credential.ExpiresAt})
	if err := s.DB.InsertSession(ctx, record, event); err != nil {
		return BrowserCredential{}, err
	}
	return credential, nil
}

// RedeemSignInLink uses up a sign-in link, and returns the API key that created the link.
func (s *Service) RedeemSignInLink(ctx context.Context, token string) (*apikey.Key, error) {
	link, err := s.takeLink(ctx, BrowserCredential{Token: token}.hash())
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.Unauthenticated, "the sign-in link has been used, or has expired").
			WithHint("get a new link with `paddock dashboard`")
	}
	if err != nil {
		return nil, err
	}
	return s.ValidKey(ctx, link.Key)
}

// takeLink deletes a link and returns its record. When several requests race, the delete succeeds for only one of them.
func (s *Service) takeLink(ctx context.Context, hash string) (*database.Session, error) {
	link, err := s.DB.Session(ctx, hash)
	if err != nil {
		return nil, err
	}
	if err := s.DB.DeleteSession(ctx, link.Hash); err != nil {
		return nil, err
	}
	return link, nil
}

// AuthenticateSession returns a session's API key, and the origin that may use the session. It tries every cookie,
// because another site on the same host can add a cookie with the same name.
func (s *Service) AuthenticateSession(
	ctx context.Context, token string, cookies []string,
) (*apikey.Key, string, error) {
	refusal := errSignedOut()
	for _, cookie := range cookies {
		key, origin, err := s.findSession(ctx, BrowserCredential{Token: token, Cookie: cookie}.hash())
		if !errdefs.Is(err, errdefs.Unauthenticated) {
			return key, origin, err
		}
		refusal = err
	}
	return nil, "", refusal
}

// findSession returns the API key and the origin of the session with a hash, if the session and its key still work.
func (s *Service) findSession(ctx context.Context, hash string) (*apikey.Key, string, error) {
	session, err := s.DB.Session(ctx, hash)
	if errors.Is(err, database.ErrNotFound) {
		return nil, "", errSignedOut()
	}
	if err != nil {
		return nil, "", err
	}

	key, err := s.ValidKey(ctx, session.Key)
	if err != nil {
		return nil, "", err
	}
	key.Session = hash
	return key, session.Origin, nil
}

func errSignedOut() error {
	return errdefs.New(errdefs.Unauthenticated, "the session has ended, or its cookie is missing").
		WithHint("sign in again")
}

// SignOut ends the caller's session. The session's requests in progress are canceled soon after, by WhileValid.
func (s *Service) SignOut(ctx context.Context, caller *apikey.Key) error {
	if caller.Session == "" {
		return errdefs.New(errdefs.Invalid, "the request uses an API key, so it has no session to sign out of").
			WithHint("to disable a key, run `paddock key revoke`")
	}

	err := s.DB.DeleteSession(ctx, caller.Session, audit.New(ctx, caller.Team, audit.SessionEnd, "", nil))
	if errors.Is(err, database.ErrNotFound) {
		return nil
	}
	return err
}
