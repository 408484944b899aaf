package tmpfs

import (
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// DeviceMinor returns the minor device number of the tmpfs that a dentry is on.
func DeviceMinor(d *vfs.Dentry) uint32 { return d.Impl().(*dentry).inode.fs.devMinor }

// Permissions is what decides who may use a file.
type Permissions struct {
	Mode, UID, GID uint32
	ACL            *vfs.PosixACL
}

// LinkedPermissions returns a file's permissions if it is on a disk, and has or once had several names.
func LinkedPermissions(d *vfs.Dentry) (Permissions, bool) {
	own, ok := d.Impl().(*dentry)
	if !ok || !own.inode.history.hasLinks || own.inode.isDir() {
		return Permissions{}, false
	}
	i := own.inode
	return Permissions{Mode: i.mode.Load(), UID: i.uid.Load(), GID: i.gid.Load(), ACL: i.accessACL.Load()}, true
}
