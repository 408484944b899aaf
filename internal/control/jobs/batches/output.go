package batches

import (
	"bytes"
	"context"

	"github.com/paddock-run/paddock/internal/model/excerpt"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// What a result keeps of each stream of a command, and of a check.
const keptOutput, keptCheck = 64 << 10, 32 << 10

// ended is a command that has ended, with what is kept of its streams.
type ended struct {
	exit           *guestpb.Exit
	stdout, stderr string
}

// follow reads a command's output as it comes, since the sandbox's log drops the start of a long stream.
func (t *task) follow(ctx context.Context, req *guestpb.StartRequest, limit int) (ended, error) {
	var exit *guestpb.Exit
	stdout := &capture{limit: limit}
	stderr := &capture{limit: limit}
	// The guest enforces the command's timeout, but is not trusted to.
	patience := req.GetTimeout().AsDuration() + guestapi.CallTimeout
	_, err := guestapi.Within(ctx, patience, func(ctx context.Context) (any, error) {
		from := &guestpb.OutputRequest{Id: req.GetId(), Follow: true}
		return nil, t.Commands.Output(ctx, t.target, from, new(int64), func(event *guestpb.OutputEvent) error {
			exit = event.GetEnded().GetExit()
			if event.GetStream() == guestpb.Stream_STREAM_STDERR {
				stderr.add(event.GetData(), event.GetStderrOffset())
			} else {
				stdout.add(event.GetData(), event.GetStdoutOffset())
			}
			return nil
		})
	})
	if err != nil {
		return ended{}, err
	}
	t.result.Truncated = t.result.Truncated || stdout.cut() || stderr.cut()
	return ended{exit: exit, stdout: stdout.String(), stderr: stderr.String()}, nil
}

// capture keeps the start and the end of a stream.
type capture struct {
	limit      int
	start, end []byte
	// size is that of the whole stream so far.
	size int64
}

// add takes the bytes that end at an offset. After a restart of the server, the stream's start may be gone.
func (c *capture) add(data []byte, offset int64) {
	if len(data) == 0 {
		return
	}
	if int64(len(c.start)+len(data)) == offset {
		c.start = append(c.start, data[:min(len(data), c.limit-len(c.start))]...)
	}
	c.size = offset
	half := excerpt.SideLimit(c.limit)
	c.end = append(c.end, data[max(len(data)-half, 0):]...)
	c.end = c.end[max(len(c.end)-half, 0):]
}

func (c *capture) cut() bool { return c.size > int64(len(c.start)) }

func (c *capture) String() string {
	if !c.cut() {
		return text(c.start)
	}
	start := c.start[:min(len(c.start), excerpt.SideLimit(c.limit))]
	return excerpt.Join(text(start), c.size-int64(len(start)+len(c.end)), text(c.end))
}

func text(output []byte) string { return string(bytes.ToValidUTF8(output, []byte("\ufffd"))) }
