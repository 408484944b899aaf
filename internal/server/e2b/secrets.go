package e2b

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

type (
	secretUpdate struct {
		Value    string            `json:"value"`
		Metadata map[string]string `json:"metadata"`
	}
	secretRequest struct {
		secretUpdate
		Name       string `json:"name"`
		Randomized bool   `json:"randomizedPlaceholder"`
	}
	secret struct {
		ID          string            `json:"secretID"`
		Name        string            `json:"name"`
		Version     int64             `json:"currentVersion"`
		Metadata    map[string]string `json:"metadata"`
		CreatedAt   time.Time         `json:"createdAt"`
		UpdatedAt   time.Time         `json:"updatedAt"`
		Randomized  bool              `json:"randomizedPlaceholder"`
		Placeholder string            `json:"placeholder,omitempty"`
	}
)

func (s *server) secretRoutes() {
	route(s, "POST /secrets", http.StatusCreated, func(c *call, in *secretRequest) (any, error) {
		return s.setSecret(c, secrets.UnscopedRequest{
			Name: strings.ToLower(in.Name), Value: in.Value, SecretDetails: database.SecretDetails{Labels: in.Metadata, Guarded: in.Randomized},
		})
	})
	route(s, "GET /secrets?limit&nextToken", http.StatusOK, func(c *call, _ *none) (any, error) {
		records, err := listing[*database.Secret]{
			fetch: func(page database.Page) ([]*database.Secret, error) { return s.Secrets.List(c.Context(), c.key, page) },
			place: func(r *database.Secret) (time.Time, string) { return r.CreatedAt, r.ID },
		}.page(c)
		return each(records, func(r *database.Secret) secret { return s.secretOf(c, r) }), err
	})
	route(s, "GET /secrets/{secret}?includePlaceholder", http.StatusOK, withSecret(s, func(c *call, r *database.Secret, _ *none) (any, error) {
		return s.secretOf(c, r), nil
	}))
	route(s, "POST /secrets/{secret}", http.StatusOK, withSecret(s, func(c *call, r *database.Secret, in *secretUpdate) (any, error) {
		return s.setSecret(c, secrets.UnscopedRequest{Name: r.Name, Value: in.Value, Exists: true, SecretDetails: database.SecretDetails{Labels: in.Metadata}})
	}))
	route(s, "DELETE /secrets/{secret}", http.StatusNoContent, withSecret(s, func(c *call, r *database.Secret, _ *none) (any, error) {
		return nil, s.Secrets.Delete(c.Context(), c.key, r.ID)
	}))
}

func withSecret[In any](s *server, fn func(*call, *database.Secret, *In) (any, error)) func(*call, *In) (any, error) {
	return func(c *call, in *In) (any, error) {
		record, err := s.secret(c.Context(), c.key, c.PathValue("secret"))
		if err != nil {
			return nil, err
		}
		return fn(c, record, in)
	}
}

// secret also tries lower case, in which E2B keeps names.
func (s *server) secret(ctx context.Context, key *apikey.Key, ref string) (*database.Secret, error) {
	record, err := s.Secrets.Get(ctx, key, ref)
	if errdefs.Is(err, errdefs.SecretNotFound) {
		return s.Secrets.Get(ctx, key, strings.ToLower(ref))
	}
	return record, err
}

func (s *server) setSecret(c *call, req secrets.UnscopedRequest) (any, error) {
	record, err := s.Secrets.SetUnscoped(c.Context(), c.key, req)
	if err != nil {
		return nil, err
	}
	return s.secretOf(c, record), nil
}

func (s *server) secretOf(c *call, r *database.Secret) secret {
	out := secret{ID: r.ID, Name: r.Name, Version: r.Version, Metadata: orEmpty(r.Labels), CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, Randomized: r.Guarded}
	if c.key.Require(apikey.Manage) == nil && c.query("includePlaceholder") != "false" {
		out.Placeholder = s.placeholder(r)
	}
	return out
}

const guardedPrefix = "v2."

func (s *server) placeholder(r *database.Secret) string {
	if r.Guarded {
		return "${e2b.secrets." + guardedPrefix + s.Passes.Token(scopedtoken.Secret, r.Team, r.ID) + "}"
	}
	return "${e2b.secrets." + r.Name + "}"
}

// referenceTo names a secret that has been deleted by its ID.
func (s *server) referenceTo(ctx context.Context, key *apikey.Key, id string) string {
	record, err := s.Secrets.Get(ctx, key, id)
	if err != nil {
		record = &database.Secret{Name: id}
	}
	return s.placeholder(record)
}

var referencePattern = regexp.MustCompile(`\$\{e2b\.(secrets|identity)\.([^{}]*)\}`)

// references cuts a value at the secrets that it refers to, and returns their IDs.
func (s *server) references(ctx context.Context, key *apikey.Key, value string) (text, ids []string, err error) {
	for _, match := range referencePattern.FindAllStringSubmatch(value, -1) {
		if match[1] == "identity" {
			return nil, nil, unsupported("iam tokens", "store a credential as a secret")
		}
		ref, signed := s.Passes.Holder(scopedtoken.Secret, key.Team, strings.TrimPrefix(match[2], guardedPrefix))
		if !signed {
			ref = match[2]
		}
		record, err := s.secret(ctx, key, ref)
		switch {
		case errdefs.Is(err, errdefs.SecretNotFound):
			return nil, nil, errdefs.New(errdefs.Invalid, "%v", err) // 404 would be taken for the sandbox
		case err != nil:
			return nil, nil, err
		case record.Guarded && !signed:
			return nil, nil, errdefs.New(errdefs.Invalid, "the secret %s has a randomized placeholder", record.Name).WithHint("give that in place of its name")
		}
		ids = append(ids, record.ID)
	}
	return referencePattern.Split(value, -1), ids, nil
}
