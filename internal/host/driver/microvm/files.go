package microvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// The files of a checkpoint. A guest's own folder has the same, but that its memory is mapped from where it lies.
const (
	// memoryFile is the guest's RAM, byte for byte, with holes.
	memoryFile = "memory"
	// stateFile is its CPUs and devices, in the monitor's format.
	stateFile = "state"
	layerFile = "layer"
	spoolFile = "spool"
)

// maxState is far more than the devices of a microVM take.
const maxState = 16 << 20

func (g *guest) path(name string) string { return filepath.Join(g.spec.Dir, name) }

// disk is an ext4 file system, with room for so many bytes and files.
type disk struct{ room, inodes int64 }

// size adds what ext4 keeps for itself: inodes, bitmaps and a reserve.
func (d disk) size() int64 {
	return (d.room + d.inodes*256 + d.room/8192 + min(d.room/50, 16<<20) + 256<<10) &^ 4095
}

func (g *guest) disks() map[string]disk {
	room := g.spec.Shape.Disk
	return map[string]disk{layerFile: {room, min(max(room>>13, 1<<14), 1<<26)}, spoolFile: {guestapi.SpoolSize + 1<<20, 16}}
}

func blank(name string, size int64) error {
	return cmp.Or(os.WriteFile(name, nil, 0o600), os.Truncate(name, size))
}

func (g *guest) blankFiles(ctx context.Context) error {
	for name, d := range g.disks() {
		if err := blank(g.path(name), d.size()); err != nil {
			return err
		} else if err := g.format(ctx, name, d.inodes); err != nil {
			return err
		}
	}
	if err := cmp.Or(blank(g.path(stateFile), 0), blank(g.path(memoryFile), g.ram())); err != nil {
		return err
	}
	return g.openBase(g.path(memoryFile))
}

// format names every feature, so that the host's mke2fs.conf can add none that the guest's kernel lacks.
// There is no journal, since no guest ever mounts a disk that another left without its memory.
func (g *guest) format(ctx context.Context, name string, inodes int64) error {
	const features = "none,filetype,extent,flex_bg,64bit,sparse_super,sparse_super2,large_file,huge_file,uninit_bg,dir_index,dir_nlink,extra_isize,ext_attr,ea_inode"
	out, err := exec.CommandContext(ctx, g.driver.Mkfs, "-q", "-F", "-b", "4096", "-I", "256", "-m", "0", "-N", strconv.FormatInt(inodes, 10),
		"-O", features, "-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0,root_owner=0:0", g.path(name)).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", g.driver.Mkfs, err, out)
	}
	return nil
}

func (g *guest) inheritFiles(checkpoint string) error {
	for _, name := range []string{stateFile, layerFile, spoolFile} {
		if err := sparse.CloneFile(g.path(name), filepath.Join(checkpoint, name)); err != nil {
			return err
		}
	}
	return g.openBase(filepath.Join(checkpoint, memoryFile))
}

func (g *guest) openBase(name string) (err error) {
	if g.base, err = os.Open(name); err != nil {
		return err
	}
	hold(g, g.base)
	info, err := g.base.Stat()
	if err == nil && info.Size() != g.ram() {
		return fmt.Errorf("its memory has %d bytes, and not %d", info.Size(), g.ram())
	}
	return err
}

// writeFiles fills a checkpoint's folder. The monitor never holds any of its files, so it can change none for those who map them.
func (g *guest) writeFiles(dir string, save func(memory *os.File, disks func() error) error) error {
	memory, err := os.OpenFile(filepath.Join(dir, memoryFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	limits := map[string]int64{stateFile: maxState}
	for name, d := range g.disks() {
		limits[name] = d.size()
	}
	return errors.Join(save(memory, func() error {
		for name, limit := range limits {
			if err := checkSize(g.path(name), limit); err != nil {
				return err
			} else if err := sparse.CloneFile(filepath.Join(dir, name), g.path(name)); err != nil {
				return err
			}
		}
		return nil
	}), memory.Close())
}

// checkSize is for a file that the monitor can write.
func checkSize(name string, limit int64) error {
	info, err := os.Stat(name)
	if err == nil && info.Size() > limit {
		return fmt.Errorf("its %s has grown to %d bytes", info.Name(), info.Size())
	}
	return err
}

// hold has Stop close something.
func hold[T io.Closer](g *guest, thing T) T {
	g.held = append(g.held, thing)
	return thing
}
