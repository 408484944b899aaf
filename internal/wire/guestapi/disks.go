package guestapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// DisksPath takes a POST of a DiskLimit as JSON. Only the agent in a microVM has it.
const DisksPath = "/disks"

// DiskLimit tells a microVM how much the host can still store. Its kernel accepts a write long before the host sees
// it, so the kernel has to know the limit beforehand.
type DiskLimit struct {
	// Available is how many more bytes the host will give.
	Available int64 `json:"spare"`
	// Layer and Spool are what each disk took on the host at that time. Anything more that a disk holds has yet
	// to be written back, and counts against Spare.
	Layer int64 `json:"layer"`
	Spool int64 `json:"spool"`
}

// LimitDisks sets the limit. It does nothing to the agent of an earlier release, which lacks the route.
func (c *Client) LimitDisks(ctx context.Context, limit DiskLimit) error {
	body, err := json.Marshal(limit)
	if err != nil {
		return fmt.Errorf("encode the disk limit: %w", err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+DisksPath, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("send the disk limit: %w", err)
	}
	res, err := c.http.Do(req)
	if err != nil {
		return distrust(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK && res.StatusCode != http.StatusNotFound {
		return errdefs.New(errdefs.Unavailable, "the guest refused its disk limit with status %d", res.StatusCode)
	}
	return nil
}
