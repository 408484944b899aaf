//go:build !unit

package local_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/bundle"
	"github.com/paddock-run/paddock/internal/launch"
	"github.com/paddock-run/paddock/internal/launch/launchtest"
	"github.com/paddock-run/paddock/internal/launch/local"
	"github.com/paddock-run/paddock/test/harness"
)

func TestLauncher(t *testing.T) {
	base, err := harness.Base()
	require.NoError(t, err)
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	dir := t.TempDir()
	launchtest.Run(t, func() launch.Launcher {
		launcher, err := local.New(local.Options{Dir: dir, Cache: harness.Cache(), Runtime: runtime})
		require.NoError(t, err)
		return launcher
	}, base)
}
