package guestapi

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// maxUploadReply is far more than the entry that describes an uploaded file needs.
const maxUploadReply = 64 << 10

// Download is the content of a file, or the archive of a directory. The caller must close it.
type Download struct {
	io.ReadCloser
	// Length is the size of this body, or -1 if that is unknown.
	Length int64
	// Size is the size of the whole file, of which the body may be a range, or -1 if that is unknown.
	Size int64
}

// Download reads a file or a directory from the guest. route is FilePath or ArchivePath.
func (c *Client) Download(ctx context.Context, route string, transfer *guestpb.Transfer) (*Download, error) {
	req, err := newTransferRequest(ctx, http.MethodGet, route, transfer, nil)
	if err != nil {
		return nil, err
	}
	res, err := c.send(req) //nolint:bodyclose // The caller closes the Download.
	if err != nil {
		return nil, err
	}

	size, err := strconv.ParseInt(res.Header.Get(SizeHeader), 10, 64)
	if err != nil {
		size = -1
	}
	return &Download{ReadCloser: res.Body, Length: res.ContentLength, Size: size}, nil
}

// Upload writes a file or a directory to the guest, and describes the result. route is FilePath or ArchivePath. length
// is the size of body, or -1 if that is unknown.
func (c *Client) Upload(
	ctx context.Context, route string, transfer *guestpb.Transfer, body io.Reader, length int64,
) (*guestpb.Entry, error) {
	if length == 0 {
		body = nil // With a body, net/http takes a length of 0 to mean unknown.
	}
	req, err := newTransferRequest(ctx, http.MethodPut, route, transfer, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = length
	res, err := c.send(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()

	reply, err := io.ReadAll(io.LimitReader(res.Body, maxUploadReply))
	if err != nil {
		return nil, convertError(err)
	}
	var entry guestpb.Entry
	if err := proto.Unmarshal(reply, &entry); err != nil {
		return nil, convertError(err)
	}
	return &entry, nil
}

func newTransferRequest(
	ctx context.Context, method, route string, transfer *guestpb.Transfer, body io.Reader,
) (*http.Request, error) {
	encoded, err := proto.Marshal(transfer)
	if err != nil {
		return nil, fmt.Errorf("encode the file transfer: %w", err)
	}
	req, err := http.NewRequestWithContext(ctx, method, baseURL+route, body)
	if err != nil {
		return nil, fmt.Errorf("build the request for the file transfer: %w", err)
	}
	req.Header.Set(transferHeader, base64.StdEncoding.EncodeToString(encoded))
	return req, nil
}

// ParseTransfer returns the Transfer in a request from Download or Upload. The guest agent calls it.
func ParseTransfer(r *http.Request) (*guestpb.Transfer, error) {
	var transfer guestpb.Transfer
	encoded, err := base64.StdEncoding.DecodeString(r.Header.Get(transferHeader))
	if err != nil || proto.Unmarshal(encoded, &transfer) != nil {
		return nil, errdefs.New(errdefs.Invalid, "the %s header is malformed", transferHeader)
	}
	return &transfer, nil
}
