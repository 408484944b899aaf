package servercmd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/localserver"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/pidfd"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// exitTimeout is how long the server's process may take to exit after it has stopped its sandboxes.
const exitTimeout = time.Minute

func newShutdownCommand(out *output.Printer) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "shutdown",
		Short: "Pause all sandboxes on this machine and stop the server",
		Long: `Pause all sandboxes on this machine and stop the server. Ephemeral sandboxes are deleted.

To restart the server while its sandboxes keep running, send it SIGTERM instead.`,
		Args: cmdline.Exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := shutDown(cmd.Context(), force)
			if err != nil {
				return err
			}
			return out.Result(result)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "save nothing; each sandbox will resume from its newest snapshot")
	return cmd
}

// shutDown stops this machine's server and waits for its process to exit.
func shutDown(ctx context.Context, force bool) (*paddock.ShutdownResult, error) {
	home, err := paddock.DefaultHome()
	if err != nil {
		return nil, err
	}

	// Runners outlive a server that was killed. In that case a new server is started to stop them.
	runnerDirs, _ := os.ReadDir(filepath.Join(home, "runners"))
	if len(runnerDirs) == 0 && server.PID(home) == 0 {
		return &paddock.ShutdownResult{}, nil
	}
	client, err := localserver.ConnectHome(ctx, home)
	if err != nil {
		return nil, err
	}
	process, err := pidfd.Open(server.PID(home))
	if err != nil {
		return nil, fmt.Errorf("cannot find the server's process: %w; run this command where the server runs", err)
	}

	request := client.Shutdown
	if force {
		request = client.ForceShutdown
	}
	result, err := request(ctx)
	if err != nil {
		return nil, err
	}

	select {
	case <-process.Done():
		return result, nil
	case <-time.After(exitTimeout):
		return nil, fmt.Errorf("the server has not exited; see %s", localserver.LogPath(home))
	}
}
