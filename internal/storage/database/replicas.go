package database

import (
	"context"
	"database/sql"
	"errors"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Replica is one of the servers that share a database. No later one has its ID.
type Replica struct {
	ID, Address string
	// Heartbeats rises for as long as it lives.
	Heartbeats int64
}

// ErrFenced is what every write of a replica gets once its row is gone.
var ErrFenced error = errdefs.New(errdefs.Unavailable, "this replica of the server was taken for dead, and others have taken over its work").WithHint("try again")

var errNotJoined = errors.New("only a replica that has joined can do this")

// Join adds the replica's row, on which every later write of this Store depends. Call it once, before any other goroutine writes.
func (s *DB) Join(ctx context.Context, r Replica) error {
	err := s.exec(ctx, nil, nil, `INSERT INTO replicas (id, address, beats) VALUES ($1, $2, $3)`, r.ID, r.Address, r.Heartbeats)
	if err == nil {
		s.replica = r.ID
		s.queues = &queues{} // a transaction is one replica's
	}
	return err
}

func checkMember(ctx context.Context, q querier, replica string) error {
	var member bool
	err := q.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM replicas WHERE id = $1)`, replica).Scan(&member)
	if err == nil && !member {
		return ErrFenced
	}
	return err
}

// asReplica is a write that means nothing before Join.
func (s *DB) asReplica(ctx context.Context, m mode, l locks, fn step) error {
	if s.replica == "" {
		return errNotJoined
	}
	return s.write(ctx, m, l, fn, nil)
}

// Heartbeat shows the others that this replica lives.
func (s *DB) Heartbeat(ctx context.Context) error {
	return s.asReplica(ctx, beating, nil, func(ctx context.Context, tx transaction) error {
		return changeOne(ctx, tx, ErrFenced, `UPDATE replicas SET beats = beats + 1 WHERE id = $1`, s.replica)
	})
}

// Replicas lists them by ID.
func (s *DB) Replicas(ctx context.Context) (replicas []*Replica, err error) {
	err = s.read(ctx, func(ctx context.Context) error {
		replicas, err = query(ctx, s.pulse, func(rows *sql.Rows) (*Replica, error) {
			var r Replica
			return &r, rows.Scan(&r.ID, &r.Address, &r.Heartbeats)
		}, `SELECT id, address, beats FROM replicas ORDER BY id`)
		return err
	})
	return replicas, err
}

// membership keeps two replicas from deposing each other.
var membership = locks{"replicas"}

// Fence deletes a replica's row and its leases. No write of that replica commits afterwards.
// It fails with ErrStale if the replica has beaten since r was read, or is gone.
func (s *DB) Fence(ctx context.Context, r Replica) error {
	const silent = ` FROM replicas WHERE id = $1 AND beats = $2`
	return s.write(ctx, deposing, membership, func(ctx context.Context, tx transaction) error {
		var still bool
		if err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1`+silent+`)`, r.ID, r.Heartbeats).Scan(&still); err != nil {
			return err
		} else if !still {
			return ErrStale
		}
		if err := tx.evict(ctx, r.ID); err != nil {
			return err
		}
		return changeOne(ctx, tx, ErrStale, `DELETE`+silent, r.ID, r.Heartbeats)
	}, nil)
}

// Leave deposes this replica.
func (s *DB) Leave(ctx context.Context) error {
	return s.asReplica(ctx, deposing, membership, func(ctx context.Context, tx transaction) error {
		if err := tx.evict(ctx, s.replica); err != nil {
			return err
		}
		return changeOne(ctx, tx, ErrFenced, `DELETE FROM replicas WHERE id = $1`, s.replica)
	})
}

// selectLostKeepers hops through the index from each keeper to the next, so its cost does not grow with the sandboxes.
const selectLostKeepers = `WITH RECURSIVE keepers (name) AS (
		SELECT (SELECT keeper FROM sandboxes WHERE ` + isLive + ` ORDER BY keeper LIMIT 1)
		UNION ALL SELECT (SELECT keeper FROM sandboxes WHERE ` + isLive + ` AND keeper > keepers.name ORDER BY keeper LIMIT 1) FROM keepers WHERE name IS NOT NULL
	) SELECT name FROM keepers WHERE name IS NOT NULL AND NOT EXISTS (SELECT 1 FROM replicas WHERE id = name)`

// Adopt makes this replica the Keeper of up to limit live sandboxes whose Keeper is no replica, and returns them with their new versions.
// With none to adopt it only reads.
func (s *DB) Adopt(ctx context.Context, limit int) (adopted []*sandbox.Sandbox, err error) {
	lost, err := all(ctx, s, scanText, selectLostKeepers)
	if len(lost) == 0 {
		return nil, err
	}
	err = s.asReplica(ctx, synced, locks{"adoption"}, func(ctx context.Context, tx transaction) error {
		// It is said twice, since a row that another write has meanwhile changed is checked again only against the outer one.
		const orphaned = `keeper = $2 AND ` + isLive
		adopted = nil
		for i := 0; i < len(lost) && len(adopted) < limit; i++ {
			boxes, err := query(ctx, tx, scanSandbox, `UPDATE sandboxes SET keeper = $1, version = version + 1
				WHERE id IN (SELECT id FROM sandboxes WHERE `+orphaned+` LIMIT $3) AND `+orphaned+`
				AND NOT EXISTS (SELECT 1 FROM replicas WHERE replicas.id = $2) RETURNING `+sandboxColumns, s.replica, *lost[i], limit-len(adopted))
			if err != nil {
				return err
			}
			adopted = append(adopted, boxes...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.openSandboxes(ctx, adopted...)
	return adopted, nil
}
