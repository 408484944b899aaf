package history

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"syscall"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// pageOfDiffs ends a page early.
const pageOfDiffs = 8 << 20

// Query selects changes. Every field but Limit is optional.
type Query struct {
	// From is a snapshot in place of the sandbox's creation, and To one in place of now.
	From, To string
	// Path keeps to a file or folder.
	Path string
	// Diffs asks for those of text files.
	Diffs       bool
	Skip, Limit int
	// Except, if set, leaves out names.
	Except func(name string, folder bool) bool
}

// Change is a name that differs. Before is nil if it was added, and After if it was removed.
type Change struct {
	Before, After *guestpb.Entry
	Diff          string
	// Binary says that a diff was asked for, and one side is too large or is not text.
	Binary bool
}

// Type is one of the SDK's constants.
func (c Change) Type() string {
	switch {
	case c.Before == nil:
		return paddock.Added
	case c.After == nil:
		return paddock.Removed
	}
	return paddock.Changed
}

// Changes is one page.
type Changes struct {
	// From and To are snapshots, or empty for the template.
	From, To string
	Items    []Change
	More     bool
}

var errFull = errors.New("the page is full")

// Changes compares two states of a sandbox. To see one that runs as it is now, it takes a rolling snapshot.
func (s *Service) Changes(ctx context.Context, t sandboxes.Target, q Query) (*Changes, error) {
	box, from, to, err := s.ends(ctx, t, q)
	if err != nil || to == nil {
		return &Changes{}, err
	}
	details := audit.Details{"compared_with": cmp.Or(from, &sandbox.Snapshot{}).ID, "diffs": q.Diffs, "path": audit.Truncate(q.Path)}
	if err := s.Log.Record(ctx, snapshots.Event(ctx, to, audit.SnapshotRead, details)); err != nil {
		return nil, err
	}
	return s.Between(ctx, box, from, to, q)
}

// Between compares two snapshots of a sandbox, of which the first is nil for its template.
func (s *Service) Between(ctx context.Context, box *sandbox.Sandbox, from, to *sandbox.Snapshot, q Query) (*Changes, error) {
	page := &Changes{From: cmp.Or(from, &sandbox.Snapshot{}).ID, To: to.ID}
	err := s.look(ctx, []*sandbox.Snapshot{from, to}, func(ctx context.Context, views []*view) error {
		f := &filling{Changes: page, Query: q, mounts: box.Mounts}
		err := f.locate(views)
		if err == nil {
			err = f.add(ctx, views)
		}
		for _, m := range box.Mounts {
			if q.From != "" {
				m.Base = from.Volumes[m.Path]
			}
			if err == nil {
				err = s.addVolume(ctx, f, views[1], box.Team, m.Path, m.Base, to.Volumes[m.Path])
			}
		}
		return err
	})
	page.More = errors.Is(err, errFull)
	if page.More {
		err = nil
	}
	return page, err
}

func (s *Service) ends(ctx context.Context, t sandboxes.Target, q Query) (box *sandbox.Sandbox, from, to *sandbox.Snapshot, err error) {
	box, err = s.Sandboxes.Get(ctx, t.Caller, t.Ref)
	find := func(ref string) (snap *sandbox.Snapshot) {
		if err != nil || ref == "" {
			return nil
		}
		if ref == box.Head || ref == box.Origin { // even if it has been removed
			snap, err = s.Snapshots.DB.Snapshot(ctx, box.Team, ref)
		} else if snap, err = s.Snapshots.Find(ctx, box.Team, ref); err == nil && snap.Lineage != box.Lineage {
			err = errdefs.New(errdefs.Invalid, "the snapshot %s is not of this sandbox or its kin", snap.ID).WithHint("list its own with `paddock snapshot ls %s`", box.ID)
		}
		return snap
	}
	from, to = find(q.From), find(q.To)
	if err == nil && to == nil {
		box, to, err = s.Lifecycle.CurrentFiles(ctx, t, lifecycle.Pin{})
	}
	if err == nil && from == nil {
		from = find(box.Origin)
	}
	return box, from, to, err
}

// addVolume compares two versions, if they are of one volume or its branches.
func (s *Service) addVolume(ctx context.Context, f *filling, like *view, team, at, before, after string) error {
	if before == "" || after == "" || before == after {
		return nil
	}
	from, fromErr := s.Snapshots.DB.Snapshot(ctx, team, before)
	to, err := s.Snapshots.DB.Snapshot(ctx, team, after)
	if err = cmp.Or(fromErr, err); errors.Is(err, database.ErrNotFound) || err == nil && from.Lineage != to.Lineage {
		return nil
	} else if err != nil {
		return err
	}
	f.mounts = nil
	return s.lookAtVolume(ctx, []*sandbox.Snapshot{from, to}, at, like, f.add)
}

// filling is a page that is being filled.
type filling struct {
	*Changes
	Query

	within string
	size   int
	// mounts hide what the sandbox's own files have at their paths.
	mounts []sandbox.Mount
}

// locate finds the path to keep to. Changes are listed where they really are, and it may lead there through links.
func (f *filling) locate(views []*view) error {
	if f.Path == "" {
		return nil
	}
	within, err := views[1].absolute(f.Path)
	f.within = path.Clean(within)
	for _, v := range views {
		if found, _ := v.Find(within, false); found != nil {
			f.within = "/" + found.Path
		}
	}
	return err
}

func (f *filling) add(ctx context.Context, views []*view) error {
	from := views[0]
	to := views[1]
	c := snapshot.Comparison{From: from.View, To: to.View, Within: f.within}
	return c.Each(ctx, func(change snapshot.Change) (err error) {
		if slices.ContainsFunc(f.mounts, func(m sandbox.Mount) bool {
			return sandbox.IsWithin(change.Path(), m.Path) || change.Before == nil && sandbox.IsWithin(m.Path, change.Path())
		}) || f.Except != nil && f.Except(change.Path(), cmp.Or(change.After, change.Before).Is(syscall.S_IFDIR)) {
			return nil
		} else if f.Skip--; f.Skip >= 0 {
			return nil
		} else if len(f.Items) == f.Limit || f.size > pageOfDiffs {
			return errFull
		}
		item := Change{Before: from.describe(change.Before), After: to.describe(change.After)}
		if f.Diffs && (change.Before.Is(syscall.S_IFREG) || change.After.Is(syscall.S_IFREG)) {
			var isText bool
			item.Diff, isText, err = c.Diff(ctx, change)
			item.Binary = !isText
		}
		f.Items = append(f.Items, item)
		f.size = f.size + len(item.Diff)
		return err
	})
}
