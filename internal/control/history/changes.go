package history

import (
	"context"
	"errors"
	"path"
	"syscall"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/snapshot"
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
}

// Change is a name that differs. Before is nil if it was added, and After if it was removed.
type Change struct {
	Before, After *guestpb.Entry
	Diff          string
	// Binary says that a diff was asked for, and one side is too large or is not text.
	Binary bool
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
	from, to, err := s.ends(ctx, t, q)
	if err != nil || to == nil {
		return &Changes{}, err
	}
	page := &Changes{To: to.ID}
	if from != nil {
		page.From = from.ID
	}
	if err := s.Log.Record(ctx, snapshots.Event(ctx, to, audit.SnapshotRead, audit.Details{"compared_with": page.From, "diffs": q.Diffs, "path": audit.Clip(q.Path)})); err != nil {
		return nil, err
	}
	err = s.look(ctx, []*sandbox.Snapshot{from, to}, func(ctx context.Context, views []*view) error {
		return page.fill(ctx, views[0], views[1], q)
	})
	if page.More = errors.Is(err, errFull); page.More {
		err = nil
	}
	return page, err
}

func (s *Service) ends(ctx context.Context, t sandboxes.Target, q Query) (from, to *sandbox.Snapshot, err error) {
	box, err := s.Sandboxes.Get(ctx, t.Caller, t.Ref)
	find := func(ref string) (snap *sandbox.Snapshot) {
		if err != nil || ref == "" {
			return nil
		}
		if ref == box.Head || ref == box.Origin { // even if it has been removed
			snap, err = s.Snapshots.Store.Snapshot(ctx, box.Team, ref)
		} else if snap, err = s.Snapshots.Find(ctx, box.Team, ref); err == nil && snap.Lineage != box.Lineage {
			err = fault.New(fault.Invalid, "the snapshot %s is not of this sandbox or its kin", snap.ID).Next("list its own with `paddock snapshot ls %s`", box.ID)
		}
		return snap
	}
	if from, to = find(q.From), find(q.To); err == nil && to == nil {
		box, to, err = s.Sandboxes.Newest(ctx, t)
	}
	if err == nil && from == nil {
		from = find(box.Origin)
	}
	return from, to, err
}

func (page *Changes) fill(ctx context.Context, from, to *view, q Query) error {
	c := snapshot.Comparison{From: from.View, To: to.View}
	if q.Path != "" {
		within, err := to.absolute(q.Path)
		if err != nil {
			return err
		}
		// Changes are listed where they really are, and the path may lead there through links.
		c.Within = path.Clean(within)
		for _, v := range []*view{from, to} {
			if f, _ := v.Find(within, false); f != nil {
				c.Within = "/" + f.Path
			}
		}
	}
	size := 0
	return c.Each(ctx, func(change snapshot.Change) (err error) {
		if q.Skip--; q.Skip >= 0 {
			return nil
		} else if len(page.Items) == q.Limit || size > pageOfDiffs {
			return errFull
		}
		item := Change{Before: from.describe(change.Before), After: to.describe(change.After)}
		if q.Diffs && (change.Before.Is(syscall.S_IFREG) || change.After.Is(syscall.S_IFREG)) {
			var isText bool
			item.Diff, isText, err = c.Diff(ctx, change)
			item.Binary = !isText
		}
		page.Items, size = append(page.Items, item), size+len(item.Diff)
		return err
	})
}
