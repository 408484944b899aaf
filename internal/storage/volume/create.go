package volume

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// A directory is a working copy only once it has a journal, so both ways of creating a working copy write that last.

// CheckOut creates a working copy from the layer stream of a stored version, which has the given serial number. It
// replaces whatever is in the directory.
func CheckOut(options Options, serial int64, stream io.Reader) error {
	if err := resetDir(options.Dir); err != nil {
		return err
	}
	c, err := newWorkingCopy(options)
	if err != nil {
		return err
	}
	defer c.Close()

	if err := c.importStream(layerstream.NewReader(stream)); err != nil {
		return err
	}
	if err := c.syncContent(); err != nil {
		return err
	}
	c.serial = serial
	return c.replaceJournal()
}

// importStream fills the tree and the content files without a journal. It trusts the stream, which was validated when
// the version was stored.
func (c *WorkingCopy) importStream(in *layerstream.Reader) error {
	var current *node
	dirsByPath := map[string]*node{}
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read the volume's stored version: %w", err)
		}

		if frame.Entry != nil {
			current = c.importEntry(frame.Entry, dirsByPath)
			continue
		}
		if frame.Kind == layerstream.Data {
			if err := c.writeContent(current, current.GetSize(), frame.Data); err != nil {
				return err
			}
		}
		current.Size += frame.Length
	}
}

func (c *WorkingCopy) importEntry(entry *snapshotpb.Entry, dirsByPath map[string]*node) *node {
	number := uint32(entry.GetInode())
	entryPath := string(entry.GetPath())

	record := &volumepb.Record{}
	if c.nodes[number] == nil { // otherwise the entry is another hard link
		record.Inodes = append(record.Inodes, &volumepb.Inode{
			Number:   number,
			Mode:     entry.GetMode(),
			Uid:      entry.GetUid(),
			Gid:      entry.GetGid(),
			Modified: entry.GetModified(),
			Changed:  entry.GetAccessed(), // see scan.go
			Target:   bytes.Clone(entry.GetTarget()),
		})
	}
	if parent, name := path.Split(entryPath); name != "" {
		record.Links = append(record.Links, newLink(dirsByPath[path.Clean(parent)], []byte(name), number))
	}
	c.apply(record)

	n := c.nodes[number]
	if n.isDir() {
		dirsByPath[path.Clean(entryPath)] = n
	}
	return n
}

// Branch creates a copy of this working copy in dir, replacing whatever is there. The two share each content file
// through a hard link, until either of them writes to it.
func (c *WorkingCopy) Branch(dir string) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	// The next write to each file must reopen it, and so notice that it is shared.
	c.closeAllContent()
	if err := resetDir(dir); err != nil {
		return err
	}
	for number, n := range c.nodes {
		if n.GetSize() == 0 {
			continue
		}
		// A file that is one large hole may have no content file.
		err := os.Link(c.contentPath(number), contentPath(dir, number))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := syncPath(filepath.Join(dir, dataDir)); err != nil {
		return err
	}

	j, err := c.writeJournal(dir)
	if err != nil {
		return err
	}
	return j.file.Close()
}
