package blob_test

import (
	"path/filepath"
	"testing"

	"github.com/paddock-run/paddock/internal/storage/blob/blobtest"
)

func TestFolder(t *testing.T) {
	blobtest.Run(t, filepath.Join(t.TempDir(), "not yet", "made?#%"))
	blobtest.Run(t, "file://"+t.TempDir())
}
