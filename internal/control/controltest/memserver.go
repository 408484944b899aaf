package controltest

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

// MemoryServer is an HTTP server on in-memory connections. Unlike with sockets, synctest can tell when they are idle.
type MemoryServer struct {
	server   *http.Server
	listener *memoryListener
}

// NewMemoryServer serves a handler until ctx ends or Close is called.
func NewMemoryServer(ctx context.Context, handler http.Handler) *MemoryServer {
	s := &MemoryServer{
		server: &http.Server{
			Handler:           handler,
			ReadHeaderTimeout: time.Minute,
			BaseContext:       func(net.Listener) context.Context { return ctx },
		},
		listener: &memoryListener{incoming: make(chan net.Conn), closed: make(chan struct{})},
	}
	go s.server.Serve(s.listener) //nolint:errcheck // it returns only when the listener is closed
	context.AfterFunc(ctx, s.Close)
	return s
}

// Dial connects to the server. The connection is refused once the server has closed.
func (s *MemoryServer) Dial() (net.Conn, error) {
	client, server := net.Pipe()
	if !s.listener.offer(loopbackConn{server}) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return client, nil
}

// Close breaks every connection, including those that a handler has hijacked, as the death of a process does.
func (s *MemoryServer) Close() {
	_ = s.listener.Close()
	_ = s.server.Close()
}

// takeOver answers a request with a raw reply, and then serves the request's connection itself.
func (s *MemoryServer) takeOver(w http.ResponseWriter, reply string) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if _, err := conn.Write([]byte(reply)); err != nil || !s.listener.offer(conn) {
		_ = conn.Close()
	}
}

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80}

// loopbackConn has the addresses of a TCP connection, since handlers record their clients' addresses.
type loopbackConn struct{ net.Conn }

func (loopbackConn) LocalAddr() net.Addr  { return loopback }
func (loopbackConn) RemoteAddr() net.Addr { return loopback }

type memoryListener struct {
	incoming chan net.Conn
	closed   chan struct{}

	mu    sync.Mutex
	conns []net.Conn
}

// offer hands a connection to Accept, and reports false if the listener has closed.
func (l *memoryListener) offer(conn net.Conn) bool {
	l.mu.Lock()
	l.conns = append(l.conns, conn)
	l.mu.Unlock()
	if isClosed(l.closed) {
		return false
	}
	select {
	case l.incoming <- conn:
		return true
	case <-l.closed:
		return false
	}
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !isClosed(l.closed) {
		close(l.closed)
	}
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
	return nil
}

func (l *memoryListener) Addr() net.Addr { return loopback }

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
