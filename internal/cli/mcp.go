package cli

import (
	"context"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/server/mcp"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) mcp() *cobra.Command {
	var flags createFlags
	cmd := a.command("mcp", "Give an MCP client a sandbox, over stdin and stdout", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		// Neither a signal nor a closed pipe may end the process before the sandbox is deleted.
		ctx, stop := signal.NotifyContext(ctx, endingSignals...)
		defer stop()
		surviveClosedPipes()
		return mcp.ServeStdio(ctx, mcpBackend{client}, a.version, flags.request)
	})
	cmd.Long = cmd.Short + ". The sandbox starts at the first call of a tool.\n" +
		"It is deleted when the client leaves, unless it has a --name. The server offers the same over HTTP, at /mcp."
	cmd.Example = "  claude mcp add paddock -- paddock mcp --allow pypi\n  paddock mcp --name notes --secret GITHUB_TOKEN"
	cmd.PreRunE = flags.resolve
	flags.register(cmd.Flags(), false)
	cmd.Flag("name").Usage = "use the sandbox that has this name, or make it, and keep it afterwards"
	for name, change := range map[string][2]string{
		"template": {"base", mcp.DefaultTemplate}, "memory": {"1g", "the template's"},
		"ttl": {"none", "a day after its last use, or none with --name"}, "on-expire": {"pause)", "delete, or pause with --name)"},
	} {
		cmd.Flag(name).Usage = strings.Replace(cmd.Flag(name).Usage, "default "+change[0], "default "+change[1], 1)
	}
	return cmd
}

type mcpBackend struct{ *paddock.Client }

func (b mcpBackend) Tools(ctx context.Context) ([]paddock.Tool, error) { return b.ListTools(ctx) }

func (b mcpBackend) Call(ctx context.Context, ref string, call paddock.ToolCall) (*paddock.ToolResult, error) {
	return b.Sandbox(ref).CallTool(ctx, call)
}

func (b mcpBackend) Find(ctx context.Context, ref string) (*paddock.SandboxInfo, error) {
	return b.Sandbox(ref).Info(ctx)
}

// Reach starts the home's server if it has stopped, as any command would. The client then finds it by itself.
func (mcpBackend) Reach(ctx context.Context) error {
	_, err := connect(ctx)
	return err
}

func (b mcpBackend) Create(ctx context.Context, req paddock.CreateRequest) (*paddock.SandboxInfo, error) {
	// A client may give up on a call during a long clone. Its next call finds the sandbox by name.
	box, err := b.Client.Create(paddock.WithoutUndo(ctx), req)
	if err != nil {
		return nil, err
	}
	return &box.SandboxInfo, nil
}

func (b mcpBackend) SetLifetime(ctx context.Context, ref string, ttl paddock.Duration) error {
	_, err := b.Sandbox(ref).Update(ctx, paddock.UpdateRequest{TTL: &ttl})
	return err
}

func (b mcpBackend) Delete(ctx context.Context, ref string) error { return b.Sandbox(ref).Delete(ctx) }
