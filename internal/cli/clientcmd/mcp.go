package clientcmd

import (
	"context"
	"fmt"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/localserver"
	"github.com/paddock-run/paddock/internal/server/mcp"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newMCPCommand(version string) *cobra.Command {
	var options createFlags
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve a sandbox to an MCP client over stdin and stdout",
		Long: `Run a Model Context Protocol (MCP) server on stdin and stdout, whose tools work in a sandbox.

The sandbox is created at the first tool call. It is deleted when the client disconnects, unless you
give it a --name. The Paddock server offers the same tools over HTTP, at /mcp.`,
		Example: `  claude mcp add paddock -- paddock mcp --allow pypi
  paddock mcp --name notes --secret GITHUB_TOKEN`,
		Args:    cmdline.Exactly(0),
		PreRunE: options.resolve,
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			// Neither a signal nor a closed pipe may kill this process before it has deleted the sandbox.
			ctx, stop := signal.NotifyContext(ctx, exit.Signals...)
			defer stop()
			exit.SurviveClosedPipes()
			return mcp.ServeStdio(ctx, mcpBackend{client}, version, options.request)
		}),
	}
	options.register(cmd.Flags(), false)

	cmd.Flag("name").Usage = "use the sandbox with this name, creating it if necessary, and keep it afterwards"
	setDefaultInHelp(cmd.Flag("template"), mcp.DefaultTemplate)
	setDefaultInHelp(cmd.Flag("memory"), "the template's")
	setDefaultInHelp(cmd.Flag("ttl"), "a day after its last use, or none with --name")
	setDefaultInHelp(cmd.Flag("on-expire"), "delete, or pause with --name")
	return cmd
}

// setDefaultInHelp replaces the "(default …)" at the end of a flag's help.
func setDefaultInHelp(flag *pflag.Flag, description string) {
	usage, _, _ := strings.Cut(flag.Usage, " (default ")
	flag.Usage = fmt.Sprintf("%s (default %s)", usage, description)
}

// mcpBackend gives the MCP server access to sandboxes through the SDK.
type mcpBackend struct{ client *paddock.Client }

// EnsureServer starts this machine's server again if it has stopped, as any command would. The client finds the
// new server by itself.
func (mcpBackend) EnsureServer(ctx context.Context) error {
	_, err := localserver.Connect(ctx)
	return err
}

func (b mcpBackend) Tools(ctx context.Context) ([]paddock.Tool, error) {
	return b.client.ListTools(ctx)
}

func (b mcpBackend) Template(ctx context.Context, name string) (*paddock.Template, error) {
	return b.client.Template(ctx, name)
}

func (b mcpBackend) Call(ctx context.Context, ref string, call paddock.ToolCall) (*paddock.ToolResult, error) {
	return b.client.Sandbox(ref).CallTool(ctx, call)
}

func (b mcpBackend) Find(ctx context.Context, ref string) (*paddock.SandboxInfo, error) {
	return b.client.Sandbox(ref).Info(ctx)
}

// Create keeps the sandbox even if ctx is cancelled. An MCP client may abandon a call during a long clone, and its next
// call then finds the sandbox by name.
func (b mcpBackend) Create(ctx context.Context, req paddock.CreateRequest) (*paddock.SandboxInfo, error) {
	box, err := b.client.Create(paddock.WithoutUndo(ctx), req)
	if err != nil {
		return nil, err
	}
	return &box.SandboxInfo, nil
}

func (b mcpBackend) SetLifetime(ctx context.Context, ref string, ttl paddock.Duration) error {
	_, err := b.client.Sandbox(ref).Update(ctx, paddock.UpdateRequest{TTL: &ttl})
	return err
}

func (b mcpBackend) Delete(ctx context.Context, ref string) error {
	return b.client.Sandbox(ref).Delete(ctx)
}
