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

// ChangeSet is a set of changes to sandboxes, snapshots and volumes that Commit makes atomically.
// Every field is optional. The changes are applied in the order of the fields.
type ChangeSet struct {
	// ReplacedSnapshot is removed, which frees its name for Snapshot.
	ReplacedSnapshot *sandbox.Snapshot
	// Snapshot is inserted, or is completed if it is stored as pending. PackUsage says which chunks it needs.
	Snapshot  *sandbox.Snapshot
	PackUsage *PackUsage

	// Unpin lists the owners whose pins are all removed.
	Unpin []string
	// Pins are added.
	Pins []Pin

	// Volumes are inserted.
	Volumes []*sandbox.Volume
	// AdvanceVolume gets Snapshot as its head.
	AdvanceVolume *sandbox.Volume

	// Insert has new sandboxes.
	Insert []*sandbox.Sandbox
	// Update replaces a sandbox's record. Commit increments its Version.
	Update *sandbox.Sandbox
	// Rewound says that Update has just been rewound, and adds the rewind to the sandbox's history.
	Rewound bool

	// MaxLive, if set, is how many sandboxes of all teams may have a runner afterwards.
	// Setting it also has the quotas checked.
	MaxLive int
	// Events are appended to the audit log. Nil events are skipped.
	Events []*audit.Event

	// Provisional says that nothing is acknowledged to a user until a later write, so this write need not survive a
	// crash of the guests' host.
	Provisional bool
}

// NoLimit is the MaxLive that checks only the quotas. Creates by different teams then do not wait for each other.
const NoLimit = math.MaxInt32

// liveCountLock serializes the writes that count the live sandboxes of all teams.
const liveCountLock = "room"

// Commit makes all of the changes or none. It fails with
//   - ErrExists if an ID or a name is taken,
//   - ErrStale if Update has been written since it was read,
//   - ErrTooManySandboxes above MaxLive, or an errdefs.Error above a quota,
//   - ErrNotFound if a sandbox or a pin would depend on a snapshot that is gone,
//   - ErrParentGone if a pending snapshot would,
//   - ErrInUse or ErrNoVolume if a sandbox cannot mount one of its volumes,
//   - ErrCondemned if the snapshot would depend on a pack that is being deleted, and
//   - ErrLegalHold if it would delete a sandbox or a snapshot of a team that is under a legal hold.
func (db *DB) Commit(ctx context.Context, c ChangeSet) error {
	teams, err := db.teamsToLock(ctx, c)
	if err != nil {
		return err
	}
	if err := db.encryptSandboxes(ctx, c); err != nil {
		return err
	}

	options := writeOptions{
		locks:  teamLocks(teams...),
		events: slices.DeleteFunc(slices.Clone(c.Events), func(e *audit.Event) bool { return e == nil }),
	}
	if c.Provisional {
		options.mode = provisional
	}
	err = db.groupCommit(ctx, options, func(ctx context.Context, tx transaction) error {
		return db.apply(ctx, tx, &c)
	})
	if err != nil {
		return err
	}

	if c.Update != nil {
		c.Update.Version++
	}
	return nil
}

// teamsToLock lists the teams whose records the changes depend on. Removing pins depends on none.
func (db *DB) teamsToLock(ctx context.Context, c ChangeSet) ([]string, error) {
	var teams []string
	for _, snap := range []*sandbox.Snapshot{c.Snapshot, c.ReplacedSnapshot} {
		if snap != nil {
			teams = append(teams, snap.Team)
		}
	}
	for _, sb := range c.Insert {
		teams = append(teams, sb.Team)
	}
	if c.Update != nil {
		teams = append(teams, c.Update.Team)
	}
	for _, v := range c.Volumes {
		teams = append(teams, v.Team)
	}

	for _, pin := range c.Pins {
		if c.Snapshot != nil && pin.Snapshot == c.Snapshot.ID {
			continue
		}
		team, err := readOne(ctx, db, scanText, `SELECT team_id FROM snapshots WHERE id = $1`, pin.Snapshot)
		if err != nil {
			return nil, err
		}
		teams = append(teams, *team)
	}
	return teams, nil
}

