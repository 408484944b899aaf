package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/sandbox"
)

// saveAction writes a checkpoint of a running guest as unpatched gVisor does, and lets the guest continue. It is for
// the benchmarks' baselines. Paddock's own checkpoints have generations, and the driver asks the sentry for them.
type saveAction struct{ dir string }

func (s *saveAction) SetFlags(f *flag.FlagSet) {
	f.StringVar(&s.dir, "into", "", "an empty directory for the checkpoint")
}

func (s *saveAction) run(conf *config.Config) error {
	sentry, err := readSentryFile(conf)
	if err != nil {
		return err
	}
	options := sandbox.CheckpointOpts{
		Compression: statefile.CompressionLevelNone,
		Resume:      true,
		StateEngine: new(config.StateEngineGraph),
	}
	if err := sentry.Checkpoint(conf, containerID, s.dir, options); err != nil {
		return fmt.Errorf("write the checkpoint: %w", err)
	}
	return nil
}

// sentryFile returns the path of the file in which start tells save how to reach the sentry.
func sentryFile(conf *config.Config) string { return filepath.Join(conf.RootDir, "kernel.json") }

func writeSentryFile(conf *config.Config, sentry *sandbox.Sandbox) error {
	content, err := json.Marshal(sentry)
	if err != nil {
		return fmt.Errorf("encode the sentry's state: %w", err)
	}
	return os.WriteFile(sentryFile(conf), content, 0o600)
}

func readSentryFile(conf *config.Config) (*sandbox.Sandbox, error) {
	content, err := os.ReadFile(sentryFile(conf))
	if err != nil {
		return nil, err
	}
	var sentry sandbox.Sandbox
	if err := json.Unmarshal(content, &sentry); err != nil {
		return nil, fmt.Errorf("decode the sentry's state: %w", err)
	}
	return &sentry, nil
}
