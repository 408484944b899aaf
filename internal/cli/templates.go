package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) templates() *cobra.Command {
	return group("template", "List and prepare templates",
		a.command("ls", "List the templates", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
			return printList(a, "NAME STATE CPUS MEMORY DISK DESCRIPTION", func(t paddock.Template) []string {
				return []string{t.Name, t.State, fmt.Sprint(t.CPUs), t.Memory.String(), t.Disk.String(), t.Description}
			})(client.ListTemplates(ctx))
		}),
		a.command("prepare NAME", "Build a built-in template now, and not at its first use", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			stop := showBuild(ctx, client, args[0])
			t, err := client.PrepareTemplate(ctx, args[0])
			if stop(); err != nil {
				return err
			}
			return a.print(t)
		}),
	)
}
