package volumefs

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// In a microVM the mount is in the guest, and the working copies are in the runner. The runner opens connections to the
// guest, and on each of them the guest sends one length-prefixed call at a time and waits for its reply.
const (
	// Connections is how many connections a runner keeps open to a guest's mount.
	Connections = 4
	// maxIdleConnections leaves room for the dead connections of earlier runners, which are noticed only when used.
	maxIdleConnections = 64 * Connections
)

var (
	// callDecoder limits what an untrusted guest can make the runner allocate.
	callDecoder = protodelim.UnmarshalOptions{
		MaxSize:          1 << 20,
		UnmarshalOptions: proto.UnmarshalOptions{DiscardUnknown: true},
	}
	// replyDecoder has no limit, because a reply can list a huge directory.
	replyDecoder = protodelim.UnmarshalOptions{MaxSize: -1}
)

// send writes a message in protodelim's format. Unlike that package, it needs only one write.
func send(w io.Writer, message proto.Message) error {
	size := proto.Size(message)
	encoded := protowire.AppendVarint(make([]byte, 0, size+binary.MaxVarintLen64), uint64(size))
	encoded, err := proto.MarshalOptions{}.MarshalAppend(encoded, message)
	if err != nil {
		return fmt.Errorf("encode a volume message: %w", err)
	}
	if _, err := w.Write(encoded); err != nil {
		return fmt.Errorf("send a volume message: %w", err)
	}
	return nil
}

// ServeConn is the runner's side of a connection. It answers the guest's calls until the connection fails or a call is
// malformed.
func ServeConn(conn net.Conn, handler Handler) error {
	in := bufio.NewReader(conn)
	for {
		call := &volumepb.Call{}
		if err := callDecoder.UnmarshalFrom(in, call); err != nil {
			return fmt.Errorf("read a volume call: %w", err)
		}
		if err := send(conn, handler(call)); err != nil {
			return err
		}
	}
}

// NewRemoteHandler is the guest's side. It returns a Handler that sends calls over the connections that a runner opens
// to listener. If a connection fails, the call is sent again on another. While there is none, as after a restore, calls
// wait.
func NewRemoteHandler(listener net.Listener) Handler {
	pool := &connPool{idle: make(chan runnerConn, maxIdleConnections)}
	go pool.accept(listener)
	return pool.call
}

type connPool struct {
	idle chan runnerConn
}

func (p *connPool) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		p.idle <- runnerConn{Conn: conn, in: bufio.NewReader(conn)}
	}
}

func (p *connPool) call(call *volumepb.Call) *volumepb.Reply {
	for {
		conn := <-p.idle
		reply, err := conn.roundTrip(call)
		if err != nil {
			_ = conn.Close()
			continue
		}
		go func() { p.idle <- conn }() // the reply must not wait if the pool is full
		return reply
	}
}

type runnerConn struct {
	net.Conn

	in *bufio.Reader
}

func (c runnerConn) roundTrip(call *volumepb.Call) (*volumepb.Reply, error) {
	if err := send(c.Conn, call); err != nil {
		return nil, err
	}
	reply := &volumepb.Reply{}
	if err := replyDecoder.UnmarshalFrom(c.in, reply); err != nil {
		return nil, fmt.Errorf("read a volume reply: %w", err)
	}
	return reply, nil
}
