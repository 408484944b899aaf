package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Webhook is a URL to which some of a team's audit events are sent.
type Webhook struct {
	ID   string
	Team string
	URL  string
	// Events are patterns for audit.SelectTypes.
	Events []string
	// Ciphertext is the encrypted signing secret.
	Ciphertext []byte
	// Position is the sequence number of the last event that has been delivered or skipped.
	Position int64
	// Failures counts the failed deliveries since the last success.
	Failures  int
	LastError string
	CreatedAt time.Time
}

var webhooksTable = newTable("webhooks", func(w *Webhook) []column {
	return []column{
		{"id", &w.ID},
		{"team_id", &w.Team},
		{"url", &w.URL},
		{"events", jsonColumn{&w.Events}},
		{"sealed", &w.Ciphertext},
		{"position", &w.Position},
		{"failures", &w.Failures},
		{"last_error", &w.LastError},
		{"created_at", timeColumn{&w.CreatedAt}},
	}
})

// InsertWebhook adds a webhook. It fails with ErrExists if the ID is taken.
func (db *DB) InsertWebhook(ctx context.Context, w *Webhook, events ...*audit.Event) error {
	return db.writeForTeam(ctx, w.Team, events, webhooksTable.insertion(w))
}

// UpdateWebhook stores the progress of a webhook's deliveries. It fails with ErrNotFound if the webhook is gone.
func (db *DB) UpdateWebhook(ctx context.Context, w *Webhook) error {
	return db.write(ctx, writeOptions{}, func(ctx context.Context, tx transaction) error {
		return execOne(ctx, tx, ErrNotFound,
			`UPDATE webhooks SET position = $2, failures = $3, last_error = $4 WHERE id = $1`,
			w.ID, w.Position, w.Failures, w.LastError)
	})
}

// Webhooks lists a team's webhooks, or every team's if team is empty.
func (db *DB) Webhooks(ctx context.Context, team string) ([]*Webhook, error) {
	return webhooksTable.list(ctx, db, `$1 = '' OR team_id = $1 ORDER BY created_at, id`, team)
}

// DeleteWebhook deletes a team's webhook. It fails with ErrNotFound if the team has no such webhook.
func (db *DB) DeleteWebhook(ctx context.Context, team, id string, events ...*audit.Event) error {
	return db.writeForTeam(ctx, team, events, func(ctx context.Context, tx transaction) error {
		return execOne(ctx, tx, ErrNotFound, `DELETE FROM webhooks WHERE team_id = $1 AND id = $2`, team, id)
	})
}
