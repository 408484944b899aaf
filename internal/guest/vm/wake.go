package vm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"net/netip"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Waker makes up for what a kernel cannot know: that it has stood still, or is one of several copies.
type Waker struct {
	mu   sync.Mutex
	seed []byte
	// random is opened at boot, since root can remove its name.
	random int
}

// NewWaker comes after Boot.
func NewWaker() (*Waker, error) {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	return &Waker{random: fd}, err
}

// Wake takes the host's time, and a seed that is new for each start. peer is the connection that brought them.
func (w *Waker) Wake(now time.Time, seed []byte, peer netip.AddrPort) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := setClock(now); err != nil || bytes.Equal(seed, w.seed) {
		return err
	}
	if err := reseed(w.random, seed); err != nil {
		return fmt.Errorf("reseed: %w", err)
	}
	if w.seed != nil {
		if err := resetConnections(peer); err != nil {
			log.Print(err) // they end when they next send
		}
	}
	w.seed = seed
	return nil
}

// setClock knows that the host's time is old by the time it arrives, so it sets the clock back only if that is far ahead.
func setClock(now time.Time) error {
	if lag := time.Until(now); lag < 0 && lag > -10*time.Second {
		return nil
	}
	return unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(now.UnixNano())))
}

func reseed(fd int, seed []byte) error {
	// A struct rand_pool_info: the entropy in bits, the size in bytes, and the bytes.
	pool := append(binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(8*len(seed))), uint32(len(seed))), seed...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 { //nolint:gosec // x/sys has no wrapper
		return errno
	}
	return unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0)
}
