// Package unpack lays tar archives over one another. The tree is in memory and
// the content in one nameless file, so no name in an archive ever reaches the host's file system.
package unpack

import (
	"archive/tar"
	"context"
	"errors"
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

// Limits beside that of the size.
const (
	MaxEntries = 1_000_000
	maxPath    = 4095
	maxName    = 255
	maxLinks   = 40
)

const whiteout, opaque = ".wh.", ".wh..wh..opq"

// Tree is some archives, unpacked. It must be closed.
type Tree struct {
	root  *node
	spool *os.File
	// out appends to the spool.
	out io.Writer
	// spooled is the size of the spool. size counts a block for each entry and each hard link's content too, as an image will.
	spooled, size, limit int64
	entries, layer       int
}

type node struct {
	kind           byte
	mode           int64
	uid, gid       int
	modified       time.Time
	target         string
	offset, length int64
	children       map[string]*node
	// layer is the last archive to have named it, or anything within it.
	layer int
}

func newFolder() *node {
	return &node{kind: tar.TypeDir, mode: 0o755, modified: time.Unix(0, 0), children: map[string]*node{}}
}

// New returns an empty tree whose content goes in dir, and may grow to limit.
func New(dir string, limit int64) (*Tree, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	spool, err := os.CreateTemp(dir, "unpack-")
	if err != nil {
		return nil, err
	}
	return &Tree{root: newFolder(), spool: spool, out: spool, limit: limit}, os.Remove(spool.Name())
}

// KeepReserve makes the tree fail with fault.StorageFull before its content takes too much of the host's disk.
func (t *Tree) KeepReserve(reserve diskspace.Reserve) {
	t.out = reserve.Writer(context.Background(), t.spool)
}

// Close frees the content.
func (t *Tree) Close() { _ = t.spool.Close() }

func refuse(name, why string) error {
	return errdefs.New(errdefs.Invalid, "the archive's entry %.200q %s", name, why).WithHint("make the archive or the image again")
}

// Add unpacks an archive, which may be compressed. That of an image's layer may remove what earlier ones have.
func (t *Tree) Add(archive io.Reader, isLayer bool) error {
	plain, err := Decompress(archive)
	if err != nil {
		return errDamaged(err)
	}
	defer plain.Close()
	t.layer++
	for in := tar.NewReader(plain); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			// A checksum comes with the end of the stream, after the padding.
			if n, err := io.Copy(io.Discard, io.LimitReader(plain, 16<<20)); err != nil || n < 16<<20 {
				return errDamaged(err)
			}
			return errDamaged(errors.New("it goes on after its end"))
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return errDamaged(err)
		}
		if err := t.Put(header, in, isLayer); err != nil {
			return err
		}
	}
}

func errDamaged(err error) error {
	if _, worded := errors.AsType[*errdefs.Error](err); err == nil || worded || errdefs.IsOutOfSpace(err) {
		return err
	}
	return errdefs.New(errdefs.Invalid, "the archive is not a whole tar file: %v", err).WithHint("make or fetch it again")
}

// steps splits a name that stays within the root.
func steps(name string) ([]string, bool) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if name == "." {
		return nil, true
	}
	parts := strings.Split(name, "/")
	return parts, parts[0] != ".." && len(name) <= maxPath && !slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxName })
}

// Put adds one entry. A size of -1 takes all of content.
func (t *Tree) Put(header *tar.Header, content io.Reader, isLayer bool) error {
	parts, ok := steps(header.Name)
	if !ok {
		return refuse(header.Name, "leads out of the root, or is too long")
	} else if len(parts) == 0 || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name := parts[len(parts)-1]
	dir, err := t.walk(parts[:len(parts)-1], true)
	switch {
	case err != nil:
		return err
	case dir == nil || dir.kind != tar.TypeDir:
		return refuse(header.Name, "lies within something that is not a folder")
	case isLayer && name == opaque:
		t.prune(dir)
		return nil
	case isLayer && strings.HasPrefix(name, whiteout):
		if gone := dir.children[name[len(whiteout):]]; gone != nil && gone.layer < t.layer {
			delete(dir.children, name[len(whiteout):])
		}
		return nil
	}
	n, err := t.make(header, content, dir.children[name])
	delete(dir.children, name)
	if n != nil {
		n.layer, dir.children[name] = t.layer, n
	}
	return err
}

// prune removes from a folder all that earlier layers put there.
func (t *Tree) prune(dir *node) {
	maps.DeleteFunc(dir.children, func(_ string, child *node) bool {
		t.prune(child)
		return child.layer < t.layer
	})
}

