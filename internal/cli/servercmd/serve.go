package servercmd

import (
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/localserver"
	"github.com/paddock-run/paddock/internal/cli/settings"
	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/server"
)

func newServeCommand(version string) *cobra.Command {
	serverSettings := settings.New()
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long: `Run the server in the foreground. Sandboxes keep running when it stops, and the next server
takes them over.

Every flag can also be set as an environment variable (PADDOCK_POOL_SIZE for --pool-size) or as a key
in the YAML settings file (pool-size). A flag overrides a variable, and a variable overrides the file.`,
		Example: "  paddock serve --listen 0.0.0.0:8700 --tls-cert cert.pem --tls-key key.pem",
		Args:    cmdline.Exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := serverSettings.Resolve()
			if err != nil {
				return err
			}
			config.Version = version

			localserver.RotateLog(config.Home)
			cgroup.Delegate(cmd.Context())
			ctx, stop := signal.NotifyContext(cmd.Context(), exit.Signals...)
			defer stop()
			return server.Run(ctx, config)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(serverSettings.Flags)
	return cmd
}
