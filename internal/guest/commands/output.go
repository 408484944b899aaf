package commands

import (
	"context"
	"math"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const (
	// reconnectGrace is how long output is held for a client that lost its stream.
	reconnectGrace = time.Minute
	linger         = 250 * time.Millisecond
	minChunk       = 4 << 10
	maxChunk       = 256 << 10
)

var (
	noLimit = outputlog.Cursor{math.MaxInt64, math.MaxInt64}
	streams = [...]guestpb.Stream{outputlog.Stdout: guestpb.Stream_STREAM_STDOUT, outputlog.Stderr: guestpb.Stream_STREAM_STDERR}
)

// Run starts a command and gives it a moment to end.
func (s *Service) Run(ctx context.Context, req *guestpb.RunRequest) (*guestpb.ResultResponse, error) {
	c, err := s.start(req.GetStart())
	if err != nil {
		return nil, err
	}
	select {
	case <-c.done:
		return c.result(req.GetMaxOutput()), nil
	case <-ctx.Done():
	case <-time.After(linger):
	}
	return &guestpb.ResultResponse{}, nil
}

// Result describes a command, with the start of its output.
func (s *Service) Result(ctx context.Context, req *guestpb.ResultRequest) (*guestpb.ResultResponse, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	if req.GetWait() && !req.GetBystander() {
		c.release() // whoever waits for the result is not going to follow the output
	}
	if req.GetWait() {
		select {
		case <-c.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return c.result(req.GetMaxOutput()), nil
}

func (c *command) result(maxOutput int64) *guestpb.ResultResponse {
	res := &guestpb.ResultResponse{Command: c.describe()}
	res.Stdout = c.oldest(outputlog.Stdout, res.GetCommand().GetStdout(), maxOutput)
	res.Stderr = c.oldest(outputlog.Stderr, res.GetCommand().GetStderr(), maxOutput)
	return res
}

// oldest returns the first bytes of a span. If they have just been dropped it
// returns none, and the result shows as truncated.
func (c *command) oldest(stream outputlog.Stream, span *guestpb.Span, limit int64) []byte {
	from := outputlog.Cursor{outputlog.Skip, outputlog.Skip}
	from[stream] = span.GetStart()
	reader, err := c.log.Open(from)
	if err != nil {
		return nil
	}
	defer reader.Close()
	data := make([]byte, min(span.GetEnd()-span.GetStart(), limit))
	_, n, _ := reader.Read(data, noLimit)
	return data[:n]
}

// Output streams a command's output from a cursor on.
func (s *Service) Output(ctx context.Context, req *guestpb.OutputRequest, out *connect.ServerStream[guestpb.OutputEvent]) error {
	c, err := s.find(req.GetId())
	if err != nil {
		return err
	}
	from := outputlog.Cursor{outputlog.Oldest, outputlog.Oldest}
	for stream, offset := range []*int64{req.StdoutOffset, req.StderrOffset} {
		if only := req.GetOnly(); only != guestpb.Stream_STREAM_UNSPECIFIED && only != streams[stream] {
			from[stream] = outputlog.Skip
		} else if offset != nil {
			from[stream] = *offset
		}
	}
	reader, err := c.log.Open(from)
	if err != nil {
		return err
	}
	if req.GetFollow() {
		c.release()
	}
	err = c.stream(ctx, reader, req.GetFollow(), out.Send)
	if err != nil && req.GetFollow() && !c.info.GetBackground() {
		c.reserve(reader)
	} else {
		reader.Close()
	}
	return err
}

func (c *command) stream(ctx context.Context, reader *outputlog.Reader, follow bool, send func(*guestpb.OutputEvent) error) error {
	emit := func(event *guestpb.OutputEvent) error {
		cursor := reader.Cursor()
		event.StdoutOffset = max(cursor[outputlog.Stdout], 0)
		event.StderrOffset = max(cursor[outputlog.Stderr], 0)
		return send(event)
	}
	if err := emit(&guestpb.OutputEvent{}); err != nil {
		return err
	}
	// The stream stops at what is there now or, for a follower, at what was there
	// when the command ended: processes left behind may write for ever.
	ended := c.ended()
	_, limit := c.log.Kept()
	buffer := make([]byte, minChunk)
	for {
		changed := reader.Changed()
		if follow && !ended {
			_, limit = c.log.Kept()
			if c.ended() {
				ended = true
				limit = c.outputEnd
			}
		}
		stream, n, err := reader.Read(buffer, limit)
		switch {
		case err != nil:
			return err
		case n > 0:
			if err := emit(&guestpb.OutputEvent{Stream: streams[stream], Data: buffer[:n]}); err != nil {
				return err
			}
			if n == len(buffer) && n < maxChunk {
				buffer = make([]byte, n*4)
			}
			continue
		case ended:
			return emit(&guestpb.OutputEvent{Ended: c.describe()})
		case !follow:
			return nil
		}
		select {
		case <-changed:
		case <-c.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// reserve keeps a reader's place until a client comes, or the grace has passed.
func (c *command) reserve(reader *outputlog.Reader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserved = append(c.reserved, reader)
	time.AfterFunc(reconnectGrace, func() {
		reader.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.reserved = slices.DeleteFunc(c.reserved, func(other *outputlog.Reader) bool { return other == reader })
	})
}

// release gives up the oldest reservation, because its client has come.
func (c *command) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.reserved) > 0 {
		c.reserved[0].Close()
		c.reserved = c.reserved[1:]
	}
}
