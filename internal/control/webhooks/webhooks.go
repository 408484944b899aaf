// Package webhooks sends chosen audit events to a team's URLs, signed as the Standard Webhooks specification describes.
// It runs in the server.
//
// Each webhook gets every matching event, in order and at least once. Its record holds its position in the team's audit
// log, so deliveries carry on after a restart. In a cluster, only the leader sends.
package webhooks

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/workgroup"
)

const (
	maxWebhooksPerTeam = 20
	maxEventPatterns   = 64
	maxURLLength       = 2048
	// secretPrefix starts a signing secret, as the specification requires.
	secretPrefix = "whsec_"
)

// Database is the part of the database that the service uses.
type Database interface {
	InsertWebhook(ctx context.Context, hook *database.Webhook, events ...*audit.Event) error
	UpdateWebhook(ctx context.Context, hook *database.Webhook) error
	Webhooks(ctx context.Context, team string) ([]*database.Webhook, error)
	DeleteWebhook(ctx context.Context, team, id string, events ...*audit.Event) error
	AuditTree(ctx context.Context, team string) (int64, tlog.HashReader, error)
}

// Config holds the service's dependencies.
type Config struct {
	DB       Database
	Ring     *keyring.Ring
	Replicas *cluster.Group
	Log      *auditlog.Service
	// Dialer refuses addresses that are not public, so that a team's URL cannot reach the server's own network.
	Dialer *upstream.Dialer
}

// Service holds the use cases of webhooks.
type Service struct {
	Config

	lifetime context.Context //nolint:containedctx // senders outlive the requests that start them
	work     *workgroup.Group
	// syncCall runs syncSenders for one team.
	syncCall cluster.Call[string, struct{}]

	mu sync.Mutex
	// senders maps a webhook's ID to its running sender.
	senders map[string]*sender
}

// Open resumes the deliveries of every webhook. They continue until lifetime ends.
func Open(lifetime context.Context, config Config) (*Service, error) {
	s := &Service{Config: config, lifetime: lifetime, work: workgroup.New(lifetime), senders: map[string]*sender{}}
	s.syncCall = cluster.HandleAction(s.Replicas, "webhooks", s.syncSenders)
	syncAllTeams := func(ctx context.Context) error { return s.syncSenders(ctx, "") }

	// A replica that becomes the leader starts sending at once. If that fails, Reconcile tries again later.
	s.work.Go(func() {
		s.Replicas.RunAsLeader(lifetime, func(ctx context.Context) { _ = syncAllTeams(ctx) })
	})
	return s, s.Replicas.Reconcile(lifetime, "webhooks", syncAllTeams)
}

// Wait returns when the lifetime has ended and every sender has stopped.
func (s *Service) Wait() { s.work.Wait() }

// Create adds a webhook for the events from now on. It also returns the signing secret, which can never be read again.
func (s *Service) Create(
	ctx context.Context, caller *apikey.Key, url string, events []string,
) (*database.Webhook, string, error) {
	hook := &database.Webhook{
		ID:        idempotency.ID(ctx, ids.Webhook),
		Team:      caller.Team,
		URL:       strings.TrimSpace(url),
		Events:    events,
		CreatedAt: database.Now(),
	}
	existing, err := s.List(ctx, caller)
	if err != nil {
		return nil, "", err
	}
	if len(existing) >= maxWebhooksPerTeam {
		return nil, "", errdefs.New(errdefs.LimitReached, "the team has %d webhooks, which is its limit", len(existing)).
			WithHint("delete a webhook first")
	}
	if err := validateEvents(hook.Events); err != nil {
		return nil, "", err
	}
	if err := s.validateURL(ctx, hook.URL); err != nil {
		return nil, "", err
	}

	secret, err := keyring.NewSecret()
	if err != nil {
		return nil, "", fmt.Errorf("generate the signing secret: %w", err)
	}
	if err := s.insert(ctx, hook, secret); err != nil {
		return nil, "", err
	}
	s.notifyLeader(ctx, hook.Team)
	return hook, secretPrefix + base64.StdEncoding.EncodeToString(secret), nil
}

