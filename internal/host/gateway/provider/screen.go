package provider

import (
	"bytes"
	"errors"
	"io"
	"net/http"
)

// maxHeld is how much of a body is read before any is passed on. Most requests are shorter.
const maxHeld = 1 << 20

// Screen replaces a request's body with one that passes only what has been checked.
// A *Reach within the first MiB is returned at once. A later one fails the body's Read before the end of the JSON,
// so the provider never has a request that it can act on. The caller must close the new body.
func Screen(r *http.Request) error {
	checked, pipe := io.Pipe()
	source := &lagging{source: r.Body, to: pipe}
	header := r.Header.Clone()
	go func() { pipe.CloseWithError(source.finish(scan(header, source))) }()
	held, err := io.ReadAll(io.LimitReader(checked, maxHeld))
	if _, refused := errors.AsType[*Reach](err); refused {
		return err
	}
	// The pipe repeats any other error, which then fails the request as it would have without screening.
	r.Body = screened{Reader: io.MultiReader(bytes.NewReader(held), checked), Closer: checked}
	return nil
}

type screened struct {
	io.Reader
	io.Closer
}

// lagging passes on each piece of a source only when its reader asks for the next, and so has found no fault in it.
type lagging struct {
	source io.Reader
	to     io.Writer

	piece []byte
	// err is the source's or the destination's, and io.EOF after the last piece.
	err error
}

func (l *lagging) Read(p []byte) (int, error) {
	if l.err != nil {
		return 0, l.err
	}
	// A decompressor may ask for more before it has handed over all that it has, so one byte always stays behind.
	if len(l.piece) > 1 {
		last := len(l.piece) - 1
		if _, l.err = l.to.Write(l.piece[:last]); l.err != nil {
			return 0, l.err
		}
		l.piece = append(l.piece[:0], l.piece[last])
	}
	var n int
	n, l.err = l.source.Read(p)
	l.piece = append(l.piece, p[:n]...)
	return n, l.err
}

// finish passes on the rest of the source, unless there is a verdict against it.
func (l *lagging) finish(verdict error) error {
	if l.err != nil && !errors.Is(l.err, io.EOF) {
		return l.err
	}
	if verdict != nil {
		return verdict
	}
	if _, err := l.to.Write(l.piece); err != nil || l.err != nil {
		return err
	}
	_, err := io.Copy(l.to, l.source)
	return err
}
