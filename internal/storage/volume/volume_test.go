package volume_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

func options(t *testing.T) volume.Options {
	t.Helper()
	return volume.Options{Dir: filepath.Join(t.TempDir(), "copy"), Key: []byte("a key that has sealed nothing else"), Size: 1 << 30}
}

func open(t *testing.T, o volume.Options) *volume.WorkingCopy {
	t.Helper()
	c, err := volume.Open(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func fresh(t *testing.T) (*volume.WorkingCopy, volume.Options) {
	t.Helper()
	o := options(t)
	require.NoError(t, volume.CheckOut(o, 0, layerstream.Pipe(volume.WriteEmptyTree)))
	return open(t, o), o
}

// find returns 0 if there is no such path.
func find(c *volume.WorkingCopy, path string) uint32 {
	inode := uint32(volume.RootInode)
	for _, name := range strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) {
		if name != "." {
			reply, _ := c.Do(&volumepb.Call{Op: volumepb.Op_OP_LOOKUP, Inode: inode, Name: []byte(name)})
			inode = reply.GetInode().GetNumber()
		}
	}
	return inode
}

func contents(t *testing.T, c *volume.WorkingCopy, dir string, all map[string]string) map[string]string {
	t.Helper()
	listing, err := c.Do(&volumepb.Call{Op: volumepb.Op_OP_LIST, Inode: find(c, dir)})
	require.NoError(t, err)
	for _, link := range listing.GetNames() {
		name := filepath.Join(dir, string(link.GetName()))
		reply, err := c.Do(&volumepb.Call{Op: volumepb.Op_OP_READ, Inode: link.GetInode(), Size: new(int64(volume.MaxTransfer))})
		require.NoError(t, err)
		all[name] = fmt.Sprintf("%d %s%s", reply.GetLinks(), reply.GetData(), reply.GetInode().GetTarget())
		if link.GetMode()&syscall.S_IFMT == syscall.S_IFDIR {
			all[name] = "folder"
			contents(t, c, name, all)
		}
	}
	return all
}

func onDisk(t *testing.T, root string) map[string]string {
	t.Helper()
	all := map[string]string{}
	require.NoError(t, filepath.Walk(root, func(name string, info os.FileInfo, err error) error {
		if data, _ := os.ReadFile(name); name != root && info.IsDir() {
			all[name[len(root)+1:]] = "folder"
		} else if name != root {
			stat, _ := info.Sys().(*syscall.Stat_t)
			all[name[len(root)+1:]] = fmt.Sprintf("%d %s", stat.Nlink, data)
		}
		return err
	}))
	return all
}

// act makes one random call on a copy and on a real folder, which must agree on whether it can be done.
func act(t *testing.T, r *rand.Rand, c *volume.WorkingCopy, root string) {
	t.Helper()
	pick := func() string { return []string{"", "a/", "b/", "a/b/"}[r.IntN(4)] + string(rune('a'+r.IntN(4))) }
	name := pick()
	other := pick()
	path := filepath.Join(root, name)
	to := filepath.Join(root, other)
	call := &volumepb.Call{Inode: find(c, filepath.Dir(name)), Name: []byte(filepath.Base(name)), ToFolder: find(c, filepath.Dir(other)), ToName: []byte(filepath.Base(other))}
	place := func() int64 { return max(0, int64(r.IntN(4)*4096+r.IntN(3)-1+r.IntN(2)*r.IntN(4096))) }
	var want error
	switch r.IntN(11) {
	case 0:
		call.Op = volumepb.Op_OP_CREATE
		call.Mode = new(uint32(syscall.S_IFDIR))
		want = os.Mkdir(path, 0o755)
	case 1, 2:
		call.Op = volumepb.Op_OP_CREATE
		call.Mode = new(uint32(syscall.S_IFREG))
		want = unix.Mknod(path, syscall.S_IFREG|0o644, 0)
	case 3:
		call.Op = volumepb.Op_OP_UNLINK
		want = unix.Unlink(path)
	case 4:
		call.Op = volumepb.Op_OP_RMDIR
		want = unix.Rmdir(path)
	case 5:
		call.Op = volumepb.Op_OP_RENAME
		call.Flags = r.Uint32N(3)
		want = unix.Renameat2(unix.AT_FDCWD, path, unix.AT_FDCWD, to, uint(call.GetFlags()))
	case 6:
		call.Op = volumepb.Op_OP_LINK
		call.Inode = find(c, name)
		want = os.Link(path, to)
	case 7:
		call.Op, call.Inode, call.Size = volumepb.Op_OP_SET, find(c, name), new(place())
		want = os.Truncate(path, call.GetSize())
	default:
		call.Op, call.Inode, call.Offset, call.Data = volumepb.Op_OP_WRITE, find(c, name), place(), bytes.Repeat([]byte{byte(r.IntN(4))}, int(place()))
		var f *os.File
		if f, want = os.OpenFile(path, os.O_WRONLY, 0); want == nil {
			_, want = f.WriteAt(call.GetData(), call.GetOffset())
			require.NoError(t, f.Close())
		}
	}
	_, got := c.Do(call)
	require.Equal(t, want == nil, got == nil, "%v %s %s: %v, and Linux gave %v", call.GetOp(), name, other, got, want)
}

func TestACopyBehavesAsLinuxDoes(t *testing.T) {
	for seed := range uint64(4) {
		r := rand.New(rand.NewPCG(seed, 0))
		root := t.TempDir()
		c, o := fresh(t)
		for range 10 {
			branch := options(t)
			before := onDisk(t, root)
			require.NoError(t, c.Branch(branch.Dir))
			for range 150 {
				act(t, r, c, root)
			}
			require.Equal(t, before, contents(t, open(t, branch), "", map[string]string{}), "a branch is left as it was")
			require.NoError(t, c.DropOrphans())
			require.NoError(t, c.ReclaimSpace())
			c.Close()
			c = open(t, o)
			require.Equal(t, onDisk(t, root), contents(t, c, "", map[string]string{}))
		}
	}
}

func put(t *testing.T, c *volume.WorkingCopy, name, content string) {
	t.Helper()
	require.NoError(t, c.Put(name, volume.File{Content: strings.NewReader(content)}))
}

func TestAJournalThatIsCutAnywhereOpensAtAnEarlierState(t *testing.T) {
	c, o := fresh(t)
	put(t, c, "f", "old")
	kept, err := volume.StatJournal(o.Dir)
	require.NoError(t, err)
	put(t, c, "f", "the new")
	c.Close()
	journal, err := os.ReadFile(filepath.Join(o.Dir, "journal"))
	require.NoError(t, err)
	seen := map[string]bool{}
	for length := int(kept.Size()); length <= len(journal); length++ {
		require.NoError(t, os.WriteFile(filepath.Join(o.Dir, "journal"), journal[:length], 0o600))
		c = open(t, o)
		seen[contents(t, c, "", map[string]string{})["f"]] = true
		c.Close()
	}
	require.Equal(t, map[string]bool{"1 old": true, "1 the new": true}, seen)
}

func TestTheDiskThatACopyTakesLevelsOff(t *testing.T) {
	c, o := fresh(t)
	put(t, c, "f", "read slowly")
	peek, err := volume.Peek(o)
	require.NoError(t, err)
	for range 4000 {
		put(t, c, "f", "x")
	}
	require.NoError(t, c.ReclaimSpace())
	require.Equal(t, map[string]string{"f": "1 read slowly"}, contents(t, peek, "", map[string]string{}))
	peek.Close()
	require.NoError(t, c.ReclaimSpace())
	left, _ := os.ReadDir(filepath.Join(o.Dir, "data"))
	require.Len(t, left, 1)
	journal, err := volume.StatJournal(o.Dir)
	require.NoError(t, err)
	require.Less(t, journal.Size(), int64(1100<<10))
}

func TestOneWriterOrManyReaders(t *testing.T) {
	c, o := fresh(t)
	now, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	o.ReadOnly = true
	_, err := volume.Open(now, o)
	require.ErrorIs(t, err, volume.ErrBusy)
	c.Close()
	open(t, o)
	_, err = open(t, o).Do(&volumepb.Call{Op: volumepb.Op_OP_SET, Inode: volume.RootInode})
	require.ErrorIs(t, err, syscall.EROFS)
}

// A microVM's guest can send any call at all.
func TestNoCallHarmsACopy(t *testing.T) {
	_, o := fresh(t)
	o.Dir = o.Dir + "2"
	o.Size = 1 << 20
	require.NoError(t, volume.CheckOut(o, 0, layerstream.Pipe(volume.WriteEmptyTree)))
	c := open(t, o)
	r := rand.New(rand.NewPCG(1, 2))
	inodes := []uint32{0, volume.RootInode}
	names := []string{"", ".", "..", "a", "b", "c", "a/b", "\x00", strings.Repeat("n", 256)}
	numbers := []int64{-1 << 63, -1, 0, 1, 4096, 1 << 20, 1<<63 - 1}
	for range 30_000 {
		reply := volume.Set{c}.Handle(&volumepb.Call{
			Op: volumepb.Op([]int{0, 1, 3, 4, 4, 5, 6, 7, 8, 8, 9, 10, 11, 13, 14, 99}[r.IntN(16)]), Volume: r.Uint32N(20) / 19, Inode: inodes[r.IntN(len(inodes))], ToFolder: inodes[r.IntN(len(inodes))],
			Name: []byte(names[r.IntN(len(names))]), ToName: []byte(names[r.IntN(len(names))]), Flags: r.Uint32N(4), Mode: new(r.Uint32N(16) << 12),
			Size: &numbers[r.IntN(len(numbers))], Offset: numbers[r.IntN(len(numbers))], Data: []byte("data"),
		})
		if inode := reply.GetInode().GetNumber(); inode > volume.RootInode {
			inodes = append(inodes[:2], append(inodes[2+len(inodes)/12:], inode)...)
		}
	}
	want := contents(t, c, "", map[string]string{})
	require.NotEmpty(t, want)
	require.NoError(t, c.Scan(t.Context(), layerstream.NewWriter(io.Discard), nil))
	usage := volume.Set{c}.Handle(&volumepb.Call{Op: volumepb.Op_OP_USAGE, Inode: volume.RootInode}).GetUsage()
	require.LessOrEqual(t, usage.GetUsed(), o.Size)
	c.Close()
	require.Equal(t, want, contents(t, open(t, o), "", map[string]string{}))
}
