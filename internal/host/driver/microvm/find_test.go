package microvm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// installPrograms puts scripts on PATH that only print their versions, which is all that choosing a monitor needs.
// The list has the form "NAME=VERSION NAME=VERSION".
func installPrograms(t *testing.T, list string) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for program := range strings.FieldsSeq(list) {
		name, version, _ := strings.Cut(program, "=")
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho version "+version), 0o755))
	}
}

func TestChoosingAMonitor(t *testing.T) {
	const (
		firecracker = "firecracker=v1.16.1 "
		jailer      = "jailer=v1.16.1 "
		qemu        = "qemu-system-x86_64=10.0.2 "
		all         = firecracker + jailer + qemu
	)
	unjailed := Settings{Unjailed: true}
	cases := map[string]struct {
		installed string
		settings  Settings
		rootless  bool
		// backend is empty if no monitor can be used.
		backend sandbox.Backend
		// message is part of the error, or of the reason why Firecracker is not used.
		message string
	}{
		"Firecracker is preferred": {installed: all, backend: sandbox.BackendFirecracker},
		"a jailer is always used":  {installed: all, settings: unjailed, backend: sandbox.BackendFirecracker},
		"QEMU is requested":        {installed: all, settings: Settings{Monitor: QEMU}, backend: sandbox.BackendQEMU},
		"only QEMU":                {installed: qemu, backend: sandbox.BackendQEMU},
		"QEMU for want of a jailer": {
			installed: firecracker + qemu, backend: sandbox.BackendQEMU, message: "jailer is not installed",
		},
		"QEMU for want of root": {
			installed: all, rootless: true, backend: sandbox.BackendQEMU, message: "jailer needs root",
		},
		"QEMU because Firecracker is too old": {
			installed: "firecracker=v1.9.0 " + jailer + qemu, backend: sandbox.BackendQEMU, message: "install 1.14 or later",
		},
		"neither a jailer nor QEMU": {installed: firecracker, message: "jailer is not installed"},
		"Firecracker is requested without a jailer": {
			installed: firecracker + qemu, settings: Settings{Monitor: Firecracker}, message: "--microvm-unjailed",
		},
		"unjailed for want of a jailer": {
			installed: firecracker, settings: unjailed, backend: sandbox.BackendFirecrackerUnjailed,
		},
		"unjailed for want of root": {
			installed: firecracker + jailer, settings: unjailed, rootless: true, backend: sandbox.BackendFirecrackerUnjailed,
		},
		"QEMU is too old":      {installed: "qemu-system-x86_64=6.2.0", message: "install 7.2 or later"},
		"nothing is installed": {message: "qemu-system-x86_64 is not installed"},
	}

	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			installPrograms(t, c.installed)
			d := &Driver{Rootless: c.rootless}

			err := d.chooseMonitor(t.Context(), c.settings)

			if c.backend == "" {
				require.True(t, errdefs.Is(err, errdefs.IsolationUnavailable), err)
				require.ErrorContains(t, err, c.message)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.backend, d.Backend())
			if c.message == "" {
				require.Nil(t, d.FallbackReason)
			} else {
				require.ErrorContains(t, d.FallbackReason, c.message)
			}
		})
	}
}

func TestEmulationIsNeverChosenByDefault(t *testing.T) {
	d, err := Find(t.Context(), Settings{}, false)
	if err != nil {
		require.True(t, errdefs.Is(err, errdefs.IsolationUnavailable), err)
		return
	}
	require.False(t, d.Emulated)
}
