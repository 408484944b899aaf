//go:build unix

package archive

import (
	"io/fs"
	"syscall"
)

// inheritOwner gives a new file the group and the owner of the file that it replaces, as far as the caller may.
func inheritOwner(old fs.FileInfo, chown func(uid, gid int) error) {
	stat, ok := old.Sys().(*syscall.Stat_t)
	if ok && chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = chown(-1, int(stat.Gid))
	}
}
