package image_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
)

func tarOf(t *testing.T, headers ...*tar.Header) io.Reader {
	t.Helper()
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, header := range headers {
		header.ModTime = time.Unix(1_700_000_000, 0)
		require.NoError(t, out.WriteHeader(header))
		_, err := out.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	return &archive
}

// Digests name stored images and versions, so the same input must give the same digest in every release.
func TestDigestsAreStable(t *testing.T) {
	cache := image.Cache{Dir: t.TempDir()}
	tree, err := unpack.New(cache.Dir, 1<<20)
	require.NoError(t, err)
	defer tree.Close()
	require.NoError(t, tree.AddLayer(tarOf(t,
		&tar.Header{Name: "usr/bin/", Mode: 0o750, Uid: 7, Gid: 8},
		&tar.Header{Name: "usr/bin/su", Mode: 0o4755, Size: 5000},
		&tar.Header{Name: "bin", Typeflag: tar.TypeSymlink, Linkname: "/usr/bin"},
		&tar.Header{Name: "gone", Size: 1},
		&tar.Header{Name: "emptied/old", Size: 1},
		&tar.Header{Name: "replaced", Size: 1},
	)))
	require.NoError(t, tree.AddLayer(tarOf(t,
		&tar.Header{Name: "bin/hard", Typeflag: tar.TypeLink, Linkname: "bin/su"},
		&tar.Header{Name: ".wh.gone"},
		&tar.Header{Name: "emptied/new", Size: 2},
		&tar.Header{Name: "emptied/.wh..wh..opq"},
		&tar.Header{Name: "replaced", Typeflag: tar.TypeFifo},
	)))
	var flat bytes.Buffer
	require.NoError(t, tree.Archive(&flat))
	digest, err := cache.Import(&flat)
	require.NoError(t, err)

	var names []string
	require.NoError(t, cache.ReadImage(digest, func(files fs.FS) error {
		return fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
			names = append(names, name)
			return err
		})
	}))
	require.Equal(t, []string{".", "bin", "emptied", "emptied/new", "usr", "usr/bin", "usr/bin/hard", "usr/bin/su"}, names)

	manifest := image.Manifest{
		Version:     1,
		Name:        "a",
		Description: "b",
		Image:       digest,
		User:        "c",
		Cwd:         "/d",
		Env:         map[string]string{"e": "f"},
		Start:       "g",
		Ready:       "h",
		Warm:        map[string]string{"i": "j"},
		Entrypoint:  []string{"k"},
		Cmd:         []string{"l"},
		Shell:       []string{"m"},
		Health:      []string{"n"},
		Registries:  map[string][]string{"o": {"p"}},
		Harnesses:   []string{"q"},
		Resources:   image.DefaultResources,
	}
	require.Equal(t, "2e124b0195de9b9d43ec52d40b9088c233b8ff70372ac3bcbd797e3caf3857fa", manifest.Digest())
}
