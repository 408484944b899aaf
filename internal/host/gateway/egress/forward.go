package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/internal/host/gateway/mask"
	"github.com/paddock-run/paddock/internal/model/audit"
)

// forwardingHeaders are the headers that httputil.ReverseProxy removes from a request.
var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// forwarder proxies one request and its response, and changes them as little as it can.
type forwarder struct {
	*exchange

	egress *Egress
	// model is nil unless the request looks like a call to a language model.
	model *modelCall

	// These fields describe the outcome, for the audit log.
	status         int
	sent, received atomic.Int64
	complete       bool
	err            error
}

// forward proxies the request and records the outcome. If routeErr is not nil, the destination could not be resolved,
// and forward reports that instead.
func (e *Egress) forward(ctx context.Context, x *exchange, routeErr error) {
	f := &forwarder{exchange: x, egress: e, model: x.newModelCall()}
	// This must be deferred: when a response breaks off, ReverseProxy panics in order to abort the guest's copy too.
	defer f.recordOutcome(ctx)

	if routeErr != nil {
		f.handleError(ctx, routeErr)
		return
	}

	controller := http.NewResponseController(x.response)
	_ = controller.EnableFullDuplex() // It fails only for HTTP/2, which is always full duplex.
	proxy := httputil.ReverseProxy{
		Rewrite:        f.rewriteRequest,
		Transport:      f,
		ModifyResponse: f.modifyResponse,
		ErrorHandler:   func(_ http.ResponseWriter, _ *http.Request, err error) { f.handleError(ctx, err) },
		ErrorLog:       discardLog,
		BufferPool:     copyBuffers,
	}
	writer := &responseWriter{ResponseWriter: x.response, controller: controller, forwarder: f}
	proxy.ServeHTTP(writer, x.request.WithContext(ctx))
	f.complete = true

	if f.masker != nil {
		f.masker.MaskHeader(x.response.Header()) // By now, the header also holds the trailers.
	}
}

// handleError answers the guest when there is no response to pass on.
func (f *forwarder) handleError(ctx context.Context, err error) {
	if refused := f.webAccessRefusal(err); refused != nil {
		f.err = refused
		f.model = nil // The provider never received the whole request, so no tokens were used.
		f.egress.writeRefusal(f.exchange, refused)
		return
	}

	if f.masker != nil {
		err = errors.New(f.masker.MaskText(err.Error())) // The error may quote what the server sent.
	}
	f.err = err
	if ctx.Err() != nil {
		return
	}
	text := fmt.Sprintf("the gateway got no reply that it can pass on from %s: %v", f.traffic.Destination(), err)
	f.egress.reporter.Explain(text)
	f.writeError(http.StatusBadGateway, text)
}

func (f *forwarder) recordOutcome(ctx context.Context) {
	if wasRevoked(ctx) {
		f.conn.Abort()
	} else if !f.complete && f.err == nil {
		f.err = errors.New("the reply broke off")
	}

	details := audit.Details{
		"method":   audit.Truncate(f.request.Method),
		"status":   f.status,
		"sent":     f.sent.Load(),
		"received": f.received.Load(),
	}
	f.addTokenUsage(details)
	if f.masker != nil && f.masker.Count() > 0 {
		details["masked"] = f.masker.Count()
	}

	// The request is over, so a failure to record its end cannot prevent anything.
	_ = f.egress.reporter.Record(f.newEndEvent(ctx, audit.NetResponse, f.auditTarget(), f.err, details))
}

func (f *forwarder) rewriteRequest(proxied *httputil.ProxyRequest) {
	in := proxied.In
	out := proxied.Out

	out.URL.Scheme = f.scheme
	out.URL.Host = f.route.String()
	out.URL.User = nil
	out.URL.RawQuery = in.URL.RawQuery
	// net/url would escape some characters that the guest did not. Opaque sends the path verbatim, but it works
	// neither for a path that starts with "//" nor in the absolute URL that a plain HTTP proxy needs.
	canUseOpaque := !strings.HasPrefix(f.rawPath, "//") && (f.scheme == "https" || !f.route.Proxied())
	if canUseOpaque && out.URL.EscapedPath() != f.rawPath {
		out.URL.Opaque = f.rawPath
	}

	f.rewriteHeader(out.Header, in.Header)
	if out.Body != nil {
		out.Body = &countingReader{ReadCloser: out.Body, total: &f.sent}
	}
	out.Trailer = in.Trailer // The map is filled in when the body ends, so it must be shared and not copied.
}

