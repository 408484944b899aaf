package cells

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// What a piece of text and a result count for beside their content, so that many small ones fit in a reply too.
const textOverhead, resultOverhead = 32, 512

type cell struct {
	req     *guestpb.CellRequest
	session *session
	// log has the outputs, each after its length.
	log *outputlog.Log
	// stop closes when the cell is to be interrupted, and done when it has ended.
	stop, done chan struct{}
	interrupt  func()
	refused    atomic.Pointer[string]

	mu   sync.Mutex
	info *guestpb.Cell
	// text and results are the room that is left for each.
	text, results int
}

func newCell(req *guestpb.CellRequest, in *session, log *outputlog.Log) *cell {
	c := &cell{
		req: req, session: in, log: log, stop: make(chan struct{}), done: make(chan struct{}), text: guestapi.MaxCellText, results: guestapi.MaxCellResults,
		info: &guestpb.Cell{Id: req.GetId(), Context: in.spec.GetId(), Language: in.spec.GetLanguage()},
	}
	c.interrupt = sync.OnceFunc(func() { close(c.stop) })
	return c
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (c *cell) ended() bool { return closed(c.done) }

func (c *cell) update(change func(*guestpb.Cell)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(c.info)
}

func (c *cell) describe() *guestpb.Cell {
	c.mu.Lock()
	defer c.mu.Unlock()
	return proto.CloneOf(c.info)
}

func (c *cell) note(text string) {
	c.update(func(info *guestpb.Cell) {
		info.Notice = rpc.Sanitize(strings.TrimSpace(info.GetNotice() + "\n" + text))
	})
}

// add keeps the start of the text, and each result that fits.
func (c *cell) add(out *guestpb.CellOutput) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := len(out.GetResult()) + resultOverhead
	switch {
	case out.GetResult() == nil:
		c.text -= len(out.GetStdout()) + len(out.GetStderr()) + textOverhead
		if c.text < 0 {
			c.info.Truncated = true
			return
		}
	case size > c.results:
		c.info.Truncated = true
		return
	default:
		c.results -= size
	}
	var frame bytes.Buffer
	if _, err := protodelim.MarshalTo(&frame, out); err != nil || c.log.Write(outputlog.Stdout, frame.Bytes()) != nil {
		c.info.Truncated = true
	}
}

func (c *cell) finish(failure *guestpb.CellError) {
	if refused := c.refused.Load(); refused != nil && failure != nil {
		c.note("while it ran, " + *refused)
	}
	c.update(func(info *guestpb.Cell) {
		info.Error = failure
		info.EndedAt = timestamppb.Now()
	})
	c.req.Code = ""
	c.log.Finish()
	close(c.done)
}

func (c *cell) await(ctx context.Context, what guestpb.Await, offset int64) error {
	if what == guestpb.Await_AWAIT_UNSPECIFIED {
		return nil
	}
	var changed <-chan struct{}
	if what == guestpb.Await_AWAIT_OUTPUT {
		changed = c.log.Changed()
		if _, end := c.log.Kept(); end[outputlog.Stdout] != offset {
			return nil
		}
	}
	select {
	case <-changed:
	case <-c.done:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// read describes the cell first, so that one which has ended comes with all its outputs.
func (c *cell) read(offset int64) (*guestpb.CellResponse, error) {
	res := &guestpb.CellResponse{Cell: c.describe()}
	c.mu.Lock()
	_, end := c.log.Kept() // not in the middle of an output
	c.mu.Unlock()
	if offset < 0 || offset == end[outputlog.Stdout] {
		return res, nil
	}
	reader, err := c.log.Open(outputlog.Cursor{offset, outputlog.Skip})
	if errdefs.Is(err, errdefs.OutputExpired) {
		return nil, errdefs.New(errdefs.OutputExpired, "the cell's output has made way for newer output").WithHint("run it again")
	} else if err != nil {
		return nil, errOffset()
	}
	defer reader.Close()
	data := make([]byte, end[outputlog.Stdout]-offset)
	if _, _, err := reader.Read(data, outputlog.Cursor{math.MaxInt64, 0}); err != nil {
		return nil, err
	}
	rest := bytes.NewReader(data)
	for frames := bufio.NewReader(rest); ; {
		out := &guestpb.CellOutput{}
		if err := (protodelim.UnmarshalOptions{MaxSize: int64(len(data))}).UnmarshalFrom(frames, out); errors.Is(err, io.EOF) {
			return res, nil
		} else if err != nil {
			return nil, errOffset()
		}
		out.Next = end[outputlog.Stdout] - int64(rest.Len()+frames.Buffered())
		res.Outputs = append(res.Outputs, out)
	}
}

func errOffset() error {
	return errdefs.New(errdefs.Invalid, "the cursor is not one of this cell's").WithHint("pass the ID of an event as it came")
}
