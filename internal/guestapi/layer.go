package guestapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/paddock-run/paddock/internal/fault"
)

// patience is how long a guest may keep the host waiting for more of its layer.
const patience = 5 * time.Minute

// ReadLayer returns up to limit bytes of the writable layer, as it differs from
// what the scan base found. id names this scan, so that it can be a base in turn.
func (c *Client) ReadLayer(ctx context.Context, id, base string, limit int64) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	r := &layerReader{cancel: cancel, stalled: time.AfterFunc(patience, cancel), room: limit}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+LayerPath+"?"+url.Values{"id": {id}, "base": {base}}.Encode(), nil)
	var res *http.Response
	if err == nil {
		res, err = c.send(req) //nolint:bodyclose // the caller closes it
	}
	if r.stalled.Stop(); err != nil {
		cancel()
		return nil, err
	}
	r.body = res.Body
	return r, nil
}

type layerReader struct {
	body    io.ReadCloser
	cancel  context.CancelFunc
	stalled *time.Timer
	room    int64
}

func (r *layerReader) Read(p []byte) (int, error) {
	r.stalled.Reset(patience)
	n, err := r.body.Read(p)
	switch r.room -= int64(n); {
	case !r.stalled.Stop():
		return 0, fault.New(fault.Timeout, "the sandbox sent nothing of its files for %v", patience).Next("see whether it is overloaded with `paddock show`")
	case r.room < 0:
		return 0, fault.New(fault.TooLarge, "the sandbox sent more files than its disk can hold")
	case err != nil && !errors.Is(err, io.EOF):
		return n, distrust(err)
	}
	return n, err
}

func (r *layerReader) Close() error {
	defer r.cancel()
	return r.body.Close()
}

// WriteLayer gives a guest that has just started the files of a snapshot.
func (c *Client) WriteLayer(ctx context.Context, stream io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, origin+LayerPath, stream)
	if err != nil {
		return err
	}
	res, err := c.send(req)
	if err != nil {
		return err
	}
	return res.Body.Close()
}
