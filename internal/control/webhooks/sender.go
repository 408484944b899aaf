package webhooks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// The delay after a failed delivery doubles from minRetryDelay up to maxRetryDelay, as docs/audit.md promises.
const (
	minRetryDelay = time.Second
	maxRetryDelay = 10 * time.Minute
)

// sender is the goroutine that delivers one webhook's events.
type sender struct {
	team   string
	cancel context.CancelFunc
	done   chan struct{}
}

// stop aborts any delivery in progress, and waits for the sender to exit.
func (s *sender) stop() {
	s.cancel()
	<-s.done
}

// syncSenders starts a sender for each webhook that has none, and stops the senders of deleted webhooks. It covers one
// team, or every team if team is empty. It does nothing on a replica that is not the leader.
func (s *Service) syncSenders(ctx context.Context, team string) error {
	if !s.Replicas.IsLeader() || !s.work.Begin() {
		return nil
	}
	defer s.work.End()
	s.mu.Lock()
	defer s.mu.Unlock()

	hooks, err := s.DB.Webhooks(ctx, team)
	if err != nil {
		return fmt.Errorf("list the webhooks: %w", err)
	}
	exists := map[string]bool{}
	for _, hook := range hooks {
		exists[hook.ID] = true
		if s.senders[hook.ID] == nil {
			s.senders[hook.ID] = s.startSender(hook)
		}
	}

	for id, sender := range s.senders {
		if !exists[id] && (team == "" || sender.team == team) {
			sender.stop()
			delete(s.senders, id)
		}
	}
	return nil
}

// startSender starts a webhook's sender, which takes ownership of the record.
func (s *Service) startSender(hook *database.Webhook) *sender {
	ctx, cancel := context.WithCancel(s.lifetime)
	started := &sender{team: hook.Team, cancel: cancel, done: make(chan struct{})}
	s.work.Go(func() {
		defer close(started.done)
		defer cancel()
		s.runSender(ctx, hook)
	})
	return started
}

// runSender delivers a webhook's events, and retries after every failure, until ctx is canceled or the webhook is gone.
func (s *Service) runSender(ctx context.Context, hook *database.Webhook) {
	for ctx.Err() == nil {
		err := s.deliverUntilFailure(ctx, hook)
		// ErrNotFound means that the webhook has been deleted, perhaps along with its team.
		if errors.Is(err, database.ErrNotFound) || ctx.Err() != nil {
			return
		}

		s.recordFailure(ctx, hook, err)
		select {
		case <-time.After(retryDelay(hook.Failures)):
		case <-ctx.Done():
		}
	}
}

// deliverUntilFailure follows the audit log from the webhook's position, and stores the position after each delivery.
func (s *Service) deliverUntilFailure(ctx context.Context, hook *database.Webhook) error {
	types, err := audit.SelectTypes(hook.Events)
	if err != nil {
		return err
	}
	filter := database.EventFilter{After: hook.Position, Types: types}
	return s.Log.Tail(ctx, hook.Team, filter, func(event *database.StoredEvent) error {
		if err := s.deliver(ctx, hook, event); err != nil {
			return err
		}
		hook.Position = event.Sequence
		hook.Failures = 0
		hook.LastError = ""
		return s.DB.UpdateWebhook(ctx, hook)
	})
}

// recordFailure stores a failure in the webhook's record, where the team can see it.
func (s *Service) recordFailure(ctx context.Context, hook *database.Webhook, cause error) {
	hook.Failures++
	hook.LastError = audit.Truncate(cause.Error())
	if err := s.DB.UpdateWebhook(ctx, hook); err != nil && !errors.Is(err, database.ErrNotFound) {
		slog.Error("cannot record that a webhook failed", "webhook", hook.ID, "error", err)
	}
}

// retryDelay returns how long to wait after a number of consecutive failures. It starts from that stored count each
// time, so that a restart of the server does not reset the delay. It has no jitter, since the schedule is documented.
func retryDelay(failures int) time.Duration {
	schedule := backoff.ExponentialBackOff{InitialInterval: minRetryDelay, Multiplier: 2, MaxInterval: maxRetryDelay}
	var delay time.Duration
	for i := 0; i < failures && delay < maxRetryDelay; i++ {
		delay = schedule.NextBackOff()
	}
	return delay
}
