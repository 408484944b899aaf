package database

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// ChangeSet is one step of the lives of some sandboxes. Every field is optional.
type ChangeSet struct {
	// Snapshot is added, or if it was pending, completed. Usage is what it needs of the packs.
	Snapshot  *sandbox.Snapshot
	PackUsage *PackUsage
	// ReplacedSnapshot is removed first, which frees its name.
	ReplacedSnapshot *sandbox.Snapshot
	// Unpin has holders that let go of all they have, before Holds are added.
	Unpin []string
	Pins  []Pin
	// Volumes are added, and Advance has Snapshot as its head from then on.
	Volumes       []*sandbox.Volume
	AdvanceVolume *sandbox.Volume
	Insert        []*sandbox.Sandbox
	// Update has its version raised.
	Update *sandbox.Sandbox
	// Rewound says that Update has just been rewound, which is added to its past.
	Rewound bool
	// Limit, if set, is how many sandboxes may have a runner afterwards. Their quotas are then checked too.
	MaxLive int
	Events  []*audit.Event
	// Provisional says that nothing is acknowledged until a later write, so this one need not outlast a crash of the guests' host.
	Provisional bool
}

// NoLimit as a write's Limit checks the quotas alone. The creates of different teams then do not wait for each other.
const NoLimit = math.MaxInt32

// Commit makes a whole write or none of it. It fails with
//   - ErrExists if an ID or name is taken,
//   - ErrStale if another write came since Update was read,
//   - ErrFull past the limit, or a fault past a quota,
//   - ErrNotFound if a sandbox would rest on a snapshot that is gone,
//   - ErrInUse or ErrNoVolume if it cannot have one of its volumes,
//   - ErrCondemned if the snapshot would rest on a pack that is going, and
//   - ErrHeld if it would delete a sandbox or snapshot that a legal hold keeps.
func (s *DB) Commit(ctx context.Context, w ChangeSet) error {
	teams, err := s.teamsOf(ctx, w)
	if err != nil {
		return err
	}
	if err := s.sealSandboxes(ctx, w); err != nil {
		return err
	}
	err = s.together(ctx, provisionalIf(w.Provisional), of(teams...), func(ctx context.Context, tx transaction) error {
		if err := w.apply(ctx, tx); err != nil || w.Update == nil {
			return err
		}
		return s.meterSandbox(ctx, tx, w.Update)
	}, slices.DeleteFunc(slices.Clone(w.Events), func(e *audit.Event) bool { return e == nil }))
	if err == nil && w.Update != nil {
		w.Update.Version++
	}
	return err
}

// teamsOf lists the teams whose records a write rests on. Letting go of a hold rests on none.
func (s *DB) teamsOf(ctx context.Context, w ChangeSet) (teams []string, err error) {
	for _, snap := range []*sandbox.Snapshot{w.Snapshot, w.ReplacedSnapshot} {
		if snap != nil {
			teams = append(teams, snap.Team)
		}
	}
	for _, box := range append(slices.Clip(w.Insert), w.Update) {
		if box != nil {
			teams = append(teams, box.Team)
		}
	}
	for _, v := range w.Volumes {
		teams = append(teams, v.Team)
	}
	for _, h := range w.Pins {
		if w.Snapshot != nil && h.Snapshot == w.Snapshot.ID {
			continue
		}
		team, err := one(ctx, s, scanText, `SELECT team_id FROM snapshots WHERE id = $1`, h.Snapshot)
		if err != nil {
			return nil, err
		}
		teams = append(teams, *team)
	}
	return teams, nil
}

