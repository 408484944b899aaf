package guestapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const (
	// UndoPath takes a POST of guestpb.UndoFrame messages, with ?id= for the undo's own step, and ?step= for the step
	// that it takes back. The reply is a guestpb.UndoResponse.
	UndoPath = "/undo"
	// UndoDir is where the guest agent stages an undo. It exists only while an undo is under way.
	UndoDir = "/.paddock-undo"

	maxUndoReply = 1 << 20
)

// Undo sends the edits that take back a step. The guest agent applies all of them or none. It returns a Conflict error
// that names the files if they are no longer as the step left them.
func (c *Client) Undo(ctx context.Context, id, step string, frames io.Reader) (*guestpb.UndoResponse, error) {
	query := url.Values{"id": {id}, "step": {step}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+UndoPath+"?"+query.Encode(), frames)
	if err != nil {
		return nil, fmt.Errorf("build the request for the undo: %w", err)
	}
	res, err := c.send(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()

	encoded, err := io.ReadAll(io.LimitReader(res.Body, maxUndoReply))
	if err != nil {
		return nil, convertError(err)
	}
	var reply guestpb.UndoResponse
	if err := (limitedCodec{budget: maxUndoReply}).Unmarshal(encoded, &reply); err != nil {
		return nil, convertError(err)
	}
	return &reply, nil
}
