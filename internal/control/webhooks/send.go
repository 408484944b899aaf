package webhooks

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	sendTimeout = 15 * time.Second
	// The pause after a failure doubles from the first to the longest.
	firstPause, longestPause = time.Second, 10 * time.Minute
)

type sender struct {
	team string
	stop func()
}

// match gives a sender to each webhook of a team, or with "" of every team, and stops those of webhooks that are gone.
func (s *Service) match(ctx context.Context, team string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Replicas.IsLeader() || s.lifetime.Err() != nil {
		return nil
	}
	all, err := s.DB.Webhooks(ctx, team)
	if err != nil {
		return err
	}
	gone := maps.Clone(s.senders)
	for _, w := range all {
		delete(gone, w.ID)
		if s.senders[w.ID].stop == nil {
			s.start(*w)
		}
	}
	for id, sender := range gone {
		if team == "" || sender.team == team {
			sender.stop()
			delete(s.senders, id)
		}
	}
	return nil
}

func (s *Service) start(w database.Webhook) {
	ctx, cancel := context.WithCancel(s.lifetime)
	done := make(chan struct{})
	s.senders[w.ID] = sender{w.Team, func() {
		cancel()
		<-done
	}}
	s.working.Go(func() {
		defer close(done)
		for ctx.Err() == nil {
			// ErrNotFound means that its team has been deleted.
			if err := s.follow(ctx, &w); errors.Is(err, database.ErrNotFound) {
				cancel()
			} else if ctx.Err() == nil {
				s.fail(ctx, &w, err)
			}
		}
	})
}

// follow sends events until one cannot be sent.
func (s *Service) follow(ctx context.Context, w *database.Webhook) error {
	types, err := audit.SelectTypes(w.Events)
	if err != nil {
		return err
	}
	return s.Log.Tail(ctx, w.Team, database.EventFilter{After: w.Position, Types: types}, func(e *database.StoredEvent) error {
		if err := s.send(ctx, w, e); err != nil {
			return err
		}
		w.Position = e.Sequence
		w.Failures = 0
		w.LastError = ""
		return s.DB.UpdateWebhook(ctx, w)
	})
}

func (s *Service) fail(ctx context.Context, w *database.Webhook, cause error) {
	pause := min(firstPause<<min(w.Failures, 20), longestPause)
	w.Failures = w.Failures + 1
	w.LastError = audit.Truncate(cause.Error())
	if err := s.DB.UpdateWebhook(ctx, w); err != nil && !errors.Is(err, database.ErrNotFound) {
		slog.Error("cannot record that a webhook failed", "webhook", w.ID, "error", err)
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// send posts an event without its content. A redirect is a failure, since it could lead anywhere.
func (s *Service) send(ctx context.Context, w *database.Webhook, e *database.StoredEvent) error {
	secret, err := s.Ring.Decrypt(ctx, w.Ciphertext, w.ID+" "+w.URL)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	route, err := s.route(ctx, w.URL)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(e.Leaf))
	if err != nil {
		return err
	}
	id := fmt.Sprintf("%s_%d", w.Team, e.Sequence)
	now := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "%s.%s.%s", id, now, e.Leaf)
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"Paddock"}, "Webhook-Id": {id}, "Webhook-Timestamp": {now},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
	res, err := s.Dialer.RoundTrip(route, req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, 64<<10) // so that the connection is kept
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", res.StatusCode)
	}
	return nil
}
