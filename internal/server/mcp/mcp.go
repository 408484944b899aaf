// Package mcp serves Paddock's tools to clients of the Model Context Protocol (MCP), and gives each client a sandbox to
// use them in. The HTTP transport runs in the server, and the stdio transport runs in the CLI, as `paddock mcp`.
package mcp

import (
	"context"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// instructions are shown to the model.
const instructions = "These tools work in your own Linux sandbox, which is not the user's computer and has none of " +
	"its files. The sandbox starts at the first call, and keeps its files, variables and background processes between " +
	"calls. You have sudo. The sandbox can reach only the hosts that the user has allowed, and you cannot change " +
	"that. A variable for a secret holds a placeholder: use it as you would use the secret."

// Backend is a Paddock server, accessed with one API key. A sandbox is given by its ID or its name.
type Backend interface {
	// EnsureServer makes sure that the server is running, and is called before each tool call. No other method may start a
	// server that has been shut down.
	EnsureServer(ctx context.Context) error
	Tools(ctx context.Context) ([]paddock.Tool, error)
	Call(ctx context.Context, sandbox string, call paddock.ToolCall) (*paddock.ToolResult, error)
	Find(ctx context.Context, sandbox string) (*paddock.SandboxInfo, error)
	Create(ctx context.Context, req paddock.CreateRequest) (*paddock.SandboxInfo, error)
	SetLifetime(ctx context.Context, sandbox string, ttl paddock.Duration) error
	Delete(ctx context.Context, sandbox string) error
	Template(ctx context.Context, name string) (*paddock.Template, error)
}

// newServer returns an MCP server whose tools work in a workspace. Tool calls have the values of ctx, and end with it.
func newServer(ctx context.Context, version string, space *workspace) (*protocol.Server, error) {
	tools, err := space.backend.Tools(ctx)
	if err != nil {
		return nil, err
	}

	implementation := &protocol.Implementation{Name: "paddock", Title: "Paddock", Version: version}
	server := protocol.NewServer(implementation, &protocol.ServerOptions{
		Instructions: instructions,
		Capabilities: &protocol.ServerCapabilities{Tools: &protocol.ToolCapabilities{}},
	})
	handler := toolHandler(ctx, space)
	for _, tool := range tools {
		server.AddTool(translateTool(tool), handler)
	}
	return server, nil
}

func toolHandler(serverCtx context.Context, space *workspace) protocol.ToolHandler {
	return func(requestCtx context.Context, req *protocol.CallToolRequest) (*protocol.CallToolResult, error) {
		ctx, cancel := context.WithCancel(serverCtx)
		defer cancel()
		stopForwarding := context.AfterFunc(requestCtx, cancel)
		defer stopForwarding()

		progress := startProgress(requestCtx, req)
		defer progress.stop()

		call := paddock.ToolCall{Name: req.Params.Name, Arguments: req.Params.Arguments, StopOnDisconnect: true}
		result, err := space.callTool(ctx, call, progress.setMessage)
		if err != nil {
			// Many clients show a protocol error to neither the model nor the user, so the error becomes a result.
			result = errorResult("Paddock could not make this call. Tell the user why: " + err.Error() + ".")
		}
		return translateResult(result), nil
	}
}

func translateTool(tool paddock.Tool) *protocol.Tool {
	return &protocol.Tool{
		Name:        tool.Name,
		Description: tool.Description,
		InputSchema: tool.InputSchema,
		Annotations: &protocol.ToolAnnotations{
			ReadOnlyHint:    tool.ReadOnly,
			IdempotentHint:  tool.ReadOnly,
			DestructiveHint: &tool.Destructive,
			OpenWorldHint:   &tool.OpenWorld,
		},
	}
}

func translateResult(result *paddock.ToolResult) *protocol.CallToolResult {
	out := &protocol.CallToolResult{IsError: result.IsError}
	for _, content := range result.Content {
		if content.Type == "image" {
			out.Content = append(out.Content, &protocol.ImageContent{Data: content.Data, MIMEType: content.MIMEType})
		} else {
			out.Content = append(out.Content, &protocol.TextContent{Text: content.Text})
		}
	}
	return out
}

func errorResult(text string) *paddock.ToolResult {
	return &paddock.ToolResult{IsError: true, Content: []paddock.ToolContent{{Type: "text", Text: text}}}
}