func (db *DB) apply(ctx context.Context, tx transaction, c *ChangeSet) error {
	steps := []txFunc{c.applySnapshots, c.applyPins, c.applyVolumes, c.applyInserts, c.applyUpdate, c.checkLimits}
	for _, step := range steps {
		if err := step(ctx, tx); err != nil {
			return err
		}
	}
	if c.Update == nil {
		return nil
	}
	return db.updateMeter(ctx, tx, c.Update)
}

func (c *ChangeSet) applySnapshots(ctx context.Context, tx transaction) error {
	if c.ReplacedSnapshot != nil {
		if err := removeSnapshot(ctx, tx, c.ReplacedSnapshot); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	if c.Snapshot == nil {
		return nil
	}

	if err := saveSnapshot(ctx, tx, c.Snapshot); err != nil {
		return err
	}
	image := sandbox.ImageSnapshotID(c.Snapshot.Team, c.Snapshot.Image)
	dependencies := slices.AppendSeq([]string{image}, maps.Values(c.Snapshot.Volumes))
	if err := pinExisting(ctx, tx, c.Snapshot.ID, dependencies...); err != nil {
		return err
	}
	if c.PackUsage == nil {
		return nil
	}
	return savePackUsage(ctx, tx, c.Snapshot.ID, c.PackUsage)
}

func (c *ChangeSet) applyPins(ctx context.Context, tx transaction) error {
	for _, owner := range c.Unpin {
		if err := unpinAll(ctx, tx, owner); err != nil {
			return err
		}
	}
	for _, pin := range c.Pins {
		if err := addPin(ctx, tx, pin); err != nil {
			return err
		}
	}
	return nil
}

func (c *ChangeSet) applyVolumes(ctx context.Context, tx transaction) error {
	for _, v := range c.Volumes {
		if err := volumesTable.insert(ctx, tx, v); err != nil {
			return err
		}
	}
	if c.AdvanceVolume == nil {
		return nil
	}
	return execOne(ctx, tx, ErrNoVolume, `UPDATE volumes SET head = $2 WHERE id = $1`, c.AdvanceVolume.ID, c.Snapshot.ID)
}

func (c *ChangeSet) applyInserts(ctx context.Context, tx transaction) error {
	for _, sb := range c.Insert {
		if err := insertSandbox(ctx, tx, sb); err != nil {
			return err
		}
		if err := checkHeadExists(ctx, tx, sb); err != nil {
			return err
		}
	}
	return nil
}

func (c *ChangeSet) applyUpdate(ctx context.Context, tx transaction) error {
	sb := c.Update
	if sb == nil {
		return nil
	}

	if err := updateSandbox(ctx, tx, sb); err != nil {
		return err
	}
	if c.Rewound {
		if err := insertRewind(ctx, tx, sb); err != nil {
			return err
		}
	}
	if sb.Deleted() {
		return releaseDeletedSandbox(ctx, tx, sb)
	}
	return checkHeadExists(ctx, tx, sb)
}

// checkLimits runs after the changes, so the counts include them.
func (c *ChangeSet) checkLimits(ctx context.Context, tx transaction) error {
	if c.MaxLive == 0 {
		return nil
	}

	// All sandboxes of one change set have the same team and API key, so any of them will do.
	sb := c.Update
	if len(c.Insert) > 0 {
		sb = c.Insert[0]
	}
	if sb != nil {
		if err := checkQuotas(ctx, tx, sb, 0); err != nil {
			return err
		}
	}
	if c.MaxLive >= NoLimit {
		return nil
	}

	if err := tx.lock(ctx, liveCountLock); err != nil {
		return err
	}
	var live int
	if err := queryRow(ctx, tx, `SELECT count(*) FROM sandboxes WHERE `+isLive)(&live); err != nil {
		return err
	}
	if live > c.MaxLive {
		return ErrTooManySandboxes
	}
	return nil
}
