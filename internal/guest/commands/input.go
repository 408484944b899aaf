package commands

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// ctrlD is how a terminal signals the end of its input.
const ctrlD = 4

// expiredDeadline, set as a file's deadline, interrupts a blocked read or write.
var expiredDeadline = time.Unix(1, 0)

// input is the writing end of a command's stdin. It counts the bytes written, so that a client can safely repeat a
// write whose reply it never received.
type input struct {
	// file is nil if the command reads from /dev/null.
	file     *os.File
	terminal bool
	// acceptsWrites is set if clients may send more input after the start.
	acceptsWrites bool
	// writeLock holds a value while a write is in progress. Unlike a mutex, a wait for it can be canceled.
	writeLock chan struct{}
	written   atomic.Int64
}

func newInput(file *os.File, terminal bool) *input {
	return &input{file: file, terminal: terminal, writeLock: make(chan struct{}, 1)}
}

// start writes the input that came with the request, in the background but ahead of any later input.
func (in *input) start(initial []byte, keepOpen bool) {
	in.acceptsWrites = keepOpen
	if len(initial) == 0 {
		return
	}

	in.writeLock <- struct{}{}
	go func() {
		defer in.unlock()
		n, _ := in.file.Write(initial) // A command need not read its input.
		in.written.Add(int64(n))
		if !keepOpen {
			_ = in.file.Close()
		}
	}()
}

func (in *input) unlock() { <-in.writeLock }

// write carries out an Input call.
func (in *input) write(ctx context.Context, req *guestpb.InputRequest) error {
	if !in.acceptsWrites {
		return errdefs.New(errdefs.Conflict, "the command's stdin is not open").WithHint("start the command with stdin_open")
	}
	select {
	case in.writeLock <- struct{}{}:
		defer in.unlock()
	case <-ctx.Done():
		return ctx.Err()
	}

	data, err := in.newData(req)
	if err != nil {
		return err
	}
	n, err := in.writeUntilCanceled(ctx, data)
	in.written.Add(int64(n))
	if err != nil {
		return err
	}

	if !req.GetClose() {
		return nil
	}
	if in.terminal {
		_, err := in.writeUntilCanceled(ctx, []byte{ctrlD})
		return err
	}
	_ = in.file.Close()
	return nil
}

// newData returns the part of a request's data that an earlier attempt has not written already.
func (in *input) newData(req *guestpb.InputRequest) ([]byte, error) {
	data := req.GetData()
	if req.Offset == nil {
		return data, nil
	}
	written := in.written.Load()
	overlap := written - req.GetOffset()
	if overlap < 0 {
		return nil, errdefs.New(errdefs.Conflict, "offset %d would leave a gap in the input", req.GetOffset()).
			WithHint("continue from offset %d", written)
	}
	return data[min(overlap, int64(len(data))):], nil
}

// writeUntilCanceled writes data, but stops if ctx is done, since the command may never read its input.
func (in *input) writeUntilCanceled(ctx context.Context, data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = in.file.SetWriteDeadline(expiredDeadline)
		close(interrupted)
	})
	n, err := in.file.Write(data)
	if !stop() {
		// The deadline is being set, and must be cleared for the next writer.
		<-interrupted
		_ = in.file.SetWriteDeadline(time.Time{})
	}

	if err != nil {
		return n, errInputClosed()
	}
	return n, nil
}

// closePipe closes the input of a command that has finished. A terminal is also the output, so its pump closes it.
func (in *input) closePipe() {
	if !in.terminal {
		_ = in.file.Close()
	}
}

func errInputClosed() error {
	return errdefs.New(errdefs.CommandEnded, "the command has ended or has closed its input").
		WithHint("check the command's result")
}
