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

type secretUpdate struct {
	Value    string            `json:"value"`
	Metadata map[string]string `json:"metadata"`
}

type secretRequest struct {
	secretUpdate

	Name string `json:"name"`
	// Randomized makes the secret's placeholder unguessable, so that knowing the name is not enough to use the secret.
	Randomized bool `json:"randomizedPlaceholder"`
}

type secretInfo struct {
	ID          string            `json:"secretID"`
	Name        string            `json:"name"`
	Version     int64             `json:"currentVersion"`
	Metadata    map[string]string `json:"metadata"`
	CreatedAt   time.Time         `json:"createdAt"`
	UpdatedAt   time.Time         `json:"updatedAt"`
	Randomized  bool              `json:"randomizedPlaceholder"`
	Placeholder string            `json:"placeholder,omitempty"`
}

func (s *server) addSecretRoutes() {
	addRoute(s, "POST /secrets", http.StatusCreated, s.createSecret)
	addRoute(s, "GET /secrets?limit&nextToken", http.StatusOK, s.listSecrets)
	addRoute(s, "GET /secrets/{secret}?includePlaceholder", http.StatusOK, s.getSecret)
	addRoute(s, "POST /secrets/{secret}", http.StatusOK, s.updateSecret)
	addRoute(s, "DELETE /secrets/{secret}", http.StatusNoContent, s.deleteSecret)
}

func (s *server) createSecret(c *call, in *secretRequest) (any, error) {
	return s.saveSecret(c, secrets.UnscopedRequest{
		Name:          strings.ToLower(in.Name),
		Value:         in.Value,
		SecretDetails: database.SecretDetails{Labels: in.Metadata, Guarded: in.Randomized},
	})
}

func (s *server) updateSecret(c *call, in *secretUpdate) (any, error) {
	secret, err := s.findSecret(c.Context(), c.caller, c.PathValue("secret"))
	if err != nil {
		return nil, err
	}
	return s.saveSecret(c, secrets.UnscopedRequest{
		Name:          secret.Name,
		Value:         in.Value,
		Exists:        true,
		SecretDetails: database.SecretDetails{Labels: in.Metadata},
	})
}

func (s *server) saveSecret(c *call, req secrets.UnscopedRequest) (any, error) {
	secret, err := s.Secrets.SetUnscoped(c.Context(), c.caller, req)
	if err != nil {
		return nil, err
	}
	return s.describeSecret(c, secret), nil
}

func (s *server) listSecrets(c *call, _ *empty) (any, error) {
	list := listing[*database.Secret]{
		fetch: func(page database.Page) ([]*database.Secret, error) {
			return s.Secrets.List(c.Context(), c.caller, page)
		},
		sortKey: func(secret *database.Secret) (time.Time, string) { return secret.CreatedAt, secret.ID },
	}
	page, err := list.page(c)
	return mapSlice(page, func(secret *database.Secret) secretInfo { return s.describeSecret(c, secret) }), err
}

func (s *server) getSecret(c *call, _ *empty) (any, error) {
	secret, err := s.findSecret(c.Context(), c.caller, c.PathValue("secret"))
	if err != nil {
		return nil, err
	}
	return s.describeSecret(c, secret), nil
}

func (s *server) deleteSecret(c *call, _ *empty) (any, error) {
	secret, err := s.findSecret(c.Context(), c.caller, c.PathValue("secret"))
	if err != nil {
		return nil, err
	}
	return nil, s.Secrets.Delete(c.Context(), c.caller, secret.ID)
}

// findSecret looks a secret up by ID or name. It also tries the name in lower case, which is how E2B stores names.
func (s *server) findSecret(ctx context.Context, caller *apikey.Key, ref string) (*database.Secret, error) {
	secret, err := s.Secrets.Get(ctx, caller, ref)
	if errdefs.Is(err, errdefs.SecretNotFound) {
		return s.Secrets.Get(ctx, caller, strings.ToLower(ref))
	}
	return secret, err
}

func (s *server) describeSecret(c *call, secret *database.Secret) secretInfo {
	info := secretInfo{
		ID:         secret.ID,
		Name:       secret.Name,
		Version:    secret.Version,
		Metadata:   orEmpty(secret.Labels),
		CreatedAt:  secret.CreatedAt,
		UpdatedAt:  secret.UpdatedAt,
		Randomized: secret.Guarded,
	}
	if c.caller.Require(apikey.Manage) == nil && c.query("includePlaceholder") != "false" {
		info.Placeholder = s.placeholder(secret)
	}
	return info
}

// randomizedPrefix begins a randomized placeholder's reference. The rest is a scoped token that holds the secret's ID.
const randomizedPrefix = "v2."

var placeholderPattern = regexp.MustCompile(`\$\{e2b\.(secrets|identity)\.([^{}]*)\}`)

// placeholder returns the text that stands for a secret in a variable or a header rule.
func (s *server) placeholder(secret *database.Secret) string {
	ref := secret.Name
	if secret.Guarded {
		ref = randomizedPrefix + s.ScopedTokens.Token(scopedtoken.Secret, secret.Team, secret.ID)
	}
	return "${e2b.secrets." + ref + "}"
}

// placeholderByID returns a secret's placeholder. If the secret has been deleted, its ID stands in for its name.
func (s *server) placeholderByID(ctx context.Context, caller *apikey.Key, id string) string {
	secret, err := s.Secrets.Get(ctx, caller, id)
	if err != nil {
		secret = &database.Secret{Name: id}
	}
	return s.placeholder(secret)
}

// parseSecretReferences splits a value at its placeholders. It returns the literal text around them, and the ID of the
// secret that each stands for.
func (s *server) parseSecretReferences(
	ctx context.Context, caller *apikey.Key, value string,
) (literals, secretIDs []string, err error) {
	for _, match := range placeholderPattern.FindAllStringSubmatch(value, -1) {
		kind, ref := match[1], match[2]
		if kind == "identity" {
			return nil, nil, errIAMTokens()
		}
		id, err := s.resolveSecretReference(ctx, caller, ref)
		if err != nil {
			return nil, nil, err
		}
		secretIDs = append(secretIDs, id)
	}
	return placeholderPattern.Split(value, -1), secretIDs, nil
}

// resolveSecretReference returns the ID of the secret that the reference in a placeholder names.
func (s *server) resolveSecretReference(ctx context.Context, caller *apikey.Key, ref string) (string, error) {
	id, randomized := s.ScopedTokens.Holder(scopedtoken.Secret, caller.Team, strings.TrimPrefix(ref, randomizedPrefix))
	if randomized {
		ref = id
	}

	secret, err := s.findSecret(ctx, caller, ref)
	if errdefs.Is(err, errdefs.SecretNotFound) {
		// Clients would take a 404 to mean that the sandbox does not exist.
		return "", errdefs.New(errdefs.Invalid, "%v", err)
	}
	if err != nil {
		return "", err
	}
	if secret.Guarded && !randomized {
		return "", errdefs.New(errdefs.Invalid, "the secret %s has a randomized placeholder", secret.Name).
			WithHint("use that placeholder instead of the secret's name")
	}
	return secret.ID, nil
}
