package commands

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// input is the writing end of a command's stdin. It counts bytes, so that a
// client can repeat a write that it never saw the answer to.
type input struct {
	file     *os.File
	terminal bool
	open     bool
	// turn is held by the one writer. Unlike a mutex, waiting for it can be cancelled.
	turn    chan struct{}
	written atomic.Int64
}

func newInput(file *os.File, terminal bool) *input {
	return &input{file: file, terminal: terminal, turn: make(chan struct{}, 1)}
}

// begin sends the input that came with the command, ahead of any other.
func (in *input) begin(first []byte, keepOpen bool) {
	in.open = keepOpen
	if len(first) == 0 {
		return
	}
	in.turn <- struct{}{}
	go func() {
		defer func() { <-in.turn }()
		n, _ := in.file.Write(first) // a command need not read its input
		in.written.Add(int64(n))
		if !keepOpen {
			_ = in.file.Close()
		}
	}()
}

func (in *input) write(ctx context.Context, req *guestpb.InputRequest) error {
	if !in.open {
		return errdefs.New(errdefs.Conflict, "the command's stdin is not open").WithHint("start the command with stdin_open")
	}
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	data := req.GetData()
	if req.Offset != nil {
		arrived := in.written.Load() - req.GetOffset()
		if arrived < 0 {
			return errdefs.New(errdefs.Conflict, "offset %d would leave a gap in the input", req.GetOffset()).
				WithHint("continue from offset %d", in.written.Load())
		}
		data = data[min(arrived, int64(len(data))):]
	}
	n, err := in.send(ctx, data)
	in.written.Add(int64(n))
	switch {
	case err != nil || !req.GetClose():
	case in.terminal:
		_, err = in.send(ctx, []byte{4}) // Ctrl-D is a terminal's end of input
	default:
		_ = in.file.Close()
	}
	return err
}

// send gives up when the client does, since the command may never read.
func (in *input) send(ctx context.Context, data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = in.file.SetWriteDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	n, err := in.file.Write(data)
	if !stop() {
		<-interrupted
		_ = in.file.SetWriteDeadline(time.Time{})
	}
	if err != nil {
		return n, errEnded()
	}
	return n, nil
}

// end closes a pipe when its command has ended. A terminal is closed by its pump.
func (in *input) end() {
	if !in.terminal {
		_ = in.file.Close()
	}
}
