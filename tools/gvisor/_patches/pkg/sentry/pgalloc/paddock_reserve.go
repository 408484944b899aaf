package pgalloc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
)

// This file keeps a guest's disks out of the host's reserve of free space. It relies on one rule: every allocated
// page of a disk-backed MemoryFile has a block on the host. So only an allocation takes more of the host's disk,
// and a page that the guest already has can always be written.

// diskReserve is the free space, in bytes, that the guest must leave on the host.
var diskReserve, _ = strconv.ParseInt(os.Getenv("PADDOCK_DISK_RESERVE"), 10, 64)

// maxDiskCredit is how much the guest may allocate between two measurements of the host's free space.
const maxDiskCredit = 1 << 20

var diskCredit atomic.Int64

// ReclaimDisk frees the pages that are worth less than a write which would fail. Package tmpfs sets it.
var ReclaimDisk = func() {}

// admitAllocation refuses an allocation that would take part of the reserve. It also commits pages that are
// allocated for a mapping, because the guest writes to those without calling the kernel.
func (f *MemoryFile) admitAllocation(length uint64, opts *AllocOpts) error {
	if !f.opts.DiskBackedFile {
		return nil
	}
	if opts.Mode == AllocateUncommitted && f.canCommit() {
		opts.Mode = AllocateAndCommit
	}
	size := int64(length)
	if diskCredit.Add(-size) >= 0 {
		return nil
	}
	spare := f.hostFreeSpace() - diskReserve
	if spare < size {
		ReclaimDisk()
		// A file that was just deleted gives its blocks back in the background.
		f.awaitRelease()
		spare = f.hostFreeSpace() - diskReserve
	}
	diskCredit.Store(min(spare-size, maxDiskCredit))
	if spare < size {
		return linuxerr.ENOSPC
	}
	return nil
}

// commitRestoredPages gives a host block to every page of a checkpoint before the guest runs. Pages are loaded in
// the background, where a full disk could not be reported, and pages of zeros are not loaded at all.
// Like every operation that a user asks for, a restore may take half of the reserve.
func (f *MemoryFile) commitRestoredPages() error {
	if !f.opts.DiskBackedFile {
		return nil
	}
	var ranges []memmap.FileRange
	var total int64
	for segment := f.memAcct.FirstSegment(); segment.Ok(); segment = segment.NextSegment() {
		total += int64(segment.Range().Length())
		last := len(ranges) - 1
		if last >= 0 && ranges[last].End == segment.Start() {
			ranges[last].End = segment.End()
		} else {
			ranges = append(ranges, segment.Range())
		}
	}
	if total > 0 && f.hostFreeSpace()-total < diskReserve/2 {
		return fmt.Errorf("restore %d bytes of disk: %w", total, unix.ENOSPC)
	}
	for _, pages := range ranges {
		err := f.commitFile(pages)
		if errors.Is(err, unix.EOPNOTSUPP) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("restore %d bytes of disk: %w", total, err)
		}
	}
	return nil
}

// hostFreeSpace is 0 if it cannot be measured, so that the reserve still holds.
func (f *MemoryFile) hostFreeSpace() int64 {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(f.FD(), &stat); err != nil {
		return 0
	}
	return int64(stat.Bavail) * stat.Bsize
}

// awaitRelease returns when the pages that are no longer used have gone back to the host, or after a second.
func (f *MemoryFile) awaitRelease() {
	for range 1000 {
		f.mu.Lock()
		pending := f.haveWaste
		f.mu.Unlock()
		if !pending {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

var (
	probeCommit     sync.Once
	commitSupported bool
)

// canCommit reports whether the host's file system has fallocate. All of a guest's disks are on the same one.
func (f *MemoryFile) canCommit() bool {
	probeCommit.Do(func() {
		err := f.commitFile(memmap.FileRange{End: uint64(hostarch.PageSize)})
		commitSupported = !errors.Is(err, unix.EOPNOTSUPP)
	})
	return commitSupported
}

// fallocateUninterrupted is fallocate(2), which a signal can interrupt on tmpfs.
func fallocateUninterrupted(fd int, mode uint32, offset, length int64) error {
	for {
		err := unix.Fallocate(fd, mode, offset, length)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
