package gvisor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/driver"
)

func TestAGenerationIsSharedOnlyIfNothingCanWriteToIt(t *testing.T) {
	for name, keepsWriter := range map[string]bool{"an honest sentry": false, "a sentry that keeps writing": true} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			root, err := os.OpenRoot(dir)
			require.NoError(t, err)
			set := &generations{dir: dir, readOnly: root}
			defer set.close()
			name := driver.NewGenerationName()
			writer, reader, err := set.create(name)
			require.NoError(t, err)
			defer reader.Close()
			defer writer.Close()
			_, err = writer.WriteString("before")
			require.NoError(t, err)
			if !keepsWriter {
				require.NoError(t, writer.Close())
			}

			checkpoint := t.TempDir()
			require.NoError(t, set.addTo(checkpoint))
			_, _ = writer.WriteAt([]byte("after!"), 0)

			content, err := os.ReadFile(filepath.Join(checkpoint, name))
			require.NoError(t, err)
			require.Equal(t, "before", string(content))
			mapped, err := reader.Stat()
			require.NoError(t, err)
			shared, err := os.Stat(filepath.Join(checkpoint, name))
			require.NoError(t, err)
			require.Equal(t, !keepsWriter, os.SameFile(mapped, shared))
		})
	}
}
