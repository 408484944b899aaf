package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// MaxText is the largest file that gets a diff.
const MaxText = 1 << 20

// Change is a name that differs between two views. Before is nil if it was added, and After if it was removed.
type Change struct{ Before, After *File }

// Path is the absolute path.
func (c Change) Path() string { return "/" + cmp.Or(c.After, c.Before).Path }

// Comparison is of two views over the same template, with chunks under the same key.
type Comparison struct {
	From, To *View
	// Within, if set, is an absolute and clean path to keep to.
	Within string
}

// Each calls fn with each change, a folder before what it holds. Times and attributes alone make no change.
func (c Comparison) Each(ctx context.Context, fn func(Change) error) error {
	return c.walk(ctx, Change{c.From.root, c.To.root}, fn)
}

func (c Comparison) walk(ctx context.Context, at Change, fn func(Change) error) error {
	a := at.Before
	b := at.After
	if a == nil && b == nil || b != nil && b.entry.GetManaged() || !sandbox.IsWithin(at.Path(), c.Within) && !sandbox.IsWithin(c.Within, at.Path()) {
		return nil
	}
	same, err := c.same(ctx, a, b)
	if err == nil && !same && sandbox.IsWithin(at.Path(), c.Within) {
		err = fn(at)
	}
	// Where the template shows through on both sides, only the trees can differ.
	names := map[string]bool{}
	template := a == nil || b == nil || a.merged != b.merged
	if err := cmp.Or(err, ctx.Err(), c.From.addNames(names, a, template), c.To.addNames(names, b, template)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		before, beforeErr := c.From.child(a, name)
		after, err := c.To.child(b, name)
		if err := cmp.Or(beforeErr, err); err != nil {
			return err
		}
		if err := c.walk(ctx, Change{before, after}, fn); err != nil {
			return err
		}
	}
	return nil
}

func (c Comparison) same(ctx context.Context, a, b *File) (bool, error) {
	switch {
	case a == nil || b == nil || a.Mode != b.Mode || a.UID != b.UID || a.GID != b.GID || a.Size != b.Size || a.Target != b.Target:
		return false, nil
	case !a.Is(syscall.S_IFREG) || a.entry == nil && b.entry == nil:
		return true, nil
	case a.entry != nil && b.entry != nil:
		return slices.EqualFunc(a.entry.GetPieces(), b.entry.GetPieces(), func(x, y *snapshotpb.Piece) bool { return proto.Equal(x, y) }), nil
	}
	before := sha256.New()
	after := sha256.New()
	err := cmp.Or(c.From.Copy(ctx, before, a, 0, a.Size), c.To.Copy(ctx, after, b, 0, b.Size))
	return bytes.Equal(before.Sum(nil), after.Sum(nil)), err
}

// Diff returns a change as a unified diff, or false if either side is a file that is not UTF-8 text of up to MaxText.
func (c Comparison) Diff(ctx context.Context, change Change) (diff string, isText bool, err error) {
	var texts [2]string
	labels := [2]string{"/dev/null", "/dev/null"}
	for i, side := range []struct {
		view   *View
		file   *File
		prefix string
	}{{c.From, change.Before, "a/"}, {c.To, change.After, "b/"}} {
		if !side.file.Is(syscall.S_IFREG) {
			continue
		} else if side.file.Size > MaxText {
			return "", false, nil
		}
		var text strings.Builder
		if err := side.view.Copy(ctx, &text, side.file, 0, side.file.Size); err != nil {
			return "", false, err
		}
		texts[i] = text.String()
		labels[i] = label(side.prefix + side.file.Path)
		if !utf8.ValidString(texts[i]) || strings.ContainsRune(texts[i], 0) {
			return "", false, nil
		}
	}
	return udiff.Unified(labels[0], labels[1], texts[0], texts[1]), true, nil
}

// label quotes a name as git does, if it could be taken for more of the diff.
func label(name string) string {
	if utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f || r == '"' || r == '\\' }) {
		return name
	}
	quoted := []byte{'"'}
	for _, b := range []byte(name) {
		if b < ' ' || b >= 0x7f || b == '"' || b == '\\' {
			quoted = append(quoted, '\\', '0'+b>>6, '0'+b>>3&7, '0'+b&7)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}
