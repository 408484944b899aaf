package overlay

import "gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"

// refreshPermissions updates the dentry's copy of its file's mode and owner, which may have changed under another name.
func (d *dentry) refreshPermissions() {
	if !d.isCopiedUp() {
		return
	}
	if current, ok := tmpfs.LinkedPermissions(d.upperVD.Dentry()); ok {
		d.mode.Store(current.Mode)
		d.uid.Store(current.UID)
		d.gid.Store(current.GID)
		d.accessACL.Store(current.ACL)
	}
}
