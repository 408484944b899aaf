package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/ops/selftest"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) selftest() *cobra.Command {
	var isolation sandbox.Isolation
	cmd := localCommand("selftest [CHECK...]", "Try every guard as root in a sandbox, and print what held", 0, many, func(ctx context.Context, only []string) error {
		config, err := newSettings().resolve()
		if err != nil {
			return err
		}
		config.Version = a.version
		config.DefaultIsolation = cmp.Or(isolation, config.DefaultIsolation)
		if err := config.DefaultIsolation.Validate(); err != nil {
			return usageError{err}
		}
		slog.SetLogLoggerLevel(slog.LevelError)
		cgroup.Delegate(ctx)
		ctx, stop := interruptible(ctx)
		defer stop()
		results, err := selftest.Run(ctx, config, only, func(client *paddock.Client) error {
			defer showBuild(ctx, client, "")()
			if _, err := client.PrepareTemplate(ctx, image.Default); err != nil || config.DefaultIsolation != sandbox.MicroVM {
				return err
			}
			// A wall that cannot be had is one error, and not one for each check.
			box, err := client.Create(ctx, paddock.CreateRequest{Ephemeral: true})
			if err != nil {
				return err
			}
			return box.Delete(ctx)
		})
		if err != nil {
			return err
		}
		var status error
		err = printList(a, "CHECK ATTEMPT CONTROL RESULT", func(r selftest.Result) []string {
			if r.Status == selftest.Fail {
				status = exitStatus(exitFailure)
			}
			return []string{r.Check, r.Attempt, map[bool]string{true: "got through"}[r.Control], r.Status}
		})(results, nil)
		for _, r := range results {
			if r.Detail != "" && !a.json {
				fmt.Fprintf(os.Stderr, "%s: %s\n", r.Check, printable(r.Detail))
			}
		}
		return cmp.Or(err, status)
	})
	cmd.Long = cmd.Short + ".\nIt runs a server of its own from this executable and cache, and sends nothing beyond loopback.\n" +
		"In a cluster, run it in a replica's pod: its sandboxes are then pods too, and send only to that pod."
	cmd.Flags().StringVar((*string)(&isolation), "isolation", "", "the `kind` of wall to try them behind: gvisor or microvm (default the server's)")
	cmd.ValidArgs = selftest.Names()
	return cmd
}
