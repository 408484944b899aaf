package layerstream

import "io"

// Pipe returns the stream that write makes. Its failure is the reader's, and Close waits for it.
func Pipe(write func(*Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		out := NewWriter(w)
		err := write(out)
		if err == nil {
			err = out.Close(nil)
		}
		w.CloseWithError(err)
	}()
	return pipe{r, done}
}

type pipe struct {
	*io.PipeReader

	done <-chan struct{}
}

func (p pipe) Close() error {
	defer func() { <-p.done }()
	return p.PipeReader.Close()
}

// File returns a writer of the last entry's content.
func (w *Writer) File() io.Writer { return &file{out: w} }

type file struct {
	out    *Writer
	offset int64
}

func (f *file) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), MaxFrame)
		if err := f.out.Content(f.offset, rest[:n]); err != nil {
			return 0, err
		}
		f.offset = f.offset + int64(n)
		rest = rest[n:]
	}
	return len(p), nil
}
