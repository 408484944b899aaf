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
	// LinkPrefix begins the token of a sign-in link.
	LinkPrefix = "pdl_"
	// SessionPrefix begins that of a session.
	SessionPrefix = "pds_"

	linkLifetime, sessionLifetime = 10 * time.Minute, 7 * 24 * time.Hour
)

// BrowserCredential is a link or a session, with the secrets that can never be read again.
type BrowserCredential struct {
	// A session takes both. A browser sends its cookies to every port of a host, and
	// one of those may lead into a sandbox, so the page keeps the token where only its own origin can read it.
	Token, Cookie string
	ExpiresAt     time.Time
}

func (g BrowserCredential) hash() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", g.Token, g.Cookie)))
}

// CreateSignInLink returns a token that signs one browser in as the caller.
func (s *Service) CreateSignInLink(ctx context.Context, caller *apikey.Key) (BrowserCredential, error) {
	return s.grant(ctx, caller, BrowserCredential{Token: LinkPrefix + rand.Text(), ExpiresAt: database.Now().Add(linkLifetime)}, "", audit.SessionLink)
}

// SignIn begins a session for the pages of one origin.
func (s *Service) SignIn(ctx context.Context, caller *apikey.Key, origin string) (BrowserCredential, error) {
	g := BrowserCredential{Token: SessionPrefix + rand.Text(), Cookie: rand.Text(), ExpiresAt: database.Now().Add(sessionLifetime)}
	return s.grant(ctx, caller, g, origin, audit.SessionStart)
}

func (s *Service) grant(ctx context.Context, caller *apikey.Key, g BrowserCredential, origin string, kind audit.Type) (BrowserCredential, error) {
	if caller.Session != "" { // or it would never end
		return BrowserCredential{}, errdefs.New(errdefs.Forbidden, "a session cannot begin another").WithHint("use an API key")
	}
	if err := caller.Require(apikey.Read); err != nil {
		return BrowserCredential{}, err
	}
	if !caller.ExpiresAt.IsZero() && caller.ExpiresAt.Before(g.ExpiresAt) {
		g.ExpiresAt = caller.ExpiresAt
	}
	session := &database.Session{Hash: g.hash(), Key: caller.ID, Origin: origin, ExpiresAt: g.ExpiresAt}
	return g, s.DB.InsertSession(ctx, session, audit.New(ctx, caller.Team, kind, origin, audit.Details{"expires_at": g.ExpiresAt}))
}

// RedeemSignInLink uses up a link, and returns its key.
func (s *Service) RedeemSignInLink(ctx context.Context, token string) (*apikey.Key, error) {
	link, err := s.DB.Session(ctx, BrowserCredential{Token: token}.hash())
	if err == nil {
		err = s.DB.DeleteSession(ctx, link.Hash)
	}
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.Unauthenticated, "the sign-in link has been used, or has expired").WithHint("get another with `paddock dashboard`")
	} else if err != nil {
		return nil, err
	}
	return s.ValidKey(ctx, link.Key)
}

// AuthenticateSession returns the key of a session, and the origin that it is for. It tries each cookie, since a neighbour can add its own.
func (s *Service) AuthenticateSession(ctx context.Context, token string, cookies []string) (key *apikey.Key, origin string, err error) {
	err = errSignedOut()
	for _, cookie := range cookies {
		if key, origin, err = s.session(ctx, BrowserCredential{Token: token, Cookie: cookie}.hash()); !errdefs.Is(err, errdefs.Unauthenticated) {
			break
		}
	}
	return key, origin, err
}

func (s *Service) session(ctx context.Context, hash string) (*apikey.Key, string, error) {
	session, err := s.DB.Session(ctx, hash)
	if errors.Is(err, database.ErrNotFound) {
		return nil, "", errSignedOut()
	} else if err != nil {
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
	return errdefs.New(errdefs.Unauthenticated, "the session has ended, or its cookie is missing").WithHint("sign in again")
}

// SignOut ends the caller's session, and the calls that it has under way.
func (s *Service) SignOut(ctx context.Context, caller *apikey.Key) error {
	if caller.Session == "" {
		return errdefs.New(errdefs.Invalid, "the call is by an API key, and has no session").WithHint("end a key with `paddock key revoke`")
	}
	if err := s.DB.DeleteSession(ctx, caller.Session, audit.New(ctx, caller.Team, audit.SessionEnd, "", nil)); !errors.Is(err, database.ErrNotFound) {
		return err
	}
	return nil
}
