package servercmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/settings"
	"github.com/paddock-run/paddock/internal/server"
)

// NewTemplateUploadCommand returns `paddock template upload`. It is the only template command that bypasses the API: it
// copies from this machine's cache straight to a cluster's bucket.
func NewTemplateUploadCommand() *cobra.Command {
	var cluster server.Installation
	cmd := &cobra.Command{
		Use:   "upload NAME...",
		Short: "Upload built-in templates from this machine to a cluster",
		Long: `Upload built-in templates that this machine has built to a cluster's storage. Use this when the
cluster cannot reach Debian's package archive. This executable must be the same release as the
cluster's, and run on the same CPU architecture.`,
		Example: "  paddock template upload base code --storage s3://bucket/paddock --master-key master.key",
		Args:    cmdline.AtLeast(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !strings.HasPrefix(cluster.Storage, "s3://") || cluster.MasterKey == "" {
				return exit.Usagef("give the cluster's --storage, as an s3:// URL, and its --master-key")
			}
			return uploadTemplates(cmd.Context(), cluster, args)
		},
	}
	cmd.Flags().StringVar(&cluster.Storage, "storage", "", "the `URL` of the cluster's bucket")
	cmd.Flags().StringVar(&cluster.MasterKey, "master-key", "", "the `file` with the cluster's master key")
	return cmd
}

func uploadTemplates(ctx context.Context, cluster server.Installation, names []string) error {
	config, err := settings.Load()
	if err != nil {
		return err
	}
	builtIns, _, err := config.LoadBuiltIns()
	if err != nil {
		return err
	}
	artifacts, err := cluster.OpenArtifactCache(ctx)
	if err != nil {
		return err
	}

	for _, name := range names {
		if err := builtIns.Upload(ctx, artifacts, name); err != nil {
			return err
		}
	}
	return nil
}
