// Package relay copies data in both directions between two connections. An idle relay holds only two small buffers,
// and a busy relay borrows large buffers from a pool. It runs in all of Paddock's programs.
package relay

import (
	"errors"
	"io"
	"sync"
)

const (
	idleBufferSize = 4 << 10
	bulkBufferSize = 512 << 10
)

var bulkBuffers = sync.Pool{New: func() any { return new([bulkBufferSize]byte) }}

// Both copies from a to b and from b to a until both directions have finished. It closes a and b, and returns the
// number of bytes read in each direction.
//
// When one side reaches EOF, the other side is half-closed if it has a CloseWrite method. Otherwise, and after any
// error, both connections are closed at once.
func Both(a, b io.ReadWriteCloser) (aToB, bToA int64) {
	closeBoth := func() {
		_ = a.Close()
		_ = b.Close()
	}
	defer closeBoth()

	forward := func(to io.Writer, from io.Reader) int64 {
		n, err := copyAll(to, from)
		if err != nil || !closeWrite(to) {
			closeBoth()
		}
		return n
	}

	var reverse sync.WaitGroup
	reverse.Go(func() { bToA = forward(a, b) })
	aToB = forward(b, a)
	reverse.Wait()
	return aToB, bToA
}

// closeWrite half-closes a connection, and reports whether it could.
func closeWrite(conn io.Writer) bool {
	halfCloser, ok := conn.(interface{ CloseWrite() error })
	return ok && halfCloser.CloseWrite() == nil
}

// copyAll is like io.Copy, but uses a large buffer only while reads keep filling a small buffer.
func copyAll(to io.Writer, from io.Reader) (int64, error) {
	idleBuffer := make([]byte, idleBufferSize)
	var total int64
	for {
		n, err := copyOnce(to, from, idleBuffer)
		total += n
		if err == nil && n == idleBufferSize {
			n, err = copyBulk(to, from)
			total += n
		}

		if errors.Is(err, io.EOF) {
			return total, nil
		}
		if err != nil {
			return total, err
		}
	}
}

// copyBulk copies through a pooled buffer until a read returns less than would fill the idle buffer.
func copyBulk(to io.Writer, from io.Reader) (int64, error) {
	buffer := bulkBuffers.Get().(*[bulkBufferSize]byte) //nolint:errcheck // the pool holds no other type
	defer bulkBuffers.Put(buffer)

	var total int64
	for {
		n, err := copyOnce(to, from, buffer[:])
		total += n
		if err != nil || n < idleBufferSize {
			return total, err
		}
	}
}

// copyOnce does one read, writes the data, and returns the number of bytes read.
func copyOnce(to io.Writer, from io.Reader, buffer []byte) (int64, error) {
	n, readErr := from.Read(buffer)
	if n > 0 {
		if _, err := to.Write(buffer[:n]); err != nil {
			return int64(n), err
		}
	}
	return int64(n), readErr
}
