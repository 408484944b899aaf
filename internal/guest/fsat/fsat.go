// Package fsat addresses a file by an open directory and a name in it, as the system calls that end in "at" do. It runs
// in the guest agent, where full paths would not do: a tree can be deeper than PATH_MAX, and no path leads to the
// overlay's upper directory. No function follows a symbolic link.
package fsat

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxAttributeSize is Linux's limit on an attribute's value, and on a file's list of attribute names.
const maxAttributeSize = 64 << 10

// Path returns a short path to a name in an open directory, for the system calls that have no "at" variant.
func Path(dirFD int, name string) string {
	return "/proc/self/fd/" + strconv.Itoa(dirFD) + "/" + name
}

// OpenDir opens a directory. It returns -1 with any error.
func OpenDir(dirFD int, name string) (int, error) {
	fd, err := unix.Openat(dirFD, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("open", err)
	}
	return fd, nil
}

// Lstat describes a file.
func Lstat(dirFD int, name string, stat *unix.Stat_t) error {
	return os.NewSyscallError("stat", unix.Fstatat(dirFD, name, stat, unix.AT_SYMLINK_NOFOLLOW))
}

// ReadNames returns the sorted names in a directory, and with an error those read so far. buffer is scratch space.
func ReadNames(dirFD int, buffer []byte) ([]string, error) {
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

// ReadAttributes calls visit for each of a file's extended attributes, in order of name. The value is valid only during
// that call. buffer is scratch space of at least 64 KiB.
func ReadAttributes(dirFD int, name string, buffer []byte, visit func(attribute string, value []byte)) error {
	file := Path(dirFD, name)
	buffer = buffer[:maxAttributeSize] // Linux refuses a larger buffer.
	n, err := unix.Llistxattr(file, buffer)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("list the attributes: %w", err)
	}

	for _, attribute := range slices.Sorted(strings.SplitSeq(string(buffer[:n]), "\x00")) {
		if attribute == "" {
			continue
		}
		n, err := unix.Lgetxattr(file, attribute, buffer)
		if errors.Is(err, unix.ENODATA) {
			continue // The attribute has just been removed.
		}
		if err != nil {
			return fmt.Errorf("read the attribute %q: %w", attribute, err)
		}
		visit(attribute, buffer[:n])
	}
	return nil
}

// IsGone reports whether an error means that a name has been removed, or replaced by another type of file, since its
// directory was listed.
func IsGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
