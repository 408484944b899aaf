package tools

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// maxSnapshots is how many of a model's snapshots each sandbox keeps.
	maxSnapshots = 16
	// defaultNameLength is how much of a snapshot's random ID serves as its name, if the model gives no name.
	defaultNameLength = 10
	// maxListedEffects is how many requests a rewind lists as not undone.
	maxListedEffects = 20
)

// A model's snapshot is stored under the name tool.MAIN.NAME, where MAIN is the ID of the main sandbox. So a model can
// neither take a name that the team wants, nor find out which names the team uses.
var (
	shortNamePattern  = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,37}$`)
	storedNamePattern = regexp.MustCompile(`^tool\.sb[a-z2-7]{18}\.`)
)

func (c *call) snapshotPrefix() string { return "tool." + c.main.ID + "." }

func (c *call) shortName(snap *sandbox.Snapshot) string {
	return strings.TrimPrefix(snap.Name, c.snapshotPrefix())
}

// listSnapshots returns the snapshots that the model has taken of a sandbox, oldest first.
func (c *call) listSnapshots(ctx context.Context, sandboxID string) ([]*sandbox.Snapshot, error) {
	filter := database.SnapshotFilter{Sandbox: sandboxID, Reason: sandbox.Requested}
	requested, err := c.Snapshots.List(ctx, c.caller, filter, database.Page{Limit: pageSize})
	if err != nil {
		return nil, err
	}
	notTheModels := func(snap *sandbox.Snapshot) bool { return !strings.HasPrefix(snap.Name, c.snapshotPrefix()) }
	return slices.DeleteFunc(requested, notTheModels), nil
}

// findSnapshot returns a snapshot of the main sandbox or of a fork, or the snapshot that the main sandbox started from.
// Other snapshots in the lineage are out of reach: they may belong to other people who started from the same snapshot.
func (c *call) findSnapshot(ctx context.Context, ref string) (*sandbox.Snapshot, error) {
	forks, err := c.listForks(ctx)
	if err != nil {
		return nil, err
	}
	reachable := append(sandboxIDs(forks), c.main.ID)

	// The model's own short names come first, and then the team's names and IDs.
	for _, name := range []string{c.snapshotPrefix() + ref, ref} {
		if !shortNamePattern.MatchString(ref) && sandbox.ValidateName("snapshot", name) != nil {
			continue
		}
		snap, err := c.Snapshots.Get(ctx, c.caller, name)
		if errdefs.Is(err, errdefs.SnapshotNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if slices.Contains(reachable, snap.Sandbox) || snap.ID == c.main.Origin {
			return snap, nil
		}
	}
	return nil, c.noSnapshotError(ctx, ref, reachable)
}

// noSnapshotError lists the snapshots that the model could have meant.
func (c *call) noSnapshotError(ctx context.Context, ref string, sandboxIDs []string) error {
	var names []string
	for _, id := range sandboxIDs {
		taken, err := c.listSnapshots(ctx, id)
		if err != nil {
			return err
		}
		for _, snap := range taken {
			names = append(names, c.shortName(snap))
		}
	}
	if len(names) == 0 {
		return modelErrorf("This sandbox has no snapshot %.80q, and you have taken none. Take one with snapshot.", ref)
	}
	return modelErrorf("This sandbox has no snapshot %.80q. Choose from: %s.", ref, strings.Join(names, ", "))
}

type snapshotArgs struct {
	Name string `json:"name,omitempty" doc:"A short name for rewind, such as before-upgrade. The default is random."`
	sandboxArg
}

func (c *call) snapshot(ctx context.Context, args snapshotArgs) error {
	name := cmp.Or(args.Name, idempotency.ID(ctx, ids.Snapshot)[:defaultNameLength])
	if !shortNamePattern.MatchString(name) {
		return modelErrorf("%.80q cannot name a snapshot. Use up to 37 letters, digits, dots, dashes and underscores.", name)
	}

	_, err := c.Lifecycle.Snapshot(ctx, c.target(), lifecycle.SnapshotRequest{Name: c.snapshotPrefix() + name})
	nameIsTaken := errdefs.Is(err, errdefs.Conflict) && strings.Contains(err.Error(), c.snapshotPrefix())
	if nameIsTaken {
		return modelErrorf("There is already a snapshot %q. Choose another name.", name)
	}
	if err != nil {
		return err
	}
	c.printf("Saved the snapshot %q.", name)
	return c.pruneSnapshots(ctx)
}

// pruneSnapshots deletes the model's oldest snapshots of the sandbox, if there are too many.
func (c *call) pruneSnapshots(ctx context.Context) error {
	taken, err := c.listSnapshots(ctx, c.box.ID)
	if err != nil {
		return err
	}
	for _, old := range taken[:max(len(taken)-maxSnapshots, 0)] {
		// The delete fails under a legal hold, and the snapshot then simply stays.
		if err := c.Snapshots.Delete(idempotency.WithSeed(ctx, old.ID), c.caller, old.ID); err == nil {
			c.printf("Dropped the oldest, %q, because only %d snapshots are kept.", c.shortName(old), maxSnapshots)
		}
	}
	return nil
}

type rewindArgs struct {
	Snapshot     string `json:"snapshot" doc:"The name or ID of a snapshot of the main sandbox or of any fork."`
	EndProcesses bool   `json:"end_processes,omitempty" doc:"Go ahead even if the snapshot has only files, so that every process and variable is lost."`
	sandboxArg
}

func (c *call) rewind(ctx context.Context, args rewindArgs) error {
	snap, err := c.findSnapshot(ctx, args.Snapshot)
	if err != nil {
		return err
	}
	req := lifecycle.RewindRequest{Snapshot: snap.ID}
	if !args.EndProcesses {
		preview, err := c.History.PreviewRewind(ctx, c.target(), req)
		if err != nil {
			return err
		}
		if preview.EndsProcesses && !preview.Memory {
			return modelErrorf("Nothing was rewound. Only the files of %q can be restored, which would end every process "+
				"and lose all variables. To go ahead, set end_processes. To keep them, use undo.", args.Snapshot)
		}
	}
	rewound, err := c.Lifecycle.Rewind(ctx, c.target(), req)
	if err != nil {
		return err
	}

	if rewound.Rewind.Memory {
		c.printf("Rewound to %q: files, variables and processes are as they were then.", args.Snapshot)
	} else {
		c.printf("Rewound to the files of %q. Variables and processes are gone.", args.Snapshot)
	}
	if rewound.Undo != "" {
		c.printf("To undo this, rewind to %q.", rewound.Undo)
	}
	for _, mount := range rewound.Mounts {
		c.printf("The volume at %s is not rewound.", mount.Path)
	}
	c.printEffects(rewound.Effects, rewound.TotalEffects)
	return nil
}

// printEffects lists the requests that a rewind or an undo could not take back.
func (c *call) printEffects(effects []*auditlog.Effect, total int) {
	if total > 0 {
		c.printf("Not undone: %s that may have changed something outside the sandbox.", plural(total, "request"))
	}
	for _, effect := range effects[:min(len(effects), maxListedEffects)] {
		c.printf("- %.200s", effect.Target)
	}
}
