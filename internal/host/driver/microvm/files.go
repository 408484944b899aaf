package microvm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// The files of a checkpoint. A guest's own directory has the same files, except that a restored guest maps its
// memory straight from the checkpoint.
const (
	// memoryFile is the guest's RAM, byte for byte, as a sparse file.
	memoryFile = "memory"
	// stateFile is the state of the CPUs and devices, in the monitor's format.
	stateFile = "state"
	// layerFile is the disk of the writable layer.
	layerFile = "layer"
	// outputLogFile is the disk that holds the output of commands.
	outputLogFile = "spool"
)

// ext4Features names every feature, so that the host's mke2fs.conf cannot add a feature that the guest's kernel lacks.
// There is no journal, because a disk is only ever reused together with the memory of the guest that wrote it.
const ext4Features = "none,filetype,extent,flex_bg,64bit,sparse_super,sparse_super2,large_file,huge_file,uninit_bg," +
	"dir_index,dir_nlink,extra_isize,ext_attr,ea_inode"

const (
	ext4BlockSize = 4096
	ext4InodeSize = 256
)

// path returns the path of a file in the guest's directory.
func (g *guest) path(name string) string { return filepath.Join(g.spec.Dir, name) }

// disk describes an ext4 file system in a file of the guest's directory.
type disk struct {
	file string
	// capacity is how many bytes of data the guest can store.
	capacity int64
	inodes   int64
}

// imageSize returns the size of the disk's file, which adds ext4's own overhead to the capacity.
func (d disk) imageSize() int64 {
	inodeTables := d.inodes * ext4InodeSize
	bitmaps := d.capacity / 8192
	reserved := min(d.capacity/50, 16<<20) + 256<<10
	return (d.capacity + inodeTables + bitmaps + reserved) / ext4BlockSize * ext4BlockSize
}

func (g *guest) writableDisks() []disk {
	const bytesPerInode = 8 << 10
	capacity := g.spec.Resources.Disk
	return []disk{
		{file: layerFile, capacity: capacity, inodes: min(max(capacity/bytesPerInode, 1<<14), 1<<26)},
		{file: outputLogFile, capacity: guestapi.SpoolSize + 1<<20, inodes: 16},
	}
}

// createFiles creates the empty disks and memory of a guest that is about to boot.
func (g *guest) createFiles(ctx context.Context) error {
	for _, disk := range g.writableDisks() {
		if err := createSparseFile(g.path(disk.file), disk.imageSize()); err != nil {
			return err
		}
		if err := g.format(ctx, disk); err != nil {
			return err
		}
	}

	if err := createSparseFile(g.path(stateFile), 0); err != nil {
		return err
	}
	if err := createSparseFile(g.path(memoryFile), g.ramSize()); err != nil {
		return err
	}
	return g.openBaseMemory(g.path(memoryFile))
}

func createSparseFile(name string, size int64) error {
	if err := os.WriteFile(name, nil, 0o600); err != nil {
		return err
	}
	return os.Truncate(name, size)
}

func (g *guest) format(ctx context.Context, d disk) error {
	mkfs := exec.CommandContext(ctx, g.driver.Mkfs, "-q", "-F",
		"-b", strconv.Itoa(ext4BlockSize),
		"-I", strconv.Itoa(ext4InodeSize),
		"-m", "0",
		"-N", strconv.FormatInt(d.inodes, 10),
		"-O", ext4Features,
		"-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0,root_owner=0:0",
		g.path(d.file),
	)
	if out, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("format a disk with %s: %w: %s", g.driver.Mkfs, err, out)
	}
	return nil
}

// cloneFiles gives a guest that is about to be restored its own copies of a checkpoint's state and disks.
func (g *guest) cloneFiles(checkpoint string) error {
	for _, name := range []string{stateFile, layerFile, outputLogFile} {
		if err := sparse.CloneFile(g.path(name), filepath.Join(checkpoint, name)); err != nil {
			return err
		}
	}
	return g.openBaseMemory(filepath.Join(checkpoint, memoryFile))
}

func (g *guest) openBaseMemory(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	g.baseMemory = file
	g.closeOnStop(file)

	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() != g.ramSize() {
		return fmt.Errorf("the memory file has %d bytes, but the guest needs %d", info.Size(), g.ramSize())
	}
	return nil
}
