package guestapi

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// baseURL has a placeholder for the host, since every connection comes from the client's dial function.
const baseURL = "http://guest"

// Client calls the guest agent of one sandbox.
type Client struct {
	Agent    guestpb.AgentServiceClient
	Commands guestpb.CommandServiceClient
	Files    guestpb.FileServiceClient
	Code     guestpb.CodeServiceClient
	Steps    guestpb.StepServiceClient

	http *http.Client
	dial func(context.Context) (net.Conn, error)
	// seed returns the random bytes that Handshake sends. They are the same for the life of the client.
	seed func() []byte
	// capability is what the guest agent reported in the last handshake.
	capability atomic.Uint32
}

// New returns a client that gets its connections from dial.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	return NewWithLimit(rpc.MaxMessage, dial)
}

// NewWithLimit is like New, but the client rejects any reply of more than maxReply bytes.
func NewWithLimit(maxReply int, dial func(context.Context) (net.Conn, error)) *Client {
	httpClient := &http.Client{
		Transport: &http.Transport{
			DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
			DisableCompression:     true,
			MaxIdleConnsPerHost:    4,
			IdleConnTimeout:        time.Minute,
			MaxResponseHeaderBytes: 16 << 10,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	limited := limitedClient{
		client:     httpClient,
		maxReply:   int64(maxReply),
		largeSlots: make(chan struct{}, maxConcurrentLarge),
	}
	options := connect.WithClientOptions(
		rpc.ClientOptions(convertError),
		connect.WithReadMaxBytes(maxReply),
		connect.WithCodec(limitedCodec{budget: maxReply}),
	)
	return &Client{
		Agent:    guestpb.NewAgentServiceClient(limited, baseURL, options),
		Commands: guestpb.NewCommandServiceClient(limited, baseURL, options),
		Files:    guestpb.NewFileServiceClient(limited, baseURL, options),
		Code:     guestpb.NewCodeServiceClient(limited, baseURL, options),
		Steps:    guestpb.NewStepServiceClient(limited, baseURL, options),
		http:     httpClient,
		dial:     dial,
		seed:     sync.OnceValue(func() []byte { return []byte(rand.Text() + rand.Text()) }),
	}
}

// Close closes the client's idle connections. It does not interrupt calls in progress.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// ForEachMessage calls handle with each message of a stream, and then closes the stream. Its first two arguments are
// the results of the streaming call, whose error it converts as the client does for any other call.
func ForEachMessage[T any](stream *connect.ServerStreamForClient[T], callErr error, handle func(*T) error) error {
	if callErr != nil {
		return convertError(callErr)
	}
	defer stream.Close()

	for stream.Receive() {
		if err := handle(stream.Msg()); err != nil {
			return err
		}
	}
	if err := stream.Err(); err != nil {
		return convertError(err)
	}
	return nil
}

// send makes a plain HTTP request. It returns a response only if its status is OK.
func (c *Client) send(req *http.Request) (*http.Response, error) {
	res, err := c.http.Do(req)
	if err != nil {
		return nil, errors.Join(req.Context().Err(), convertError(err))
	}
	if res.StatusCode != http.StatusOK {
		defer res.Body.Close()
		return nil, restrictCode(rpc.ReadError(res))
	}
	return res, nil
}

// convertError turns any failure of a call to the guest into an errdefs.Error that is safe to show to the user.
func convertError(err error) error {
	if guestErr := rpc.PeerError(err); guestErr != nil {
		return restrictCode(guestErr)
	}
	if dialErr, ok := errors.AsType[*errdefs.Error](err); ok {
		return dialErr // Only the dial function, which runs on the host, can have returned this.
	}
	if connect.CodeOf(err) == connect.CodeUnimplemented {
		return errdefs.New(errdefs.Conflict, "the sandbox was started by an earlier release, which lacks this feature").
			WithHint("pause the sandbox, and then restart it with `paddock resume --files-only`")
	}
	return errdefs.New(errdefs.Unavailable, "the sandbox did not answer: %s", rpc.Sanitize(err.Error()))
}

// guestCodes are the error codes that a guest may return.
var guestCodes = []errdefs.Code{
	errdefs.Invalid, errdefs.TooLarge, errdefs.Conflict, errdefs.LimitReached, errdefs.PortClosed,
	errdefs.CommandNotFound, errdefs.CommandEnded, errdefs.OutputExpired,
	errdefs.FileNotFound, errdefs.FileExists, errdefs.PermissionDenied, errdefs.DiskFull, errdefs.WatchNotFound,
	errdefs.ContextNotFound, errdefs.CellNotFound, errdefs.KernelUnavailable,
}

// restrictCode replaces any code outside guestCodes with Internal, and returns err. A guest could otherwise impersonate
// the server, for example by claiming that the caller's API key is invalid.
func restrictCode(err *errdefs.Error) *errdefs.Error {
	if !slices.Contains(guestCodes, err.Code) {
		err.Code = errdefs.Internal
	}
	return err
}
