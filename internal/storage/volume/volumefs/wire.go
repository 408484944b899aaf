package volumefs

import (
	"bufio"
	"io"
	"net"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// Connections is how many connections a runner keeps to a guest's mount. Each has one call at a time.
const Connections = 4

// send writes a message as protodelim reads it, in one piece.
func send(w io.Writer, m proto.Message) error {
	size := proto.Size(m)
	message, err := proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(make([]byte, 0, size+10), uint64(size)), m)
	if err == nil {
		_, err = w.Write(message)
	}
	return err
}

// ServeConn answers the calls that a guest sends, until the connection fails or one is malformed.
func ServeConn(conn net.Conn, answer Handler) error {
	for in := bufio.NewReader(conn); ; {
		call := &volumepb.Call{}
		if err := (protodelim.UnmarshalOptions{MaxSize: 1 << 20, UnmarshalOptions: proto.UnmarshalOptions{DiscardUnknown: true}}).UnmarshalFrom(in, call); err != nil {
			return err
		}
		if err := send(conn, answer(call)); err != nil {
			return err
		}
	}
}

// NewRemoteHandler makes calls over the connections that a runner opens. While there are none, as after a restore, a call waits.
func NewRemoteHandler(listener net.Listener) Handler {
	type line struct {
		net.Conn

		in *bufio.Reader
	}
	idle := make(chan line, 64*Connections)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			idle <- line{conn, bufio.NewReader(conn)}
		}
	}()
	return func(call *volumepb.Call) *volumepb.Reply {
		for {
			l := <-idle
			reply := &volumepb.Reply{}
			if send(l, call) == nil && (protodelim.UnmarshalOptions{MaxSize: -1}).UnmarshalFrom(l.in, reply) == nil {
				go func() { idle <- l }()
				return reply
			}
			_ = l.Close()
		}
	}
}
