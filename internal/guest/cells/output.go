package cells

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const (
	// maxUnclaimed is how much of what is printed between cells the next one gets.
	maxUnclaimed = 64 << 10
	// maxDrain is more than a pipe holds. It ends a drain that a thread keeps feeding.
	maxDrain = 2 << 20
)

// output passes what a kernel and its children print to the cell that runs.
type output struct {
	files [2]*os.File

	mu     sync.Mutex
	buffer []byte
	// held has, for each stream, the start of a character whose end is yet to come.
	held [2][]byte
	cell *cell
	kept []*guestpb.CellOutput
	size int
}

func newOutput(stdout, stderr *os.File) *output {
	o := &output{files: [2]*os.File{stdout, stderr}, buffer: make([]byte, 32<<10)}
	for stream, file := range o.files {
		raw, _ := file.SyscallConn()
		go func() {
			for n := 1; n != 0; {
				if raw.Read(func(fd uintptr) bool { n = o.take(stream, fd); return n >= 0 }) != nil {
					return
				}
			}
		}()
	}
	return o
}

// take moves one chunk and returns its size: 0 at the end, and -1 if there is none yet.
func (o *output) take(stream int, fd uintptr) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	n, err := unix.Read(int(fd), o.buffer)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(int(fd), o.buffer)
	}
	if errors.Is(err, unix.EAGAIN) {
		return -1
	} else if n <= 0 {
		return 0
	}
	data := append(o.held[stream], o.buffer[:n]...) //nolint:gocritic // held is replaced below
	whole := len(data)
	for start := max(whole-utf8.UTFMax+1, 0); start < whole; start++ {
		if utf8.RuneStart(data[start]) && !utf8.FullRune(data[start:]) {
			whole = start
		}
	}
	o.held[stream] = slices.Clone(data[whole:])
	o.print(stream, data[:whole])
	return n
}

func (o *output) print(stream int, data []byte) {
	if len(data) == 0 {
		return
	}
	text := string(data)
	if !utf8.Valid(data) {
		text = string([]rune(text)) // one U+FFFD for each bad byte
	}
	out := &guestpb.CellOutput{Stdout: text}
	if stream == 1 {
		out = &guestpb.CellOutput{Stderr: text}
	}
	o.deliver(out)
}

func (o *output) deliver(out *guestpb.CellOutput) {
	if o.cell != nil {
		o.cell.add(out)
	} else if o.size += len(out.GetStdout()) + len(out.GetStderr()) + len(out.GetResult()) + resultOverhead; o.size <= maxUnclaimed {
		o.kept = append(o.kept, out)
	}
}

func (o *output) result(out *guestpb.CellOutput) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.deliver(out)
}

// drain returns once all that had been printed has been passed on.
func (o *output) drain() {
	for stream, file := range o.files {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				for total, n := 0, 1; n > 0 && total < maxDrain; total += n {
					n = o.take(stream, fd)
				}
			})
		}
	}
}

// attach names the cell that runs, or nil.
func (o *output) attach(c *cell) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for stream, rest := range o.held {
		o.print(stream, rest)
		o.held[stream] = nil
	}
	o.cell = c
	if c != nil {
		for _, out := range o.kept {
			c.add(out)
		}
		o.kept = nil
		o.size = 0
	}
}

// unclaimed returns the errors that were printed outside any cell, and drops the rest.
func (o *output) unclaimed() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	var text strings.Builder
	for _, out := range o.kept {
		text.WriteString(out.GetStderr())
	}
	o.kept = nil
	o.size = 0
	return text.String()
}
