package guestapi

import (
	"context"
	"net/url"
	"strconv"
	"strings"
)

// CutPath reads the oldest queued cut with GET. It takes the cut's ?number=, and the ?id= of the snapshot to be.
const CutPath = "/cut"

// Limits on the queue of cuts, which the guest agent applies and the server enforces.
const (
	// MaxQueuedCuts is how many cuts may wait for the server. Further steps are merged.
	MaxQueuedCuts = 2048
	// MaxMergedSteps is how many steps one cut may have.
	MaxMergedSteps = 256
	// MaxOverlapped is how many of the steps that overlapped it a step lists.
	MaxOverlapped = 32
	// maxStepText is how many bytes of its text a step keeps.
	maxStepText = 200
)

// StepText shortens the text of a step.
func StepText(text string) string {
	const ellipsis = "…"
	if len(text) > maxStepText {
		return strings.ToValidUTF8(text[:maxStepText-len(ellipsis)], "") + ellipsis
	}
	return strings.ToValidUTF8(text, "?")
}

// ReadCut returns the files of the oldest queued cut, in the format of package layerstream. The guest remembers the cut
// as the snapshot id. Reading more than limit bytes is an error.
func (c *Client) ReadCut(ctx context.Context, number uint64, id string, limit int64) (*LayerReader, error) {
	query := url.Values{"number": {strconv.FormatUint(number, 10)}, "id": {id}}
	return c.readLayerStream(ctx, CutPath+"?"+query.Encode(), limit)
}
