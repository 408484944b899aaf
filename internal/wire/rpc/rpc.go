// Package rpc sets up Connect the same way between control, runner and guest,
// and carries faults across it.
package rpc

import (
	"context"
	"errors"

	"connectrpc.com/connect"
)

// MaxMessage bounds every message, in both directions.
const MaxMessage = 40 << 20

// HandlerOptions are for every service.
func HandlerOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithReadMaxBytes(MaxMessage),
		connect.WithCompression("gzip", nil, nil),
		connect.WithInterceptors(encoder{}),
	)
}

// ClientOptions are for every client. peer turns whatever a call fails with
// into the error that the caller sees.
func ClientOptions(peer func(error) error) connect.ClientOption {
	return connect.WithClientOptions(
		connect.WithReadMaxBytes(MaxMessage),
		connect.WithAcceptCompression("gzip", nil, nil),
		connect.WithInterceptors(connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
			return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
				res, err := next(ctx, req)
				if err != nil {
					return nil, errors.Join(ctx.Err(), peer(err))
				}
				return res, nil
			}
		})),
	)
}

// encoder attaches a handler's fault to its reply.
type encoder struct{}

func (encoder) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		res, err := next(ctx, req)
		return res, encode(err)
	}
}

func (encoder) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return encode(next(ctx, conn))
	}
}

func (encoder) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
