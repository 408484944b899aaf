package e2b

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-run/paddock/internal/server/middleware"
)

// jsonCodec lets Connect carry plain Go structs, whose tags follow protobuf's JSON mapping. E2B's clients use only
// JSON, so the package needs none of envd's protobuf files. The codec's value is its name.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (jsonCodec) Marshal(message any) ([]byte, error) {
	data, err := json.Marshal(message)
	if err != nil {
		return nil, fmt.Errorf("encode the reply: %w", err)
	}
	return data, nil
}

func (jsonCodec) Unmarshal(data []byte, message any) error {
	if err := middleware.CheckJSONComplexity(data); err != nil {
		return err
	}
	return decodeStrict(data, message)
}

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(jsonCodec("json")),
	connect.WithCodec(jsonCodec("json; charset=utf-8")),
	connect.WithCompression("gzip", nil, nil), // turns compression off
	connect.WithReadMaxBytes(middleware.MaxJSON),
)

// addUnaryRPC adds a method of envd that has one request and one reply.
func addUnaryRPC[In, Out any](s *server, method string, serve func(context.Context, guest, *In) (*Out, error)) {
	handle := func(ctx context.Context, in *In) (*Out, error) {
		out, err := serve(ctx, guestFrom(ctx), in)
		return out, rpcError(ctx, err)
	}
	s.envd.Handle("POST "+method, connect.NewUnaryHandlerSimple(method, handle, rpcOptions))
}

// addServerStreamRPC adds a method of envd that replies with a stream of events. A quiet stream carries keepAlive.
func addServerStreamRPC[In, Out any](
	s *server, method string, keepAlive Out, serve func(context.Context, guest, *In, *stream[Out]) error,
) {
	handle := func(ctx context.Context, req *connect.Request[In], replies *connect.ServerStream[Out]) error {
		out := &stream[Out]{
			write:     func(event Out) error { return replies.Send(&event) },
			keepAlive: keepAlive,
			interval:  keepAliveInterval(req.Header()),
		}
		err := serve(ctx, guestFrom(ctx), req.Msg, out)
		out.finish(err)
		return rpcError(ctx, err)
	}
	s.envd.Handle("POST "+method, connect.NewServerStreamHandler(method, handle, rpcOptions))
}

// addClientStreamRPC adds a method of envd that takes a stream of events, and has an empty reply.
func addClientStreamRPC[In any](
	s *server, method string, serve func(context.Context, guest, *connect.ClientStream[In]) error,
) {
	handle := func(ctx context.Context, in *connect.ClientStream[In]) (*empty, error) {
		return &empty{}, rpcError(ctx, serve(ctx, guestFrom(ctx), in))
	}
	s.envd.Handle("POST "+method, withStreamedBody(connect.NewClientStreamHandlerSimple(method, handle, rpcOptions)))
}

// keepAliveInterval returns the interval that a client has asked for if that is reasonable, and otherwise the interval
// that E2B's SDKs use.
func keepAliveInterval(header http.Header) time.Duration {
	requested, err := strconv.Atoi(header.Get("Keepalive-Ping-Interval"))
	if err != nil || requested < 1 || requested > 90 {
		return 50 * time.Second
	}
	return time.Duration(requested) * time.Second
}