func (t *Tree) grow(size int64) error {
	const block = 4096
	t.entries++
	if t.entries > MaxEntries || size > t.limit-t.size-block {
		return errdefs.New(errdefs.TooLarge, "the files expand past the limit of %s, or of %d names", sandbox.FormatBytes(t.limit), MaxEntries).
			WithHint("use a smaller image, or have the operator raise --max-template-size")
	}
	t.size += size + block
	return nil
}

// make returns nil for a device or a pipe.
func (t *Tree) make(header *tar.Header, content io.Reader, old *node) (*node, error) {
	n := &node{kind: header.Typeflag, mode: header.Mode & 0o7777, uid: header.Uid, gid: header.Gid, modified: header.ModTime}
	switch header.Typeflag {
	case tar.TypeDir:
		n.children = map[string]*node{}
		if old != nil && old.kind == tar.TypeDir {
			n.children = old.children
		}
	case tar.TypeSymlink:
		n.target = header.Linkname
		if n.target == "" || len(n.target) > maxPath {
			return nil, refuse(header.Name, "is a link whose target is empty or too long")
		}
	case tar.TypeLink:
		parts, ok := steps(header.Linkname)
		if !ok || len(parts) == 0 {
			return nil, refuse(header.Name, "is a hard link that leads out of the root")
		}
		dir, _ := t.walk(parts[:len(parts)-1], false)
		if dir == nil || dir.children[parts[len(parts)-1]] == nil || dir.children[parts[len(parts)-1]].kind == tar.TypeDir {
			return nil, refuse(header.Name, "is a hard link to no file")
		}
		n = new(*dir.children[parts[len(parts)-1]])
	case tar.TypeReg, tar.TypeGNUSparse:
		if header.Size > t.limit-t.size {
			return nil, t.grow(header.Size)
		}
		var err error
		n.kind = tar.TypeReg
		n.offset = t.spooled
		n.length, err = io.Copy(struct{ io.Writer }{t.out}, io.LimitReader(content, t.limit-t.size))
		t.spooled += n.length
		if err != nil {
			return nil, errDamaged(err)
		}
	default:
		return nil, t.grow(0)
	}
	return n, t.grow(n.length)
}

// walk follows links as the guest would, within the tree. It returns nil if there is no such name, unless it is to make folders.
func (t *Tree) walk(parts []string, create bool) (*node, error) {
	trail := []*node{t.root}
	for links := 0; len(parts) > 0; {
		at := trail[len(trail)-1]
		step := parts[0]
		next := at.children[step]
		parts = parts[1:]
		switch {
		case step == "" || step == ".":
			continue
		case step == "..":
			trail = trail[:max(len(trail)-1, 1)]
			continue
		case next == nil && (!create || at.kind != tar.TypeDir || len(step) > maxName), links > maxLinks, len(trail) > maxPath/2:
			return nil, nil //nolint:nilnil // absence is ordinary
		case next == nil:
			if err := t.grow(0); err != nil {
				return nil, err
			}
			next = newFolder()
			at.children[step] = next
		case next.kind == tar.TypeSymlink:
			links = links + 1
			parts = append(strings.Split(next.target, "/"), parts...)
			if path.IsAbs(next.target) {
				trail = trail[:1]
			}
			continue
		}
		trail = append(trail, next)
		if create {
			next.layer = t.layer
		}
	}
	return trail[len(trail)-1], nil
}

// MkdirAll makes a folder unless there is one.
func (t *Tree) MkdirAll(name string) error {
	_, err := t.walk(strings.Split(name, "/"), true)
	return err
}

// Open returns the content of a file, or nil.
func (t *Tree) Open(name string) *io.SectionReader {
	if n, _ := t.walk(strings.Split(name, "/"), false); n != nil && n.kind == tar.TypeReg {
		return io.NewSectionReader(t.spool, n.offset, n.length)
	}
	return nil
}

// Archive writes the tree as a plain tar archive, in order.
func (t *Tree) Archive(w io.Writer) error {
	out := tar.NewWriter(w)
	buffer := make([]byte, 256<<10)
	var write func(prefix string, dir *node) error
	write = func(prefix string, dir *node) error {
		for _, name := range slices.Sorted(maps.Keys(dir.children)) {
			n := dir.children[name]
			err := out.WriteHeader(&tar.Header{
				Typeflag: n.kind, Name: prefix + name, Linkname: n.target, Size: n.length, Mode: n.mode, Uid: n.uid, Gid: n.gid, ModTime: n.modified, Format: tar.FormatPAX,
			})
			if err == nil {
				_, err = io.CopyBuffer(out, io.NewSectionReader(t.spool, n.offset, n.length), buffer)
			}
			if err == nil {
				err = write(prefix+name+"/", n)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := write("", t.root); err != nil {
		return err
	}
	return out.Close()
}
