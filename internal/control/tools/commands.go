package tools

import (
	"cmp"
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

// settling is how long a background command is watched, so that one which fails at once says so.
const settling = 500 * time.Millisecond

type runCommandArgs struct {
	Command    string `json:"command" doc:"The script."`
	Cwd        string `json:"cwd,omitempty" doc:"The folder to run it in. The default is the home folder."`
	Timeout    int64  `json:"timeout,omitempty" max:"3600" doc:"Seconds after which it is killed, up to 3600. The default is 50, or none in the background."`
	Background bool   `json:"background,omitempty" doc:"Leave it running, and return an ID for read_output."`
	where
}

func (c *call) runCommand(ctx context.Context, args runCommandArgs) error {
	if strings.TrimSpace(args.Command) == "" {
		return mistakef("The command is empty. Give a bash script.")
	} else if !args.Background {
		args.Timeout = cmp.Or(args.Timeout, defaultTimeout)
	}
	req := &guestpb.StartRequest{Script: args.Command, Cwd: args.Cwd, Background: args.Background, Timeout: durationpb.New(seconds(args.Timeout))}
	// A start that was cut short might leave it running, with nobody to stop it.
	if _, err := c.Commands.Start(context.WithoutCancel(ctx), c.target(), req, false, 0); err != nil {
		return err
	}
	idempotency.Commit(ctx)
	id := req.GetId()
	var res *guestpb.ResultResponse
	var err error
	if args.Background {
		res, err = c.commandAfter(ctx, id, settling)
	} else {
		res, err = await(ctx, c, seconds(args.Timeout), c.commandEnd(id), func(ctx context.Context) error {
			_, err := c.Commands.Signal(ctx, c.target(), &guestpb.SignalRequest{Id: id, Signal: "KILL"})
			return err
		})
	}
	if err != nil {
		return err
	}
	c.result.IsError = res.GetCommand().GetExit().GetCode() != 0
	return c.showCommand(ctx, id, res)
}

func (c *call) commandEnd(id string) func(context.Context) (*guestpb.ResultResponse, error) {
	return func(ctx context.Context) (*guestpb.ResultResponse, error) {
		return c.Commands.Result(ctx, c.target(), &guestpb.ResultRequest{Id: id, Wait: true, MaxOutput: maxShown})
	}
}

// commandAfter describes a command when it has ended, or patience has.
func (c *call) commandAfter(ctx context.Context, id string, patience time.Duration) (*guestpb.ResultResponse, error) {
	if err := awaitAWhile(ctx, patience, c.commandEnd(id)); err != nil {
		return nil, err
	}
	return c.Commands.Result(ctx, c.target(), &guestpb.ResultRequest{Id: id, MaxOutput: maxShown})
}

func (c *call) readCommand(ctx context.Context, args readOutputArgs) error {
	res, err := c.commandAfter(ctx, args.ID, seconds(args.Wait))
	if err != nil {
		return err
	} else if !args.paged() {
		return c.showCommand(ctx, args.ID, res)
	}
	out, stderr := c.streams(ctx, args.ID, res)
	if args.Stream == "stderr" {
		out = stderr
	}
	text, err := out.page(args.Offset)
	if err == nil {
		c.say("%s", text)
		c.sayState(args.ID, res.GetCommand())
	}
	return err
}

func (c *call) showCommand(ctx context.Context, id string, res *guestpb.ResultResponse) error {
	stdout, stderr := c.streams(ctx, id, res)
	// Each has half of the room, and what the other leaves.
	outText, err := stdout.excerpt(maxShown - min(stderr.end-stderr.start, maxShown/2))
	if err != nil {
		return err
	}
	errText, err := stderr.excerpt(maxShown - min(stdout.end-stdout.start, maxShown/2))
	if err != nil {
		return err
	}
	c.say("%s", outText)
	if errText != "" {
		c.say("[stderr]\n%s", errText)
	}
	c.sayState(id, res.GetCommand())
	return nil
}

func (c *call) sayState(id string, command *guestpb.Command) {
	exit := command.GetExit()
	c.tell(exit.GetNotice())
	switch {
	case exit == nil:
		c.say("[Running, with PID %d. Check on it with read_output(%s).]", command.GetPid(), c.naming(id))
	case exit.GetTimedOut():
		c.say("[Give a longer timeout, or run it in the background.]")
	case exit.GetSignal() != "":
		c.say("[Exit code %d, from %.20s.]", exit.GetCode(), rpc.Sanitize(exit.GetSignal()))
	default:
		c.say("[Exit code %d.]", exit.GetCode())
	}
}

// naming gives the arguments by which read_output finds a command or a cell.
func (c *call) naming(id string) string {
	if c.box.ID != c.root.ID {
		return fmt.Sprintf("id=%q, sandbox=%q", id, c.box.ID)
	}
	return fmt.Sprintf("id=%q", id)
}

var errEnough = errors.New("enough has been read")

// streams asks the guest only for what is not in the result already.
func (c *call) streams(ctx context.Context, id string, res *guestpb.ResultResponse) (stdout, stderr stream) {
	open := func(name string, which guestpb.Stream, span *guestpb.Span, first []byte) stream {
		s := stream{name: fmt.Sprintf("%s, stream=%q", c.naming(id), name), start: max(span.GetStart(), 0)}
		s.end = max(span.GetEnd(), s.start)
		s.read = func(offset, length int64) ([]byte, error) {
			if length == 0 {
				return nil, nil
			} else if s.start == 0 && offset+length <= int64(len(first)) {
				return first[offset : offset+length], nil
			}
			req := &guestpb.OutputRequest{Id: id, Only: which, StdoutOffset: &offset}
			if which == guestpb.Stream_STREAM_STDERR {
				req.StdoutOffset = nil
				req.StderrOffset = &offset
			}
			return c.readStream(ctx, req, int(length))
		}
		return s
	}
	return open("stdout", guestpb.Stream_STREAM_STDOUT, res.GetCommand().GetStdout(), res.GetStdout()),
		open("stderr", guestpb.Stream_STREAM_STDERR, res.GetCommand().GetStderr(), res.GetStderr())
}

func (c *call) readStream(ctx context.Context, req *guestpb.OutputRequest, length int) ([]byte, error) {
	return guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (data []byte, err error) {
		err = c.Commands.Output(ctx, c.target(), req, new(int64), func(event *guestpb.OutputEvent) error {
			data = append(data, event.GetData()...)
			if len(data) >= length {
				return errEnough
			}
			return nil
		})
		if len(data) >= length {
			return data[:length], nil
		}
		return data, err
	})
}
