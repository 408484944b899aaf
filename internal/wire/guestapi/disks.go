package guestapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// DiskLimit tells a microVM how much more the host can store. The guest's kernel acknowledges a write long before the
// host sees it, so it must know the limit in advance in order to refuse writes instead of losing them.
type DiskLimit struct {
	// Available is how many more bytes the host will store.
	Available int64 `json:"spare"`
	// Layer and Spool are how many bytes each disk took on the host at that moment. Whatever a disk holds beyond that
	// has yet to be written back, and counts against Available.
	Layer int64 `json:"layer"`
	Spool int64 `json:"spool"`
}

// LimitDisks sends the limit to a microVM. A guest agent with capability 6 lacks the route, which is not an error.
func (c *Client) LimitDisks(ctx context.Context, limit DiskLimit) error {
	body, err := json.Marshal(limit)
	if err != nil {
		return fmt.Errorf("encode the disk limit: %w", err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+DisksPath, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("build the request for the disk limit: %w", err)
	}
	res, err := c.http.Do(req)
	if err != nil {
		return convertError(err)
	}
	defer res.Body.Close()

	if res.StatusCode != http.StatusOK && res.StatusCode != http.StatusNotFound {
		return errdefs.New(errdefs.Unavailable, "the guest refused its disk limit with status %d", res.StatusCode)
	}
	return nil
}
