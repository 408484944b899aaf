package volume_test

import (
	"bytes"
	"fmt"
	"io/fs"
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

// scaled picks the size of a test, which is smaller with -short.
func scaled(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

func newOptions(t *testing.T) volume.Options {
	t.Helper()
	return volume.Options{Dir: filepath.Join(t.TempDir(), "copy"), Key: []byte("a key for tests"), Size: 1 << 30}
}

func open(t *testing.T, options volume.Options) *volume.WorkingCopy {
	t.Helper()
	c, err := volume.Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// newVolume creates an empty working copy, and opens it as its writer.
func newVolume(t *testing.T) (*volume.WorkingCopy, volume.Options) {
	t.Helper()
	options := newOptions(t)
	require.NoError(t, volume.CheckOut(options, 0, layerstream.Pipe(volume.WriteEmptyTree)))
	return open(t, options), options
}

func put(t *testing.T, c *volume.WorkingCopy, name, content string) {
	t.Helper()
	require.NoError(t, c.Put(name, volume.File{Content: strings.NewReader(content)}))
}

// inodeAt returns the inode number at a relative path, or 0 if the path does not exist.
func inodeAt(c *volume.WorkingCopy, path string) uint32 {
	inode := uint32(volume.RootInode)
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		reply, _ := c.Do(&volumepb.Call{Op: volumepb.Op_OP_LOOKUP, Inode: inode, Name: []byte(name)})
		inode = reply.GetInode().GetNumber()
	}
	return inode
}

// listing describes a file system by path. A directory is "directory", and a file is its link count, a space and its
// content.
type listing map[string]string

func listVolume(t *testing.T, c *volume.WorkingCopy) listing {
	t.Helper()
	files := listing{}
	files.addVolumeDir(t, c, "")
	return files
}

func (l listing) addVolumeDir(t *testing.T, c *volume.WorkingCopy, dir string) {
	t.Helper()
	entries, err := c.Do(&volumepb.Call{Op: volumepb.Op_OP_LIST, Inode: inodeAt(c, dir)})
	require.NoError(t, err)
	for _, link := range entries.GetNames() {
		path := filepath.Join(dir, string(link.GetName()))
		read := &volumepb.Call{Op: volumepb.Op_OP_READ, Inode: link.GetInode(), Size: new(int64(volume.MaxTransfer))}
		reply, err := c.Do(read)
		require.NoError(t, err)

		if link.GetMode()&syscall.S_IFMT == syscall.S_IFDIR {
			l[path] = "directory"
			l.addVolumeDir(t, c, path)
		} else {
			l[path] = fmt.Sprintf("%d %s%s", reply.GetLinks(), reply.GetData(), reply.GetInode().GetTarget())
		}
	}
}

// oracle is a real directory to which a test applies the same random operations as to a volume.
type oracle struct {
	t      *testing.T
	root   string
	random *rand.Rand
}

func newOracle(t *testing.T, seed1, seed2 uint64) *oracle {
	t.Helper()
	return &oracle{t: t, root: t.TempDir(), random: rand.New(rand.NewPCG(seed1, seed2))}
}

func (o *oracle) list() listing {
	o.t.Helper()
	files := listing{}
	err := fs.WalkDir(os.DirFS(o.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if entry.IsDir() {
			files[path] = "directory"
			return nil
		}

		var stat unix.Stat_t
		require.NoError(o.t, unix.Stat(filepath.Join(o.root, path), &stat))
		content, err := os.ReadFile(filepath.Join(o.root, path))
		files[path] = fmt.Sprintf("%d %s", stat.Nlink, content)
		return err
	})
	require.NoError(o.t, err)
	return files
}

// randomPath chooses among few paths, so that operations often collide.
func (o *oracle) randomPath() string {
	dirs := []string{"", "a/", "b/", "a/b/"}
	return dirs[o.random.IntN(len(dirs))] + string(rune('a'+o.random.IntN(4)))
}

// randomOffset is within one byte of a page boundary about half the time.
func (o *oracle) randomOffset() int64 {
	nearBoundary := o.random.IntN(4)*4096 + o.random.IntN(3) - 1
	return int64(max(0, nearBoundary+o.random.IntN(2)*o.random.IntN(4096)))
}

// run applies random operations to the directory and to c. Each operation must succeed on both, or fail on both.
func (o *oracle) run(c *volume.WorkingCopy, operations int) {
	o.t.Helper()
	for range operations {
		from, to := o.randomPath(), o.randomPath()
		call, want := o.applyRandomOperation(c, from, to)
		_, got := c.Do(call)
		require.Equal(o.t, want == nil, got == nil, "%v %s %s: got %v, but Linux gave %v", call.GetOp(), from, to, got, want)
	}
}

// applyRandomOperation changes the directory. It returns the equivalent call on c, and the error that Linux gave.
func (o *oracle) applyRandomOperation(c *volume.WorkingCopy, from, to string) (*volumepb.Call, error) {
	fromPath, toPath := filepath.Join(o.root, from), filepath.Join(o.root, to)
	call := &volumepb.Call{
		Inode:    inodeAt(c, filepath.Dir(from)),
		Name:     []byte(filepath.Base(from)),
		ToFolder: inodeAt(c, filepath.Dir(to)),
		ToName:   []byte(filepath.Base(to)),
	}

	switch o.random.IntN(11) {
	case 0:
		call.Op = volumepb.Op_OP_CREATE
		call.Mode = new(uint32(syscall.S_IFDIR))
		return call, os.Mkdir(fromPath, 0o755)
	case 1, 2:
		call.Op = volumepb.Op_OP_CREATE
		call.Mode = new(uint32(syscall.S_IFREG))
		return call, unix.Mknod(fromPath, syscall.S_IFREG|0o644, 0)
	case 3:
		call.Op = volumepb.Op_OP_UNLINK
		return call, unix.Unlink(fromPath)
	case 4:
		call.Op = volumepb.Op_OP_RMDIR
		return call, unix.Rmdir(fromPath)
	case 5:
		call.Op = volumepb.Op_OP_RENAME
		call.Flags = o.random.Uint32N(3)
		return call, unix.Renameat2(unix.AT_FDCWD, fromPath, unix.AT_FDCWD, toPath, uint(call.GetFlags()))
	case 6:
		call.Op = volumepb.Op_OP_LINK
		call.Inode = inodeAt(c, from)
		return call, os.Link(fromPath, toPath)
	case 7:
		call.Op = volumepb.Op_OP_SET
		call.Inode = inodeAt(c, from)
		call.Size = new(o.randomOffset())
		return call, os.Truncate(fromPath, call.GetSize())
	default:
		call.Op = volumepb.Op_OP_WRITE
		call.Inode = inodeAt(c, from)
		call.Offset = o.randomOffset()
		call.Data = bytes.Repeat([]byte{byte(o.random.IntN(4))}, int(o.randomOffset()))
		return call, writeAt(fromPath, call.GetData(), call.GetOffset())
	}
}

func writeAt(path string, data []byte, offset int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt(data, offset)
	return err
}
