package provider

import (
	"bytes"
	"errors"
	"io"
	"net/http"
)

// maxBuffered is how much of a body is inspected before any of it is forwarded. Most requests are shorter.
const maxBuffered = 1 << 20

// InspectBody replaces a request's body with a stream that yields only bytes that have passed inspection. The caller
// must close the new body.
//
// If the first MiB is enough to refuse the request, InspectBody returns a *WebAccessError. If a later part is, reading
// the body fails with that error before the end of the JSON, so the provider never gets a request that it can act on.
func InspectBody(req *http.Request) error {
	inspected, pipe := io.Pipe()
	tee := &delayedTee{source: req.Body, destination: pipe}
	header := req.Header.Clone()
	go func() {
		verdict := scanBody(header, tee)
		pipe.CloseWithError(tee.finish(verdict))
	}()

	buffered, err := io.ReadAll(io.LimitReader(inspected, maxBuffered))
	if webAccess, ok := errors.AsType[*WebAccessError](err); ok {
		return webAccess
	}
	// The pipe returns any other error again, which then fails the request just as it would without inspection.
	req.Body = inspectedBody{Reader: io.MultiReader(bytes.NewReader(buffered), inspected), Closer: inspected}
	return nil
}

type inspectedBody struct {
	io.Reader
	io.Closer
}

// delayedTee is like io.TeeReader, but writes each piece only when the scanner asks for the next, which shows that
// the scanner has accepted the piece.
type delayedTee struct {
	source      io.Reader
	destination io.Writer

	// pending has been read from source but not written to destination.
	pending []byte
	// err is the first error from source or destination, including io.EOF.
	err error
}

func (t *delayedTee) Read(p []byte) (int, error) {
	if t.err != nil {
		return 0, t.err
	}

	// A decompressor may ask for more input before it has produced all of its output, so one byte always stays behind.
	if len(t.pending) > 1 {
		last := len(t.pending) - 1
		if _, err := t.destination.Write(t.pending[:last]); err != nil {
			t.err = err
			return 0, err
		}
		t.pending = append(t.pending[:0], t.pending[last])
	}

	n, err := t.source.Read(p)
	t.err = err
	t.pending = append(t.pending, p[:n]...)
	return n, err
}

// finish writes the rest of the source, unless the scanner's verdict is an error. An I/O error takes precedence over
// the verdict, because the scanner takes a broken stream for invalid JSON.
//
//nolint:wrapcheck // The result stands in for the error of reading the original body.
func (t *delayedTee) finish(verdict error) error {
	atEnd := errors.Is(t.err, io.EOF)
	if t.err != nil && !atEnd {
		return t.err
	}
	if verdict != nil {
		return verdict
	}

	if _, err := t.destination.Write(t.pending); err != nil {
		return err
	}
	if atEnd {
		return nil
	}
	_, err := io.Copy(t.destination, t.source)
	return err
}