func validateEvents(patterns []string) error {
	if len(patterns) == 0 || len(patterns) > maxEventPatterns {
		return errdefs.New(errdefs.Invalid, "a webhook needs 1 to %d event types", maxEventPatterns).
			WithHint("name the types to send, as in net.refusal or sandbox.*")
	}
	_, err := audit.SelectTypes(patterns)
	return err
}

func (s *Service) validateURL(ctx context.Context, url string) error {
	_, _, err := upstream.ParseDestination(url)
	if err != nil || len(url) > maxURLLength {
		return errdefs.New(errdefs.Invalid,
			"the webhook's URL must be a plain http or https URL of up to %d bytes", maxURLLength).
			WithHint("write it like https://example.com/hook")
	}

	// Other errors are ignored, because a name that does not resolve yet may do so by the first delivery.
	_, err = s.route(ctx, url)
	if refusal, refused := errors.AsType[*upstream.NonPublicError](err); refused {
		return errdefs.New(errdefs.Forbidden, "the webhook's host is not public: %s", refusal.Reason).
			WithHint("%s", refusal.Hint)
	}
	return nil
}

// insert stores a new webhook with its secret, positioned at the current end of the team's audit log.
func (s *Service) insert(ctx context.Context, hook *database.Webhook, secret []byte) error {
	var err error
	hook.Ciphertext, err = s.Ring.Encrypt(ctx, hook.Team, keyring.Secrets, secret, encryptionLabel(hook))
	if err != nil {
		return fmt.Errorf("encrypt the signing secret: %w", err)
	}
	hook.Position, _, err = s.DB.AuditTree(ctx, hook.Team)
	if err != nil {
		return fmt.Errorf("find the end of the audit log: %w", err)
	}

	// The event has only the host, because the rest of a webhook's URL often serves as a password.
	host, _, _ := upstream.ParseDestination(hook.URL) // the URL has been validated
	event := audit.New(ctx, hook.Team, audit.WebhookCreate, hook.ID, audit.Details{"host": host, "events": hook.Events})
	err = s.DB.InsertWebhook(ctx, hook, event)
	if errors.Is(err, database.ErrExists) {
		return errdefs.New(errdefs.IdempotencyConflict,
			"this request already created the webhook %s, and its secret cannot be shown again", hook.ID).
			WithHint("delete that webhook, and create another")
	}
	return err
}

// encryptionLabel binds a webhook's secret to its URL, so that editing the URL in the database stops the deliveries
// instead of redirecting them. The label is part of the stored format.
func encryptionLabel(hook *database.Webhook) string { return hook.ID + " " + hook.URL }

// List returns the webhooks of the caller's team.
func (s *Service) List(ctx context.Context, caller *apikey.Key) ([]*database.Webhook, error) {
	if err := caller.Require(apikey.Admin); err != nil {
		return nil, err
	}
	return s.DB.Webhooks(ctx, caller.Team)
}

// Delete deletes a webhook, and stops its deliveries.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, id string) error {
	if err := caller.Require(apikey.Admin); err != nil {
		return err
	}
	if idempotency.AlreadyDone(ctx) {
		return nil
	}

	event := audit.New(ctx, caller.Team, audit.WebhookDelete, id, nil)
	err := s.DB.DeleteWebhook(ctx, caller.Team, id, idempotency.CommitWith(ctx, event))
	if errors.Is(err, database.ErrNotFound) {
		return errdefs.New(errdefs.NotFound, "there is no webhook %.40q", id).
			WithHint("list the webhooks with `paddock webhook ls`")
	}
	if err != nil {
		return err
	}
	s.notifyLeader(ctx, caller.Team)
	return nil
}

// notifyLeader tells the leader that a team's webhooks have changed. A failure only causes a delay: the leader finds a
// new webhook when it next reconciles, and a deleted webhook's sender stops after at most one more delivery.
func (s *Service) notifyLeader(ctx context.Context, team string) {
	_, _ = s.syncCall.OnLeader(context.WithoutCancel(ctx), team)
}
