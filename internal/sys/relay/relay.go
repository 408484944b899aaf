// Package relay copies between connections, cheaply while they are idle.
package relay

import (
	"errors"
	"io"
	"sync"
)

const bulkSize = 512 << 10

var bulkBuffers = sync.Pool{New: func() any { return new([bulkSize]byte) }}

// Copy is io.Copy with a large buffer only while data keeps filling a small one.
func Copy(to io.Writer, from io.Reader) (total int64, err error) {
	move := func(buffer []byte) (n int) {
		n, err = from.Read(buffer)
		if n > 0 {
			if _, writeErr := to.Write(buffer[:n]); writeErr != nil {
				err = writeErr
			}
		}
		total += int64(n)
		return n
	}
	for small := make([]byte, 4<<10); err == nil; {
		if n := move(small); n == len(small) {
			bulk := bulkBuffers.Get().(*[bulkSize]byte) //nolint:errcheck // the pool holds nothing else
			for err == nil && n >= len(small) {
				n = move(bulk[:])
			}
			bulkBuffers.Put(bulk)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return total, err
}

// Both copies each way until both have ended, and closes a and b. The end of one
// side's data is passed on where the other can be half closed, and else ends all.
func Both(a, b io.ReadWriteCloser) (aToB, bToA int64) {
	closeBoth := func() {
		_ = a.Close()
		_ = b.Close()
	}
	defer closeBoth()
	pass := func(to, from io.ReadWriter) int64 {
		n, err := Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			closeBoth()
		}
		return n
	}
	var back sync.WaitGroup
	back.Go(func() { bToA = pass(a, b) })
	aToB = pass(b, a)
	back.Wait()
	return aToB, bToA
}
