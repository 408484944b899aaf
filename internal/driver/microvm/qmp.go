package microvm

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"
)

// object is the body of a request to a monitor.
type object map[string]any

// callTimeout is for a monitor that has hung. Saving a large guest to a slow disk takes minutes.
const callTimeout = 30 * time.Minute

// qmp speaks QEMU's control protocol, for one caller at a time.
type qmp struct {
	conn  net.Conn
	lines *bufio.Scanner
	calls int
}

func newQMP(conn net.Conn) *qmp { return &qmp{conn: conn, lines: bufio.NewScanner(conn)} }

func (q *qmp) call(ctx context.Context, command string, arguments object, result any) error {
	_ = q.conn.SetDeadline(time.Now().Add(callTimeout))
	defer context.AfterFunc(ctx, func() { _ = q.conn.SetDeadline(time.Now()) })()
	q.calls++
	request := object{"execute": command, "id": q.calls}
	if arguments != nil {
		request["arguments"] = arguments
	}
	if err := json.NewEncoder(q.conn).Encode(request); err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	// The greeting and events have no ID.
	for q.lines.Scan() {
		reply := struct {
			ID     int
			Return any
			Error  *struct{ Desc string }
		}{Return: result}
		switch err := json.Unmarshal(q.lines.Bytes(), &reply); {
		case err != nil:
			return fmt.Errorf("%s: %w", command, err)
		case reply.ID == q.calls && reply.Error != nil:
			return fmt.Errorf("%s: %.500s", command, reply.Error.Desc)
		case reply.ID == q.calls:
			return nil
		}
	}
	return fmt.Errorf("%s: %w", command, cmp.Or(q.lines.Err(), io.ErrUnexpectedEOF))
}
