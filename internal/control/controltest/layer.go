package controltest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/erofs/go-erofs"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// attributePrefix begins the names of the extended attributes that users can set.
const attributePrefix = "user."

// loadImage reads a template's files.
func (f *fileSystem) loadImage(image fs.FS) error {
	f.Lock()
	defer f.Unlock()
	err := fs.WalkDir(image, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		n, err := readNode(image, name)
		if err != nil {
			return err
		}
		f.lastInode++
		n.inode = f.lastInode
		f.nodes["/"+name] = n
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the image: %w", err)
	}
	f.image = maps.Clone(f.nodes)
	return nil
}

func readNode(image fs.FS, name string) (*node, error) {
	info, err := fs.Lstat(image, name)
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", name, err)
	}
	n := &node{mode: uint32(info.Mode().Perm()), modified: info.ModTime()}
	if stat, ok := info.Sys().(*erofs.Stat); ok {
		n.uid = stat.UID
		n.gid = stat.GID
	}

	switch info.Mode().Type() {
	case fs.ModeDir:
		n.mode |= syscall.S_IFDIR
	case fs.ModeSymlink:
		var target string
		target, err = fs.ReadLink(image, name)
		n.mode |= syscall.S_IFLNK
		n.data = []byte(target)
	default:
		n.data, err = fs.ReadFile(image, name)
		n.mode |= syscall.S_IFREG
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return n, nil
}

// layer returns the stream of the writable layer: every difference from the image, outside the volumes. It sends each
// changed file whole, and never refers to an earlier capture.
func (f *fileSystem) layer() []byte {
	f.Lock()
	defer f.Unlock()
	changed := map[string]*node{"/": f.nodes["/"]}
	include := func(name string) {
		for ; name != "/"; name = path.Dir(name) {
			changed[name] = f.nodes[name]
		}
	}
	for name, n := range f.nodes {
		if n != f.image[name] && f.mountOfLocked(name) == nil {
			include(name)
		}
	}
	for name := range f.image {
		if f.nodes[name] == nil && f.nodes[path.Dir(name)].is(syscall.S_IFDIR) && f.mountOfLocked(name) == nil {
			include(name)
		}
	}

	// Writing to a buffer cannot fail.
	var stream bytes.Buffer
	out := layerstream.NewWriter(&stream)
	for _, name := range slices.SortedFunc(maps.Keys(changed), walkOrder) {
		n := changed[name]
		_ = out.Entry(layerstream.Entry, layerEntry(name, n))
		if n.is(syscall.S_IFREG) {
			_, _ = out.File().Write(n.data)
		}
	}
	_ = out.Close(nil)
	return stream.Bytes()
}

// layerEntry describes a node, or the removal of an image's file if the node is nil.
func layerEntry(name string, n *node) *snapshotpb.Entry {
	if n == nil {
		return &snapshotpb.Entry{Path: []byte(name[1:]), Removed: true}
	}
	e := &snapshotpb.Entry{
		Path:     []byte(name[1:]),
		Mode:     n.mode,
		Uid:      n.uid,
		Gid:      n.gid,
		Inode:    n.inode,
		Modified: n.modified.UnixNano(),
	}
	if n.is(syscall.S_IFLNK) {
		e.Target = n.data
	}
	for _, key := range slices.Sorted(maps.Keys(n.attributes)) {
		attribute := &snapshotpb.Attribute{Name: []byte(attributePrefix + key), Value: []byte(n.attributes[key])}
		e.Attributes = append(e.Attributes, attribute)
	}
	return e
}

// readLayer parses a layer's stream. An entry with a nil node is a removal.
func readLayer(stream io.Reader) ([]entry, error) {
	var entries []entry
	var last *node
	byInode := map[uint64]*node{}
	in := layerstream.NewReader(stream)
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read the layer: %w", err)
		}

		switch frame.Kind {
		case layerstream.Entry:
			last = nodeOf(frame.Entry)
			byInode[frame.Entry.GetInode()] = last
			entries = append(entries, entry{node: last, name: string(frame.Entry.GetPath())})
		case layerstream.Same:
			entries = append(entries, entry{node: byInode[frame.Entry.GetInode()], name: string(frame.Entry.GetPath())})
		case layerstream.Hole:
			last.data = append(last.data, make([]byte, frame.Length)...)
		default:
			last.data = append(last.data, frame.Data...)
		}
	}
}

func nodeOf(e *snapshotpb.Entry) *node {
	if e.GetRemoved() {
		return nil
	}
	n := &node{
		mode:       e.GetMode(),
		uid:        e.GetUid(),
		gid:        e.GetGid(),
		inode:      e.GetInode(),
		modified:   time.Unix(0, e.GetModified()),
		data:       e.GetTarget(),
		attributes: map[string]string{},
	}
	for _, attribute := range e.GetAttributes() {
		n.attributes[strings.TrimPrefix(string(attribute.GetName()), attributePrefix)] = string(attribute.GetValue())
	}
	return n
}

// apply lays a layer's stream over the files.
func (f *fileSystem) apply(stream io.Reader) error {
	entries, err := readLayer(stream)
	if err != nil {
		return err
	}
	f.Lock()
	defer f.Unlock()
	f.applyLocked("/", entries)
	return nil
}

func (f *fileSystem) applyLocked(dir string, entries []entry) {
	for _, e := range entries {
		name := path.Join(dir, e.name)
		if f.mountOfLocked(name) != nil {
			continue
		}
		if !e.is(syscall.S_IFDIR) {
			f.dropTreeLocked(name)
		}
		if e.node == nil {
			continue
		}
		if e.inode == 0 { // a template build sends files without inodes
			e.inode = f.lastInode + 1
		}
		f.lastInode = max(f.lastInode, e.inode)
		f.nodes[name] = e.node
	}
}

// receiveLayer gives the guest the files of a snapshot, or those that a template build copies.
func (g *Guest) receiveLayer(w http.ResponseWriter, req *http.Request) {
	stream, err := io.ReadAll(req.Body)
	if err == nil {
		err = g.runner.step(WriteFiles, func() error { return g.files.apply(bytes.NewReader(stream)) })
	}
	if err != nil {
		rpc.WriteError(w, err)
	}
}

// LayerFiles returns the content of each regular file in a layer's stream, by its absolute path.
func LayerFiles(stream io.Reader) (map[string]string, error) {
	entries, err := readLayer(stream)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, e := range entries {
		if e.is(syscall.S_IFREG) {
			files["/"+e.name] = string(e.data)
		}
	}
	return files, nil
}
