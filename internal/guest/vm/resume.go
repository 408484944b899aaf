package vm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"net/netip"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxClockLead is how far the guest's clock may be ahead of the host's before it is set back.
const maxClockLead = 10 * time.Second

// Resumer corrects the kernel's state after the machine has been suspended or restored from a checkpoint. The kernel
// cannot tell that time has passed, nor that it may be one of several copies with the same random state.
type Resumer struct {
	// randomFD is /dev/urandom. It is opened at boot, because the guest's root user could remove that name later.
	randomFD int

	mu sync.Mutex
	// seed is the last seed that the host sent.
	seed []byte
}

// NewResumer returns a Resumer. Call it after Boot, which mounts /dev.
func NewResumer() (*Resumer, error) {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/urandom: %w", err)
	}
	return &Resumer{randomFD: fd}, nil
}

// Resume sets the clock to the host's time. A seed that differs from the last means that a new runner has started the
// machine. Resume then reseeds the kernel's random number generator, and resets the connections of the previous runner.
// caller is the remote address of the connection that carries this call, which is left open.
func (r *Resumer) Resume(now time.Time, seed []byte, caller netip.AddrPort) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := setClock(now); err != nil {
		return err
	}
	if bytes.Equal(seed, r.seed) {
		return nil
	}

	if err := reseed(r.randomFD, seed); err != nil {
		return err
	}
	if restored := r.seed != nil; restored {
		if err := resetConnections(caller); err != nil {
			log.Print(err) // The connections still fail when they next send.
		}
	}
	r.seed = seed
	return nil
}

// setClock sets the clock to the host's time. That time is slightly out of date when it arrives, so a clock that is
// only a little ahead of it is left alone.
func setClock(hostTime time.Time) error {
	if lead := time.Since(hostTime); lead > 0 && lead < maxClockLead {
		return nil
	}
	timespec := unix.NsecToTimespec(hostTime.UnixNano())
	return os.NewSyscallError("clock_settime", unix.ClockSettime(unix.CLOCK_REALTIME, &timespec))
}

func reseed(randomFD int, seed []byte) error {
	// This is a struct rand_pool_info: the entropy in bits, the size in bytes, and the bytes.
	info := binary.NativeEndian.AppendUint32(nil, uint32(8*len(seed)))
	info = binary.NativeEndian.AppendUint32(info, uint32(len(seed)))
	info = append(info, seed...)

	//nolint:gosec // x/sys has no wrapper for this ioctl.
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(randomFD), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0])))
	if errno != 0 {
		return fmt.Errorf("add the seed to the entropy pool: %w", errno)
	}
	if err := unix.IoctlSetInt(randomFD, unix.RNDRESEEDCRNG, 0); err != nil {
		return fmt.Errorf("reseed the random number generator: %w", err)
	}
	return nil
}
