package clientcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newForkCommand(out *output.Printer) *cobra.Command {
	var req paddock.ForkRequest
	var ttl paddock.Duration
	var labels []string
	cmd := &cobra.Command{
		Use:   "fork ID",
		Short: "Copy a sandbox with its memory and processes, and print the new IDs",
		Example: `  paddock fork work -n 3
  paddock fork work --name try -n 3
  paddock fork work --from before-upgrade`,
		Args: cmdline.Exactly(1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if req.Count < 1 {
				return exit.Usagef("-n is %d; choose from 1 to 100", req.Count)
			}
			req.Numbered = req.Name != "" && cmd.Flags().Changed("count")
			req.TTL = cmdline.IfSet(cmd.Flags(), "ttl", ttl)

			var err error
			req.Labels, err = cmdline.ParseLabels(labels)
			return err
		},
		RunE: withClient(func(ctx context.Context, client *paddock.Client, args []string) error {
			ctx, stop := exit.Interruptible(ctx)
			defer stop()
			exit.SurviveClosedPipes()

			children, err := client.Sandbox(args[0]).Fork(ctx, req)
			if err != nil {
				return err
			}
			return printOrDelete(ctx, out, children, children...)
		}),
	}

	flags := cmd.Flags()
	flags.IntVarP(&req.Count, "count", "n", 1, "number of copies, up to 100")
	flags.StringVar(&req.Name, "name", "", "name the copy; with -n, the copies are NAME-1, NAME-2 and so on")
	flags.Var(cmdline.Duration(&ttl), "ttl", "the copies' lifetime (default until the original expires)")
	flags.StringArrayVarP(&labels, "label", "l", nil, "add a label to the copies, as `KEY=VALUE`")
	flags.StringVar(&req.Snapshot, "from", "", "copy the sandbox as it was at this `SNAPSHOT`")
	flags.StringVar(&req.Turn, "turn", "",
		"copy the sandbox and its agent's conversation as they were after this `TURN`: an ID, a number or last")
	flags.StringVar(&req.Session, "session", "", "with --turn, the `name` of the turn's session")
	return cmd
}
