// Package scopedtoken issues tokens that stand for an API key, for one thing alone.
// A token has its key's scopes, and ends with it.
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

// Purpose is what a token is for. Clients hold on to tokens: add, but never rename.
type Purpose string

// The uses.
const (
	Guest  Purpose = "guest"
	Visits Purpose = "visits"
	Volume Purpose = "volume"
	Upload Purpose = "upload"
	Secret Purpose = "secret"
)

// Store is what the service needs of the database.
type Store interface {
	AddTokenGrant(ctx context.Context, p database.TokenGrant) error
	TokenGrants(ctx context.Context, sandbox string) ([]*database.TokenGrant, error)
	AllTokenGrants(ctx context.Context, live bool) ([]*database.TokenGrant, error)
}

// Keys finds a key that is still valid.
type Keys interface {
	ValidKey(ctx context.Context, id string) (*apikey.Key, error)
}

// Service holds the use cases of tokens.
type Service struct {
	DB   Store
	Keys Keys
	// SigningKey signs the tokens, so that the database holds none.
	SigningKey []byte
	// searching keeps strangers, who can ask for a search, to one CPU.
	searching sync.Mutex
}

// Token is always the same for a use, a subject and a holder, which is the ID of a key unless only Token itself is to check it.
func (s *Service) Token(use Purpose, subject, holder string) string {
	mac := hmac.New(sha256.New, s.SigningKey)
	fmt.Fprintf(mac, "pass %q %q %q", use, subject, holder)
	return fmt.Sprintf("%s-%.20x", holder, mac.Sum(nil))
}

// Holder returns whom a token was issued to, if it is one for this use and subject.
func (s *Service) Holder(use Purpose, subject, token string) (string, bool) {
	holder, _, _ := strings.Cut(token, "-")
	return holder, hmac.Equal([]byte(token), []byte(s.Token(use, subject, holder)))
}

// Check returns the key that a token stands for.
func (s *Service) Check(ctx context.Context, use Purpose, subject, token string) (*apikey.Key, error) {
	holder, ok := s.Holder(use, subject, token)
	if !ok {
		return nil, errdefs.New(errdefs.Unauthenticated, "the token is missing, or is not for this").WithHint("connect again to get one")
	}
	return s.Keys.ValidKey(ctx, holder)
}

// RecordGrant records that a key is about to get tokens for a sandbox of its team, so that Search can find them.
func (s *Service) RecordGrant(ctx context.Context, caller *apikey.Key, sandbox string) error {
	pass := database.TokenGrant{Sandbox: sandbox, Key: caller.ID}
	noted, err := s.DB.TokenGrants(ctx, sandbox)
	if err != nil || slices.ContainsFunc(noted, func(p *database.TokenGrant) bool { return *p == pass }) {
		return err
	}
	return s.DB.AddTokenGrant(ctx, pass)
}

// HasGrants reports whether any key has had tokens for a sandbox.
func (s *Service) HasGrants(ctx context.Context, sandbox string) bool {
	noted, _ := s.DB.TokenGrants(ctx, sandbox)
	return len(noted) > 0
}

// FindSigner finds the sandbox and the key whose Guest token has signed something. With no sandbox given, it tries them all.
func (s *Service) FindSigner(ctx context.Context, sandbox string, signed func(token string) bool) (string, *apikey.Key, error) {
	sources := []func() ([]*database.TokenGrant, error){func() ([]*database.TokenGrant, error) { return s.DB.TokenGrants(ctx, sandbox) }}
	if sandbox == "" {
		s.searching.Lock()
		defer s.searching.Unlock()
		sources = []func() ([]*database.TokenGrant, error){
			func() ([]*database.TokenGrant, error) { return s.DB.AllTokenGrants(ctx, true) },
			func() ([]*database.TokenGrant, error) { return s.DB.AllTokenGrants(ctx, false) },
		}
	}
	for _, source := range sources {
		if ctx.Err() != nil {
			return "", nil, ctx.Err()
		}
		candidates, err := source()
		if err != nil {
			return "", nil, err
		}
		for _, p := range candidates {
			if signed(s.Token(Guest, p.Sandbox, p.Key)) {
				key, err := s.Keys.ValidKey(ctx, p.Key)
				return p.Sandbox, key, err
			}
		}
	}
	return "", nil, errdefs.New(errdefs.Unauthenticated, "the signature is not valid, or its sandbox is gone").WithHint("make the URL again")
}
