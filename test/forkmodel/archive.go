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

// CheckArchive checks a tar file of TreeDir's contents: the names, types and permissions, and the content of each file.
func (m *Model) CheckArchive(archive io.Reader) error {
	missing := map[string]*node{}
	for _, at := range below(m.top())[1:] {
		missing[at.path] = at.node
	}

	reader := tar.NewReader(archive)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		name := path.Join(TreeDir, header.Name)
		if name == TreeDir {
			continue
		}
		if missing[name] == nil {
			return fmt.Errorf("%s should not exist", name)
		}
		if err := missing[name].checkEntry(header, reader); err != nil {
			return fmt.Errorf("%s (node %d): %w", name, missing[name].id, err)
		}
		delete(missing, name)
	}
	if len(missing) > 0 {
		return fmt.Errorf("%v should exist", slices.Sorted(maps.Keys(missing)))
	}
	return nil
}

func (n *node) checkEntry(header *tar.Header, content io.Reader) error {
	kinds := map[byte]int64{tar.TypeReg: unix.S_IFREG, tar.TypeDir: unix.S_IFDIR, tar.TypeSymlink: unix.S_IFLNK}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	const format = "%o %s %d%s"
	return same("the mode, target and content",
		fmt.Sprintf(format, kinds[header.Typeflag]|header.Mode, header.Linkname, len(data), sums(data)),
		fmt.Sprintf(format, n.mode, n.target, n.size, sums(read(n.content.at, 0, n.size))))
}
