package cli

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

	"github.com/paddock-run/paddock/internal/ops/migrate"
	"github.com/paddock-run/paddock/internal/storage/blob"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) migrate() *cobra.Command {
	var database, storage, fromStorage string
	s := newSettings()
	cmd := localCommand("migrate --database URL --storage URL", "Move this machine's installation into a cluster", 0, 0, func(ctx context.Context, _ []string) error {
		if database == "" || !strings.HasPrefix(storage, "s3://") {
			return usagef("give the cluster's --database as postgres://USER@HOST/DATABASE, and its --storage as s3://BUCKET/PREFIX")
		}
		config, err := s.resolve()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(ctx, endingSignals...)
		defer stop()
		bucket, err := blob.Open(ctx, storage)
		if err != nil {
			return fmt.Errorf("--storage: %w", err)
		}
		source, err := migrate.Open(ctx, migrate.Home{Dir: config.Home, Storage: cmp.Or(fromStorage, config.Storage), MasterKey: config.MasterKey})
		if err != nil {
			return err
		}
		defer source.Close()
		report, err := source.Move(ctx, migrate.Target{
			Database: database, Bucket: bucket, Progress: showCopying(),
			Also: func(ctx context.Context, bucket blob.Bucket) error {
				return config.UploadArtifacts(ctx, bucket, source.MasterKey)
			},
		})
		if err != nil {
			return err
		}
		return a.print(report, describeMove(report)...)
	})
	cmd.Long = cmd.Short + ": its chunks to S3, and then its records to PostgreSQL.\n" +
		"Run `paddock shutdown` before it, and install the chart after it. The home is only read, and the same command goes on after an interruption."
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&database, "database", "", "the `URL` of an empty PostgreSQL database; PGPASSWORD may have its password")
	flags.StringVar(&storage, "storage", "", "the `URL` of an empty S3 bucket or prefix")
	flags.StringVar(&fromStorage, "from-storage", "", "the folder or `URL` that has the chunks now (default the server's storage)")
	for _, name := range []string{"home", "cache", "master-key", "config"} {
		flags.AddFlag(s.flags.Lookup(name))
	}
	return cmd
}

// showCopying prints a line for each twentieth.
func showCopying() func(done, total int64) {
	var shown int64
	return func(done, total int64) {
		if step := 20 * done / total; step > shown {
			shown = step
			fmt.Fprintf(os.Stderr, "[%-20s] %s of %s\n", strings.Repeat("#", int(step)), paddock.Size(done), paddock.Size(total))
		}
	}
}

func describeMove(r *migrate.Report) []string {
	lines := []string{fmt.Sprintf("Moved %d records, and %d packs of %s in all.", r.Records, r.Packs, paddock.Size(r.Bytes))}
	if r.Already {
		lines[0] = "This installation has been moved there already."
	}
	if r.Lost > 0 {
		lines = append(lines, fmt.Sprintf("%d damaged packs were missing, and still are.", r.Lost))
	}
	lines = append(lines, "", "Nothing can be read without the master key. Put it in the chart's namespace:",
		"  kubectl create secret generic paddock-keys --from-file=master-key="+shellQuote(r.MasterKey)+` --from-literal=operator-key="pdk_$(openssl rand -hex 20)"`,
		"Then install the chart with keys.existingSecret=paddock-keys, and this database and storage.")
	for _, team := range slices.Sorted(maps.Keys(r.TeamKeys)) {
		lines = append(lines, fmt.Sprintf("The cluster must also reach the key of the team %s, at %s.", team, printable(r.TeamKeys[team])))
	}
	return append(lines, "API keys go on working. Set PADDOCK_URL for their clients: nothing that is done in this home from now on reaches the cluster.")
}
