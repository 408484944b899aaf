package servercmd

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/cli/settings"
	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/ops/selftest"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newSelftestCommand(out *output.Printer, version string) *cobra.Command {
	var isolation sandbox.Isolation
	cmd := &cobra.Command{
		Use:   "selftest [CHECK...]",
		Short: "Test the security controls from inside real sandboxes",
		Long: `Test the security controls from inside real sandboxes. Each check acts as root in a sandbox and
makes two tries: an ATTEMPT that must be blocked, and a similar, allowed CONTROL that must get through.
The exit status is 1 if a check fails.

The checks use a temporary server, started from this executable and cache, and send nothing beyond
loopback. In a cluster, run the command in a replica's pod. The sandboxes are then pods too, and send
traffic only to that replica's pod.`,
		Example: `  paddock selftest
  paddock selftest default-deny secret-echo --isolation microvm`,
		Args:      cmdline.AtLeast(0),
		ValidArgs: selftest.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := settings.Load()
			if err != nil {
				return err
			}
			config.Version = version
			config.DefaultIsolation = cmp.Or(isolation, config.DefaultIsolation)
			if err := config.DefaultIsolation.Validate(); err != nil {
				return exit.UsageError(err)
			}

			slog.SetLogLoggerLevel(slog.LevelError)
			cgroup.Delegate(cmd.Context())
			ctx, stop := exit.Interruptible(cmd.Context())
			defer stop()

			results, err := selftest.Run(ctx, config, args, func(client *paddock.Client) error {
				return prepareSelftest(ctx, client, config.DefaultIsolation)
			})
			if err != nil {
				return err
			}
			return printSelftest(out, results)
		},
	}
	cmd.Flags().StringVar((*string)(&isolation), "isolation", "",
		"the `kind` of isolation to test: gvisor or microvm (default the server's)")
	return cmd
}

// prepareSelftest builds the default template. For microVMs it also starts one sandbox, so that a host that cannot run
// them gives one error rather than one for each check.
func prepareSelftest(ctx context.Context, client *paddock.Client, isolation sandbox.Isolation) error {
	stopProgress := output.ShowTemplateBuild(ctx, client, image.Default)
	defer stopProgress()

	if _, err := client.PrepareTemplate(ctx, image.Default); err != nil {
		return err
	}
	if isolation != sandbox.MicroVM {
		return nil
	}
	box, err := client.Create(ctx, paddock.CreateRequest{Ephemeral: true})
	if err != nil {
		return err
	}
	return box.Delete(ctx)
}

func printSelftest(out *output.Printer, results []selftest.Result) error {
	if err := output.List(out, results, "CHECK ATTEMPT CONTROL RESULT", selftestRow); err != nil {
		return err
	}

	var status error
	for _, result := range results {
		if result.Detail != "" {
			out.Notef("%s: %s", result.Check, output.Printable(result.Detail))
		}
		if result.Status == selftest.Fail {
			status = exit.Failure
		}
	}
	return status
}

func selftestRow(result selftest.Result) []string {
	control := ""
	if result.Control {
		control = "got through"
	}
	return []string{result.Check, result.Attempt, control, result.Status}
}
