package history

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Query selects the changes to list. Only Limit is required.
type Query struct {
	// From is the snapshot to compare from. The default is the state in which the sandbox was created.
	From string
	// To is the snapshot to compare to. The default is the sandbox's current state.
	To string
	// Step, in place of From and To, compares the snapshots on both sides of a command or another step.
	Step string
	// Path restricts the comparison to one file or directory.
	Path string
	// Diffs asks for a unified diff of each text file.
	Diffs bool
	// At is the Next of the previous page.
	At    Position
	Limit int
	// Except returns true for the paths to leave out.
	Except func(path string, isDir bool) bool
}

// Change is one path that differs between two states.
type Change struct {
	// Before is nil if the path was added, and After is nil if it was removed.
	Before *guestpb.Entry
	After  *guestpb.Entry
	Diff   string
	// Binary says that a diff was asked for, but that one side is too large or is not text.
	Binary bool
}

// Type returns the API's name for the kind of change: added, removed or changed.
func (c Change) Type() string {
	switch {
	case c.Before == nil:
		return paddock.Added
	case c.After == nil:
		return paddock.Removed
	default:
		return paddock.Changed
	}
}

// Changes is one page of changes.
type Changes struct {
	// From and To are the IDs of the snapshots that were compared. An empty ID stands for the template.
	From  string
	To    string
	Items []Change
	// More says that another page follows, at the position Next.
	More bool
	Next Position
}

// Changes compares two states of a sandbox. To see the current state of a running sandbox, it takes an automatic
// snapshot.
func (s *Service) Changes(ctx context.Context, t sandboxes.Target, q Query) (*Changes, error) {
	if q.Step != "" {
		return s.changesOfStep(ctx, t, q)
	}
	box, err := s.Sandboxes.Get(ctx, t.Caller, t.Ref)
	if err != nil {
		return nil, err
	}
	from, err := s.findRelated(ctx, box, q.From)
	if err != nil {
		return nil, err
	}
	to, err := s.findRelated(ctx, box, q.To)
	if err != nil {
		return nil, err
	}

	if to == nil {
		box, to, err = s.Lifecycle.CurrentFiles(ctx, t, lifecycle.Pin{})
		if err != nil {
			return nil, err
		}
	}
	if from == nil {
		from, err = s.findRelated(ctx, box, box.Origin)
		if err != nil {
			return nil, err
		}
	}
	if to == nil {
		return &Changes{}, nil // The sandbox's files are still the template's.
	}
	return s.recordAndCompare(ctx, box, from, to, q)
}

func (s *Service) changesOfStep(ctx context.Context, t sandboxes.Target, q Query) (*Changes, error) {
	step, err := s.Lifecycle.FindStep(ctx, t, q.Step)
	if err != nil {
		return nil, err
	}
	// The cursor of a later page names the step's own snapshot.
	if q.From != "" || (q.To != "" && q.To != step.To.ID) {
		return nil, errdefs.New(errdefs.Invalid, "the request names both a command and snapshots to compare").
			WithHint("give either a command, or from and to")
	}
	q.From = step.From.ID
	q.Except = func(path string, _ bool) bool { return step.Ignores(path) }
	return s.recordAndCompare(ctx, step.Box, step.From, step.To, q)
}

func (s *Service) recordAndCompare(
	ctx context.Context, box *sandbox.Sandbox, from, to *sandbox.Snapshot, q Query,
) (*Changes, error) {
	details := audit.Details{"compared_with": idOf(from), "diffs": q.Diffs, "path": audit.Truncate(q.Path)}
	if err := s.Log.Record(ctx, snapshots.Event(ctx, to, audit.SnapshotRead, details)); err != nil {
		return nil, err
	}
	return s.Between(ctx, box, from, to, q)
}

