// Package tools is what a model can do in a sandbox, worded for a model. No
// tool changes a rule or a secret, or reaches beyond the sandbox and its forks.
package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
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
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Service holds the use cases of tools.
type Service struct {
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Commands  *commands.Service
	Cells     *cells.Service
	Files     *files.Service
	History   *history.Service
	Snapshots *snapshots.Service
	Ports     *ports.Service
	Log       *auditlog.Service
	// Stopping reports whether the server is, which ends calls and must leave their work running.
	Stopping func() bool

	Replicas *cluster.Group
}

// call is one use of a tool.
type call struct {
	*Service

	caller *apikey.Key
	// root is the sandbox that the model was given, and box is that or the fork which it has named.
	root, box *sandbox.Sandbox
	stops     bool
	began     time.Time
	refusals  []string
	result    paddock.ToolResult
}

func (c *call) target() sandboxes.Target { return sandboxes.Target{Caller: c.caller, Ref: c.box.ID} }

// inTurn puts in order the calls that a model makes at once, where each must see what the last one did.
func (c *call) inTurn(ctx context.Context, name string, fn func() error) error {
	unlock, err := c.Replicas.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return fn()
}

// say adds a line to the result.
func (c *call) say(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	switch n := len(c.result.Content); {
	case text == "":
	case n > 0 && c.result.Content[n-1].Type == "text":
		last := &c.result.Content[n-1]
		last.Text = strings.TrimSuffix(last.Text, "\n") + "\n" + text
	default:
		c.result.Content = append(c.result.Content, paddock.ToolContent{Type: "text", Text: text})
	}
}

// List describes the tools.
func (*Service) List(caller *apikey.Key) ([]paddock.Tool, error) {
	all := make([]paddock.Tool, len(catalogue))
	for i, t := range catalogue {
		all[i] = t.Tool
	}
	return all, caller.Require(apikey.Read)
}

// Call uses a tool. What the model can put right is a result. Only a failure of the key, the sandbox or the server is an error.
func (s *Service) Call(ctx context.Context, t sandboxes.Target, req paddock.ToolCall) (*paddock.ToolResult, error) {
	root, err := s.Sandboxes.Get(ctx, t.Caller, t.Ref)
	if err != nil {
		return nil, err
	}
	c := &call{Service: s, caller: t.Caller, root: root, box: root, stops: req.StopOnDisconnect, began: time.Now()}
	if err := c.dispatch(ctx, req.Name, req.Arguments); err != nil {
		text, ok := advise(err)
		if !ok || ctx.Err() != nil {
			return nil, err
		}
		c.result.IsError = true
		c.say("%s", text)
	}
	return &c.result, nil
}

func (c *call) dispatch(ctx context.Context, name string, arguments json.RawMessage) error {
	i := slices.IndexFunc(catalogue, func(t tool) bool { return t.Name == name })
	if i < 0 {
		var names []string
		for _, t := range catalogue {
			names = append(names, t.Name)
		}
		// A key that only reads is let through for the tools that only read, and for no other name.
		return cmp.Or(c.caller.Require(apikey.Exec), mistakef("There is no tool %.80q. Use one of: %s.", name, strings.Join(names, ", ")))
	}
	if err := c.caller.Require(catalogue[i].scope); err != nil {
		return err
	}
	return catalogue[i].run(ctx, c, arguments)
}
