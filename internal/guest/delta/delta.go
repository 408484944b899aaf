// Package delta reads what has changed in a sandbox's writable layer, without walking it. It runs in the guest agent,
// and works only under Paddock's build of gVisor, which records each change.
//
// The layer's history is divided into epochs. Taking a delta ends the current epoch.
package delta

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/sdk/go/archive"
)

// The other side of these ioctls is in tools/gvisor/_patches/pkg/sentry/fsimpl/overlay.
const (
	ioctlTakeDelta  = 0x50440001
	ioctlLastChange = 0x50440002
)

// argument is the argument of both ioctls.
type argument struct {
	since      Epoch
	frozen     uint32
	skipPrefix [64]byte

	epoch      Epoch
	fd         int32
	size       int64
	rootInode  uint64
	lastChange int64
}

// rootFD must not be called before the overlay has become the root.
var rootFD = sync.OnceValues(func() (int, error) {
	return unix.Open("/", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
})

func ioctl(request uintptr, arg *argument) error {
	fd, err := rootFD()
	if err != nil {
		return fmt.Errorf("open the root: %w", err)
	}
	//nolint:gosec // Package unix has no wrapper for an ioctl of our own.
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
	if errno != 0 {
		return os.NewSyscallError("ioctl", errno)
	}
	return nil
}

// Epoch numbers a period of the layer's history. The zero value is the time before the layer existed.
type Epoch uint32

// ErrMappedWrites means that a process is writing to a file through a memory mapping. The caller should freeze the
// user's processes and try again.
var ErrMappedWrites = errors.New("a file is being written through a memory mapping")

// Delta is the layer at one instant, as its changes since an earlier epoch. Later writes do not affect it.
type Delta struct {
	// Epoch is the last epoch that the delta includes.
	Epoch     Epoch
	Unchanged bool
	// Size is roughly how many bytes WriteTo writes. The delta can hold as much of the host's disk until it is closed.
	Size int64

	// records is nil if the delta is unchanged.
	records   *os.File
	rootInode uint64
}

// Take returns the changes since the end of an epoch. frozen promises that the user's processes are not running.
//
// If since is the newest epoch, the delta has only the changed parts of each file, and otherwise whole files.
func Take(since Epoch, frozen bool) (*Delta, error) {
	arg := argument{since: since}
	if frozen {
		arg.frozen = 1
	}
	// Nothing would finish or remove an upload's temporary file after a restore.
	copy(arg.skipPrefix[:], archive.TempPrefix)

	err := ioctl(ioctlTakeDelta, &arg)
	if errors.Is(err, unix.EAGAIN) {
		return nil, ErrMappedWrites
	}
	if err != nil {
		return nil, fmt.Errorf("take the changes to the files: %w", err)
	}
	if arg.fd < 0 {
		return &Delta{Epoch: arg.epoch, Unchanged: true, rootInode: arg.rootInode}, nil
	}
	return &Delta{Epoch: arg.epoch, Size: arg.size, records: os.NewFile(uintptr(arg.fd), "delta")}, nil
}

// Close releases the content that the delta holds.
func (d *Delta) Close() error {
	if d.Unchanged {
		return nil
	}
	return d.records.Close()
}

// LastWrite returns when a file in the layer last changed.
func LastWrite() (time.Time, error) {
	var arg argument
	if err := ioctl(ioctlLastChange, &arg); err != nil {
		return time.Time{}, fmt.Errorf("ask when the files last changed: %w", err)
	}
	return time.Unix(0, arg.lastChange), nil
}
