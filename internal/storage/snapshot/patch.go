package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// ErrNeedsReplay means that a patch cannot give a guest a snapshot's files, or would be no quicker than Replay.
var ErrNeedsReplay = errors.New("the snapshot's files must be written into a new guest")

// Patch is what must be written into a guest that has one snapshot's files, to give it those of another.
type Patch struct {
	want *View
	// steps is in the order of a layer stream, and has the directories that lead to each change.
	steps []patchStep
	// open has the paths from the root down to the last step.
	open []string
}

// patchStep writes a file, or removes a path if file is nil.
type patchStep struct {
	path string
	file *File
}

// NewPatch compares two views with the same image. It fails with ErrNeedsReplay if more than limit files differ.
func NewPatch(ctx context.Context, have, want *View, limit int) (*Patch, error) {
	p := &Patch{want: want}
	// A comparison skips a file that Paddock manages in its second view. In this direction it therefore does report such
	// a file if the user has changed it since.
	err := Comparison{From: want, To: have, Also: differsAtAll}.Each(ctx, func(change Change) error {
		if len(p.steps) > limit {
			return fmt.Errorf("%w: more than %d files differ", ErrNeedsReplay, limit)
		}
		return p.add(change.Path()[1:], change.Before)
	})
	return p, err
}

// CheckSameFiles fails with ErrNeedsReplay unless two views have the same files, down to their times of modification.
func CheckSameFiles(ctx context.Context, have, want *View) error {
	return Comparison{From: have, To: want, Also: differsAtAll}.Each(ctx, func(change Change) error {
		return fmt.Errorf("%w: %.200q differs after the patch", ErrNeedsReplay, change.Path())
	})
}

// differsAtAll covers what a comparison ignores by default. Only the time of the last access may differ.
func differsAtAll(a, b *File) bool {
	sameAttribute := func(a, b *snapshotpb.Attribute) bool { return proto.Equal(a, b) }
	relinked := (a.entry.GetLinked() || b.entry.GetLinked()) &&
		(a.entry.GetLinked() != b.entry.GetLinked() || a.entry.GetInode() != b.entry.GetInode())
	return relinked || !a.Modified.Equal(b.Modified) || a.entry.GetDevice() != b.entry.GetDevice() ||
		!slices.EqualFunc(a.entry.GetAttributes(), b.entry.GetAttributes(), sameAttribute)
}

func (p *Patch) add(path string, file *File) error {
	if count := len(p.steps); count > 0 {
		last := p.steps[count-1]
		if !last.file.Is(syscall.S_IFDIR) && strings.HasPrefix(path, last.path+"/") {
			return nil // it goes with its directory
		}
	}
	if file != nil && !canPatch(file) {
		return fmt.Errorf("%w: %.200q is not a plain file of its own", ErrNeedsReplay, path)
	}

	var names []string
	if path != "" {
		names = strings.Split(path, "/")
	}
	for depth := range names {
		dirPath := strings.Join(names[:depth], "/")
		if depth < len(p.open) && p.open[depth] == dirPath {
			continue
		}
		dir, err := p.want.Find("/"+dirPath, false)
		if err != nil {
			return err
		}
		p.steps = append(p.steps, patchStep{path: dirPath, file: dir})
		p.open = append(p.open[:depth], dirPath)
	}
	p.steps = append(p.steps, patchStep{path: path, file: file})
	p.open = append(p.open[:len(names)], path)
	return nil
}

// canPatch reports whether a file can be written back without regard to any other.
func canPatch(file *File) bool {
	if file.entry != nil {
		return !file.entry.GetLinked() && !file.entry.GetManaged()
	}
	if file.stat == nil {
		return true
	}
	return len(file.stat.Xattrs) == 0 && file.stat.Rdev == 0 && (file.Is(syscall.S_IFDIR) || file.stat.Nlink == 1)
}

// Write writes the patch as a layer stream, which a guest applies as it does that of Replay.
func (p *Patch) Write(ctx context.Context, w io.Writer) error {
	var ids []chunk.ID
	for _, step := range p.steps {
		if step.file != nil {
			ids = appendChunkIDs(ids, step.file.entry.GetPieces())
		}
	}
	reader := p.want.stored.newPieceReader(ctx, ids)
	defer reader.close()

	out := layerstream.NewWriter(w)
	for _, step := range p.steps {
		if err := replayEntry(out, step.entry(), reader); err != nil {
			return err
		}
		if step.file.Is(syscall.S_IFREG) && step.file.entry == nil {
			if err := p.want.copyFromImage(out.File(), step.file); err != nil {
				return err
			}
		}
	}
	return out.Close(nil)
}

func (s patchStep) entry() *snapshotpb.Entry {
	file := s.file
	if file == nil {
		return &snapshotpb.Entry{Path: []byte(s.path), Removed: true}
	}
	if file.entry != nil {
		entry := proto.CloneOf(file.entry)
		entry.Opaque = false // the patch removes just those of the directory's files that must go
		return entry
	}
	return &snapshotpb.Entry{
		Path:     []byte(s.path),
		Mode:     file.Mode,
		Uid:      file.UID,
		Gid:      file.GID,
		Modified: file.Modified.UnixNano(),
		Accessed: file.Modified.UnixNano(),
		Target:   []byte(file.Target),
	}
}
