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

// maxDiffBytes is the size of diffs after which a page ends early.
const maxDiffBytes = 8 << 20

// pageBuilder collects one page of changes from a series of comparisons.
type pageBuilder struct {
	query Query
	// within is the query's path, absolute and without symbolic links.
	within string
	toSkip int

	items     []Change
	diffBytes int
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
	comparison := snapshot.Comparison{From: from.View, To: to.View, Within: p.within}
	return comparison.Each(ctx, func(change snapshot.Change) error {
		if hiddenByMount(change, mounts) || p.excludes(change) {
			return nil
		}
		if p.toSkip > 0 {
			p.toSkip--
			return nil
		}
		if len(p.items) == p.query.Limit || p.diffBytes > maxDiffBytes {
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
