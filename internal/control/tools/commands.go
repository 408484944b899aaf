package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// backgroundWait is how long a background command is watched, so that the model learns if it fails at once.
const backgroundWait = 500 * time.Millisecond

type runCommandArgs struct {
	Command    string `json:"command" doc:"The bash script to run."`
	Cwd        string `json:"cwd,omitempty" doc:"The working directory. The default is the home directory."`
	Timeout    int64  `json:"timeout,omitempty" max:"3600" doc:"Seconds until the command is killed, up to 3600. The default is 50, or no limit in the background."`
	Background bool   `json:"background,omitempty" doc:"Leave the command running, and return an ID for read_output."`
	sandboxArg
}

func (c *call) runCommand(ctx context.Context, args runCommandArgs) error {
	if strings.TrimSpace(args.Command) == "" {
		return modelErrorf("The command is empty. Give a bash script.")
	}
	if args.Timeout == 0 && !args.Background {
		args.Timeout = defaultTimeoutSeconds
	}

	req := &guestpb.StartRequest{
		Script:     args.Command,
		Cwd:        args.Cwd,
		Background: args.Background,
		Timeout:    durationpb.New(seconds(args.Timeout)),
	}
	// If the start were cancelled halfway, the command might be left running with nobody to stop it.
	if _, err := c.Commands.Start(context.WithoutCancel(ctx), c.target(), req, false, 0); err != nil {
		return err
	}
	idempotency.Commit(ctx)

	res, err := c.awaitCommand(ctx, req.GetId(), args)
	if err != nil {
		return err
	}
	c.result.IsError = res.GetCommand().GetExit().GetCode() != 0
	return c.printCommand(ctx, req.GetId(), res)
}

func (c *call) awaitCommand(ctx context.Context, id string, args runCommandArgs) (*guestpb.ResultResponse, error) {
	if args.Background {
		return c.commandResultAfter(ctx, id, backgroundWait)
	}
	kill := func(ctx context.Context) error {
		_, err := c.Commands.Signal(ctx, c.target(), &guestpb.SignalRequest{Id: id, Signal: "KILL"})
		return err
	}
	return awaitResult(ctx, c, seconds(args.Timeout), c.commandWaiter(id), kill)
}

// commandWaiter returns a function that waits for a command to exit.
func (c *call) commandWaiter(id string) func(context.Context) (*guestpb.ResultResponse, error) {
	return func(ctx context.Context) (*guestpb.ResultResponse, error) {
		return c.Commands.Result(ctx, c.target(), &guestpb.ResultRequest{Id: id, Wait: true, MaxOutput: maxResultSize})
	}
}

// commandResultAfter returns the state of a command once it has exited, or once the time limit has passed.
func (c *call) commandResultAfter(
	ctx context.Context, id string, limit time.Duration,
) (*guestpb.ResultResponse, error) {
	if err := waitUpTo(ctx, limit, c.commandWaiter(id)); err != nil {
		return nil, err
	}
	return c.Commands.Result(ctx, c.target(), &guestpb.ResultRequest{Id: id, MaxOutput: maxResultSize})
}

func (c *call) readCommand(ctx context.Context, args readOutputArgs) error {
	res, err := c.commandResultAfter(ctx, args.ID, seconds(args.Wait))
	if err != nil {
		return err
	}
	if !args.wantsPage() {
		return c.printCommand(ctx, args.ID, res)
	}

	which := guestpb.Stream_STREAM_STDOUT
	if args.Stream == "stderr" {
		which = guestpb.Stream_STREAM_STDERR
	}
	text, err := c.commandStream(ctx, args.ID, res, which).page(args.Offset)
	if err != nil {
		return err
	}
	c.print(text)
	c.printCommandStatus(args.ID, res.GetCommand())
	return nil
}

// printCommand prints an excerpt of both of a command's streams, and its status.
func (c *call) printCommand(ctx context.Context, id string, res *guestpb.ResultResponse) error {
	stdout := c.commandStream(ctx, id, res, guestpb.Stream_STREAM_STDOUT)
	stderr := c.commandStream(ctx, id, res, guestpb.Stream_STREAM_STDERR)

	// Each stream gets half of the result, and whatever the other stream does not use of its half.
	stdoutText, err := stdout.excerpt(maxResultSize - min(stderr.size(), maxResultSize/2))
	if err != nil {
		return err
	}
	stderrText, err := stderr.excerpt(maxResultSize - min(stdout.size(), maxResultSize/2))
	if err != nil {
		return err
	}

	c.print(stdoutText)
	if stderrText != "" {
		c.print("[stderr]\n" + stderrText)
	}
	c.printCommandStatus(id, res.GetCommand())
	return nil
}

func (c *call) printCommandStatus(id string, command *guestpb.Command) {
	exit := command.GetExit()
	c.printNotices(exit.GetNotice())
	switch {
	case exit == nil:
		c.printf("[Running, with PID %d. Check on it with read_output(%s).]", command.GetPid(), c.readOutputRef(id))
	case exit.GetTimedOut():
		c.print("[Give a longer timeout, or run it in the background.]")
	case exit.GetSignal() != "":
		c.printf("[Exit code %d, from %.20s.]", exit.GetCode(), rpc.Sanitize(exit.GetSignal()))
	default:
		c.printf("[Exit code %d.]", exit.GetCode())
	}
}

// commandStream gives access to one of a command's streams. It asks the guest only for bytes that res does not have.
func (c *call) commandStream(ctx context.Context, id string, res *guestpb.ResultResponse, which guestpb.Stream) stream {
	name := "stdout"
	span := res.GetCommand().GetStdout()
	head := res.GetStdout()
	if which == guestpb.Stream_STREAM_STDERR {
		name = "stderr"
		span = res.GetCommand().GetStderr()
		head = res.GetStderr()
	}

	start := max(span.GetStart(), 0)
	read := func(offset, length int64) ([]byte, error) {
		if length == 0 {
			return nil, nil
		}
		if start == 0 && offset+length <= int64(len(head)) {
			return head[offset : offset+length], nil
		}
		return c.fetchOutput(ctx, id, which, offset, int(length))
	}
	return stream{
		ref:   fmt.Sprintf("%s, stream=%q", c.readOutputRef(id), name),
		start: start,
		end:   max(span.GetEnd(), start),
		read:  read,
	}
}

var errReadEnough = errors.New("enough output has been read")

// fetchOutput reads up to length bytes of a command's stream from the guest.
func (c *call) fetchOutput(
	ctx context.Context, id string, which guestpb.Stream, offset int64, length int,
) ([]byte, error) {
	req := &guestpb.OutputRequest{Id: id, Only: which}
	if which == guestpb.Stream_STREAM_STDERR {
		req.StderrOffset = &offset
	} else {
		req.StdoutOffset = &offset
	}

	return guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) ([]byte, error) {
		var data []byte
		err := c.Commands.Output(ctx, c.target(), req, new(int64), func(event *guestpb.OutputEvent) error {
			data = append(data, event.GetData()...)
			if len(data) >= length {
				return errReadEnough
			}
			return nil
		})
		if len(data) >= length {
			return data[:length], nil
		}
		return data, err
	})
}
