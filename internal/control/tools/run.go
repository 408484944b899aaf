package tools

import (
	"context"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// defaultTimeout ends a call before the minute after which many clients give up on it, so that the model is told why.
const defaultTimeout = 50

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

// await waits for what has been started with a timeout. If the caller goes first, and has asked for that, it is stopped.
func await[T any](ctx context.Context, c *call, timeout time.Duration, wait func(context.Context) (T, error), stop func(context.Context) error) (T, error) {
	ended, err := guestapi.Within(ctx, timeout+guestapi.CallTimeout, wait)
	if err != nil && ctx.Err() != nil && c.stops && !c.Stopping() {
		// Not ctx, under which a retry would take the stop for done.
		fresh, _ := audit.BeginCall(context.Background(), c.caller.ID, "", "")
		_ = stop(fresh) // its timeout remains
	} else if err == nil {
		c.findRefusals(ctx, c.began)
	}
	return ended, err
}

// awaitAWhile waits for an end, and does not mind if none comes.
func awaitAWhile[T any](ctx context.Context, patience time.Duration, wait func(context.Context) (T, error)) error {
	if patience == 0 {
		return nil
	}
	if _, err := guestapi.Within(ctx, patience, wait); !errdefs.Is(err, errdefs.Timeout) {
		return err
	}
	return nil
}

type readOutputArgs struct {
	ID     string `json:"id" doc:"The command's or cell's ID, from an earlier result."`
	Wait   int64  `json:"wait,omitempty" max:"3600" doc:"Seconds to wait for it to end first. The default is 0."`
	Stream string `json:"stream,omitempty" enum:"stdout,stderr" doc:"Which stream of a command to read from the offset. The default is stdout."`
	Offset int64  `json:"offset,omitempty" doc:"The byte to read on from. Leave out this and stream to see the start and end of all the output."`
	where
}

func (c *call) readOutput(ctx context.Context, args readOutputArgs) error {
	switch {
	case ids.Valid(args.ID) && strings.HasPrefix(args.ID, string(ids.Command)):
		return c.readCommand(ctx, args)
	case ids.Valid(args.ID) && strings.HasPrefix(args.ID, string(ids.Cell)):
		return c.readCell(ctx, args)
	}
	return mistakef("%.80q is not the ID of a command or a cell. Copy it from the result of run_command or run_code.", args.ID)
}

func (args readOutputArgs) paged() bool { return args.Offset > 0 || args.Stream != "" }
