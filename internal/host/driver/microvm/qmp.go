package microvm

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// object is the body of a request to a monitor.
type object map[string]any

// callTimeout is for a monitor that has hung. Saving a large guest to a slow disk takes minutes.
const callTimeout = 30 * time.Minute

// qmp speaks QEMU's control protocol, for one caller at a time.
type qmp struct {
	conn  net.Conn
	calls int
	// replies has the latest reply that no call has taken. It closes with the connection.
	replies chan qmpMessage
	// stoppedByError is set when QEMU says that it has paused the guest after a failed write.
	stoppedByError atomic.Bool
}

// qmpMessage is a reply, or with no ID an event or the greeting.
type qmpMessage struct {
	ID     int
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
	Data   struct{ Action string }
}

func newQMP(conn net.Conn) *qmp {
	q := &qmp{conn: conn, replies: make(chan qmpMessage, 1)}
	go q.receive()
	return q
}

func (q *qmp) receive() {
	defer close(q.replies)
	for lines := bufio.NewScanner(q.conn); lines.Scan(); {
		var message qmpMessage
		if json.Unmarshal(lines.Bytes(), &message) != nil {
			return
		}
		if message.Event == "BLOCK_IO_ERROR" && message.Data.Action == "stop" {
			q.stoppedByError.Store(true)
		}
		if message.ID == 0 {
			continue
		}
		select {
		case <-q.replies: // of a call that gave up
		default:
		}
		q.replies <- message
	}
}

func (q *qmp) call(ctx context.Context, command string, arguments object, result any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	q.calls++
	request := object{"execute": command, "id": q.calls}
	if arguments != nil {
		request["arguments"] = arguments
	}
	deadline, _ := ctx.Deadline()
	_ = q.conn.SetWriteDeadline(deadline) // it fails only on a closed connection, as the write then does
	if err := json.NewEncoder(q.conn).Encode(request); err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	reply, err := q.awaitReply(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", command, err)
	case reply.Error != nil:
		return fmt.Errorf("%s: %.500s", command, reply.Error.Desc)
	case result == nil:
		return nil
	}
	if err := json.Unmarshal(reply.Return, result); err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	return nil
}

func (q *qmp) awaitReply(ctx context.Context) (qmpMessage, error) {
	for {
		select {
		case reply, open := <-q.replies:
			if !open {
				return reply, io.ErrUnexpectedEOF
			}
			if reply.ID == q.calls {
				return reply, nil
			}
		case <-ctx.Done():
			return qmpMessage{}, ctx.Err()
		}
	}
}
