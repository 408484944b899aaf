package database

import (
	"context"
	"errors"
)

// Replica is one run of a server that uses the database. Its ID is never used again.
type Replica struct {
	ID      string
	Address string
	// Heartbeats rises for as long as the server is alive.
	Heartbeats int64
}

var replicasTable = newTable("replicas", func(r *Replica) []column {
	return []column{
		{"id", &r.ID},
		{"address", &r.Address},
		{"beats", &r.Heartbeats},
	}
})

var errNotJoined = errors.New("only a replica that has joined can do this")

// membershipLock keeps two replicas from fencing each other.
const membershipLock = "replicas"

// Join adds this server's row, on which every later write through db depends.
// Call it once, before any other goroutine writes.
func (db *DB) Join(ctx context.Context, r Replica) error {
	if err := db.write(ctx, writeOptions{}, replicasTable.insertion(&r)); err != nil {
		return err
	}
	db.replica = r.ID
	db.commitQueue = &commitQueue{} // The writes of a group commit must all be one replica's.
	return nil
}

// Heartbeat shows the other replicas that this replica is alive.
func (db *DB) Heartbeat(ctx context.Context) error {
	return db.writeAsReplica(ctx, writeOptions{mode: heartbeat}, func(ctx context.Context, tx transaction) error {
		return execOne(ctx, tx, ErrFenced, `UPDATE replicas SET beats = beats + 1 WHERE id = $1`, db.replica)
	})
}

// Replicas lists the replicas in the order of their IDs.
func (db *DB) Replicas(ctx context.Context) (replicas []*Replica, err error) {
	err = db.read(ctx, func(ctx context.Context) error {
		replicas, err = replicasTable.query(ctx, db.heartbeatReader, `TRUE ORDER BY id`)
		return err
	})
	return replicas, err
}

// Fence deletes another replica's row, and with it that replica's locks. No write of that replica commits afterwards.
// It fails with ErrStale if the replica has sent a heartbeat since r was read, or is already gone.
func (db *DB) Fence(ctx context.Context, r Replica) error {
	const stillSilent = ` FROM replicas WHERE id = $1 AND beats = $2`
	options := writeOptions{mode: fencing, locks: lockSet{membershipLock}}
	return db.write(ctx, options, func(ctx context.Context, tx transaction) error {
		// This is checked first so that a replica which has recovered does not have its writes aborted.
		silent, err := exists(ctx, tx, `SELECT 1`+stillSilent, r.ID, r.Heartbeats)
		if err != nil {
			return err
		}
		if !silent {
			return ErrStale
		}

		if err := tx.abortWritesOf(ctx, r.ID); err != nil {
			return err
		}
		return execOne(ctx, tx, ErrStale, `DELETE`+stillSilent, r.ID, r.Heartbeats)
	})
}

// Leave fences this replica.
func (db *DB) Leave(ctx context.Context) error {
	options := writeOptions{mode: fencing, locks: lockSet{membershipLock}}
	return db.writeAsReplica(ctx, options, func(ctx context.Context, tx transaction) error {
		if err := tx.abortWritesOf(ctx, db.replica); err != nil {
			return err
		}
		return execOne(ctx, tx, ErrFenced, `DELETE FROM replicas WHERE id = $1`, db.replica)
	})
}

// writeAsReplica makes a write that has no meaning before Join.
func (db *DB) writeAsReplica(ctx context.Context, options writeOptions, fn txFunc) error {
	if db.replica == "" {
		return errNotJoined
	}
	return db.write(ctx, options, fn)
}

func checkNotFenced(ctx context.Context, q querier, replica string) error {
	isMember, err := exists(ctx, q, `SELECT 1 FROM replicas WHERE id = $1`, replica)
	if err != nil {
		return err
	}
	if !isMember {
		return ErrFenced
	}
	return nil
}
