package blob_test

import (
	"path/filepath"
	"testing"

	"github.com/paddock-run/paddock/internal/storage/blob/blobtest"
)

func TestDirectory(t *testing.T) {
	t.Run("new path with URL syntax in it", func(t *testing.T) {
		blobtest.Run(t, filepath.Join(t.TempDir(), "not yet", "made?#%"))
	})
	t.Run("file URL", func(t *testing.T) {
		blobtest.Run(t, "file://"+t.TempDir())
	})
}
