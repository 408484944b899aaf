package database

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// locks name what a write must have to itself, in every process, from before its first read until its commit.
// One that checks before it writes takes its team's. One whose statements each stand alone needs none.
type locks []string

func of(teams ...string) (l locks) {
	for _, team := range teams {
		l = append(l, "team "+team)
	}
	return l
}

// mode is how a write is made.
type mode int

const (
	synced mode = iota
	// unsynced does not wait for the disk. It is durable from the next synced write on.
	unsynced
	// provisional is for what matters only while the guests live, or once a synced write rests on it.
	// It is unsynced on SQLite, which loses it only to a crash of the host that ends the guests too.
	provisional
	// single is unsynced and has no locks. It changes rows in one statement, which must itself depend on the replica's row.
	single
	// beating is single, and deposing is synced, each on a connection that no other write can take up.
	beating
	deposing
)

func (m mode) waitsForDisk() bool { return m == synced || m == provisional || m == deposing }

func provisionalIf(so bool) mode {
	if so {
		return provisional
	}
	return synced
}

// terms are those of one write.
type terms struct {
	mode  mode
	locks locks
	// replica, unless "", must have its row until the commit. Else the write fails with ErrDeposed.
	replica string
}

// transaction is a write under way.
type transaction interface {
	querier
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	// lock takes one more, which no write takes at its start.
	lock(ctx context.Context, name string) error
	// evict ends the writes that a replica has under way, and holds off its next until this one ends.
	evict(ctx context.Context, replica string) error
}

// step is the body of a write. It is run again if the database breaks a deadlock by undoing it.
type step func(context.Context, transaction) error

// transact makes a write, and adds the events that describe it, or does neither.
func (s *DB) transact(ctx context.Context, l locks, fn step, events ...*audit.Event) error {
	return s.write(ctx, synced, l, fn, events)
}

// write does not follow a cancellation, which would leave the caller unsure
// whether the write was made.
func (s *DB) write(ctx context.Context, m mode, l locks, fn step, events []*audit.Event) error {
	t := terms{mode: m, locks: slices.Clone(l), replica: s.replica}
	for _, e := range events {
		t.locks = append(t.locks, of(e.Team)...)
	}
	var added []*audit.Event
	err := s.dialect.attend(context.WithoutCancel(ctx), func(ctx context.Context) error {
		return s.dialect.transact(ctx, t, func(ctx context.Context, tx transaction) (err error) {
			if err := fn(ctx, tx); err != nil {
				return err
			}
			for _, e := range events {
				if e.CompletesRequest == nil {
					continue
				}
				if err := finishAttempt(ctx, tx, e.CompletesRequest.Team, e.CompletesRequest.Key); err != nil {
					return err
				}
			}
			if added, err = appendEvents(ctx, tx, events); err != nil {
				return err
			}
			return s.meterTraffic(ctx, tx, added)
		})
	})
	if err == nil && len(added) > 0 && s.OnEvents != nil {
		s.OnEvents(added)
	}
	return err
}

func (s *DB) exec(ctx context.Context, l locks, events []*audit.Event, statement string, args ...any) error {
	return s.transact(ctx, l, func(ctx context.Context, tx transaction) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	}, events...)
}

// changeOne fails with otherwise unless the statement changes a row.
func changeOne(ctx context.Context, tx transaction, otherwise error, statement string, args ...any) error {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return otherwise
}

// sweepStep is how many records a sweep deals with before it lets a team's other writes in.
const sweepStep = 64

// sweep is a write across teams that never holds up more than one. It looks for pairs of a team and an ID with
// no lock, and then calls each under the team's lock and any others. So each must check its record again.
func (s *DB) sweep(ctx context.Context, m mode, others locks, each func(ctx context.Context, tx transaction, id string) error, find string, args ...any) error {
	found := map[string][]string{}
	_, err := all(ctx, s, func(rows *sql.Rows) (*string, error) {
		var team, id string
		err := rows.Scan(&team, &id)
		found[team] = append(found[team], id)
		return &id, err
	}, find, args...)
	if err != nil {
		return err
	}
	if len(found) == 0 && s.replica != "" {
		return s.read(ctx, func(ctx context.Context) error { return checkMember(ctx, s.reader, s.replica) })
	}
	for _, team := range slices.Sorted(maps.Keys(found)) {
		for ids := range slices.Chunk(found[team], sweepStep) {
			err := s.write(ctx, m, append(of(team), others...), func(ctx context.Context, tx transaction) (err error) {
				for i := 0; i < len(ids) && err == nil; i++ {
					err = each(ctx, tx, ids[i])
				}
				return err
			}, nil)
			if err != nil {
				return err
			}
		}
	}
	return nil
}
