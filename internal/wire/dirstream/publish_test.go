package dirstream

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConcurrentPublishersFillOnceAndRemoveAStaleStagingDirectory(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, StagePrefix+"image", "content", "half"), 0o755))

	var fills atomic.Int32
	var publishers sync.WaitGroup
	for range 50 {
		publishers.Go(func() {
			assert.NoError(t, Publish(filepath.Join(dir, "image"), func(staged string) error {
				if fills.Add(1) == 1 {
					return os.WriteFile(staged, []byte("whole"), 0o600)
				}
				return os.ErrExist
			}))
		})
	}
	publishers.Wait()

	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(dir, "image")}, left)
	require.EqualValues(t, 1, fills.Load())
}
