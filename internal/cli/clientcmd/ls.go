package clientcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newListCommand(out *output.Printer) *cobra.Command {
	var filter paddock.ListFilter
	var labels []string
	var quiet bool
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List sandboxes",
		Example: `  paddock ls --state running
  paddock ls -q --label project=search | xargs paddock rm`,
		Args: cmdline.Exactly(0),
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			var err error
			filter.Labels, err = cmdline.ParseLabels(labels)
			if err != nil {
				return err
			}
			boxes, err := client.List(ctx, filter)
			if err != nil {
				return err
			}

			if quiet {
				return output.IDs(out, boxes, func(box paddock.SandboxInfo) string { return box.ID })
			}
			return output.List(out, boxes, "ID NAME STATE TEMPLATE CPUS MEMORY CREATED EXPIRES LABELS", sandboxRow)
		}),
	}
	cmd.Flags().StringArrayVarP(&labels, "label", "l", nil, "list only sandboxes with this label, as `KEY=VALUE`")
	cmd.Flags().StringVar(&filter.State, "state", "", "list only sandboxes in this state, such as running or paused")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the IDs")
	return cmd
}

func sandboxRow(box paddock.SandboxInfo) []string {
	return []string{
		box.ID, box.Name, box.State, box.Template, fmt.Sprint(box.CPUs), box.Memory.String(),
		output.RelativeTime(&box.CreatedAt), output.RelativeTime(box.ExpiresAt),
		output.Truncate(output.Labels(box.Labels), 60),
	}
}
