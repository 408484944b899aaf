package commands

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
)

// maxBuffered is more than a pipe or terminal can hold. It ends a drain that a
// process left behind by the command keeps feeding.
const maxBuffered = 2 << 20

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pump copies one output of a command to its log until the last writer has
// gone, so that a daemon which inherited it never meets a broken pipe.
type pump struct {
	file    *os.File
	log     *outputlog.Log
	stream  outputlog.Stream
	drained chan struct{}
}

func startPump(file *os.File, log *outputlog.Log, stream outputlog.Stream) *pump {
	p := &pump{file: file, log: log, stream: stream, drained: make(chan struct{})}
	go p.run()
	return p
}

// drain returns once all that had been written is in the log. Call it once.
func (p *pump) drain() {
	_ = p.file.SetReadDeadline(time.Unix(1, 0))
	<-p.drained
}

func (p *pump) run() {
	defer p.file.Close()
	markDrained := sync.OnceFunc(func() { close(p.drained) })
	defer markDrained()
	for {
		n, err := p.copy(true)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = p.file.SetReadDeadline(time.Time{})
			for total := 0; total < maxBuffered; total += n {
				n, _ = p.copy(false)
				if n == 0 {
					break
				}
			}
			markDrained()
		} else if n == 0 {
			return
		}
	}
}

// copy moves one chunk. It takes a buffer only when there is something to read.
func (p *pump) copy(wait bool) (n int, err error) {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	err = raw.Read(func(fd uintptr) bool {
		buffer := buffers.Get().(*[64 << 10]byte) //nolint:errcheck // the pool holds nothing else
		defer buffers.Put(buffer)
		var readErr error = unix.EINTR
		for errors.Is(readErr, unix.EINTR) {
			n, readErr = unix.Read(int(fd), buffer[:])
		}
		n = max(n, 0)
		if n > 0 {
			_ = p.log.Write(p.stream, buffer[:n]) // a failure shows to readers as a gap
		}
		return !wait || !errors.Is(readErr, unix.EAGAIN)
	})
	return n, err
}
