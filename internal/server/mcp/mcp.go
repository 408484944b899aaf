// Package mcp offers the tools to clients of the Model Context Protocol, over
// stdio and HTTP. Its one job beyond translating is to give each client a sandbox.
package mcp

import (
	"context"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const instructions = "These tools act in a Linux sandbox of your own, which is not the user's computer and has none of its files. " +
	"It starts at the first call, and keeps its files, variables and background processes from call to call. " +
	"You have sudo. It reaches only the hosts that the user has allowed, which you cannot change. " +
	"A variable that stands for a secret holds a placeholder: use it as you would the secret."

// Backend is a Paddock server, as one key sees it.
type Backend interface {
	// Reach comes before each use of a tool, and nothing else may start a server that has been shut down.
	Reach(ctx context.Context) error
	Tools(ctx context.Context) ([]paddock.Tool, error)
	Call(ctx context.Context, sandbox string, call paddock.ToolCall) (*paddock.ToolResult, error)
	Find(ctx context.Context, sandbox string) (*paddock.SandboxInfo, error)
	Create(ctx context.Context, req paddock.CreateRequest) (*paddock.SandboxInfo, error)
	SetLifetime(ctx context.Context, sandbox string, ttl paddock.Duration) error
	Delete(ctx context.Context, sandbox string) error
	Template(ctx context.Context, name string) (*paddock.Template, error)
}

// newServer returns one whose calls end with lifetime, and have its values.
func newServer(lifetime context.Context, version string, w *workspace) (*protocol.Server, error) {
	tools, err := w.backend.Tools(lifetime)
	if err != nil {
		return nil, err
	}
	server := protocol.NewServer(&protocol.Implementation{Name: "paddock", Title: "Paddock", Version: version}, &protocol.ServerOptions{
		Instructions: instructions, Capabilities: &protocol.ServerCapabilities{Tools: &protocol.ToolCapabilities{}},
	})
	handler := func(request context.Context, req *protocol.CallToolRequest) (*protocol.CallToolResult, error) {
		ctx, cancel := context.WithCancel(lifetime)
		defer cancel()
		defer context.AfterFunc(request, cancel)()
		p := reportProgress(request, req)
		defer p.stop()
		return resultOf(w.call(ctx, paddock.ToolCall{Name: req.Params.Name, Arguments: req.Params.Arguments, StopOnDisconnect: true}, p.set)), nil
	}
	for _, tool := range tools {
		server.AddTool(&protocol.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema,
			Annotations: &protocol.ToolAnnotations{ReadOnlyHint: tool.ReadOnly, IdempotentHint: tool.ReadOnly, DestructiveHint: &tool.Destructive, OpenWorldHint: &tool.OpenWorld},
		}, handler)
	}
	return server, nil
}

// resultOf makes a result of a failure too, since many clients show a protocol's error to neither the model nor the person.
func resultOf(result *paddock.ToolResult, err error) *protocol.CallToolResult {
	if err != nil {
		result = failure("Paddock could not make this call, for a reason that the user should hear: " + err.Error() + ".")
	}
	out := &protocol.CallToolResult{IsError: result.IsError}
	for _, c := range result.Content {
		if c.Type == "image" {
			out.Content = append(out.Content, &protocol.ImageContent{Data: c.Data, MIMEType: c.MIMEType})
		} else {
			out.Content = append(out.Content, &protocol.TextContent{Text: c.Text})
		}
	}
	return out
}

func failure(text string) *paddock.ToolResult {
	return &paddock.ToolResult{IsError: true, Content: []paddock.ToolContent{{Type: "text", Text: text}}}
}
