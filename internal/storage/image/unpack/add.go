package unpack

import (
	"archive/tar"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// In a layer of a container image, these names remove what earlier layers added.
const (
	// whiteoutPrefix, followed by a name, removes that name.
	whiteoutPrefix = ".wh."
	// opaqueMarker empties the directory that it is in.
	opaqueMarker = ".wh..wh..opq"
)

// maxTrailer bounds the data that is read after an archive's last entry.
const maxTrailer = 16 << 20

// Add unpacks a tar archive, which may be compressed.
func (t *Tree) Add(archive io.Reader) error { return t.add(archive, false) }

// AddLayer is like Add for a layer of a container image, whose whiteouts remove files of earlier layers.
func (t *Tree) AddLayer(archive io.Reader) error { return t.add(archive, true) }

// AddFile adds a regular file that root owns.
func (t *Tree) AddFile(name string, mode int64, content io.Reader) error {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, ModTime: time.Now()}
	return t.addEntry(header, content, false)
}

func (t *Tree) add(archive io.Reader, isLayer bool) error {
	plain, err := decompress(archive)
	if err != nil {
		return explainReadError(err)
	}
	defer plain.Close()

	t.layer++
	entries := tar.NewReader(plain)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return readTrailer(plain)
		}
		// addEntry makes its own check of the path.
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return explainReadError(err)
		}
		if err := t.addEntry(header, entries, isLayer); err != nil {
			return err
		}
	}
}

// readTrailer reads a stream to its end. A checksum is verified only there, after the tar padding.
func readTrailer(stream io.Reader) error {
	n, err := io.Copy(io.Discard, io.LimitReader(stream, maxTrailer))
	if err != nil {
		return explainReadError(err)
	}
	if n == maxTrailer {
		return explainReadError(errors.New("too much data follows its last entry"))
	}
	return nil
}

func (t *Tree) addEntry(header *tar.Header, content io.Reader, isLayer bool) error {
	components, ok := splitPath(header.Name)
	if !ok {
		return errBadEntry(header, "leads out of the root, or has too long a name")
	}
	if len(components) == 0 || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name := components[len(components)-1]
	dir, err := t.resolve(components[:len(components)-1], true)
	if err != nil {
		return err
	}
	if dir == nil || dir.kind != tar.TypeDir {
		return errBadEntry(header, "is inside something that is not a directory")
	}
	if isLayer && strings.HasPrefix(name, whiteoutPrefix) {
		t.applyWhiteout(dir, name)
		return nil
	}

	n, err := t.newNode(header, content, dir.children[name])
	if err != nil {
		return err
	}
	if n == nil {
		// Devices and pipes are left out, but they still replace what had their name.
		delete(dir.children, name)
		return t.countEntry(0)
	}
	n.layer = t.layer
	dir.children[name] = n
	return t.countEntry(n.length)
}

// splitPath returns the components of an entry's name. It reports false if the name leaves the root or is too long.
func splitPath(name string) (components []string, ok bool) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if name == "." {
		return nil, true
	}
	components = strings.Split(name, "/")
	tooLong := func(component string) bool { return len(component) > maxNameLength }
	if components[0] == ".." || len(name) > maxPathLength || slices.ContainsFunc(components, tooLong) {
		return nil, false
	}
	return components, true
}

// applyWhiteout never removes a file of the current layer, whatever the order of that layer's entries.
func (t *Tree) applyWhiteout(dir *node, whiteout string) {
	if whiteout == opaqueMarker {
		t.removeEarlierLayers(dir)
		return
	}
	name := strings.TrimPrefix(whiteout, whiteoutPrefix)
	if child := dir.children[name]; child != nil && child.layer < t.layer {
		delete(dir.children, name)
	}
}

func (t *Tree) removeEarlierLayers(dir *node) {
	maps.DeleteFunc(dir.children, func(_ string, child *node) bool {
		t.removeEarlierLayers(child)
		return child.layer < t.layer
	})
}

// newNode returns the node for an entry, or nil for a type that a tree does not keep. replaced is the node that has the
// entry's name so far, or nil.
func (t *Tree) newNode(header *tar.Header, content io.Reader, replaced *node) (*node, error) {
	n := &node{
		kind:     header.Typeflag,
		mode:     header.Mode & 0o7777,
		uid:      header.Uid,
		gid:      header.Gid,
		modified: header.ModTime,
	}
	switch header.Typeflag {
	case tar.TypeDir:
		n.children = map[string]*node{}
		if replaced != nil && replaced.kind == tar.TypeDir {
			n.children = replaced.children
		}
		return n, nil
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > maxPathLength {
			return nil, errBadEntry(header, "is a link whose target is empty or too long")
		}
		n.target = header.Linkname
		return n, nil
	case tar.TypeLink:
		return t.copyLinkTarget(header)
	case tar.TypeReg, tar.TypeGNUSparse:
		n.kind = tar.TypeReg
		return n, t.spoolContent(n, header.Size, content)
	default:
		return nil, nil //nolint:nilnil // The entry is skipped.
	}
}

// copyLinkTarget returns a copy of the node that a hard link refers to. The copy shares the content in the spool.
func (t *Tree) copyLinkTarget(header *tar.Header) (*node, error) {
	components, ok := splitPath(header.Linkname)
	if !ok || len(components) == 0 {
		return nil, errBadEntry(header, "is a hard link that leads out of the root")
	}

	var target *node
	if dir, _ := t.resolve(components[:len(components)-1], false); dir != nil {
		target = dir.children[components[len(components)-1]]
	}
	if target == nil || target.kind == tar.TypeDir {
		return nil, errBadEntry(header, "is a hard link to something that is not a file")
	}
	return new(*target), nil
}

// spoolContent appends a file's content to the spool. Content that overfills the tree is cut off, and the caller's
// countEntry then fails.
func (t *Tree) spoolContent(n *node, declaredSize int64, content io.Reader) error {
	room := t.maxSize - t.size
	if declaredSize > room {
		return t.errTooLarge()
	}

	// The struct hides the file's ReadFrom method, so that the copy is plain reads and writes.
	length, err := io.Copy(struct{ io.Writer }{t.spoolWriter}, io.LimitReader(content, room))
	n.offset = t.spoolSize
	n.length = length
	t.spoolSize += length
	if err != nil {
		return explainReadError(err)
	}
	return nil
}

func errBadEntry(header *tar.Header, problem string) error {
	return errdefs.New(errdefs.Invalid, "the archive's entry %.200q %s", header.Name, problem).
		WithHint("create the archive or the image again")
}

// explainReadError blames the archive for an error, unless the error already has an explanation or is a full disk.
func explainReadError(err error) error {
	_, explained := errors.AsType[*errdefs.Error](err)
	if explained || errdefs.IsOutOfSpace(err) {
		return err
	}
	return errdefs.New(errdefs.Invalid, "the archive is not a complete tar file: %v", err).
		WithHint("create or download the archive again")
}
