// Package volumefs is the FUSE file system of a sandbox's volumes, each a folder named by its number from 0. Under
// gVisor it runs in the runner, and in a microVM within the guest. It translates, and decides nothing.
package volumefs

import (
	"fmt"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// Handler makes a call on the volumes.
type Handler func(*volumepb.Call) *volumepb.Reply

// Mount mounts the volumes, until the process ends. That process must never touch the mount itself.
// inGuest is for a kernel that checks its users' permissions, and that may be restored after the volumes have changed.
func Mount(dir string, answer Handler, inGuest bool) error {
	const transfer = 256 << 10
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /dev/fuse: %w", err)
	}
	f := &fileSystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), answer: answer, trust: time.Hour, known: map[uint64]known{}, listings: map[uint64][]*volumepb.Link{}}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,max_read=%d", fd, transfer)
	f.inGuest = inGuest
	if inGuest {
		options = options + ",default_permissions"
		f.trust = time.Second
	}
	if err := unix.Mount("volumes", dir, "fuse.paddock", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOATIME, options); err != nil {
		_ = unix.Close(fd)
		return fmt.Errorf("mount the volumes: %w", err)
	}
	server, err := fuse.NewServer(f, fmt.Sprint("/dev/fd/", fd), &fuse.MountOptions{
		MaxWrite: transfer, MaxBackground: 12, DisableXAttrs: true, DisableReadDirPlus: true, DisableSplice: true, EnableSymlinkCaching: true,
	})
	if err == nil {
		go server.Serve()
	}
	return err
}
