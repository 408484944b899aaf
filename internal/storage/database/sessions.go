package database

import (
	"context"
	"database/sql"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Session stands for an API key in one browser. With no origin it is a link, which can be traded for one once.
type Session struct {
	Hash, Key, Origin string
	ExpiresAt         time.Time
}

// InsertSession also clears away those that have expired.
func (s *DB) InsertSession(ctx context.Context, session *Session, events ...*audit.Event) error {
	return s.transact(ctx, nil, func(ctx context.Context, tx transaction) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM sessions WHERE expires_at <= $1`, stamp(Now())); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO sessions (hash, key_id, origin, expires_at) VALUES ($1, $2, $3, $4)`,
			session.Hash, session.Key, session.Origin, stamp(session.ExpiresAt))
		return err
	}, events...)
}

// Session finds one that has not expired.
func (s *DB) Session(ctx context.Context, hash string) (*Session, error) {
	return one(ctx, s, func(rows *sql.Rows) (*Session, error) {
		session := Session{Hash: hash}
		return &session, rows.Scan(&session.Key, &session.Origin, into{&session.ExpiresAt})
	}, `SELECT key_id, origin, expires_at FROM sessions WHERE hash = $1 AND expires_at > $2`, hash, stamp(Now()))
}

// DeleteSession succeeds for one caller alone. The others get ErrNotFound.
func (s *DB) DeleteSession(ctx context.Context, hash string, events ...*audit.Event) error {
	return s.transact(ctx, nil, func(ctx context.Context, tx transaction) error {
		return changeOne(ctx, tx, ErrNotFound, `DELETE FROM sessions WHERE hash = $1`, hash)
	}, events...)
}
