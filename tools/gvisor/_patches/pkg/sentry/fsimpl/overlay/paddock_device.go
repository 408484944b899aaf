package overlay

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
)

// gVisor's overlay shows three devices: one for directories, and one for the files of each layer. Here they become one,
// and these bits keep their inode numbers apart. Files of the upper layer keep their own numbers, which the guest agent
// relies on. All numbers stay exact in JavaScript.
const (
	directoryInoBit = 1 << 40
	lowerInoBit     = 1 << 41
)

// hasOneDevice reports whether the overlay is a tmpfs over one EROFS image, as a sandbox's root is. The inode numbers of
// other layers could be too large to tag.
func (fs *filesystem) hasOneDevice() bool {
	lower, upper := fs.opts.LowerRoots, fs.opts.UpperRoot
	return len(lower) == 1 && upper.Ok() &&
		lower[0].Mount().Filesystem().FilesystemType().Name() == "erofs" &&
		upper.Mount().Filesystem().FilesystemType().Name() == "tmpfs"
}

// tagIno sets a bit in an inode number, if the overlay has one device.
func (fs *filesystem) tagIno(ino, bit uint64) uint64 {
	if fs.hasOneDevice() {
		return ino | bit
	}
	return ino
}

// directoryIno derives a directory's number from its number in the lowest layer that has it. gVisor would count
// directories in a table instead, which every checkpoint would have to save.
func (fs *filesystem) directoryIno(orig layerDevNoAndIno) uint64 {
	if orig.minor == tmpfs.DeviceMinor(fs.opts.UpperRoot.Dentry()) {
		return orig.ino | directoryInoBit
	}
	return orig.ino | directoryInoBit | lowerInoBit
}

// showOneDevice gives a file the device of the directories. Special files are left alone, because an open one is not
// part of the overlay, and stat(2) must agree with fstat(2).
func (d *dentry) showOneDevice(stat *linux.Statx) {
	fileType := stat.Mode & linux.S_IFMT
	if (fileType == linux.S_IFREG || fileType == linux.S_IFLNK) && d.fs.hasOneDevice() {
		stat.DevMajor = linux.UNNAMED_MAJOR
		stat.DevMinor = d.fs.dirDevMinor
	}
}