func (w ChangeSet) apply(ctx context.Context, tx transaction) error {
	if w.ReplacedSnapshot != nil {
		if err := removeSnapshot(ctx, tx, w.ReplacedSnapshot); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	if w.Snapshot != nil {
		if err := saveSnapshot(ctx, tx, w.Snapshot, w.PackUsage); err != nil {
			return err
		}
		if err := holdAll(ctx, tx, w.Snapshot.ID, slices.Collect(maps.Values(w.Snapshot.Volumes))...); err != nil {
			return err
		}
	}
	if err := w.applyHolds(ctx, tx); err != nil {
		return err
	}
	for _, box := range w.Insert {
		if err := insertSandbox(ctx, tx, box); err != nil {
			return err
		}
		if err := checkHead(ctx, tx, box); err != nil {
			return err
		}
	}
	if box := w.Update; box != nil {
		if err := updateSandbox(ctx, tx, box); err != nil {
			return err
		}
		if w.Rewound {
			if err := insertRewind(ctx, tx, box); err != nil {
				return err
			}
		}
		check := checkHead
		if box.Deleted() {
			check = releaseSnapshots
		}
		if err := check(ctx, tx, box); err != nil {
			return err
		}
	}
	if w.MaxLive == 0 {
		return nil
	}
	return w.checkRoom(ctx, tx)
}

func (w ChangeSet) checkRoom(ctx context.Context, tx transaction) error {
	// Those of one write have one team and one key.
	if box := append(slices.Clip(w.Insert), w.Update)[0]; box != nil {
		if err := checkQuotas(ctx, tx, box, 0); err != nil {
			return err
		}
	}
	if w.MaxLive >= NoLimit {
		return nil
	}
	// The limit is on all teams together.
	if err := tx.lock(ctx, "room"); err != nil {
		return err
	}
	var live int
	err := tx.QueryRowContext(ctx, `SELECT count(*) FROM sandboxes WHERE `+isLive).Scan(&live)
	if err == nil && live > w.MaxLive {
		return ErrTooManySandboxes
	}
	return err
}

func (w ChangeSet) applyHolds(ctx context.Context, tx transaction) (err error) {
	for i := 0; i < len(w.Unpin) && err == nil; i++ {
		err = release(ctx, tx, w.Unpin[i])
	}
	for i := 0; i < len(w.Pins) && err == nil; i++ {
		err = w.Pins[i].add(ctx, tx)
	}
	for i := 0; i < len(w.Volumes) && err == nil; i++ {
		err = insertVolume(ctx, tx, w.Volumes[i])
	}
	if w.AdvanceVolume == nil || err != nil {
		return err
	}
	return changeOne(ctx, tx, ErrNoVolume, `UPDATE volumes SET head = $2 WHERE id = $1`, w.AdvanceVolume.ID, w.Snapshot.ID)
}

func checkHead(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	if box.Head == "" {
		return nil
	}
	var found bool
	err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM snapshots WHERE id = $1)`, box.Head).Scan(&found)
	if err == nil && !found {
		return ErrNotFound
	}
	return err
}

// releaseSnapshots removes a deleted sandbox's automatic snapshots, but for those that another sandbox can go back to.
// A legal hold lets only an ephemeral sandbox go, or one that never ran, and keeps their snapshots.
func releaseSnapshots(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	if err := errors.Join(release(ctx, tx, box.ID), unmount(ctx, tx, box)); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `DELETE FROM rewinds WHERE sandbox_id = $1`, box.ID); err != nil {
		return err
	}
	if err := checkHold(ctx, tx, box.Team); errors.Is(err, ErrLegalHold) && (box.Ephemeral || !box.Claimed && box.Head == "") {
		return nil
	} else if err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `UPDATE snapshots SET removed_at = $2 WHERE sandbox_id = $1 AND reason <> $3 AND removed_at = 0
		AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE lineage = $4 AND deleted_at = 0 AND snapshots.id IN (head, origin, undo))
		AND NOT EXISTS (SELECT 1 FROM rewinds WHERE lineage = $4 AND snapshots.id IN (undo, target))`,
		box.ID, stamp(box.DeletedAt), sandbox.Requested, box.Lineage)
	return err
}
