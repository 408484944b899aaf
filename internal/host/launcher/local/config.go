package local

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
)

// The files that the launcher creates in a runner's directory.
const (
	configFile = "runner.json"
	socketFile = "socket"
	lockFile   = "lock"
	logFile    = "log"
)

const configVersion = 1

// runnerConfig tells a runner how to start. The launcher writes it before creating anything else, so that Remove can
// undo a launch that a crash interrupted. Servers of later releases read it too, so its keys must not change.
type runnerConfig struct {
	Version int              `json:"version"`
	Cgroup  cgroup.Group     `json:"cgroup"`
	Runtime unpacked.Runtime `json:"runtime"`
	// Cache has the images of the built-in templates, and TeamImages has the images that teams have built.
	Cache      string `json:"cache"`
	TeamImages string `json:"own_images"`
	WarmDir    string `json:"warm_dir"`
	Rootless   bool   `json:"rootless"`
	CaptureDir string `json:"capture_dir"`
	VolumeDir  string `json:"volume_dir"`
	GPU        string `json:"gpu,omitempty"`
	ColdBoot   bool   `json:"cold,omitempty"`
	Reserve    int64  `json:"reserve,omitempty"`
	// MicroVM is nil for gVisor.
	MicroVM *microvm.Driver `json:"microvm,omitempty"`
}

func writeConfig(dir string, config runnerConfig) error {
	content, err := json.Marshal(config)
	if err != nil {
		return fmt.Errorf("encode the runner's config: %w", err)
	}
	return os.WriteFile(filepath.Join(dir, configFile), content, 0o600)
}

func readConfig(dir string) (runnerConfig, error) {
	content, err := os.ReadFile(filepath.Join(dir, configFile))
	if err != nil {
		return runnerConfig{}, err
	}
	var config runnerConfig
	if err := json.Unmarshal(content, &config); err != nil {
		return runnerConfig{}, fmt.Errorf("decode the runner's config: %w", err)
	}
	return config, nil
}
