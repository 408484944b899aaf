//go:build unix

package archive

import (
	"io/fs"
	"syscall"
)

// inheritOwner gives a new file the owner and group of the file that it replaces. If the process may not set the owner,
// it sets only the group, and if that fails too, the file stays as it is.
func inheritOwner(old fs.FileInfo, chown func(uid, gid int) error) {
	stat, ok := old.Sys().(*syscall.Stat_t)
	if ok && chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = chown(-1, int(stat.Gid))
	}
}
