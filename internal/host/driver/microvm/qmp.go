package microvm

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync/atomic"
)

// qmpClient speaks the QEMU Machine Protocol, which is JSON lines on a socket. Only one call may be in progress at a
// time.
type qmpClient struct {
	conn   net.Conn
	lastID int
	// replies holds the latest reply that no call has received. It is closed when the connection ends.
	replies chan qmpMessage
	// stoppedByError is set when QEMU reports that it has paused the guest after a failed write.
	stoppedByError atomic.Bool
}

// qmpMessage is a reply to a call. If ID is zero, it is an event or QEMU's greeting.
type qmpMessage struct {
	ID     int
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
	Data   struct{ Action string }
}

func newQMPClient(conn net.Conn) *qmpClient {
	c := &qmpClient{conn: conn, replies: make(chan qmpMessage, 1)}
	go c.receive()
	return c
}

func (c *qmpClient) receive() {
	defer close(c.replies)

	lines := bufio.NewScanner(c.conn)
	for lines.Scan() {
		var message qmpMessage
		if json.Unmarshal(lines.Bytes(), &message) != nil {
			return
		}
		if message.Event == "BLOCK_IO_ERROR" && message.Data.Action == "stop" {
			c.stoppedByError.Store(true)
		}
		if message.ID == 0 {
			continue
		}

		// A reply that is still waiting belongs to a call that was canceled.
		select {
		case <-c.replies:
		default:
		}
		c.replies <- message
	}
}

// call runs a command, and decodes its return value into result unless result is nil.
func (c *qmpClient) call(ctx context.Context, command string, arguments object, result any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	c.lastID++
	request := object{"execute": command, "id": c.lastID}
	if arguments != nil {
		request["arguments"] = arguments
	}
	deadline, _ := ctx.Deadline()
	// This only fails on a closed connection, which the write reports too.
	_ = c.conn.SetWriteDeadline(deadline)
	if err := json.NewEncoder(c.conn).Encode(request); err != nil {
		return fmt.Errorf("send %s to QEMU: %w", command, err)
	}

	reply, err := c.awaitReply(ctx)
	if err != nil {
		return fmt.Errorf("wait for QEMU's reply to %s: %w", command, err)
	}
	if reply.Error != nil {
		return fmt.Errorf("QEMU's %s failed: %.500s", command, reply.Error.Desc)
	}
	if result == nil {
		return nil
	}
	if err := json.Unmarshal(reply.Return, result); err != nil {
		return fmt.Errorf("decode QEMU's reply to %s: %w", command, err)
	}
	return nil
}

// awaitReply returns the reply to the latest call, and skips replies to earlier calls.
func (c *qmpClient) awaitReply(ctx context.Context) (qmpMessage, error) {
	for {
		select {
		case reply, open := <-c.replies:
			if !open {
				return qmpMessage{}, io.ErrUnexpectedEOF
			}
			if reply.ID == c.lastID {
				return reply, nil
			}
		case <-ctx.Done():
			return qmpMessage{}, ctx.Err()
		}
	}
}
