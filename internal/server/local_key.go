package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// renewKey makes sure that the server file has a key that works. Revoking the local key therefore rotates it: the old
// secret stops working, and whoever can read the home gets a new secret.
func (h *home) renewKey(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()

	_, err := h.auth.Authenticate(ctx, h.endpoint.APIKey)
	if errdefs.Is(err, errdefs.Unauthenticated) {
		secret := apikey.NewSecret()
		if err := h.auth.Bootstrap(ctx, "local", secret); err != nil {
			return fmt.Errorf("make the local key: %w", err)
		}
		h.endpoint.APIKey = secret
	} else if err != nil {
		return fmt.Errorf("check the local key: %w", err)
	}
	return h.writeServerFile()
}

// replaceRevokedKey runs inside every request that revokes a key, so that the home's owner can make the next request
// with a key that works.
func (h *home) replaceRevokedKey(ctx context.Context) {
	if err := h.renewKey(context.WithoutCancel(ctx)); err != nil {
		slog.Error("cannot renew the local key yet", "error", err)
	}
}

// registerOperatorKey makes the secret in a file an operator's key, and returns the secret. If the key has been
// revoked, it stays revoked.
func registerOperatorKey(ctx context.Context, service *auth.Service, file string) (string, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return "", fmt.Errorf("--operator-key: %w", err)
	}
	secret := strings.TrimSpace(text)
	if _, ok := apikey.Hash(secret); !ok {
		return "", fmt.Errorf("--operator-key: %s is not pdk_ and 40 hexadecimal digits; "+
			"make a key with `echo pdk_$(openssl rand -hex 20)`", file)
	}

	_, err = service.Authenticate(ctx, secret)
	if errdefs.Is(err, errdefs.Unauthenticated) {
		err = service.Bootstrap(ctx, "operator", secret)
	}
	if err != nil && !errors.Is(err, database.ErrExists) {
		return "", fmt.Errorf("register the operator's key: %w", err)
	}
	return secret, nil
}
