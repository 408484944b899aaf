package layerstream

import "io"

// Pipe calls write in a new goroutine, and returns the stream that it writes. If write fails, reading returns its
// error. Closing the stream waits for write to return.
func Pipe(write func(*Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		out := NewWriter(writer)
		if err := write(out); err != nil {
			writer.CloseWithError(err)
			return
		}
		writer.CloseWithError(out.Close(nil))
	}()
	return pipeReader{PipeReader: reader, writerDone: done}
}

type pipeReader struct {
	*io.PipeReader

	writerDone <-chan struct{}
}

func (p pipeReader) Close() error {
	_ = p.PipeReader.Close() // Closing a pipe never fails.
	<-p.writerDone
	return nil
}
