package controltest

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"syscall"

	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// mount is a volume in a guest. The guest reads the volume's files into memory once, and writes each change through to
// the real working copy.
type mount struct {
	path     string
	readOnly bool
	volume   *volume.WorkingCopy
}

func (f *fileSystem) mount(ctx context.Context, m *mount) error {
	if err := f.mkdir(root, path.Dir(m.path), 0o755); err != nil {
		return err
	}
	stream := layerstream.Pipe(func(out *layerstream.Writer) error { return m.volume.Scan(ctx, out, nil) })
	defer stream.Close()
	entries, err := readLayer(stream)
	if err != nil {
		return fmt.Errorf("read the volume for %s: %w", m.path, err)
	}

	f.Lock()
	defer f.Unlock()
	f.dropTreeLocked(m.path)
	f.applyLocked(m.path, entries)
	f.mounts = append(f.mounts, m)
	return nil
}

// unmountAll keeps the programs that outlive a runner from writing to its closed volumes.
func (f *fileSystem) unmountAll() {
	f.Lock()
	defer f.Unlock()
	f.mounts = nil
}

// mountOfLocked returns the mount that a path is in, or nil.
func (f *fileSystem) mountOfLocked(name string) *mount {
	for _, m := range f.mounts {
		if within(m.path, name) {
			return m
		}
	}
	return nil
}

func (m *mount) put(name string, n *node) error {
	if m.readOnly {
		return syscall.EROFS
	}
	name = name[len(m.path):]
	permissions := n.mode &^ syscall.S_IFMT
	if n.is(syscall.S_IFLNK) {
		return m.volume.Put(name, volume.File{Target: string(n.data)})
	}
	if n.is(syscall.S_IFREG) {
		return m.volume.Put(name, volume.File{Mode: &permissions, Content: bytes.NewReader(n.data)})
	}
	if err := m.volume.Mkdir(name, permissions); err != nil {
		return err
	}
	return m.volume.Chmod(name, permissions)
}

func (m *mount) remove(name string) error {
	if m.readOnly {
		return syscall.EROFS
	}
	return m.volume.Remove(name[len(m.path):], true)
}
