package volume

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// These change a copy by path, for a caller with no guest. They follow no link, and fail with a syscall.Errno.

func steps(name string) []string {
	return strings.FieldsFunc(path.Clean("/"+name), func(r rune) bool { return r == '/' })
}

// descend makes the folders that are missing, unless mode is 0.
func (c *WorkingCopy) descend(steps []string, mode uint32) (n *node, err error) {
	n = c.nodes[RootInode]
	for _, step := range steps {
		folder := n
		if n, err = c.existing(folder, []byte(step)); errors.Is(err, syscall.ENOENT) && mode != 0 {
			n, err = c.create(folder, &volumepb.Call{Name: []byte(step), Mode: new(syscall.S_IFDIR | mode), Uid: new(uint32(Owner)), Gid: new(uint32(Owner))})
		}
		if err != nil {
			return nil, err
		}
	}
	return n, nil
}

// place finds the folder of a name, which is not the root.
func (c *WorkingCopy) place(name string, mode uint32) (folder *node, last []byte, err error) {
	all := steps(name)
	if len(all) == 0 {
		return nil, nil, syscall.EBUSY
	}
	folder, err = c.descend(all[:len(all)-1], mode)
	return folder, []byte(all[len(all)-1]), err
}

// discard drops a node that has just lost a name, if that was its last.
func (c *WorkingCopy) discard(n *node, err error) error {
	if err != nil || n == nil || !n.removed() {
		return err
	}
	return c.commit(&volumepb.Record{Dropped: []uint32{n.GetNumber()}})
}

// Mkdir makes a folder and its parents.
func (c *WorkingCopy) Mkdir(name string, mode uint32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, _, err := c.place(name, 0o755); err != nil && !errors.Is(err, syscall.EBUSY) {
		return err
	}
	n, err := c.descend(steps(name), cmp.Or(mode, 0o755))
	if err == nil && !n.is(syscall.S_IFDIR) {
		return syscall.EEXIST
	}
	return err
}

// File is what Put writes: a link if it has a target.
type File struct {
	// Mode, if nil, is that of the file that it replaces.
	Mode *uint32
	// KeepMode applies Mode only to a new file. A file that is replaced keeps its own mode, as with cp.
	KeepMode bool
	Modified time.Time
	Target   string
	Content  io.Reader
}

// Put replaces a file or a link, whole or not at all, and makes its parents.
func (c *WorkingCopy) Put(name string, f File) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	folder, last, err := c.place(name, 0o755)
	if errors.Is(err, syscall.EBUSY) || strings.HasSuffix(name, "/") {
		return syscall.EISDIR
	} else if err != nil {
		return err
	}
	inode := c.newInode(syscall.S_IFREG|0o644, Owner, Owner)
	old, _ := c.child(folder, last)
	if old == nil {
		err = c.vacant(folder, last)
	} else if err = replaceable(old, false); old.is(syscall.S_IFREG) {
		inode.Mode = old.GetMode() &^ 0o7000
		inode.Uid = old.GetUid()
		inode.Gid = old.GetGid()
		if f.KeepMode {
			f.Mode = nil
		}
	}
	if f.Target != "" {
		inode.Mode = syscall.S_IFLNK | 0o777
		inode.Target = []byte(f.Target)
		f.Mode = nil
	}
	if len(f.Target) > maxTarget {
		err = syscall.ENAMETOOLONG
	}
	if err == nil {
		err = c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{inode}})
	}
	if err != nil {
		return err
	}
	n := c.nodes[inode.GetNumber()]
	if err := c.fill(n, old, f); err != nil {
		return cmp.Or(err, c.discard(n, nil))
	}
	r := &volumepb.Record{Inodes: []*volumepb.Inode{folder.written()}, Links: []*volumepb.Link{naming(folder, last, n.GetNumber())}}
	if old != nil {
		r.Inodes = append(r.Inodes, old.touched())
	}
	return c.discard(old, c.commit(r))
}

// fill may use the room of the file that is to be replaced.
func (c *WorkingCopy) fill(n, old *node, f File) error {
	if old != nil && old.links == 1 {
		c.used -= room(old.GetSize())
		defer func() { c.used += room(old.GetSize()) }()
	}
	for part := new(bytes.Buffer); f.Content != nil; part.Reset() {
		_, err := io.CopyN(part, f.Content, MaxTransfer)
		if errors.Is(err, io.EOF) {
			f.Content = nil
		} else if err != nil {
			return err
		}
		if err := c.writeAt(n, n.GetSize(), part.Bytes()); err != nil {
			return err
		}
	}
	return c.set(n, &volumepb.Call{Mode: f.Mode, Modified: new(cmp.Or(f.Modified, time.Now()).UnixNano())})
}

// Link gives a file another name, in place of what has it.
func (c *WorkingCopy) Link(existing, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := c.descend(steps(existing), 0)
	folder, last, placeErr := c.place(name, 0o755)
	if err := cmp.Or(err, placeErr); err != nil {
		return err
	}
	if old, _ := c.child(folder, last); old == n {
		return nil
	} else if old != nil {
		if err := c.discard(c.remove(folder, last, false)); err != nil {
			return err
		}
	}
	return c.hardLink(n, folder, last)
}

// Attributes are a file's permissions and owners. Nil ones are left alone.
type Attributes struct{ Mode, UID, GID *uint32 }

// Chmod sets permissions.
func (c *WorkingCopy) Chmod(name string, mode uint32) error {
	return c.SetAttributes(name, Attributes{Mode: &mode})
}

// SetAttributes changes attributes.
func (c *WorkingCopy) SetAttributes(name string, a Attributes) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := c.descend(steps(name), 0)
	if err != nil {
		return err
	}
	return c.set(n, &volumepb.Call{Mode: a.Mode, Uid: a.UID, Gid: a.GID})
}

// Move renames, and makes the new name's parents.
func (c *WorkingCopy) Move(from, to string, overwrite bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	folder, last, err := c.place(from, 0)
	if err == nil {
		_, err = c.existing(folder, last)
	}
	if err != nil {
		return err
	}
	toFolder, toLast, err := c.place(to, 0o755)
	if err != nil {
		return err
	}
	flags := uint32(unix.RENAME_NOREPLACE)
	if overwrite {
		flags = 0
	}
	return c.discard(c.rename(folder, last, toFolder, toLast, flags))
}

// Remove deletes a name, and with all, what lies below it.
func (c *WorkingCopy) Remove(name string, all bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var remove func(folder *node, name []byte) error
	remove = func(folder *node, name []byte) error {
		n, err := c.existing(folder, name)
		if err == nil && all {
			for _, below := range slices.Collect(maps.Keys(n.names)) {
				err = cmp.Or(err, remove(n, []byte(below)))
			}
		}
		if err != nil {
			return err
		}
		return c.discard(c.remove(folder, name, n.is(syscall.S_IFDIR)))
	}
	folder, last, err := c.place(name, 0)
	if err != nil {
		return err
	}
	return remove(folder, last)
}
