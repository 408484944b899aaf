package history

import (
	"cmp"
	"context"
	"path"
	"slices"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

const (
	// maxDiffBytes is the size of diffs after which a page ends early.
	maxDiffBytes = 8 << 20
	// maxStartLength keeps a cursor short enough for a URL.
	maxStartLength = 1024
)

// Position is where a page of changes begins: Skip changes after the change to the path Start, or after the list's
// beginning if Start is empty. The changes before Start cost nothing, but the skipped changes must be found again.
type Position struct {
	Start string
	Skip  int
}

// pageBuilder collects one page of changes from a series of comparisons.
type pageBuilder struct {
	query Query
	// within is the query's path, absolute and without symbolic links.
	within string
	// start and toSkip are what remains of the page's position.
	start  string
	toSkip int

	// next is the position of the following page, once this page is full.
	next      Position
	items     []Change
	diffBytes int
}

func newPageBuilder(query Query, at Position) *pageBuilder {
	return &pageBuilder{query: query, start: at.Start, toSkip: at.Skip, next: at}
}

// resolvePath resolves the symbolic links in the query's path, because changes are listed under their real paths.
// If the path exists in both views, the later view decides.
func (p *pageBuilder) resolvePath(from, to *view) error {
	if p.query.Path == "" {
		return nil
	}
	name, err := to.absolute(p.query.Path)
	if err != nil {
		return err
	}

	p.within = path.Clean(name)
	for _, v := range []*view{from, to} {
		if file, _ := v.Find(name, false); file != nil {
			p.within = "/" + file.Path
		}
	}
	return nil
}

// addChanges adds the differences between two views, except those that mounts hide. It returns errPageFull at the first
// change that does not fit.
func (p *pageBuilder) addChanges(ctx context.Context, from, to *view, mounts []sandbox.Mount) error {
	if p.start != "" && !showsPath(to, mounts, p.start) {
		return nil // The page begins in a later comparison.
	}
	comparison := snapshot.Comparison{From: from.View, To: to.View, Within: p.within, Start: p.start}
	p.start = ""

	return comparison.Each(ctx, func(change snapshot.Change) error {
		if hiddenByMount(change, mounts) || p.excludes(change) {
			return nil
		}
		if p.toSkip > 0 {
			p.toSkip--
			return nil
		}
		if len(p.items) == p.query.Limit || p.diffBytes > maxDiffBytes {
			p.next.Skip += len(p.items)
			if len(change.Path()) <= maxStartLength {
				p.next = Position{Start: change.Path()}
			}
			return errPageFull
		}

		item := Change{Before: from.describe(change.Before), After: to.describe(change.After)}
		if p.query.Diffs && (change.Before.Is(syscall.S_IFREG) || change.After.Is(syscall.S_IFREG)) {
			diff, isText, err := comparison.Diff(ctx, change)
			if err != nil {
				return err
			}
			item.Diff = diff
			item.Binary = !isText
		}
		p.items = append(p.items, item)
		p.diffBytes += len(item.Diff)
		return nil
	})
}

// showsPath reports whether a path belongs to a view, and not to another view that is mounted on it.
func showsPath(v *view, mounts []sandbox.Mount, name string) bool {
	hides := func(mount sandbox.Mount) bool { return sandbox.IsWithin(name, mount.Path) }
	return sandbox.IsWithin(name, "/"+v.Root().Path) && !slices.ContainsFunc(mounts, hides)
}

func (p *pageBuilder) excludes(change snapshot.Change) bool {
	isDir := cmp.Or(change.After, change.Before).Is(syscall.S_IFDIR)
	return p.query.Except != nil && p.query.Except(change.Path(), isDir)
}

// hiddenByMount reports whether a change lies under a mount, or is a directory that was added on the way to a mount.
func hiddenByMount(change snapshot.Change, mounts []sandbox.Mount) bool {
	return slices.ContainsFunc(mounts, func(mount sandbox.Mount) bool {
		leadsToMount := change.Before == nil && sandbox.IsWithin(mount.Path, change.Path())
		return leadsToMount || sandbox.IsWithin(change.Path(), mount.Path)
	})
}
