package commands

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// maxSummarySize bounds the script and the arguments in a command's description, because hundreds of commands are
// listed in one reply. The environment variables get a separate allowance of whatever the script leaves.
const maxSummarySize = 2048

// describe returns the command's current description.
func (c *command) describe() *guestpb.Command {
	description := proto.CloneOf(c.info)
	if c.hasFinished() {
		description.Exit = c.exit
	}
	start, end := c.log.Bounds()
	description.Stdout = &guestpb.Span{Start: start[outputlog.Stdout], End: end[outputlog.Stdout]}
	description.Stderr = &guestpb.Span{Start: start[outputlog.Stderr], End: end[outputlog.Stderr]}
	description.StdinBytes = c.input.written.Load()
	return description
}

// summarize returns the fixed part of a command's description.
func summarize(req *guestpb.StartRequest, prog *program) *guestpb.Command {
	script, remaining := truncate(req.GetScript(), maxSummarySize)
	return &guestpb.Command{
		Id:         req.GetId(),
		Script:     strings.Clone(script), // The copy lets the request's memory be freed.
		Argv:       truncateArgs(req.GetArgv(), remaining),
		Env:        variablesThatFit(req.GetEnv(), remaining),
		User:       rpc.Sanitize(prog.user.Name),
		Cwd:        rpc.Sanitize(prog.cwd),
		Tag:        rpc.Sanitize(req.GetTag()),
		Background: req.GetBackground(),
		Resident:   req.GetResident(),
		Terminal:   req.GetTerminal() != nil,
		StartedAt:  timestamppb.Now(),
	}
}

// truncate shortens s to fit in budget, allowing a byte for a separator. It also returns what is left of the budget,
// which is negative if s was shortened.
func truncate(s string, budget int) (truncated string, remaining int) {
	remaining = budget - len(s) - 1
	if remaining >= 0 {
		return s, remaining
	}
	return strings.ToValidUTF8(s[:max(budget-1, 0)], "") + "…", remaining
}

func truncateArgs(args []string, budget int) []string {
	var kept []string
	for _, arg := range args {
		if budget < 0 {
			break
		}
		arg, budget = truncate(arg, budget)
		kept = append(kept, arg)
	}
	return kept
}

// variablesThatFit selects variables in the order of their names, and skips any that would exceed the budget.
func variablesThatFit(env map[string]string, budget int) map[string]string {
	kept := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if size := len(name) + len(env[name]); size < budget {
			kept[name] = env[name]
			budget -= size
		}
	}
	return kept
}
