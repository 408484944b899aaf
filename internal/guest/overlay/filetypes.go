package overlay

import "golang.org/x/sys/unix"

func isDir(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func isRegular(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFREG }

// isHardLinked reports whether a file has more than one name.
func isHardLinked(stat *unix.Stat_t) bool { return stat.Nlink > 1 && !isDir(stat) }

// isWhiteout reports whether a file is the overlay's marker for a name that has been removed from the template.
func isWhiteout(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}
