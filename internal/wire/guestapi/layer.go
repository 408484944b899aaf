package guestapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// layerStallTimeout is how long the host waits for the guest to send more of its writable layer.
const layerStallTimeout = 5 * time.Minute

// Pass is the role that a scan of the writable layer has in a snapshot. A snapshot takes either one pass with the guest
// frozen, or two passes, so that the guest is frozen only for the second and shorter of them.
//
// Under gVisor, a guest agent with TwoPassCapability needs neither. Its stream is always of one instant, which has
// passed by the time that ReadLayer returns.
type Pass string

// The passes of a snapshot.
const (
	// OnlyPass reads a guest that is frozen throughout.
	OnlyPass Pass = ""
	// FirstPass reads a running guest, so its stream need not be consistent.
	FirstPass Pass = "first"
	// LastPass follows a first pass with the same ID, once the guest is frozen. layerstream.Splice combines the two.
	LastPass Pass = "last"
)

// ReadLayer scans the guest's writable layer, and returns it in the format of package layerstream. The stream has only
// the names of the files that are unchanged since the earlier scan whose ID is base. id identifies this scan, so that a
// later scan can use it as a base. Reading more than limit bytes is an error.
func (c *Client) ReadLayer(ctx context.Context, id, base string, pass Pass, limit int64) (*LayerReader, error) {
	query := url.Values{"id": {id}, "base": {base}, "pass": {string(pass)}}
	return c.readLayerStream(ctx, LayerPath+"?"+query.Encode(), limit)
}

// MaxLayerSize limits the stream that a guest may send. Besides the contents of a full disk, it allows for the
// stream's framing and for the names of the files.
func MaxLayerSize(disk int64) int64 {
	const roomForNames = 512 << 20
	return disk + disk/64 + roomForNames
}

func (c *Client) readLayerStream(ctx context.Context, route string, limit int64) (*LayerReader, error) {
	ctx, cancel := context.WithCancel(ctx)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+route, nil)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("build the request for the layer: %w", err)
	}

	stallTimer := time.AfterFunc(layerStallTimeout, cancel)
	res, err := c.send(req) //nolint:bodyclose // LayerReader.Close closes the body.
	stallTimer.Stop()
	if err != nil {
		cancel()
		return nil, err
	}
	return &LayerReader{response: res, cancel: cancel, stallTimer: stallTimer, remaining: limit}, nil
}

// LayerReader reads the stream of one pass.
type LayerReader struct {
	response *http.Response
	cancel   context.CancelFunc
	// stallTimer cancels the request. It runs only during a Read, so a slow consumer does not count as a stalled guest.
	stallTimer *time.Timer
	remaining  int64
}

func (r *LayerReader) Read(p []byte) (int, error) {
	r.stallTimer.Reset(layerStallTimeout)
	n, err := r.response.Body.Read(p)
	stalled := !r.stallTimer.Stop()
	r.remaining -= int64(n)

	if stalled {
		return 0, errdefs.New(errdefs.Timeout, "the sandbox stopped sending its files for %v", layerStallTimeout).
			WithHint("check whether it is overloaded with `paddock show`")
	}
	if r.remaining < 0 {
		return 0, errdefs.New(errdefs.TooLarge, "the sandbox sent more files than its disk can hold")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return n, convertError(err)
	}
	return n, err
}

// Unchanged reports whether the guest sent UnchangedTrailer. Call it only after reading the stream to its end.
func (r *LayerReader) Unchanged() bool { return r.response.Trailer.Get(UnchangedTrailer) != "" }

// Close releases the connection, and aborts the scan if it has not finished.
func (r *LayerReader) Close() error {
	defer r.cancel()
	return r.response.Body.Close()
}

// WriteLayer restores a snapshot's files into a guest that has just started. stream is in the format of package
// layerstream.
func (c *Client) WriteLayer(ctx context.Context, stream io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, baseURL+LayerPath, stream)
	if err != nil {
		return fmt.Errorf("build the request to restore the layer: %w", err)
	}
	res, err := c.send(req)
	if err != nil {
		return err
	}
	return res.Body.Close()
}
