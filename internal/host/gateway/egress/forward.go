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

// forwarder passes one request on, and changes only what it must.
type forwarder struct {
	*exchange

	issued         *issued
	status         int
	sent, received atomic.Int64
	err            error
	// model is nil for any other request.
	model *modelCall
}

// forward sends the request unless there is already an error, and records the result.
func (e *Egress) forward(ctx context.Context, x *exchange, err error) {
	f := &forwarder{exchange: x, issued: &e.issued, model: x.modelCall()}
	fail := func(_ http.ResponseWriter, _ *http.Request, err error) {
		if refused := x.refuseReach(err); refused != nil {
			f.err = refused
			f.model = nil // the provider never had the whole request
			e.answerRefusal(x, refused)
			return
		}
		if f.mask != nil {
			err = errors.New(f.mask.Text(err.Error())) // it may quote the server
		}
		f.err = err
		if ctx.Err() == nil {
			text := fmt.Sprintf("the gateway got no reply that it can pass on from %s: %v", x.req.Destination(), err)
			e.witness.Explain(text)
			x.fail(http.StatusBadGateway, text)
		}
	}
	whole := false
	// Deferred, because a reply that breaks off leaves by a panic, which cuts the guest's copy short too.
	defer func() {
		if errors.Is(context.Cause(ctx), errWithdrawn) {
			x.client.Abort()
		} else if !whole && f.err == nil {
			f.err = errors.New("the reply broke off")
		}
		details := audit.Details{"method": audit.Truncate(x.r.Method), "status": f.status, "sent": f.sent.Load(), "received": f.received.Load()}
		f.countTokens(details, whole && f.err == nil)
		if f.mask != nil && f.mask.Hidden.Load() > 0 {
			details["masked"] = f.mask.Hidden.Load()
		}
		_ = e.witness.Record(x.ending(ctx, audit.NetResponse, x.target(), f.err, details)) // it is over either way
	}()
	if err != nil {
		fail(nil, nil, err)
		return
	}
	control := http.NewResponseController(x.w)
	_ = control.EnableFullDuplex() // HTTP/2 always is
	proxy := httputil.ReverseProxy{Rewrite: f.rewrite, Transport: f, ModifyResponse: f.inspect, ErrorHandler: fail, ErrorLog: quiet, BufferPool: buffers}
	proxy.ServeHTTP(&replyWriter{x.w, control, f}, x.r.WithContext(ctx))
	whole = true
	if f.mask != nil {
		f.mask.Header(x.w.Header()) // the trailers
	}
}

func (f *forwarder) rewrite(p *httputil.ProxyRequest) {
	in := p.In
	out := p.Out
	out.URL.Scheme, out.URL.Host, out.URL.User, out.URL.RawQuery = f.scheme, f.route.String(), nil, in.URL.RawQuery
	// net/url would escape some characters that the guest did not.
	if out.URL.EscapedPath() != f.path && !strings.HasPrefix(f.path, "//") && (f.scheme == "https" || !f.route.Proxied()) {
		out.URL.Opaque = f.path
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := in.Header[name]; ok {
			out.Header[name] = values
		}
	}
	// After any other upgrade, requests could follow that the gateway does not see.
	if !f.isWebSocket() {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	if f.mask != nil {
		out.Header.Del("Sec-Websocket-Extensions")
		out.Header.Del("Grpc-Accept-Encoding")
		out.Header.Del("Connect-Accept-Encoding")
		if accepted := out.Header.Values("Accept-Encoding"); len(accepted) > 0 {
			out.Header.Set("Accept-Encoding", mask.Readable(strings.Join(accepted, ",")))
		}
	}
	// Its tokens could not be counted in a compressed reply.
	if f.model != nil {
		out.Header.Set("Accept-Encoding", "identity")
	}
	for _, use := range f.uses {
		out.Header.Set(use.Header, use.Value)
	}
	if out.Body != nil {
		out.Body = &counted{ReadCloser: out.Body, total: &f.sent}
	}
	out.Trailer = in.Trailer // filled in when the body ends, so not a copy
}

func (f *forwarder) RoundTrip(req *http.Request) (*http.Response, error) {
	return f.state.dialer.RoundTrip(f.route, req)
}

func (f *forwarder) inspect(res *http.Response) error {
	f.status = res.StatusCode
	if socket, ok := res.Body.(io.ReadWriteCloser); ok && res.StatusCode == http.StatusSwitchingProtocols {
		s := &webSocket{Reader: &counted{ReadCloser: socket, total: &f.received}, WriteCloser: socket, sent: &f.sent}
		res.Body = s
		if f.mask != nil {
			f.mask.Header(res.Header)
			s.Reader = f.mask.WebSocket(s.Reader)
		}
		return nil
	}
	if f.mask != nil {
		if err := f.mask.Body(res); err != nil {
			return fmt.Errorf("the reply cannot be searched for secrets: %w", err)
		}
	}
	return nil
}

// replyWriter holds nothing back, and adds no header.
type replyWriter struct {
	http.ResponseWriter

	control *http.ResponseController
	f       *forwarder
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *replyWriter) WriteHeader(status int) {
	header := w.Header()
	if w.f.mask != nil {
		w.f.mask.Header(header)
		w.f.issued.note(w.f.exchange, header)
	}
	for _, name := range []string{"Content-Type", "Date"} {
		if _, ok := header[name]; !ok {
			header[name] = nil
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (int, error) {
	if w.f.model != nil {
		_, _ = w.f.model.Write(p) // it never fails
	}
	n, err := w.ResponseWriter.Write(p)
	w.f.received.Add(int64(n))
	if err == nil {
		err = w.control.Flush()
	}
	return n, err
}

type counted struct {
	io.ReadCloser
	total *atomic.Int64
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.total.Add(int64(n))
	return n, err
}

type webSocket struct {
	io.Reader
	io.WriteCloser
	sent *atomic.Int64
}

func (s *webSocket) Write(p []byte) (int, error) {
	s.sent.Add(int64(len(p)))
	return s.WriteCloser.Write(p)
}

const bufferSize = 64 << 10

// buffers implements httputil.BufferPool.
var buffers = &bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte  { return b.pool.Get().(*[bufferSize]byte)[:] } //nolint:errcheck // the pool holds nothing else
func (b *bufferPool) Put(p []byte) { b.pool.Put((*[bufferSize]byte)(p)) }
