package tmpfs

import "time"

// needsAccessTime reports whether a read must update the access time, by the rules of Linux's default, relatime.
func (i *inode) needsAccessTime(now int64) bool {
	accessed := i.atime.Load()
	return accessed <= i.mtime.Load() || accessed <= i.ctime.Load() || now-accessed >= int64(24*time.Hour)
}
