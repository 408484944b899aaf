// Package rpc has the conventions for calls between the server, the runner and the guest agent, and runs in all three.
// It sets up Connect clients and handlers, offers helpers for plain HTTP calls, and carries an errdefs.Error across
// either kind of call.
package rpc

import (
	"context"
	"errors"

	"connectrpc.com/connect"
)

// MaxMessage is the largest message that is accepted, in either direction.
const MaxMessage = 40 << 20

// HandlerOptions returns the options for every Connect handler. They limit the size of requests, turn off compression,
// and encode errors so that PeerError can recover them.
func HandlerOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithReadMaxBytes(MaxMessage),
		connect.WithCompression("gzip", nil, nil),
		connect.WithInterceptors(errorEncoder{}),
	)
}

// ClientOptions returns the options for every Connect client. They limit the size of replies and turn off compression.
// When a unary call fails, its caller gets the result of convertError, joined with the context's error if there is one.
func ClientOptions(convertError func(error) error) connect.ClientOption {
	interceptor := func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
			res, err := next(ctx, req)
			if err != nil {
				return nil, errors.Join(ctx.Err(), convertError(err))
			}
			return res, nil
		}
	}
	return connect.WithClientOptions(
		connect.WithReadMaxBytes(MaxMessage),
		connect.WithAcceptCompression("gzip", nil, nil),
		connect.WithInterceptors(connect.UnaryInterceptorFunc(interceptor)),
	)
}

// errorEncoder is the interceptor that applies encodeError to whatever a handler returns.
type errorEncoder struct{}

func (errorEncoder) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		res, err := next(ctx, req)
		return res, encodeError(err)
	}
}

func (errorEncoder) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return encodeError(next(ctx, conn))
	}
}

func (errorEncoder) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
