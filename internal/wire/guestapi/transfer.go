package guestapi

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Download is the body of a file or of a folder's archive.
type Download struct {
	io.ReadCloser
	// Length is the size of the body and Size that of the whole file; -1 if unknown.
	Length, Size int64
}

// Download reads from route, which is FilePath or ArchivePath.
func (c *Client) Download(ctx context.Context, route string, t *guestpb.Transfer) (*Download, error) {
	res, err := c.transfer(ctx, http.MethodGet, route, t, nil, 0) //nolint:bodyclose // the caller closes it
	if err != nil {
		return nil, err
	}
	size, err := strconv.ParseInt(res.Header.Get(SizeHeader), 10, 64)
	if err != nil {
		size = -1
	}
	return &Download{ReadCloser: res.Body, Length: res.ContentLength, Size: size}, nil
}

// Upload writes body to route. length is -1 if unknown.
func (c *Client) Upload(ctx context.Context, route string, t *guestpb.Transfer, body io.Reader, length int64) (*guestpb.Entry, error) {
	res, err := c.transfer(ctx, http.MethodPut, route, t, body, length)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	var entry guestpb.Entry
	raw, err := io.ReadAll(io.LimitReader(res.Body, 64<<10))
	if err == nil {
		err = proto.Unmarshal(raw, &entry)
	}
	if err != nil {
		return nil, distrust(err)
	}
	return &entry, nil
}

func (c *Client) transfer(ctx context.Context, method, route string, t *guestpb.Transfer, body io.Reader, length int64) (*http.Response, error) {
	description, err := proto.Marshal(t)
	if err != nil {
		return nil, err
	}
	if length == 0 {
		body = nil
	}
	req, err := http.NewRequestWithContext(ctx, method, origin+route, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = length
	req.Header.Set(transferHeader, base64.StdEncoding.EncodeToString(description))
	return c.send(req)
}

func (c *Client) send(req *http.Request) (*http.Response, error) {
	res, err := c.http.Do(req)
	if err != nil {
		return nil, errors.Join(req.Context().Err(), distrust(err))
	}
	if res.StatusCode != http.StatusOK {
		defer res.Body.Close()
		return nil, vet(rpc.ReadError(res))
	}
	return res, nil
}
