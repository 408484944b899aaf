package clientcmd

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// This file has the small commands that change a sandbox's state: extend, pause, resume and rm.

func newExtendCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "extend ID DURATION",
		Short:   "Extend a sandbox's lifetime and print its new expiry time",
		Example: "  paddock extend work 2h",
		Args:    cmdline.Exactly(2),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			extra, err := paddock.ParseDuration(args[1])
			if err != nil {
				return exit.UsageError(err)
			}
			box, err := client.Sandbox(args[0]).Extend(ctx, extra)
			if err != nil {
				return err
			}

			if box.ExpiresAt == nil {
				fmt.Fprintln(os.Stderr, "The sandbox has no lifetime to extend. It stays until you delete it.")
				return out.Result(box)
			}
			return out.Result(box, box.ExpiresAt.Format(time.RFC3339))
		}),
	}
}

func newPauseCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "pause ID...",
		Short: "Save sandboxes with their memory, and stop them",
		Long: `Save sandboxes with their memory and processes, and stop them. A paused sandbox uses only storage.
It resumes by itself at the next API call to it, or the next request to one of its ports.`,
		Args: cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(ref string) error {
				_, err := client.Sandbox(ref).Pause(ctx)
				return err
			})
		}),
	}
}

func newResumeCommand(out *output.Printer) *cobra.Command {
	var req paddock.ResumeRequest
	var ttl paddock.Duration
	cmd := &cobra.Command{
		Use:   "resume ID...",
		Short: "Resume paused sandboxes",
		Long:  "Resume paused sandboxes. A sandbox that has failed restarts from its newest snapshot.",
		Args:  cmdline.AtLeast(1),
		PreRun: func(cmd *cobra.Command, _ []string) {
			req.TTL = cmdline.IfSet(cmd.Flags(), "ttl", ttl)
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(ref string) error {
				started := time.Now()
				box, err := client.Sandbox(ref).Resume(ctx, req)
				if err != nil {
					return err
				}
				warnOfRecovery(out, box, started)
				return nil
			})
		}),
	}
	cmd.Flags().Var(cmdline.Duration(&ttl), "ttl", "set a new lifetime, counted from now; 0 removes the lifetime")
	cmd.Flags().BoolVar(&req.FilesOnly, "files-only", false, "restore only the files, not memory and processes")
	return cmd
}

func newRemoveCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "rm ID...",
		Aliases: []string{"delete"},
		Short:   "Delete sandboxes",
		Long:    "Delete sandboxes and their automatic snapshots. Snapshots that you took yourself are kept.",
		Args:    cmdline.AtLeast(1),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			return forEachArg(out, args, func(ref string) error { return client.Sandbox(ref).Delete(ctx) })
		}),
	}
}
