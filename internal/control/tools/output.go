package tools

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/ids"
)

type readOutputArgs struct {
	ID     string `json:"id" doc:"The ID of the command or cell, from an earlier result."`
	Wait   int64  `json:"wait,omitempty" max:"3600" doc:"How many seconds to wait for it to finish. The default is 0."`
	Stream string `json:"stream,omitempty" enum:"stdout,stderr" doc:"A command's stream to read. The default is stdout."`
	Offset int64  `json:"offset,omitempty" doc:"The byte to start at. Omit offset and stream to see the start and end."`
	sandboxArg
}

// wantsPage reports whether the model asks for one part of a stream, and not for a summary of all the output.
func (args readOutputArgs) wantsPage() bool { return args.Offset > 0 || args.Stream != "" }

func (c *call) readOutput(ctx context.Context, args readOutputArgs) error {
	switch {
	case ids.Is(ids.Command, args.ID):
		return c.readCommand(ctx, args)
	case ids.Is(ids.Cell, args.ID):
		return c.readCell(ctx, args)
	default:
		return modelErrorf("%.80q is not the ID of a command or a cell. "+
			"Copy the ID from the result of run_command or run_code.", args.ID)
	}
}

// readOutputRef returns the arguments with which the model can call read_output for a command or cell.
func (c *call) readOutputRef(id string) string {
	if c.box.ID != c.main.ID {
		return fmt.Sprintf("id=%q, sandbox=%q", id, c.box.ID)
	}
	return fmt.Sprintf("id=%q", id)
}
