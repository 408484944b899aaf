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

// The programs only tell their versions, which is all that a choice asks of them.
func TestChoosingAMonitor(t *testing.T) {
	const firecracker, jailer, qemu = "firecracker=v1.16.1 ", "jailer=v1.16.1 ", "qemu-system-x86_64=10.0.2 "
	for _, c := range []struct {
		installed string
		settings  Settings
		rootless  bool
		wall      sandbox.Backend
		// says is the refusal, or why Firecracker was passed over.
		says string
	}{
		{installed: firecracker + jailer + qemu, wall: sandbox.BackendFirecracker},
		{installed: firecracker + jailer + qemu, settings: Settings{Unjailed: true}, wall: sandbox.BackendFirecracker},
		{installed: firecracker + jailer + qemu, settings: Settings{Monitor: QEMU}, wall: sandbox.BackendQEMU},
		{installed: qemu, wall: sandbox.BackendQEMU},
		{installed: firecracker + qemu, wall: sandbox.BackendQEMU, says: "jailer is not installed"},
		{installed: firecracker + jailer + qemu, rootless: true, wall: sandbox.BackendQEMU, says: "jailer needs root"},
		{installed: "firecracker=v1.9.0 " + jailer + qemu, wall: sandbox.BackendQEMU, says: "install 1.14 or later"},
		{installed: firecracker, says: "jailer is not installed"},
		{installed: firecracker + qemu, settings: Settings{Monitor: Firecracker}, says: "--microvm-unjailed"},
		{installed: firecracker, settings: Settings{Unjailed: true}, wall: sandbox.BackendFirecrackerUnjailed},
		{installed: firecracker + jailer, settings: Settings{Unjailed: true}, rootless: true, wall: sandbox.BackendFirecrackerUnjailed},
		{installed: "qemu-system-x86_64=6.2.0", says: "install 7.2 or later"},
		{says: "qemu-system-x86_64 is not installed"},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		for program := range strings.FieldsSeq(c.installed) {
			name, version, _ := strings.Cut(program, "=")
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho version "+version), 0o755))
		}
		d := &Driver{Rootless: c.rootless}
		switch err := d.choose(t.Context(), c.settings); {
		case c.wall == "":
			require.True(t, errdefs.Is(err, errdefs.IsolationUnavailable), "%+v", c)
			require.ErrorContains(t, err, c.says)
		case c.says == "":
			require.Equal(t, []any{nil, c.wall, true}, []any{err, d.Wall(), d.Passed == nil}, "%+v", c)
		default:
			require.Equal(t, []any{nil, c.wall}, []any{err, d.Wall()}, "%+v", c)
			require.ErrorContains(t, d.Passed, c.says)
		}
	}
}

func TestEmulationIsNeverChosenUnasked(t *testing.T) {
	d, err := Find(t.Context(), Settings{}, false)
	if err == nil {
		require.False(t, d.Emulated)
	} else {
		require.True(t, errdefs.Is(err, errdefs.IsolationUnavailable), err)
	}
}
