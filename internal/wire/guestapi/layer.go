package guestapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// patience is how long a guest may keep the host waiting for more of its layer.
const patience = 5 * time.Minute

// Pass says what part a reading of the layer has in a snapshot.
type Pass string

// The passes.
const (
	// OnlyPass reads a guest that is frozen throughout.
	OnlyPass Pass = ""
	// FirstPass reads a guest that is running, so its stream need not be of one instant.
	FirstPass Pass = "first"
	// LastPass follows a first pass with the same ID, once the guest is frozen. See layer.Splice.
	LastPass Pass = "last"
)

// ReadLayer returns up to limit bytes of the writable layer, as it differs from
// what the scan base found. id names this scan, so that it can be a base in turn.
func (c *Client) ReadLayer(ctx context.Context, id, base string, pass Pass, limit int64) (*LayerReader, error) {
	ctx, cancel := context.WithCancel(ctx)
	r := &LayerReader{cancel: cancel, stalled: time.AfterFunc(patience, cancel), room: limit}
	query := url.Values{"id": {id}, "base": {base}, "pass": {string(pass)}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+LayerPath+"?"+query.Encode(), nil)
	var res *http.Response
	if err == nil {
		res, err = c.send(req) //nolint:bodyclose // the caller closes it
	}
	r.stalled.Stop()
	if err != nil {
		cancel()
		return nil, err
	}
	r.response = res
	return r, nil
}

// LayerReader is the stream of one pass.
type LayerReader struct {
	response *http.Response
	cancel   context.CancelFunc
	stalled  *time.Timer
	room     int64
}

func (r *LayerReader) Read(p []byte) (int, error) {
	r.stalled.Reset(patience)
	n, err := r.response.Body.Read(p)
	r.room -= int64(n)
	switch {
	case !r.stalled.Stop():
		return 0, errdefs.New(errdefs.Timeout, "the sandbox sent nothing of its files for %v", patience).WithHint("see whether it is overloaded with `paddock show`")
	case r.room < 0:
		return 0, errdefs.New(errdefs.TooLarge, "the sandbox sent more files than its disk can hold")
	case err != nil && !errors.Is(err, io.EOF):
		return n, distrust(err)
	}
	return n, err
}

// Unchanged reports whether the stream, which has been read to its end, had the UnchangedTrailer.
func (r *LayerReader) Unchanged() bool { return r.response.Trailer.Get(UnchangedTrailer) != "" }

// Close ends the pass.
func (r *LayerReader) Close() error {
	defer r.cancel()
	return r.response.Body.Close()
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
