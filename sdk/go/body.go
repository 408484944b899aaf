package paddock

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"
)

// A bodyFunc returns a request's body from its beginning. It is called once for each attempt.
type bodyFunc func() (body io.Reader, length int64, err error)

// unknownLength is the length of a body that is streamed.
const unknownLength = -1

// errBodyConsumed is returned by a bodyFunc whose data can be read only once.
var errBodyConsumed = errors.New("the request body cannot be sent again")

func bytesBody(data []byte) bodyFunc {
	return func() (io.Reader, int64, error) { return bytes.NewReader(data), int64(len(data)), nil }
}

// readerBody sends the rest of r. The body can be sent again only if r supports random access.
func readerBody(r io.Reader) bodyFunc {
	type randomAccess interface {
		io.ReaderAt
		io.Seeker
	}
	if file, ok := r.(randomAccess); ok {
		// Not every file qualifies: a pipe cannot seek, and a file in /proc has content but reports no size.
		start, _ := file.Seek(0, io.SeekCurrent)
		end, err := file.Seek(0, io.SeekEnd)
		if length := end - start; err == nil && length > 0 {
			return func() (io.Reader, int64, error) { return io.NewSectionReader(file, start, length), length, nil }
		}
	}

	consumed := false
	return func() (io.Reader, int64, error) {
		if consumed {
			return nil, 0, errBodyConsumed
		}
		consumed = true
		return r, unknownLength, nil
	}
}

// pipedBody streams what write produces, and calls write again for each attempt. The caller must call stop, which
// makes an unfinished write fail.
func pipedBody(write func(io.Writer) error) (body bodyFunc, stop func()) {
	var current *io.PipeReader
	stop = func() {
		if current != nil {
			_ = current.Close()
		}
	}
	body = func() (io.Reader, int64, error) {
		stop()
		reader, writer := io.Pipe()
		current = reader
		go func() { writer.CloseWithError(write(writer)) }()
		return reader, unknownLength, nil
	}
	return body, stop
}

// sourceReader remembers an error from reading the caller's data, so that the error is not mistaken for a network
// failure and retried.
type sourceReader struct {
	io.Reader
	// err is atomic because net/http reads the body in another goroutine.
	err atomic.Pointer[error]
}

func (s *sourceReader) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err.Store(&err)
	}
	return n, err
}

// readErr returns the error that Read met, if any. s may be nil.
func (s *sourceReader) readErr() error {
	if s == nil || s.err.Load() == nil {
		return nil
	}
	return *s.err.Load()
}
