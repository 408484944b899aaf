package database

import (
	"context"
	"maps"
	"slices"
)

// sweepBatchSize is how many records a sweep changes before it lets the team's other writes in.
const sweepBatchSize = 64

// sweep is a change to records of many teams that never blocks more than one team at a time.
type sweep struct {
	mode writeMode
	// extraLocks are taken along with each team's lock.
	extraLocks lockSet
	// candidates is a query for pairs of a team and an ID, and args are its arguments.
	candidates string
	args       []any
	// change is called for each ID under its team's lock. The query ran without that lock, so change must check again
	// that the record qualifies.
	change func(ctx context.Context, tx transaction, id string) error
}

func (db *DB) runSweep(ctx context.Context, s sweep) error {
	type candidate struct{ team, id string }
	scanCandidate := func(scan row) (*candidate, error) {
		var c candidate
		err := scan(&c.team, &c.id)
		return &c, err
	}
	candidates, err := readAll(ctx, db, scanCandidate, s.candidates, s.args...)
	if err != nil {
		return err
	}
	if len(candidates) == 0 && db.replica != "" {
		// Like any write, a sweep must fail on a fenced replica, even if it has nothing to change.
		return db.read(ctx, func(ctx context.Context) error { return checkNotFenced(ctx, db.reader, db.replica) })
	}

	byTeam := map[string][]string{}
	for _, c := range candidates {
		byTeam[c.team] = append(byTeam[c.team], c.id)
	}
	for _, team := range slices.Sorted(maps.Keys(byTeam)) {
		options := writeOptions{mode: s.mode, locks: append(teamLocks(team), s.extraLocks...)}
		for ids := range slices.Chunk(byTeam[team], sweepBatchSize) {
			if err := db.write(ctx, options, s.changeAll(ids)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s sweep) changeAll(ids []string) txFunc {
	return func(ctx context.Context, tx transaction) error {
		for _, id := range ids {
			if err := s.change(ctx, tx, id); err != nil {
				return err
			}
		}
		return nil
	}
}
