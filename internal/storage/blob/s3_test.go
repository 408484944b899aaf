//go:build slow

package blob_test

import (
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/storage/blob/blobtest"
	"github.com/paddock-run/paddock/test/harness"
)

func TestSlowS3(t *testing.T) {
	s3 := harness.S3(t)
	t.Setenv("HOME", t.TempDir())
	for _, entry := range s3.Env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	blobtest.Run(t, s3.URL)
}
