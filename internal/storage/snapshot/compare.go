package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Change is a path that differs between two views. Before is nil if the file was added, and After if it was removed.
type Change struct{ Before, After *File }

// Path returns the absolute path of the changed file.
func (c Change) Path() string {
	if c.After != nil {
		return "/" + c.After.Path
	}
	return "/" + c.Before.Path
}

// Comparison finds the differences between two views. They must have the same image, and chunks under the same key.
type Comparison struct {
	From, To *View
	// Within, if set, is a clean absolute path to which the comparison is limited.
	Within string
}

// Each calls fn with each change, in sorted order and with each directory before its contents. It ignores timestamps,
// extended attributes, and the files that Paddock itself wrote.
func (c Comparison) Each(ctx context.Context, fn func(Change) error) error {
	return c.walk(ctx, Change{Before: c.From.root, After: c.To.root}, fn)
}

// walk compares the two sides of one path, which may turn out to be equal, and then everything below it.
func (c Comparison) walk(ctx context.Context, pair Change, fn func(Change) error) error {
	if pair.Before == nil && pair.After == nil {
		return nil
	}
	if pair.After != nil && pair.After.entry.GetManaged() {
		return nil
	}
	inScope := sandbox.IsWithin(pair.Path(), c.Within)
	leadsToScope := sandbox.IsWithin(c.Within, pair.Path())
	if !inScope && !leadsToScope {
		return nil
	}

	equal, err := c.equal(ctx, pair.Before, pair.After)
	if err != nil {
		return err
	}
	if !equal && inScope {
		if err := fn(pair); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.walkChildren(ctx, pair, fn)
}

func (c Comparison) walkChildren(ctx context.Context, dirs Change, fn func(Change) error) error {
	// Where the image is visible on both sides, only the names in the snapshots can differ.
	withImage := dirs.Before == nil || dirs.After == nil || dirs.Before.merged != dirs.After.merged
	names := map[string]bool{}
	if err := c.From.addNames(names, dirs.Before, withImage); err != nil {
		return err
	}
	if err := c.To.addNames(names, dirs.After, withImage); err != nil {
		return err
	}

	for _, name := range slices.Sorted(maps.Keys(names)) {
		before, err := c.From.lookup(dirs.Before, name)
		if err != nil {
			return err
		}
		after, err := c.To.lookup(dirs.After, name)
		if err != nil {
			return err
		}
		if err := c.walk(ctx, Change{Before: before, After: after}, fn); err != nil {
			return err
		}
	}
	return nil
}

func (c Comparison) equal(ctx context.Context, before, after *File) (bool, error) {
	if before == nil || after == nil || !equalMetadata(before, after) {
		return false, nil
	}
	bothFromImage := before.entry == nil && after.entry == nil
	if bothFromImage || !before.Is(syscall.S_IFREG) {
		return true, nil
	}
	if before.entry != nil && after.entry != nil {
		return equalPieces(before.entry.GetPieces(), after.entry.GetPieces()), nil
	}

	// A file from the image has no chunk IDs to compare, so both files must be read.
	beforeSum, err := c.From.checksum(ctx, before)
	if err != nil {
		return false, err
	}
	afterSum, err := c.To.checksum(ctx, after)
	if err != nil {
		return false, err
	}
	return bytes.Equal(beforeSum, afterSum), nil
}

func equalMetadata(a, b *File) bool {
	return a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID && a.Size == b.Size && a.Target == b.Target
}

func equalPieces(a, b []*snapshotpb.Piece) bool {
	return slices.EqualFunc(a, b, func(x, y *snapshotpb.Piece) bool { return proto.Equal(x, y) })
}

func (v *View) checksum(ctx context.Context, file *File) ([]byte, error) {
	hash := sha256.New()
	if err := v.Copy(ctx, hash, file, 0, file.Size); err != nil {
		return nil, err
	}
	return hash.Sum(nil), nil
}
