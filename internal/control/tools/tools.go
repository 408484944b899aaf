// Package tools implements the tools that a language model calls to work in a sandbox, and words their results for a
// model to read. It runs in the server, so that MCP and every SDK describe and run the tools in the same way.
//
// A model is given one sandbox, called the main sandbox. No tool changes a network rule or a secret, or reaches
// anything beyond the main sandbox and the forks that the model has made of it.
package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cells"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/undo"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Service lists and runs the tools.
type Service struct {
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Commands  *commands.Service
	Cells     *cells.Service
	Files     *files.Service
	History   *history.Service
	Undo      *undo.Service
	Snapshots *snapshots.Service
	Ports     *ports.Service
	Log       *auditlog.Service
	Replicas  *cluster.Group
	// Stopping reports whether the server is shutting down. That cuts calls short, but must not stop their commands.
	Stopping func() bool
}

// List describes the tools.
func (*Service) List(caller *apikey.Key) ([]paddock.Tool, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	described := make([]paddock.Tool, len(allTools))
	for i, t := range allTools {
		described[i] = t.Tool
	}
	return described, nil
}

// Call runs a tool. A failure that the model can correct is returned as a result with IsError set. Only a problem with
// the API key, the sandbox or the server is returned as an error.
func (s *Service) Call(
	ctx context.Context, target sandboxes.Target, req paddock.ToolCall,
) (*paddock.ToolResult, error) {
	main, err := s.Sandboxes.Get(ctx, target.Caller, target.Ref)
	if err != nil {
		return nil, err
	}
	c := &call{
		Service:          s,
		caller:           target.Caller,
		main:             main,
		box:              main,
		stopOnDisconnect: req.StopOnDisconnect,
		began:            time.Now(),
	}

	if err := c.dispatch(ctx, req.Name, req.Arguments); err != nil {
		explanation, correctable := explainToModel(err)
		if !correctable || ctx.Err() != nil {
			return nil, err
		}
		c.result.IsError = true
		c.print(explanation)
	}
	return &c.result, nil
}

// call is one call of a tool.
type call struct {
	*Service

	caller *apikey.Key
	main   *sandbox.Sandbox
	// box is the sandbox that the tool acts on: the main sandbox, or a fork that the arguments name.
	box *sandbox.Sandbox
	// stopOnDisconnect stops a running command or cell if the caller goes away.
	stopOnDisconnect bool
	began            time.Time

	// refusals describes the requests that the gateway refused during the call.
	refusals []string
	result   paddock.ToolResult
}

func (c *call) dispatch(ctx context.Context, name string, arguments json.RawMessage) error {
	var names []string
	for _, t := range allTools {
		if t.Name == name {
			if err := c.caller.Require(t.scope); err != nil {
				return err
			}
			return t.run(ctx, c, arguments)
		}
		names = append(names, t.Name)
	}

	// A read-only key may call the tools that only read, and is refused for every other name.
	if err := c.caller.Require(apikey.Exec); err != nil {
		return err
	}
	return modelErrorf("There is no tool %.80q. Use one of: %s.", name, strings.Join(names, ", "))
}

func (c *call) target() sandboxes.Target { return sandboxes.Target{Caller: c.caller, Ref: c.box.ID} }

// print adds text to the result, on a new line.
func (c *call) print(text string) {
	if text == "" {
		return
	}
	content := c.result.Content
	if len(content) == 0 || content[len(content)-1].Type != "text" {
		c.result.Content = append(c.result.Content, paddock.ToolContent{Type: "text", Text: text})
		return
	}
	last := &content[len(content)-1]
	last.Text = strings.TrimSuffix(last.Text, "\n") + "\n" + text
}

// printf is print with a format. By convention, a remark that follows a program's output is in square brackets.
func (c *call) printf(format string, args ...any) { c.print(fmt.Sprintf(format, args...)) }

// plural returns a count with its noun, such as "1 fork" or "2 forks".
func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
