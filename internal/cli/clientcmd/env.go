package clientcmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func newEnvCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the environment variables that point clients at the server",
		Long:    "Print the environment variables that point Paddock's and E2B's clients at the server.",
		Example: `  eval "$(paddock env)"`,
		Args:    cmdline.Exactly(0),
		RunE: withClient(func(_ context.Context, client *paddock.Client, _ []string) error {
			values := map[string]string{}
			var lines []string
			for _, variable := range clientVariables(client.Endpoint()) {
				values[variable.name] = variable.value
				lines = append(lines, "export "+variable.name+"="+output.ShellQuote(variable.value))
			}
			return out.Result(values, lines...)
		}),
	}
}

type envVariable struct{ name, value string }

func clientVariables(endpoint paddock.Endpoint) []envVariable {
	_, address, _ := strings.Cut(endpoint.URL, "://")
	return []envVariable{
		{"PADDOCK_URL", endpoint.URL},
		{"PADDOCK_API_KEY", endpoint.APIKey},
		{"E2B_API_KEY", strings.Replace(endpoint.APIKey, "pdk_", "e2b_", 1)},
		{"E2B_API_URL", endpoint.URL},
		{"E2B_SANDBOX_URL", endpoint.URL},
		{"E2B_VOLUME_API_URL", endpoint.URL},
		// Without this, a call that uses none of the URLs above would send the key to E2B's own servers.
		{"E2B_DOMAIN", address},
	}
}
