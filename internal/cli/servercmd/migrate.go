package servercmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	"github.com/paddock-run/paddock/internal/cli/settings"
	"github.com/paddock-run/paddock/internal/ops/migrate"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/storage/blob"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type migrateFlags struct {
	database    string
	storage     string
	fromStorage string
}

func newMigrateCommand(out *output.Printer) *cobra.Command {
	var options migrateFlags
	serverSettings := settings.New()
	cmd := &cobra.Command{
		Use:   "migrate --database URL --storage URL",
		Short: "Move this machine's installation to a cluster",
		Long: `Move this machine's installation to a cluster: first its stored data to S3, then its database
to PostgreSQL.

Run "paddock shutdown" first, and install the Helm chart afterwards. The home directory is only read.
If the move is interrupted, run the same command again to continue it.`,
		Example: "  paddock migrate --database postgres://paddock@db.example.com/paddock --storage s3://bucket/paddock",
		Args:    cmdline.Exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.database == "" || !strings.HasPrefix(options.storage, "s3://") {
				return exit.Usagef("give the cluster's --database as postgres://USER@HOST/DATABASE, " +
					"and its --storage as s3://BUCKET/PREFIX")
			}
			config, err := serverSettings.Resolve()
			if err != nil {
				return err
			}

			ctx, stop := signal.NotifyContext(cmd.Context(), exit.Signals...)
			defer stop()
			report, err := options.move(ctx, config)
			if err != nil {
				return err
			}
			return out.Result(report, formatMigration(report)...)
		},
	}

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.database, "database", "",
		"the `URL` of an empty PostgreSQL database; its password may be in PGPASSWORD")
	flags.StringVar(&options.storage, "storage", "", "the `URL` of an empty S3 bucket or prefix")
	flags.StringVar(&options.fromStorage, "from-storage", "",
		"the directory or `URL` that holds the data now (default the server's storage)")
	for _, name := range []string{"home", "cache", "master-key", "config"} {
		flags.AddFlag(serverSettings.Flags.Lookup(name))
	}
	return cmd
}

func (f *migrateFlags) move(ctx context.Context, config server.Config) (*migrate.Report, error) {
	bucket, err := blob.Open(ctx, f.storage)
	if err != nil {
		return nil, fmt.Errorf("--storage: %w", err)
	}
	source, err := migrate.Open(ctx, migrate.Home{
		Dir:       config.Home,
		Storage:   cmp.Or(f.fromStorage, config.Storage),
		MasterKey: config.MasterKey,
	})
	if err != nil {
		return nil, err
	}
	defer source.Close()

	return source.Move(ctx, migrate.Target{
		Database: f.database,
		Bucket:   bucket,
		Progress: newCopyProgress(),
		UploadExtras: func(ctx context.Context, bucket blob.Bucket) error {
			return config.UploadArtifacts(ctx, bucket, source.MasterKey)
		},
	})
}

// newCopyProgress returns a function that prints a line whenever the progress bar grows.
func newCopyProgress() func(done, total int64) {
	shown := 0
	return func(done, total int64) {
		if filled := int(output.BarSteps * done / total); filled > shown {
			shown = filled
			fmt.Fprintf(os.Stderr, "%s %s of %s\n", output.Bar(filled), paddock.Size(done), paddock.Size(total))
		}
	}
}

func formatMigration(report *migrate.Report) []string {
	summary := fmt.Sprintf("Moved %d records and %d packs (%s).", report.Records, report.Packs, paddock.Size(report.Bytes))
	if report.AlreadyMoved {
		summary = "This installation has been moved there already."
	}
	lines := []string{summary}
	if report.LostPacks > 0 {
		lines = append(lines, fmt.Sprintf("%d damaged packs were missing, so they could not be moved.", report.LostPacks))
	}

	lines = append(lines,
		"",
		"The cluster needs the master key to read this data. Store the key in the chart's namespace:",
		"  kubectl create secret generic paddock-keys --from-file=master-key="+output.ShellQuote(report.MasterKey)+
			` --from-literal=operator-key="pdk_$(openssl rand -hex 20)"`,
		"Then install the chart with keys.existingSecret=paddock-keys, and with this database and storage.",
	)
	for _, team := range slices.Sorted(maps.Keys(report.TeamKeys)) {
		location := output.Printable(report.TeamKeys[team])
		lines = append(lines, fmt.Sprintf("The cluster also needs access to the key of the team %s, at %s.", team, location))
	}
	return append(lines,
		"Existing API keys keep working. Point their clients at the cluster with PADDOCK_URL: "+
			"later changes on this machine do not reach the cluster.")
}
