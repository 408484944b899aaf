package relay

import (
	"errors"
	"io"
)

// Pipe runs write and read concurrently, with the output of write as the input of read, and waits for both.
//
// If both fail, Pipe returns the writer's error, since a broken stream also fails its reader. The exception is a writer
// that failed only because the reader had already stopped with an error.
func Pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()

	readErr := read(r)
	_ = r.Close()
	writeErr := <-written

	readerFailedFirst := readErr != nil && errors.Is(writeErr, io.ErrClosedPipe)
	if writeErr == nil || readerFailedFirst {
		return readErr
	}
	return writeErr
}
