// Package scopedtoken issues tokens that stand in for an API key, for one purpose and one subject, such as uploading to
// one build. E2B's clients need such tokens. It runs in the server.
//
// A token has the scopes of its key, and stops working when the key does. A token is an HMAC, so it is never stored.
package scopedtoken

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Purpose is what a token may be used for. It is signed into tokens that clients keep, so never change a value.
type Purpose string

const (
	// Guest tokens allow commands and file access in a sandbox.
	Guest Purpose = "guest"
	// Visits tokens allow requests to a sandbox's ports.
	Visits Purpose = "visits"
	// Volume tokens allow access to a volume's files.
	Volume Purpose = "volume"
	// Upload tokens allow uploading the files of a template's build.
	Upload Purpose = "upload"
	// Secret tokens let a header rule refer to a guarded secret. Their subject is the team, and their holder is the
	// secret's ID.
	Secret Purpose = "secret"
)

// Database is the part of the database that the service uses.
type Database interface {
	AddTokenGrant(ctx context.Context, grant database.TokenGrant) error
	TokenGrants(ctx context.Context, sandboxID string) ([]*database.TokenGrant, error)
	AllTokenGrants(ctx context.Context, live bool) ([]*database.TokenGrant, error)
}

// Keys looks up an API key, and refuses a key that has expired or been revoked.
type Keys interface {
	ValidKey(ctx context.Context, id string) (*apikey.Key, error)
}

// Service issues and checks scoped tokens.
type Service struct {
	DB         Database
	Keys       Keys
	SigningKey []byte

	// fullSearch limits the searches through all sandboxes to one CPU, because they need no credential.
	fullSearch sync.Mutex
}

// Token returns the token for a purpose, a subject and a holder. The same arguments always give the same token. The
// holder must be the ID of an API key if the token is to pass Check.
func (s *Service) Token(purpose Purpose, subject, holder string) string {
	mac := hmac.New(sha256.New, s.SigningKey)
	fmt.Fprintf(mac, "pass %q %q %q", purpose, subject, holder) // changing this text would invalidate every token
	return fmt.Sprintf("%s-%.20x", holder, mac.Sum(nil))
}

// Holder returns the holder that a token names, and reports whether the token is genuine for a purpose and a subject.
func (s *Service) Holder(purpose Purpose, subject, token string) (string, bool) {
	holder, _, _ := strings.Cut(token, "-")
	return holder, hmac.Equal([]byte(token), []byte(s.Token(purpose, subject, holder)))
}

// Check returns the API key that a token stands for.
func (s *Service) Check(ctx context.Context, purpose Purpose, subject, token string) (*apikey.Key, error) {
	holder, genuine := s.Holder(purpose, subject, token)
	if !genuine {
		return nil, errdefs.New(errdefs.Unauthenticated, "the token is missing, or is not valid for this request").
			WithHint("connect again to get a new token")
	}
	return s.Keys.ValidKey(ctx, holder)
}

// RecordGrant records that the caller is about to be given tokens for a sandbox of its team, so that FindSigner can
// derive those tokens later.
func (s *Service) RecordGrant(ctx context.Context, caller *apikey.Key, sandboxID string) error {
	grants, err := s.DB.TokenGrants(ctx, sandboxID)
	if err != nil {
		return err
	}
	// Clients reconnect often, and a read is cheaper than a write that changes nothing.
	if slices.ContainsFunc(grants, func(grant *database.TokenGrant) bool { return grant.Key == caller.ID }) {
		return nil
	}
	return s.DB.AddTokenGrant(ctx, database.TokenGrant{Sandbox: sandboxID, Key: caller.ID})
}

// HasGrants reports whether any API key has been given tokens for a sandbox. It reports false if the lookup fails.
func (s *Service) HasGrants(ctx context.Context, sandboxID string) bool {
	grants, _ := s.DB.TokenGrants(ctx, sandboxID)
	return len(grants) > 0
}

// FindSigner finds the Guest token that signed a URL, and returns that token's sandbox and API key. A signed URL does
// not name its key, and may not name its sandbox, so hasSigned is tried with the token of each recorded grant. If
// sandboxID is empty, the grants of all sandboxes are tried.
func (s *Service) FindSigner(
	ctx context.Context, sandboxID string, hasSigned func(token string) bool,
) (string, *apikey.Key, error) {
	grant, found, err := s.findGrant(ctx, sandboxID, func(grant *database.TokenGrant) bool {
		return hasSigned(s.Token(Guest, grant.Sandbox, grant.Key))
	})
	if err != nil {
		return "", nil, err
	}
	if !found {
		return "", nil, errdefs.New(errdefs.Unauthenticated, "the signature is not valid, or its sandbox is gone").
			WithHint("generate the URL again")
	}

	key, err := s.Keys.ValidKey(ctx, grant.Key)
	return grant.Sandbox, key, err
}

// findGrant returns the first grant that matches, of one sandbox or, if sandboxID is empty, of any sandbox.
func (s *Service) findGrant(
	ctx context.Context, sandboxID string, matches func(*database.TokenGrant) bool,
) (grant *database.TokenGrant, found bool, err error) {
	if sandboxID != "" {
		grants, err := s.DB.TokenGrants(ctx, sandboxID)
		if err != nil {
			return nil, false, err
		}
		if i := slices.IndexFunc(grants, matches); i >= 0 {
			return grants[i], true, nil
		}
		return nil, false, nil
	}

	s.fullSearch.Lock()
	defer s.fullSearch.Unlock()
	// Live sandboxes come first, because they are fewer and likelier.
	for _, live := range []bool{true, false} {
		// The client may have left during the wait for the lock.
		if err := ctx.Err(); err != nil {
			return nil, false, err
		}
		grants, err := s.DB.AllTokenGrants(ctx, live)
		if err != nil {
			return nil, false, err
		}
		if i := slices.IndexFunc(grants, matches); i >= 0 {
			return grants[i], true, nil
		}
	}
	return nil, false, nil
}
