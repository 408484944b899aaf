package guestapi

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const origin = "http://guest"

// Client calls one guest's agent.
type Client struct {
	Agent    guestpb.AgentServiceClient
	Commands guestpb.CommandServiceClient
	Files    guestpb.FileServiceClient
	Code     guestpb.CodeServiceClient

	http *http.Client
	dial func(context.Context) (net.Conn, error)
	seed func() []byte
	// capability is what the agent said at the last Greet.
	capability atomic.Uint32
}

// New returns a client whose connections come from dial.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	return NewWithLimit(rpc.MaxMessage, dial)
}

// NewWithLimit is New for a caller that expects no message of more than limit bytes.
func NewWithLimit(limit int, dial func(context.Context) (net.Conn, error)) *Client {
	client := &http.Client{
		Transport: &http.Transport{
			DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
			DisableCompression:     true,
			MaxIdleConnsPerHost:    4,
			IdleConnTimeout:        time.Minute,
			MaxResponseHeaderBytes: 16 << 10,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	calls := bounded{client, int64(limit), make(chan struct{}, largeAtOnce)}
	options := connect.WithClientOptions(rpc.ClientOptions(distrust), connect.WithReadMaxBytes(limit), connect.WithCodec(wary{room: limit}))
	return &Client{
		Agent:    guestpb.NewAgentServiceClient(calls, origin, options),
		Commands: guestpb.NewCommandServiceClient(calls, origin, options),
		Files:    guestpb.NewFileServiceClient(calls, origin, options),
		Code:     guestpb.NewCodeServiceClient(calls, origin, options),
		http:     client,
		dial:     dial,
		seed:     sync.OnceValue(func() []byte { return []byte(rand.Text() + rand.Text()) }),
	}
}

// Close drops the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// ForEachMessage takes what a streaming call returned, calls fn with every message, and closes the stream.
func ForEachMessage[T any](stream *connect.ServerStreamForClient[T], err error, fn func(*T) error) error {
	if err != nil {
		return distrust(err)
	}
	defer stream.Close()
	for stream.Receive() {
		if err := fn(stream.Msg()); err != nil {
			return err
		}
	}
	if err := stream.Err(); err != nil {
		return distrust(err)
	}
	return nil
}

func distrust(err error) error {
	if f := rpc.PeerError(err); f != nil {
		return vet(f)
	}
	if f, ok := errors.AsType[*errdefs.Error](err); ok {
		return f // from the dialer, so the host's own
	}
	if connect.CodeOf(err) == connect.CodeUnimplemented {
		return errdefs.New(errdefs.Conflict, "the sandbox was started by an earlier release, which cannot do this").
			WithHint("pause it, and bring it back with `paddock resume --files-only`")
	}
	return errdefs.New(errdefs.Unavailable, "the sandbox did not answer: %s", rpc.Sanitize(err.Error()))
}

// vet keeps a guest from speaking for the host, as by claiming that a key is bad.
func vet(f *errdefs.Error) *errdefs.Error {
	if !errdefs.Is(f, errdefs.Invalid, errdefs.TooLarge, errdefs.Conflict, errdefs.CommandNotFound, errdefs.CommandEnded,
		errdefs.OutputExpired, errdefs.LimitReached, errdefs.FileNotFound, errdefs.FileExists, errdefs.PermissionDenied,
		errdefs.DiskFull, errdefs.WatchNotFound, errdefs.PortClosed, errdefs.ContextNotFound, errdefs.CellNotFound, errdefs.KernelUnavailable) {
		f.Code = errdefs.Internal
	}
	return f
}
