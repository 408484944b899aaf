package tools

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// maxSnapshots is how many of a model's a sandbox keeps.
	maxSnapshots = 16
	maxEffects   = 20
)

// A model's snapshot is stored as tool.ROOT.NAME, so that it can neither take nor probe a name of the team's.
var (
	modelsName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,37}$`)
	storedName = regexp.MustCompile(`^tool\.sb[a-z2-7]{18}\.`)
)

func (c *call) prefix() string { return "tool." + c.root.ID + "." }

// snapshotsOf returns those that the model has taken of a sandbox, oldest first.
func (c *call) snapshotsOf(ctx context.Context, id string) ([]*sandbox.Snapshot, error) {
	all, err := c.Snapshots.List(ctx, c.caller, database.SnapshotFilter{Sandbox: id, Reason: sandbox.Requested}, database.Page{Limit: pageSize})
	return slices.DeleteFunc(all, func(snap *sandbox.Snapshot) bool { return !strings.HasPrefix(snap.Name, c.prefix()) }), err
}

// findSnapshot keeps to those of the sandbox and its forks, and the one that it began from.
// The rest of a lineage may be other people's, who started from the same snapshot.
func (c *call) findSnapshot(ctx context.Context, ref string) (*sandbox.Snapshot, error) {
	forks, err := c.forks(ctx)
	if err != nil {
		return nil, err
	}
	family := append(idsOf(forks), c.root.ID)
	for _, name := range []string{c.prefix() + ref, ref} {
		if !modelsName.MatchString(ref) && sandbox.ValidateName("snapshot", name) != nil {
			continue
		}
		snap, err := c.Snapshots.Get(ctx, c.caller, name)
		if err == nil && (slices.Contains(family, snap.Sandbox) || snap.ID == c.root.Origin) {
			return snap, nil
		} else if err != nil && !errdefs.Is(err, errdefs.SnapshotNotFound) {
			return nil, err
		}
	}
	var names []string
	for _, id := range family {
		taken, err := c.snapshotsOf(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, snap := range taken {
			names = append(names, strings.TrimPrefix(snap.Name, c.prefix()))
		}
	}
	if len(names) == 0 {
		return nil, mistakef("This sandbox has no snapshot %.80q, and you have taken none. Take one with snapshot.", ref)
	}
	return nil, mistakef("This sandbox has no snapshot %.80q. Choose from: %s.", ref, strings.Join(names, ", "))
}

type snapshotArgs struct {
	Name string `json:"name,omitempty" doc:"A short name to rewind by, such as before-upgrade. The default is a random one."`
	where
}

func (c *call) snapshot(ctx context.Context, args snapshotArgs) error {
	name := cmp.Or(args.Name, idempotency.ID(ctx, ids.Snapshot)[:10])
	if !modelsName.MatchString(name) {
		return mistakef("%.80q cannot name a snapshot. Use up to 37 letters, digits, dots, dashes and underscores.", name)
	}
	_, err := c.Lifecycle.Snapshot(ctx, c.target(), lifecycle.SnapshotRequest{Name: c.prefix() + name})
	if errdefs.Is(err, errdefs.Conflict) && strings.Contains(err.Error(), c.prefix()) {
		return mistakef("There is already a snapshot %q. Choose another name.", name)
	} else if err != nil {
		return err
	}
	c.say("Saved the snapshot %q.", name)
	taken, err := c.snapshotsOf(ctx, c.box.ID)
	for _, old := range taken[:max(len(taken)-maxSnapshots, 0)] {
		if c.Snapshots.Delete(idempotency.WithSeed(ctx, old.ID), c.caller, old.ID) == nil { // a legal hold keeps it
			c.say("Dropped the oldest, %q, since %d are kept.", strings.TrimPrefix(old.Name, c.prefix()), maxSnapshots)
		}
	}
	return err
}

type rewindArgs struct {
	Snapshot string `json:"snapshot" doc:"The name or ID of a snapshot of the main sandbox or of any fork."`
	where
}

func (c *call) rewind(ctx context.Context, args rewindArgs) error {
	snap, err := c.findSnapshot(ctx, args.Snapshot)
	if err != nil {
		return err
	}
	now, err := c.Lifecycle.Rewind(ctx, c.target(), lifecycle.RewindRequest{Snapshot: snap.ID})
	if err != nil {
		return err
	}
	if now.Rewind.Memory {
		c.say("Rewound to %q: files, variables and processes are as they were then.", args.Snapshot)
	} else {
		c.say("Rewound to the files of %q. Variables and processes are gone.", args.Snapshot)
	}
	if now.Undo != "" {
		c.say("To undo this, rewind to %q.", now.Undo)
	}
	for _, m := range now.Mounts {
		c.say("The volume at %s is not rewound.", m.Path)
	}
	if now.TotalEffects > 0 {
		c.say("Not undone: %s that may have changed something outside.", count(now.TotalEffects, "request"))
	}
	for _, effect := range now.Effects[:min(len(now.Effects), maxEffects)] {
		c.say("- %.200s", effect.Target)
	}
	return nil
}
