package forkmodel

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// FromTemplate returns the model of a directory of a sandbox's template, given a tar file of its contents. The
// directory must have no hard links.
func FromTemplate(dir string, archive io.Reader) (*Model, error) {
	m := New(dir, 0o755)
	m.root.fromTemplate = true
	places := map[string]place{dir: m.top()}
	err := m.readArchive(archive, func(name string, found *node) error {
		found.fromTemplate = true
		at := places[path.Dir(name)].child(path.Base(name))
		m.put(at, found)
		at.node = found
		places[name] = at
		return nil
	})
	return m, err
}

// CheckArchive checks a tar file of the tree's contents: the names, types and permissions, and each file's content.
func (m *Model) CheckArchive(archive io.Reader) error {
	missing := map[string]*node{}
	for _, at := range below(m.top())[1:] {
		missing[at.path] = at.node
	}
	err := m.readArchive(archive, func(name string, found *node) error {
		expected := missing[name]
		if expected == nil {
			return fmt.Errorf("%s should not exist", name)
		}
		delete(missing, name)
		return same(fmt.Sprintf("%s (node %d)", name, expected.id), found.summary(), expected.summary())
	})
	if err == nil && len(missing) > 0 {
		return fmt.Errorf("%v should exist", slices.Sorted(maps.Keys(missing)))
	}
	return err
}

func (n *node) summary() string {
	return fmt.Sprintf("%o %s %d%s", n.mode, n.target, n.size, sums(read(n.content.at, 0, n.size)))
}

// readArchive calls visit with a new node for each entry of a tar file of the tree's contents.
func (m *Model) readArchive(content io.Reader, visit func(name string, found *node) error) error {
	kinds := map[byte]uint32{tar.TypeReg: unix.S_IFREG, tar.TypeDir: unix.S_IFDIR, tar.TypeSymlink: unix.S_IFLNK}
	reader := tar.NewReader(content)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		name := path.Join(m.dir, header.Name) //nolint:gosec // The name is only compared with the model.
		if name == m.dir {
			continue
		}
		data, err := io.ReadAll(reader)
		if err != nil {
			return err
		}

		found := m.newNode(kinds[header.Typeflag] | uint32(header.Mode))
		found.target = header.Linkname
		m.write(found, 0, data)
		if err := visit(name, found); err != nil {
			return err
		}
	}
}
