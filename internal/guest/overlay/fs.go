package overlay

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// This package addresses each file by an open directory and a name in it. Full paths would not do, because a tree can
// be deeper than PATH_MAX, and no path leads to the upper directory.

// pathAt returns a short path to a name in an open directory, for the system calls that have no "at" variant.
func pathAt(dirFD int, name string) string {
	return "/proc/self/fd/" + strconv.Itoa(dirFD) + "/" + name
}

// openDirAt opens a directory without following a symbolic link. It returns -1 with any error.
func openDirAt(dirFD int, name string) (int, error) {
	fd, err := unix.Openat(dirFD, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("open", err)
	}
	return fd, nil
}

func lstatAt(dirFD int, name string, stat *unix.Stat_t) error {
	return os.NewSyscallError("stat", unix.Fstatat(dirFD, name, stat, unix.AT_SYMLINK_NOFOLLOW))
}

// readDirNames returns the sorted names in a directory, and with an error those read so far. buffer is scratch space.
func readDirNames(dirFD int, buffer []byte) ([]string, error) {
	var names []string
	for {
		n, err := unix.ReadDirent(dirFD, buffer)
		if n <= 0 {
			// A name can be returned twice if the directory is changing.
			slices.Sort(names)
			return slices.Compact(names), os.NewSyscallError("getdents", err)
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// isGone reports whether an error means that a name has been removed, or replaced by another type of file, since its
// directory was listed.
func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func isDir(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func isRegular(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFREG }

// isHardLinked reports whether a file has more than one name.
func isHardLinked(stat *unix.Stat_t) bool { return stat.Nlink > 1 && !isDir(stat) }

// isWhiteout reports whether a file is the overlay's marker for a name that has been removed from the template.
func isWhiteout(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}
