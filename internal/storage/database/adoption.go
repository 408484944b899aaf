package database

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const adoptionLock = "adoption"

// selectLostOwners finds the owner replicas of live sandboxes that are no longer members. It skips through the index
// from each owner to the next, so its cost does not grow with the number of sandboxes.
const selectLostOwners = `WITH RECURSIVE owners (name) AS (
		SELECT (SELECT keeper FROM sandboxes WHERE ` + isLive + ` ORDER BY keeper LIMIT 1)
		UNION ALL
		SELECT (SELECT keeper FROM sandboxes WHERE ` + isLive + ` AND keeper > owners.name ORDER BY keeper LIMIT 1)
		FROM owners WHERE name IS NOT NULL
	) SELECT name FROM owners WHERE name IS NOT NULL AND NOT EXISTS (SELECT 1 FROM replicas WHERE id = name)`

// Adopt makes this replica the owner of up to limit live sandboxes whose owner replica is gone, and returns their
// updated records. If there are none, it writes nothing.
func (db *DB) Adopt(ctx context.Context, limit int) ([]*sandbox.Sandbox, error) {
	lostOwners, err := readAll(ctx, db, scanText, selectLostOwners)
	if err != nil || len(lostOwners) == 0 {
		return nil, err
	}

	var adopted []*sandbox.Sandbox
	options := writeOptions{locks: lockSet{adoptionLock}}
	err = db.writeAsReplica(ctx, options, func(ctx context.Context, tx transaction) error {
		adopted = nil
		for _, owner := range lostOwners {
			if len(adopted) >= limit {
				break
			}
			boxes, err := db.adoptFrom(ctx, tx, *owner, limit-len(adopted))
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

	db.decryptSandboxes(ctx, adopted...)
	return adopted, nil
}

func (db *DB) adoptFrom(ctx context.Context, tx transaction, owner string, limit int) ([]*sandbox.Sandbox, error) {
	// The condition appears twice because PostgreSQL checks only the outer one again if a concurrent write has changed
	// the row.
	const orphaned = `keeper = $2 AND ` + isLive
	return query(ctx, tx, scanSandbox, `UPDATE sandboxes SET keeper = $1, version = version + 1
		WHERE id IN (SELECT id FROM sandboxes WHERE `+orphaned+` LIMIT $3) AND `+orphaned+`
		AND NOT EXISTS (SELECT 1 FROM replicas WHERE replicas.id = $2)
		RETURNING `+sandboxSelectList, db.replica, owner, limit)
}
