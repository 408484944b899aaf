package settings

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// storageSettings cover snapshots and the keys that encrypt them.
type storageSettings struct {
	schedule           string
	checkpointInterval paddock.Duration
	checkpointMax      paddock.Size
	checkpointCache    paddock.Size
	grace              paddock.Duration
	keyCheckInterval   paddock.Duration
}

func (s *storageSettings) register(flags *pflag.FlagSet, config *server.Config) {
	s.checkpointInterval = paddock.Minute
	s.checkpointMax = 256 * paddock.MiB
	s.checkpointCache = 8 * paddock.GiB
	s.grace = 10 * paddock.Minute
	s.keyCheckInterval = 10 * paddock.Second

	flags.StringVar(&config.Storage, "storage", "",
		"where to store snapshots: a directory, or a `URL` such as s3://BUCKET/PREFIX (default store in the home)")
	flags.StringVar(&s.schedule, "snapshot-schedule", snapshot.DefaultSchedule,
		"how often to take automatic snapshots and how long to keep them, as `EVERY:FOR` tiers, or off")
	flags.BoolVar(&config.Snapshots.Steps, "step-snapshots", true,
		"take a snapshot of each command, cell, tool call and file call that changes files")
	flags.Var(cmdline.Duration(&s.checkpointInterval), "checkpoint-every",
		"minimum time between automatic checkpoints (snapshots with memory); 0 disables them")
	flags.Var(cmdline.Size(&s.checkpointMax), "checkpoint-max",
		"take no automatic checkpoints of a microVM that uses more memory and disk than this")
	flags.Var(cmdline.Size(&s.checkpointCache), "checkpoint-cache",
		"disk space for recent checkpoints, which are kept unencrypted so that they restore at once; 0 keeps none")
	flags.Var(cmdline.Duration(&s.grace), "storage-grace", "how long to keep stored data after no snapshot needs it")
	flags.StringVar(&config.MasterKey, "master-key", "",
		"the `file` with the key that encrypts secrets and snapshots (default master.key in the home)")
	flags.Var(cmdline.Duration(&s.keyCheckInterval), "key-check-every",
		"how often to test teams' own encryption keys; a key that fails three times in a row counts as revoked")
}

func (s *storageSettings) apply(config *server.Config) error {
	schedule, err := snapshot.ParseSchedule(s.schedule)
	if err != nil {
		return fmt.Errorf("snapshot-schedule: %w", err)
	}
	config.Snapshots.Schedule = schedule
	config.Snapshots.CheckpointEvery = time.Duration(s.checkpointInterval)
	config.Snapshots.CheckpointMax = int64(s.checkpointMax)
	config.Snapshots.CheckpointCache = int64(s.checkpointCache)
	config.Snapshots.Grace = time.Duration(s.grace)

	config.KeyCheckInterval = time.Duration(s.keyCheckInterval)
	if config.KeyCheckInterval < 100*time.Millisecond {
		return errors.New("key-check-every must be at least 100ms")
	}
	return nil
}
