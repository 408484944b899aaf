package guestapi

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
)

// A hostile guest can answer all of its open calls at once, each with the largest reply allowed. To bound the host's
// memory, a client reads only a few large replies at a time.
const (
	maxSmallReply        = 256 << 10
	maxConcurrentLarge   = 2
	maxStreamMessageSize = 1 << 20
)

// limitedClient is an HTTP client that cuts off replies which are too large. Connect rejects such a reply too, but only
// after reading to its end, and a hostile guest need never end it.
type limitedClient struct {
	client   *http.Client
	maxReply int64
	// largeSlots is a semaphore with a slot for each large reply that is being read.
	largeSlots chan struct{}
}

// Do implements connect.HTTPClient.
func (c limitedClient) Do(req *http.Request) (*http.Response, error) {
	res, err := c.client.Do(req)
	if err != nil {
		return nil, err
	}
	isStream := strings.HasPrefix(req.Header.Get("Content-Type"), "application/connect+")
	if isStream && res.StatusCode == http.StatusOK {
		res.Body = &streamBody{ReadCloser: res.Body}
		return res, nil
	}
	res.Body = &unaryBody{
		// The extra byte lets Connect see that its own limit has been exceeded, and report that.
		ReadCloser: http.MaxBytesReader(nil, res.Body, c.maxReply+1),
		ctx:        req.Context(),
		largeSlots: c.largeSlots,
	}
	return res, nil
}

// unaryBody is a reply that Connect will hold in memory whole. Once it turns out to be large, Read waits for a slot.
type unaryBody struct {
	io.ReadCloser

	ctx        context.Context //nolint:containedctx // Read has no other way to get the request's context.
	largeSlots chan struct{}
	bytesRead  int
	hasSlot    bool
}

func (b *unaryBody) Read(p []byte) (int, error) {
	if b.bytesRead > maxSmallReply && !b.hasSlot {
		select {
		case b.largeSlots <- struct{}{}:
			b.hasSlot = true
		case <-b.ctx.Done():
			return 0, b.ctx.Err()
		}
	}
	n, err := b.ReadCloser.Read(p)
	b.bytesRead += n
	return n, err
}

func (b *unaryBody) Close() error {
	b.bytesRead = 0 // A Read after Close must not take a slot that nothing would release.
	if b.hasSlot {
		b.hasSlot = false
		<-b.largeSlots
	}
	return b.ReadCloser.Close()
}

// streamBody is the reply to a streaming call. It fails as soon as the header of an oversized message arrives.
type streamBody struct {
	io.ReadCloser

	// header is as much of the next message's header as has been read.
	header []byte
	// remaining is how many bytes of the current message are still unread.
	remaining int
}

func (b *streamBody) Read(p []byte) (int, error) {
	if b.remaining > 0 {
		n, err := b.ReadCloser.Read(p[:min(len(p), b.remaining)])
		b.remaining -= n
		return n, err
	}

	// In Connect's protocol, each message follows a byte of flags and four bytes of length.
	const headerSize = 5
	n, err := b.ReadCloser.Read(p[:min(len(p), headerSize-len(b.header))])
	b.header = append(b.header, p[:n]...)
	if len(b.header) == headerSize {
		size := binary.BigEndian.Uint32(b.header[1:])
		if size > maxStreamMessageSize {
			return 0, errors.New("a message in its reply is too large")
		}
		b.header = b.header[:0]
		b.remaining = int(size)
	}
	return n, err
}
