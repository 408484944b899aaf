// Package unpack lays untrusted tar archives over one another, and writes the result as one archive. It runs in the
// server, except that the CLI uses IsArchive.
//
// The directory tree is kept in memory, and the files' content in one unlinked file. So no name from an archive ever
// reaches the host's file system.
package unpack

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// MaxEntries is the greatest number of entries that a tree accepts.
const MaxEntries = 1_000_000

// These limits are Linux's.
const (
	maxPathLength = 4095
	maxNameLength = 255
	maxSymlinks   = 40
)

// Tree is the result of unpacking some archives. It must be closed.
type Tree struct {
	root *node

	// spool has the content of every file, one after another. All writes to it go through spoolWriter.
	spool       *os.File
	spoolWriter io.Writer
	spoolSize   int64

	// size is what the tree will take as an image: it counts a block for each entry, and each hard link as a copy.
	size    int64
	maxSize int64
	entries int
	// layer numbers the archive that is being added.
	layer int
}

// node is a file, a directory or a symbolic link.
type node struct {
	// kind is a tar type flag.
	kind     byte
	mode     int64
	uid, gid int
	modified time.Time
	// target is set for a symbolic link.
	target string
	// offset and length locate a file's content in the spool.
	offset, length int64
	children       map[string]*node
	// layer is the last archive that named this node or anything under it.
	layer int
}

// newImpliedDir returns a directory that no archive has an entry for.
func newImpliedDir() *node {
	return &node{kind: tar.TypeDir, mode: 0o755, modified: time.Unix(0, 0), children: map[string]*node{}}
}

// New returns an empty tree that keeps its content in dir, and may grow to maxSize bytes.
func New(dir string, maxSize int64) (*Tree, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	spool, err := os.CreateTemp(dir, "unpack-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(spool.Name()); err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return &Tree{root: newImpliedDir(), spool: spool, spoolWriter: spool, maxSize: maxSize}, nil
}

// KeepReserve makes the tree fail with errdefs.StorageFull before its content eats into the disk's reserve.
func (t *Tree) KeepReserve(reserve diskspace.Reserve) {
	t.spoolWriter = reserve.Writer(context.Background(), t.spool)
}

// Close frees the tree's content.
func (t *Tree) Close() { _ = t.spool.Close() }

// countEntry charges one entry with size bytes of content against the tree's limits.
func (t *Tree) countEntry(size int64) error {
	const blockSize = 4096
	t.entries++
	if t.entries > MaxEntries || size > t.maxSize-t.size-blockSize {
		return t.errTooLarge()
	}
	t.size += size + blockSize
	return nil
}

func (t *Tree) errTooLarge() error {
	return errdefs.New(errdefs.TooLarge, "the unpacked files exceed the limit of %s or %d files",
		sandbox.FormatBytes(t.maxSize), MaxEntries).
		WithHint("use a smaller image, or ask the operator to raise --max-template-size")
}

// resolve follows a path's components from the root. It follows symbolic links as the guest would, so it never leaves
// the tree. It returns nil if the path leads nowhere.
//
// With create, it adds the directories that are missing, and marks every node on the way as part of the current layer.
func (t *Tree) resolve(components []string, create bool) (*node, error) {
	ancestors := []*node{t.root}
	symlinks := 0
	for len(components) > 0 {
		name := components[0]
		components = components[1:]
		if name == "" || name == "." {
			continue
		}
		if name == ".." {
			ancestors = ancestors[:max(len(ancestors)-1, 1)]
			continue
		}

		parent := ancestors[len(ancestors)-1]
		child := parent.children[name]
		canCreate := create && parent.kind == tar.TypeDir && len(name) <= maxNameLength
		tooDeep := symlinks > maxSymlinks || len(ancestors) > maxPathLength/2
		if tooDeep || child == nil && !canCreate {
			return nil, nil //nolint:nilnil // A missing path is no error.
		}
		if child == nil {
			if err := t.countEntry(0); err != nil {
				return nil, err
			}
			child = newImpliedDir()
			parent.children[name] = child
		}

		if child.kind == tar.TypeSymlink {
			symlinks++
			components = append(strings.Split(child.target, "/"), components...)
			if path.IsAbs(child.target) {
				ancestors = ancestors[:1]
			}
			continue
		}
		ancestors = append(ancestors, child)
		if create {
			child.layer = t.layer
		}
	}
	return ancestors[len(ancestors)-1], nil
}

// MkdirAll creates a directory and its parents, unless they exist.
func (t *Tree) MkdirAll(name string) error {
	_, err := t.resolve(strings.Split(name, "/"), true)
	return err
}

// Open returns the content of a regular file, or nil if there is no such file.
func (t *Tree) Open(name string) *io.SectionReader {
	n, _ := t.resolve(strings.Split(name, "/"), false)
	if n == nil || n.kind != tar.TypeReg {
		return nil
	}
	return io.NewSectionReader(t.spool, n.offset, n.length)
}

// Archive writes the tree as a plain tar archive. The entries are sorted, so equal trees give equal archives.
func (t *Tree) Archive(w io.Writer) error {
	out := tar.NewWriter(w)
	if err := t.archiveDir(out, "", t.root, make([]byte, 256<<10)); err != nil {
		return err
	}
	if err := out.Close(); err != nil {
		return fmt.Errorf("finish the archive: %w", err)
	}
	return nil
}

func (t *Tree) archiveDir(out *tar.Writer, prefix string, dir *node, buffer []byte) error {
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		n := dir.children[name]
		header := &tar.Header{
			Typeflag: n.kind,
			Name:     prefix + name,
			Linkname: n.target,
			Size:     n.length,
			Mode:     n.mode,
			Uid:      n.uid,
			Gid:      n.gid,
			ModTime:  n.modified,
			Format:   tar.FormatPAX,
		}
		if err := out.WriteHeader(header); err != nil {
			return fmt.Errorf("archive %.200q: %w", header.Name, err)
		}
		if _, err := io.CopyBuffer(out, io.NewSectionReader(t.spool, n.offset, n.length), buffer); err != nil {
			return fmt.Errorf("archive %.200q: %w", header.Name, err)
		}
		if err := t.archiveDir(out, header.Name+"/", n, buffer); err != nil {
			return err
		}
	}
	return nil
}
