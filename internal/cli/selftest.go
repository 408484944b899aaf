package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cgroup"
	"github.com/paddock-run/paddock/internal/selftest"
	"github.com/paddock-run/paddock/internal/template"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) selftest() *cobra.Command {
	cmd := localCommand("selftest [CHECK...]", "Try every guard as root in a sandbox, and print what held", 0, many, func(ctx context.Context, only []string) error {
		config, err := newSettings().resolve()
		if err != nil {
			return err
		}
		config.Version = a.version
		slog.SetLogLoggerLevel(slog.LevelError)
		cgroup.Delegate(ctx)
		ctx, stop := interruptible(ctx)
		defer stop()
		results, err := selftest.Run(ctx, config, only, func(client *paddock.Client) error {
			defer showBuild(ctx, client, "")()
			_, err := client.PrepareTemplate(ctx, template.Default)
			return err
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
	cmd.Long = cmd.Short + ".\nIt runs a server of its own from this executable and cache, and sends nothing beyond loopback."
	cmd.ValidArgs = selftest.Names()
	return cmd
}
