package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Session is a browser's sign-in to the dashboard, which stands for an API key.
type Session struct {
	// Hash is the hash of the session's secret.
	Hash string
	// Key is the ID of the API key.
	Key string
	// Origin is empty for a sign-in link, which can be exchanged for a session once.
	Origin    string
	ExpiresAt time.Time
}

var sessionsTable = newTable("sessions", func(s *Session) []column {
	return []column{
		{"hash", &s.Hash},
		{"key_id", &s.Key},
		{"origin", &s.Origin},
		{"expires_at", timeColumn{&s.ExpiresAt}},
	}
})

// InsertSession adds a session, and deletes the sessions that have expired.
func (db *DB) InsertSession(ctx context.Context, session *Session, events ...*audit.Event) error {
	return db.write(ctx, writeOptions{events: events}, func(ctx context.Context, tx transaction) error {
		if err := exec(ctx, tx, `DELETE FROM sessions WHERE expires_at <= $1`, micros(Now())); err != nil {
			return err
		}
		return sessionsTable.insert(ctx, tx, session)
	})
}

// Session finds a session that has not expired.
func (db *DB) Session(ctx context.Context, hash string) (*Session, error) {
	return sessionsTable.find(ctx, db, `hash = $1 AND expires_at > $2`, hash, micros(Now()))
}

// DeleteSession deletes a session. Of concurrent callers exactly one succeeds, and the others get ErrNotFound.
func (db *DB) DeleteSession(ctx context.Context, hash string, events ...*audit.Event) error {
	return db.write(ctx, writeOptions{events: events}, func(ctx context.Context, tx transaction) error {
		return execOne(ctx, tx, ErrNotFound, `DELETE FROM sessions WHERE hash = $1`, hash)
	})
}
