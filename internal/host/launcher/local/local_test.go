//go:build !unit

package local_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/launchertest"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/test/harness"
)

func TestLauncher(t *testing.T) {
	base, err := harness.Base()
	require.NoError(t, err)
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	dir := t.TempDir()
	launchertest.Run(t, func() launcher.Launcher {
		l, err := local.New(local.Options{Dir: dir, Cache: harness.Cache(), Runtime: runtime})
		require.NoError(t, err)
		return l
	}, base)
}
