package guestapi

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
)

// A guest may answer all its open calls at once, each as fully as it likes. So only a few replies of more than small are read at a time.
const small, largeAtOnce = 256 << 10, 2

// maxFrame bounds a message of a stream.
const maxFrame = 1 << 20

// bounded cuts off a reply that is too large. Connect refuses one too, but only after reading it to its end, which may never come.
type bounded struct {
	*http.Client

	limit int64
	large chan struct{}
}

func (b bounded) Do(req *http.Request) (*http.Response, error) {
	res, err := b.Client.Do(req)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(req.Header.Get("Content-Type"), "application/connect+") && res.StatusCode == http.StatusOK {
		res.Body = &frames{ReadCloser: res.Body}
	} else {
		res.Body = &message{ReadCloser: http.MaxBytesReader(nil, res.Body, b.limit+1), ctx: req.Context(), large: b.large}
	}
	return res, nil
}

// message is a reply that is held in memory whole.
type message struct {
	io.ReadCloser

	ctx   context.Context //nolint:containedctx // the request's
	large chan struct{}
	read  int
	// turn is set while it has a place among the large.
	turn bool
}

func (m *message) Read(p []byte) (int, error) {
	if m.read > small && !m.turn {
		select {
		case m.large <- struct{}{}:
			m.turn = true
		case <-m.ctx.Done():
			return 0, m.ctx.Err()
		}
	}
	n, err := m.ReadCloser.Read(p)
	m.read += n
	return n, err
}

func (m *message) Close() error {
	m.read = 0
	if m.turn {
		m.turn = false
		<-m.large
	}
	return m.ReadCloser.Close()
}

// frames is a stream of Connect's, in which each message follows a flag and its length.
type frames struct {
	io.ReadCloser

	head []byte
	rest int
}

func (f *frames) Read(p []byte) (int, error) {
	const headSize = 5
	if f.rest > 0 {
		n, err := f.ReadCloser.Read(p[:min(len(p), f.rest)])
		f.rest -= n
		return n, err
	}
	n, err := f.ReadCloser.Read(p[:min(len(p), headSize-len(f.head))])
	f.head = append(f.head, p[:n]...)
	if len(f.head) == headSize {
		size := binary.BigEndian.Uint32(f.head[1:])
		if size > maxFrame {
			return 0, errors.New("a part of its reply is too large")
		}
		f.head = f.head[:0]
		f.rest = int(size)
	}
	return n, err
}
