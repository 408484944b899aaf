package database

import (
	"context"
	"database/sql"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Webhook is a URL that is sent some of a team's events.
type Webhook struct {
	ID, Team, URL string
	// Events are patterns for audit.Select.
	Events []string
	// Ciphertext is the secret that signs.
	Ciphertext []byte
	// Position is the sequence of the last event that has been dealt with.
	Position int64
	// Failures counts the tries since the last success.
	Failures  int
	LastError string
	CreatedAt time.Time
}

const selectWebhooks = `SELECT id, team_id, url, events, sealed, position, failures, last_error, created_at FROM webhooks WHERE `

func scanWebhook(rows *sql.Rows) (*Webhook, error) {
	var w Webhook
	return &w, rows.Scan(&w.ID, &w.Team, &w.URL, document{&w.Events}, &w.Ciphertext, &w.Position, &w.Failures, &w.LastError, into{&w.CreatedAt})
}

// InsertWebhook fails with ErrExists if the ID is taken.
func (s *DB) InsertWebhook(ctx context.Context, w *Webhook, events ...*audit.Event) error {
	return s.exec(ctx, of(w.Team), events, `INSERT INTO webhooks (id, team_id, url, events, sealed, position, failures, last_error, created_at)
		VALUES ($1, $2, $3, $4, $5, $6, 0, '', $7)`, w.ID, w.Team, w.URL, document{w.Events}, w.Ciphertext, w.Position, stamp(w.CreatedAt))
}

// UpdateWebhook records how delivery stands. It fails with ErrNotFound if the webhook has been deleted.
func (s *DB) UpdateWebhook(ctx context.Context, w *Webhook) error {
	return s.transact(ctx, nil, func(ctx context.Context, tx transaction) error {
		return changeOne(ctx, tx, ErrNotFound, `UPDATE webhooks SET position = $2, failures = $3, last_error = $4 WHERE id = $1`,
			w.ID, w.Position, w.Failures, w.LastError)
	})
}

// Webhooks lists a team's webhooks, or with no team those of all.
func (s *DB) Webhooks(ctx context.Context, team string) ([]*Webhook, error) {
	return all(ctx, s, scanWebhook, selectWebhooks+`$1 = '' OR team_id = $1 ORDER BY created_at, id`, team)
}

// DeleteWebhook fails with ErrNotFound unless the team has it.
func (s *DB) DeleteWebhook(ctx context.Context, team, id string, events ...*audit.Event) error {
	return s.transact(ctx, of(team), func(ctx context.Context, tx transaction) error {
		return changeOne(ctx, tx, ErrNotFound, `DELETE FROM webhooks WHERE team_id = $1 AND id = $2`, team, id)
	}, events...)
}
