package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/sandbox"
)

func kernelFile(conf *config.Config) string { return filepath.Join(conf.RootDir, "kernel.json") }

// remember leaves what save needs to find a kernel.
func remember(conf *config.Config, kernel *sandbox.Sandbox) error {
	content, err := json.Marshal(kernel)
	return errors.Join(err, os.WriteFile(kernelFile(conf), content, 0o600))
}

// save writes a checkpoint, and lets the guest run on.
type save struct{ into string }

func (s *save) SetFlags(f *flag.FlagSet) { f.StringVar(&s.into, "into", "", "an empty folder") }

func (s *save) run(conf *config.Config) error {
	var kernel sandbox.Sandbox
	content, err := os.ReadFile(kernelFile(conf))
	if err == nil {
		err = json.Unmarshal(content, &kernel)
	}
	if err != nil {
		return err
	}
	return kernel.Checkpoint(conf, id, s.into, sandbox.CheckpointOpts{Compression: statefile.CompressionLevelNone, Resume: true})
}