func (f *forwarder) rewriteHeader(out, in http.Header) {
	for _, name := range forwardingHeaders {
		if values, ok := in[name]; ok {
			out[name] = values
		}
	}

	// After an upgrade to anything but WebSocket, the guest could send requests that the gateway does not see.
	if !f.isWebSocket() {
		out.Del("Upgrade")
		out.Del("Connection")
	}

	// A response that must be masked may use only the kinds of compression that the masker can undo.
	if f.masker != nil {
		out.Del("Sec-Websocket-Extensions")
		out.Del("Grpc-Accept-Encoding")
		out.Del("Connect-Accept-Encoding")
		if accepted := out.Values("Accept-Encoding"); len(accepted) > 0 {
			out.Set("Accept-Encoding", mask.FilterAcceptEncoding(strings.Join(accepted, ",")))
		}
	}

	// Tokens cannot be counted in a compressed response.
	if f.model != nil {
		out.Set("Accept-Encoding", "identity")
	}

	for _, injection := range f.injections {
		out.Set(injection.HeaderName, injection.HeaderValue)
	}
}

// RoundTrip implements http.RoundTripper.
func (f *forwarder) RoundTrip(req *http.Request) (*http.Response, error) {
	return f.state.dialer.RoundTrip(f.route, req)
}

func (f *forwarder) modifyResponse(res *http.Response) error {
	f.status = res.StatusCode
	if socket, ok := res.Body.(io.ReadWriteCloser); ok && res.StatusCode == http.StatusSwitchingProtocols {
		f.wrapWebSocket(res, socket)
		return nil
	}

	if f.masker == nil {
		return nil
	}
	if err := f.masker.MaskBody(res); err != nil {
		return fmt.Errorf("the reply cannot be searched for secrets: %w", err)
	}
	return nil
}

// wrapWebSocket counts and masks an upgraded connection, whose data does not pass through responseWriter.
func (f *forwarder) wrapWebSocket(res *http.Response, socket io.ReadWriteCloser) {
	var incoming io.Reader = &countingReader{ReadCloser: socket, total: &f.received}
	if f.masker != nil {
		f.masker.MaskHeader(res.Header)
		incoming = f.masker.MaskWebSocket(incoming)
	}
	res.Body = &webSocket{Reader: incoming, WriteCloser: socket, sent: &f.sent}
}

// responseWriter sends a response to the guest. It flushes after every write, and adds no headers of its own.
type responseWriter struct {
	http.ResponseWriter

	controller *http.ResponseController
	forwarder  *forwarder
}

// Unwrap gives http.ResponseController access to the underlying writer.
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *responseWriter) WriteHeader(status int) {
	f := w.forwarder
	header := w.Header()
	if f.masker != nil {
		f.masker.MaskHeader(header)
		f.egress.issued.addFromResponse(f.exchange, header)
	}

	// A nil value stops net/http from generating the header.
	for _, name := range []string{"Content-Type", "Date"} {
		if _, ok := header[name]; !ok {
			header[name] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *responseWriter) Write(p []byte) (int, error) {
	f := w.forwarder
	if f.model != nil {
		_, _ = f.model.Write(p) // A Counter never fails.
	}

	n, err := w.ResponseWriter.Write(p)
	f.received.Add(int64(n))
	if err != nil {
		return n, err
	}
	return n, w.controller.Flush()
}

type countingReader struct {
	io.ReadCloser
	total *atomic.Int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.total.Add(int64(n))
	return n, err
}

// webSocket is the upstream end of an upgraded connection. It counts the bytes that are written to it.
type webSocket struct {
	io.Reader
	io.WriteCloser
	sent *atomic.Int64
}

func (s *webSocket) Write(p []byte) (int, error) {
	s.sent.Add(int64(len(p)))
	return s.WriteCloser.Write(p)
}

type copyBuffer = [64 << 10]byte

var copyBuffers = &bufferPool{sync.Pool{New: func() any { return new(copyBuffer) }}}

// bufferPool implements httputil.BufferPool.
type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	return b.pool.Get().(*copyBuffer)[:] //nolint:errcheck // The pool holds no other type.
}

func (b *bufferPool) Put(p []byte) { b.pool.Put((*copyBuffer)(p)) }
