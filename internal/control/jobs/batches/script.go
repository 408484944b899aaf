package batches

import (
	"context"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/model/excerpt"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// These limit how many bytes of each stream a result keeps.
const (
	maxCommandOutput = 64 << 10
	maxCheckOutput   = 32 << 10
)

// scriptResult is how a script exited, with an excerpt of each of its streams.
type scriptResult struct {
	exit           *guestpb.Exit
	stdout, stderr string
}

// runScript runs a script in the attempt's sandbox until it exits, and keeps up to limit bytes of each stream.
func (a *attempt) runScript(
	ctx context.Context, script string, env map[string]string, limit int,
) (*scriptResult, error) {
	timeout := a.request.timeoutOf(a.task)
	req := &guestpb.StartRequest{
		Script:  script,
		Cwd:     a.cwd,
		Env:     merge(env, map[string]string{"PADDOCK_TASK": a.task.ID, "PADDOCK_REPEAT": strconv.Itoa(a.result.Repeat)}),
		Timeout: durationpb.New(timeout),
	}
	if _, err := a.Commands.Start(ctx, a.target, req, false, 0); err != nil {
		return nil, err
	}

	// The guest enforces the script's timeout, but is not trusted to.
	return guestapi.Within(ctx, timeout+guestapi.CallTimeout, func(ctx context.Context) (*scriptResult, error) {
		return a.followScript(ctx, req.GetId(), limit)
	})
}

// followScript reads a script's output while it runs, because the guest drops the start of a long stream.
func (a *attempt) followScript(ctx context.Context, commandID string, limit int) (*scriptResult, error) {
	var exit *guestpb.Exit
	stdout := &streamExcerpt{limit: limit}
	stderr := &streamExcerpt{limit: limit}
	req := &guestpb.OutputRequest{Id: commandID, Follow: true}
	err := a.Commands.Output(ctx, a.target, req, new(int64), func(event *guestpb.OutputEvent) error {
		exit = event.GetEnded().GetExit()
		if event.GetStream() == guestpb.Stream_STREAM_STDERR {
			stderr.add(event.GetData(), event.GetStderrOffset())
		} else {
			stdout.add(event.GetData(), event.GetStdoutOffset())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	if stdout.truncated() || stderr.truncated() {
		a.result.Truncated = true
	}
	return &scriptResult{exit: exit, stdout: stdout.String(), stderr: stderr.String()}, nil
}

// streamExcerpt keeps a whole stream of up to limit bytes, or the two ends of a longer stream.
type streamExcerpt struct {
	limit      int
	head, tail []byte
	// size is the length of the whole stream so far.
	size int64
}

// add takes the next part of the stream, which ends at endOffset.
func (e *streamExcerpt) add(data []byte, endOffset int64) {
	if len(data) == 0 {
		return
	}
	// After a restart of the server, the guest may no longer have the start of the stream.
	continuesHead := int64(len(e.head)+len(data)) == endOffset
	if continuesHead {
		e.head = append(e.head, data[:min(len(data), e.limit-len(e.head))]...)
	}
	e.size = endOffset

	tailLimit := excerpt.SideLimit(e.limit)
	e.tail = lastBytes(append(e.tail, lastBytes(data, tailLimit)...), tailLimit)
}

func (e *streamExcerpt) truncated() bool { return e.size > int64(len(e.head)) }

func (e *streamExcerpt) String() string {
	if !e.truncated() {
		return validUTF8(e.head)
	}
	head := e.head[:min(len(e.head), excerpt.SideLimit(e.limit))]
	omitted := e.size - int64(len(head)+len(e.tail))
	return excerpt.Join(validUTF8(head), omitted, validUTF8(e.tail))
}

func lastBytes(data []byte, n int) []byte { return data[max(len(data)-n, 0):] }

func validUTF8(data []byte) string { return strings.ToValidUTF8(string(data), "\ufffd") }