// findRelated returns a snapshot in the sandbox's lineage, or nil if ref is empty.
func (s *Service) findRelated(ctx context.Context, box *sandbox.Sandbox, ref string) (*sandbox.Snapshot, error) {
	if ref == "" {
		return nil, nil //nolint:nilnil // A nil snapshot selects the default.
	}
	if ref == box.Head || ref == box.Origin {
		// The sandbox depends on these two, so they can be read even after they have been deleted.
		return s.Snapshots.DB.Snapshot(ctx, box.Team, ref)
	}

	snap, err := s.Snapshots.Find(ctx, box.Team, ref)
	if err != nil {
		return nil, err
	}
	if snap.Lineage != box.Lineage {
		return nil, errdefs.New(errdefs.Invalid, "the snapshot %s is of an unrelated sandbox", snap.ID).
			WithHint("list this sandbox's snapshots with `paddock snapshot ls %s`", box.ID)
	}
	return snap, nil
}

func idOf(snap *sandbox.Snapshot) string {
	if snap == nil {
		return ""
	}
	return snap.ID
}

// Between compares two snapshots of a sandbox, and then the versions of its volumes that they name. A nil from stands
// for the template. Between neither checks a caller's rights nor records an audit event.
func (s *Service) Between(
	ctx context.Context, box *sandbox.Sandbox, from, to *sandbox.Snapshot, q Query,
) (*Changes, error) {
	page := newPageBuilder(q, q.At)
	// A snapshot that was taken during an undo has that undo's staging directory.
	page.query.Except = func(path string, isDir bool) bool {
		return sandbox.IsWithin(path, guestapi.UndoDir) || (q.Except != nil && q.Except(path, isDir))
	}
	err := s.withSnapshotViews(ctx, []*sandbox.Snapshot{from, to}, func(ctx context.Context, views []*view) error {
		if err := page.resolvePath(views[0], views[1]); err != nil {
			return err
		}
		if err := page.addChanges(ctx, views[0], views[1], box.Mounts); err != nil {
			return err
		}

		for _, mount := range box.Mounts {
			before := mount.Base
			if q.From != "" {
				before = from.Volumes[mount.Path]
			}
			versions := versionPair{team: box.Team, before: before, after: to.Volumes[mount.Path]}
			if err := s.addVolumeChanges(ctx, page, versions, mount.Path, views[1]); err != nil {
				return err
			}
		}
		return nil
	})

	more := errors.Is(err, errPageFull)
	if err != nil && !more {
		return nil, err
	}
	return &Changes{From: idOf(from), To: to.ID, Items: page.items, More: more, Next: page.next}, nil
}

// Compare calls fn with the comparison of two snapshots, which is valid until fn returns. fn also gets the given paths
// as the comparison spells them: absolute, and without symbolic links.
func (s *Service) Compare(
	ctx context.Context, from, to *sandbox.Snapshot, paths []string,
	fn func(context.Context, snapshot.Comparison, []string) error,
) error {
	return s.withSnapshotViews(ctx, []*sandbox.Snapshot{from, to}, func(ctx context.Context, views []*view) error {
		resolved := make([]string, len(paths))
		for i, path := range paths {
			if path == "" {
				return errdefs.New(errdefs.Invalid, "a path is empty").WithHint("give a file or a directory")
			}
			page := &pageBuilder{query: Query{Path: path}}
			if err := page.resolvePath(views[0], views[1]); err != nil {
				return err
			}
			resolved[i] = page.within
		}
		return fn(ctx, snapshot.Comparison{From: views[0].View, To: views[1].View}, resolved)
	})
}

// versionPair has the IDs of two versions of a volume. Either ID may be empty.
type versionPair struct{ team, before, after string }

// addVolumeChanges compares two versions, if both still exist and belong to one volume or its branches.
func (s *Service) addVolumeChanges(
	ctx context.Context, page *pageBuilder, pair versionPair, mountPath string, host *view,
) error {
	if pair.before == "" || pair.after == "" || pair.before == pair.after {
		return nil
	}
	var versions []*sandbox.Snapshot
	for _, id := range []string{pair.before, pair.after} {
		version, err := s.Snapshots.DB.Snapshot(ctx, pair.team, id)
		if errors.Is(err, database.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		versions = append(versions, version)
	}
	if versions[0].Lineage != versions[1].Lineage {
		return nil
	}

	return s.withVolumeViews(ctx, versions, mountPath, host, func(ctx context.Context, views []*view) error {
		return page.addChanges(ctx, views[0], views[1], nil)
	})
}
