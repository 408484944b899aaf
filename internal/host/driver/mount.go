package driver

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// RemountReadOnly makes a bind mount read-only.
func RemountReadOnly(mountPoint string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(mountPoint, &stat); err != nil {
		return fmt.Errorf("read the mount flags of %s: %w", mountPoint, err)
	}

	// A user namespace may not clear these flags. The ST_ constants have the same values as their MS_ counterparts.
	locked := uintptr(stat.Flags) & (unix.ST_NODEV | unix.ST_NOEXEC)
	flags := unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY | unix.MS_NOSUID | locked
	if err := unix.Mount("", mountPoint, "", flags, ""); err != nil {
		return fmt.Errorf("remount %s read-only: %w", mountPoint, err)
	}
	return nil
}
