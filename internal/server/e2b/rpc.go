package e2b

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-run/paddock/internal/server/middleware"
)

// jsonCodec has Connect carry our own types, which are written as protobuf's JSON is.
type jsonCodec string

func (c jsonCodec) Name() string                      { return string(c) }
func (jsonCodec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

func (jsonCodec) Unmarshal(data []byte, into any) error {
	if err := middleware.CheckJSON(data); err != nil {
		return err
	}
	return decode(data, into)
}

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
	connect.WithCompression("gzip", nil, nil), connect.WithReadMaxBytes(middleware.MaxJSON),
)

// unary adds a method of E2B's agent.
func unary[In, Out any](s *server, method string, fn func(context.Context, guest, *In) (*Out, error)) {
	s.envd.Handle("POST "+method, connect.NewUnaryHandlerSimple(method, func(ctx context.Context, in *In) (*Out, error) {
		out, err := fn(ctx, guestOf(ctx), in)
		return out, rpcError(ctx, err)
	}, rpcOptions))
}

// streaming adds one that sends events, and idle when it has none.
func streaming[In, Out any](s *server, method string, idle Out, fn func(context.Context, guest, *In, *stream[Out]) error) {
	s.envd.Handle("POST "+method, connect.NewServerStreamHandler(method, func(ctx context.Context, in *connect.Request[In], to *connect.ServerStream[Out]) error {
		interval, _ := strconv.Atoi(in.Header().Get("Keepalive-Ping-Interval"))
		if interval < 1 || interval > 90 {
			interval = 50
		}
		out := &stream[Out]{write: func(event Out) error { return to.Send(&event) }, idle: idle, interval: time.Duration(interval) * time.Second}
		return rpcError(ctx, out.end(fn(ctx, guestOf(ctx), in.Msg, out)))
	}, rpcOptions))
}

// stream keeps clients and proxies from giving up on one that is quiet.
type stream[T any] struct {
	write    func(T) error
	idle     T
	interval time.Duration

	mu sync.Mutex
	// timer is nil until the first event.
	timer *time.Timer
	ended bool
}

func (s *stream[T]) send(event T) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return http.ErrHandlerTimeout
	} else if s.timer == nil {
		s.timer = time.AfterFunc(s.interval, func() { _ = s.send(s.idle) })
	}
	s.timer.Reset(s.interval)
	return s.write(event)
}

// end breaks the connection if the sandbox has gone, since that is how clients expect to learn of it.
func (s *stream[T]) end(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	if s.timer == nil {
		return err
	}
	s.timer.Stop()
	if gone(err) {
		middleware.AbortOn(err)
	}
	return err
}
