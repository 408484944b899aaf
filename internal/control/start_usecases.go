package control

import (
	"context"
	"fmt"
	"net/url"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/cells"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/tools"
	"github.com/paddock-run/paddock/internal/control/undo"
	"github.com/paddock-run/paddock/internal/control/usage"
	"github.com/paddock-run/paddock/internal/control/webhooks"
)

// The names under which the keyring stores the server's signing keys. They are part of the stored format.
const (
	idempotencyKeyName = "request key"
	portTokenKeyName   = "token key"
	scopedTokenKeyName = "pass key"
)

// startUseCases starts the services that are built on sandboxes.
func (s *Services) startUseCases(ctx context.Context) error {
	if err := s.openAccess(ctx); err != nil {
		return err
	}

	s.Commands = &commands.Service{Guests: s.Guests, Log: s.Log}
	s.Files = &files.Service{Guests: s.Guests, Log: s.Log}
	s.Cells = &cells.Service{Guests: s.Guests, Log: s.Log}
	s.History = &history.Service{
		Sandboxes: s.Sandboxes,
		Lifecycle: s.Lifecycle,
		Snapshots: s.Snapshots,
		Volumes:   s.Volumes,
		Guests:    s.Guests,
		Log:       s.Log,
	}
	s.Undo = &undo.Service{Lifecycle: s.Lifecycle, History: s.History, Guests: s.Guests, Log: s.Log}
	s.Commands.WatchResumedGuests()
	if err := s.openPorts(ctx); err != nil {
		return err
	}

	s.Tools = &tools.Service{
		Lifecycle: s.Lifecycle,
		Sandboxes: s.Sandboxes,
		Commands:  s.Commands,
		Cells:     s.Cells,
		Files:     s.Files,
		History:   s.History,
		Undo:      s.Undo,
		Snapshots: s.Snapshots,
		Ports:     s.Ports,
		Log:       s.Log,
		Replicas:  s.Replicas,
		Stopping:  func() bool { return ctx.Err() != nil },
	}
	s.maintain(func() { s.sweeper.Run(ctx, s.Tools, s.DB) })
	return s.startWebhooks(ctx)
}

// openAccess builds the services that decide whether a request may go ahead.
func (s *Services) openAccess(ctx context.Context) error {
	idempotencyKey, err := s.signingKey(ctx, idempotencyKeyName)
	if err != nil {
		return err
	}
	scopedTokenKey, err := s.signingKey(ctx, scopedTokenKeyName)
	if err != nil {
		return err
	}

	s.Usage = &usage.Service{
		DB:        s.DB,
		Sandboxes: s.Sandboxes,
		Lifecycle: s.Lifecycle,
		Log:       s.Log,
		Prices:    s.config.Prices,
	}
	s.Auth = &auth.Service{
		DB:        auth.WithUncheckedErrors(s.DB),
		Sandboxes: s.Lifecycle,
		Keyring:   s.Keyring,
		Quotas:    s.Usage,
	}
	s.ScopedTokens = &scopedtoken.Service{DB: s.DB, Keys: s.Auth, SigningKey: scopedTokenKey}
	s.Idempotency = &idempotency.KeyStore{DB: s.DB, FingerprintKey: idempotencyKey, Replicas: s.Replicas}
	return nil
}

func (s *Services) openPorts(ctx context.Context) error {
	key, err := s.signingKey(ctx, portTokenKeyName)
	if err != nil {
		return err
	}
	base, err := url.Parse(s.config.PortURL)
	if err != nil {
		return fmt.Errorf("read the base URL of ports: %w", err)
	}

	s.Ports = &ports.Service{
		DB:           s.DB,
		Sandboxes:    s.Sandboxes,
		Guests:       s.Guests,
		Log:          s.Log,
		ScopedTokens: s.ScopedTokens,
		SigningKey:   key,
		BaseURL:      *base,
		VisitRate:    s.config.Network.Budget.Rate,
	}
	s.Ports.RegisterCalls(s.Replicas)
	return nil
}

func (s *Services) startWebhooks(ctx context.Context) error {
	service, err := webhooks.Open(ctx, webhooks.Config{
		DB:       s.DB,
		Ring:     s.Keyring,
		Log:      s.Log,
		Replicas: s.Replicas,
		Dialer:   s.config.newDialer(),
	})
	if err != nil {
		return fmt.Errorf("start the webhooks: %w", err)
	}
	s.Webhooks = service
	s.background.Go(service.Wait)
	return nil
}

// signingKey returns the key with a name. The first server on a database creates the key.
func (s *Services) signingKey(ctx context.Context, name string) ([]byte, error) {
	key, err := s.Keyring.ServerSecret(ctx, name, keyring.NewSecret)
	if err != nil {
		return nil, fmt.Errorf("load the signing key %q: %w", name, err)
	}
	return key, nil
}
