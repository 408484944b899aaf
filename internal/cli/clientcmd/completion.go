package clientcmd

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// addSandboxCompletion lets the shell complete the first argument of every command for which that is a sandbox's ID.
func addSandboxCompletion(commands []*cobra.Command) {
	for _, cmd := range commands {
		if _, args, _ := strings.Cut(cmd.Use, " "); strings.HasPrefix(args, "ID") {
			cmd.ValidArgsFunction = completeSandbox
		}
		addSandboxCompletion(cmd.Commands())
	}
}

// completeSandbox suggests sandboxes' names and IDs. It neither starts a server nor waits for one.
func completeSandbox(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	client, err := paddock.NewClient(paddock.Options{RetryFor: -1})
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}

	var suggestions []string
	boxes, _ := client.List(cmd.Context(), paddock.ListFilter{}) // a failure leaves nothing to suggest
	for _, box := range boxes {
		suggestions = append(suggestions, cmp.Or(box.Name, box.ID))
	}
	return suggestions, cobra.ShellCompDirectiveNoFileComp
}
