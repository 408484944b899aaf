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
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// announce tells the home's owner where the server is, with a key. It keeps the
// last key unless that has been revoked, and returns what it announced.
func (h *home) announce(
	ctx context.Context, url string, service *auth.Service, operatorKey string,
) (endpoint paddock.Endpoint, err error) {
	h.access = service
	h.endpoint.URL = url
	if operatorKey != "" {
		if h.endpoint.APIKey, err = admitOperator(ctx, service, operatorKey); err != nil {
			return endpoint, err
		}
	}
	if err := h.renewKey(ctx); err != nil {
		return endpoint, err
	}
	service.Revoked = h.replaceRevokedKey
	return h.endpoint, nil
}

// renewKey makes sure that the server file has a key that works. Revoking the local key therefore rotates it:
// the old secret stops working, and whoever can read the home gets a new one.
func (h *home) renewKey(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, err := h.access.Authenticate(ctx, h.endpoint.APIKey)
	if errdefs.Is(err, errdefs.Unauthenticated) {
		secret := apikey.NewSecret()
		if err := h.access.Bootstrap(ctx, "local", secret); err != nil {
			return fmt.Errorf("make the local key: %w", err)
		}
		h.endpoint.APIKey = secret
	} else if err != nil {
		return fmt.Errorf("check the local key: %w", err)
	}
	return h.publish()
}

// replaceRevokedKey runs within the call that revoked some key, so the owner's next call already works.
func (h *home) replaceRevokedKey(ctx context.Context) {
	if err := h.renewKey(context.WithoutCancel(ctx)); err != nil {
		slog.Error("cannot renew the local key yet", "error", err)
	}
}

// admitOperator makes a file's key an operator's. One that has been revoked stays so.
func admitOperator(ctx context.Context, service *auth.Service, file string) (string, error) {
	secret, err := textfile.Read(file)
	if err != nil {
		return "", fmt.Errorf("--operator-key: %w", err)
	}
	secret = strings.TrimSpace(secret)
	if _, ok := apikey.Hash(secret); !ok {
		return "", fmt.Errorf("--operator-key: %s is not pdk_ and 40 hexadecimal digits; make one with `echo pdk_$(openssl rand -hex 20)`", file)
	}
	if _, err = service.Authenticate(ctx, secret); errdefs.Is(err, errdefs.Unauthenticated) {
		err = service.Bootstrap(ctx, "operator", secret)
	}
	if errors.Is(err, database.ErrExists) {
		err = nil
	}
	return secret, err
}
