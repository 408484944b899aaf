// Package volumefs is the FUSE file system that exposes a sandbox's volumes. Each volume is a directory that is named
// after its index, from 0. The file system runs in the runner under gVisor, and in the guest agent in a microVM.
//
// It only translates FUSE requests into volume calls. Package volume validates and performs them.
package volumefs

import (
	"fmt"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

const (
	// maxTransfer is the largest read or write that the kernel may request.
	maxTransfer = 256 << 10

	// The host's kernel can cache names and attributes for long, since every change goes through the mount. A guest's
	// kernel cannot, since it may be restored from a checkpoint after the volumes have changed.
	hostCacheTimeout  = time.Hour
	guestCacheTimeout = time.Second
)

// Handler performs a call on a sandbox's volumes. It must be safe for concurrent use.
type Handler func(*volumepb.Call) *volumepb.Reply

// Mount mounts the volumes at dir, and serves them in the background until the process exits. The process must never
// access the mount itself, or it could deadlock.
//
// inGuest says that this is a microVM's kernel, which must then check its users' permissions.
func Mount(dir string, handler Handler, inGuest bool) error {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /dev/fuse: %w", err)
	}

	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,max_read=%d", fd, maxTransfer)
	if inGuest {
		options += ",default_permissions"
	}
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME
	if err := unix.Mount("volumes", dir, "fuse.paddock", flags, options); err != nil {
		_ = unix.Close(fd)
		return fmt.Errorf("mount the volumes: %w", err)
	}

	// A mount point of this form tells the library that the file system is already mounted.
	server, err := fuse.NewServer(newFileSystem(handler, inGuest), fmt.Sprint("/dev/fd/", fd), &fuse.MountOptions{
		MaxWrite:             maxTransfer,
		MaxBackground:        12,
		DisableXAttrs:        true,
		DisableReadDirPlus:   true,
		DisableSplice:        true,
		EnableSymlinkCaching: true,
	})
	if err != nil {
		return fmt.Errorf("start the FUSE server: %w", err)
	}
	go server.Serve()
	return nil
}
