// Package webhooks sends chosen audit events to a team's URLs, signed as the
// Standard Webhooks specification says. Each URL gets every event, in order, at least once.
package webhooks

import (
	"context"
	"encoding/base64"
	"errors"
	"net/url"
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
)

const maxWebhooks, maxURL = 20, 2048

// Store is what the service needs of the database.
type Store interface {
	InsertWebhook(ctx context.Context, w *database.Webhook, events ...*audit.Event) error
	UpdateWebhook(ctx context.Context, w *database.Webhook) error
	Webhooks(ctx context.Context, team string) ([]*database.Webhook, error)
	DeleteWebhook(ctx context.Context, team, id string, events ...*audit.Event) error
	AuditTree(ctx context.Context, team string) (int64, tlog.HashReader, error)
}

// Config is what a service is made of.
type Config struct {
	DB       Store
	Ring     *keyring.Ring
	Replicas *cluster.Group
	Log      *auditlog.Service
	// Dialer keeps a team's URL from reaching the server's own network.
	Dialer *upstream.Dialer
}

// Service holds the use cases of webhooks.
type Service struct {
	Config

	// lifetime ends the senders, which outlive the calls that began them.
	lifetime context.Context //nolint:containedctx // see above
	working  sync.WaitGroup
	// refresh has the replica that leads, which alone sends, look at a team's webhooks.
	refresh cluster.Call[string, struct{}]

	mu sync.Mutex
	// senders has each by its webhook's ID.
	senders map[string]sender
}

// Open goes on with every webhook's deliveries, until lifetime ends.
func Open(lifetime context.Context, config Config) (*Service, error) {
	s := &Service{Config: config, lifetime: lifetime, senders: map[string]sender{}}
	s.refresh = cluster.HandleAction(s.Replicas, "webhooks", s.match)
	all := func(ctx context.Context) error { return s.match(ctx, "") }
	if s.Replicas.Clustered() {
		s.working.Go(func() { s.Replicas.RunAsLeader(lifetime, func(ctx context.Context) { _ = all(ctx) }) }) // else it is repeated
	}
	return s, s.Replicas.Reconcile(lifetime, "webhooks", all)
}

// Wait returns when the senders have stopped, after the end of the lifetime.
func (s *Service) Wait() {
	s.mu.Lock()
	s.mu.Unlock() //nolint:staticcheck // match has now either added its work, or will refuse
	s.working.Wait()
}

// Create returns a webhook for the events from now on, and its secret, which can never be read again.
func (s *Service) Create(ctx context.Context, caller *apikey.Key, address string, events []string) (*database.Webhook, string, error) {
	w := &database.Webhook{ID: idempotency.ID(ctx, ids.Webhook), Team: caller.Team, URL: strings.TrimSpace(address), Events: events, CreatedAt: database.Now()}
	if err := s.check(ctx, caller, w); err != nil {
		return nil, "", err
	}
	secret, err := keyring.NewSecret()
	if err == nil {
		w.Ciphertext, err = s.Ring.Encrypt(ctx, w.Team, keyring.Secrets, secret, w.ID+" "+w.URL)
	}
	if err == nil {
		w.Position, _, err = s.DB.AuditTree(ctx, w.Team)
	}
	if err == nil {
		// The rest of a URL is often its password.
		host, _, _ := upstream.ParseDestination(w.URL)
		err = s.DB.InsertWebhook(ctx, w, audit.New(ctx, w.Team, audit.WebhookCreate, w.ID, audit.Details{"host": host, "events": events}))
	}
	if errors.Is(err, database.ErrExists) {
		err = errdefs.New(errdefs.IdempotencyConflict, "this request already made the webhook %s, whose secret is not shown again", w.ID).
			WithHint("delete that one, and make another")
	}
	if err != nil {
		return nil, "", err
	}
	_, _ = s.refresh.OnLeader(context.WithoutCancel(ctx), w.Team) // else its deliveries begin a little later
	return w, "whsec_" + base64.StdEncoding.EncodeToString(secret), nil
}

func (s *Service) check(ctx context.Context, caller *apikey.Key, w *database.Webhook) error {
	existing, err := s.List(ctx, caller)
	if err != nil {
		return err
	}
	if len(existing) >= maxWebhooks {
		return errdefs.New(errdefs.LimitReached, "the team has %d webhooks, which is its limit", len(existing)).WithHint("delete one")
	}
	if len(w.Events) == 0 || len(w.Events) > 64 {
		return errdefs.New(errdefs.Invalid, "a webhook needs 1 to 64 types of event").WithHint("name some, as in net.refusal or sandbox.*")
	}
	if _, err := audit.SelectTypes(w.Events); err != nil {
		return err
	}
	if _, _, err := upstream.ParseDestination(w.URL); err != nil || len(w.URL) > maxURL {
		return errdefs.New(errdefs.Invalid, "the webhook's URL is not a plain http or https one of up to %d bytes", maxURL).WithHint("write it like https://example.com/hook")
	}
	// Only a refusal counts. A name that does not resolve yet may do so by the first delivery.
	if _, err := s.route(ctx, w.URL); errors.As(err, new(*upstream.NonPublicError)) {
		refusal, _ := errors.AsType[*upstream.NonPublicError](err)
		return errdefs.New(errdefs.Forbidden, "the webhook's host is not public: %s", refusal.Reason).WithHint("%s", refusal.Hint)
	}
	return nil
}

func (s *Service) route(ctx context.Context, address string) (upstream.Route, error) {
	host, port, err := upstream.ParseDestination(address)
	if err != nil {
		return upstream.Route{}, err
	}
	u, _ := url.Parse(address) // Destination has parsed it
	return s.Dialer.Route(ctx, u.Scheme, host, port)
}

// List describes the team's webhooks.
func (s *Service) List(ctx context.Context, caller *apikey.Key) ([]*database.Webhook, error) {
	if err := caller.Require(apikey.Admin); err != nil {
		return nil, err
	}
	return s.DB.Webhooks(ctx, caller.Team)
}

// Delete stops a webhook for good.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, id string) error {
	if err := caller.Require(apikey.Admin); err != nil || idempotency.AlreadyDone(ctx) {
		return err
	}
	err := s.DB.DeleteWebhook(ctx, caller.Team, id, idempotency.CommitWith(ctx, audit.New(ctx, caller.Team, audit.WebhookDelete, id, nil)))
	if errors.Is(err, database.ErrNotFound) {
		return errdefs.New(errdefs.NotFound, "there is no webhook %.40q", id).WithHint("list them with `paddock webhook ls`")
	}
	if err == nil {
		_, _ = s.refresh.OnLeader(context.WithoutCancel(ctx), caller.Team) // else its sender finds out after one more
	}
	return err
}
