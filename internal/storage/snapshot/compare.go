package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// firstComparedBlock is how much of two files is read before they are first compared.
const firstComparedBlock = 256 << 10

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
	// Start, if set, is an absolute path. The changes that sort before it are left out, and cost nothing.
	Start string
	// Also, if set, can make a change of two files that are otherwise equal. It may not be asked about files whose
	// entries are identical.
	Also func(before, after *File) bool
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
	if !inScope {
		return c.walkChild(ctx, pair, nameToward(pair.Path(), c.Within), fn)
	}

	if comparePaths([]byte(pair.Path()), []byte(c.Start)) < 0 {
		if !sandbox.IsWithin(c.Start, pair.Path()) {
			return nil
		}
	} else if err := c.report(ctx, pair, fn); err != nil {
		return err
	}
	return c.walkChildren(ctx, pair, fn)
}

// report calls fn with a pair if its two sides differ.
func (c Comparison) report(ctx context.Context, pair Change, fn func(Change) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	equal, err := c.equal(ctx, pair.Before, pair.After)
	if err != nil {
		return err
	}
	if equal && (c.Also == nil || !c.Also(pair.Before, pair.After)) {
		return nil
	}
	return fn(pair)
}

// nameToward returns the name in dir that leads to a target, or an empty string if the target is not below dir. Both
// paths are absolute.
func nameToward(dir, target string) string {
	return string(childOf([]byte(dir[1:]), []byte(strings.TrimPrefix(target, "/"))))
}

func (c Comparison) walkChild(ctx context.Context, dirs Change, name string, fn func(Change) error) error {
	before, err := c.From.lookup(dirs.Before, name)
	if err != nil {
		return err
	}
	after, err := c.To.lookup(dirs.After, name)
	if err != nil {
		return err
	}
	return c.walk(ctx, Change{Before: before, After: after}, fn)
}

func (c Comparison) walkChildren(ctx context.Context, dirs Change, fn func(Change) error) error {
	// If both sides show the same part of the image, then only the names whose entries differ can have changed.
	sameLower := dirs.Before.Is(syscall.S_IFDIR) && dirs.After.Is(syscall.S_IFDIR) &&
		dirs.Before.merged == dirs.After.merged
	first := nameToward(dirs.Path(), c.Start)
	before, err := c.From.listNames(dirs.Before, first, !sameLower)
	if err != nil {
		return err
	}
	after, err := c.To.listNames(dirs.After, first, !sameLower)
	if err != nil {
		return err
	}

	for {
		if sameLower && !c.From.reverted && !c.To.reverted {
			if err := skipIdentical(before, after); err != nil {
				return err
			}
		}
		name, err := firstName(before, after)
		if err != nil || name == "" {
			return err
		}
		if err := c.walkChild(ctx, dirs, name, fn); err != nil {
			return err
		}
		if err := before.skip(name); err != nil {
			return err
		}
		if err := after.skip(name); err != nil {
			return err
		}
	}
}

func (c Comparison) equal(ctx context.Context, before, after *File) (bool, error) {
	if before == nil || after == nil || !equalMetadata(before, after) {
		return false, nil
	}
	bothFromImage := before.entry == nil && after.entry == nil
	if bothFromImage || !before.Is(syscall.S_IFREG) {
		return true, nil
	}
	return c.equalContent(ctx, before, after)
}

func equalMetadata(a, b *File) bool {
	return a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID && a.Size == b.Size && a.Target == b.Target
}

// equalContent compares two regular files of the same size. Equal content can be split into different pieces, so it
// reads the ranges about which the pieces say nothing, and stops at the first difference.
func (c Comparison) equalContent(ctx context.Context, before, after *File) (bool, error) {
	a, b := before.entry.GetPieces(), after.entry.GetPieces()
	if before.entry == nil || after.entry == nil { // a file from the image has no pieces
		return c.equalRange(ctx, before, after, 0, before.Size)
	}

	// Each turn compares the range in which the first piece of a overlaps the first piece of b.
	var offset, aStart, bStart int64
	var unknown [][2]int64
	for len(a) > 0 && len(b) > 0 {
		aEnd, bEnd := aStart+a[0].GetLength(), bStart+b[0].GetLength()
		end := min(aEnd, bEnd)
		aligned := aStart == bStart && aEnd == bEnd
		switch {
		case isHole(a[0]) && isHole(b[0]):
		case aligned && !isHole(a[0]) && !isHole(b[0]):
			if !bytes.Equal(a[0].GetChunk(), b[0].GetChunk()) {
				return false, nil
			}
		case len(unknown) > 0 && unknown[len(unknown)-1][1] == offset:
			unknown[len(unknown)-1][1] = end
		default:
			unknown = append(unknown, [2]int64{offset, end})
		}

		offset = end
		if aEnd == end {
			a, aStart = a[1:], end
		}
		if bEnd == end {
			b, bStart = b[1:], end
		}
	}

	for _, span := range unknown {
		if equal, err := c.equalRange(ctx, before, after, span[0], span[1]); err != nil || !equal {
			return false, err
		}
	}
	return true, nil
}

// equalRange reads two files from start to end, in blocks that grow so that an early difference is found cheaply.
func (c Comparison) equalRange(ctx context.Context, before, after *File, start, end int64) (bool, error) {
	for size := int64(firstComparedBlock); start < end; size *= 2 {
		length := min(size, end-start)
		beforeSum, err := c.From.checksum(ctx, before, start, length)
		if err != nil {
			return false, err
		}
		afterSum, err := c.To.checksum(ctx, after, start, length)
		if err != nil || !bytes.Equal(beforeSum, afterSum) {
			return false, err
		}
		start += length
	}
	return true, nil
}

func (v *View) checksum(ctx context.Context, file *File, offset, length int64) ([]byte, error) {
	hash := sha256.New()
	if err := v.Copy(ctx, hash, file, offset, length); err != nil {
		return nil, err
	}
	return hash.Sum(nil), nil
}
