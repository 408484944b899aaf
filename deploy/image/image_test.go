package main

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	oci "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/require"
)

// setUpInputs changes to a new directory that has every input file, and returns options that name those files.
func setUpInputs(t *testing.T) options {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, name := range []string{"program", "LICENSE", "NOTICE", "NOTICES", "one.crt", "two.crt"} {
		require.NoError(t, os.WriteFile(name, []byte(name), 0o600))
	}
	return options{
		repository: "localhost/paddock",
		version:    "1.2.3",
		out:        "dist/image.tar",
		program:    "program",
		notices:    "NOTICES",
		roots:      ".",
	}
}

func TestTheArchiveIsReproducibleAndInBothFormats(t *testing.T) {
	var archives [2][]byte
	var o options
	for i := range archives {
		o = setUpInputs(t)
		require.NoError(t, run(o))
		archives[i], _ = os.ReadFile(o.out)
	}
	require.Equal(t, archives[0], archives[1])

	image, err := tarball.ImageFromPath(o.out, nil)
	require.NoError(t, err)
	require.NoError(t, validate.Image(image))
	dir := t.TempDir()
	require.NoError(t, exec.Command("tar", "-xf", o.out, "-C", dir).Run())
	index, err := oci.ImageIndexFromPath(dir)
	require.NoError(t, err)
	require.NoError(t, validate.Index(index))
}

func TestPaddocksLayerIsOnTopOfTheBase(t *testing.T) {
	o := setUpInputs(t)
	o.base = "base.tar"
	o.env = []string{"A=b"}
	base, err := os.Create(o.base)
	require.NoError(t, err)
	baseFiles := []tarEntry{fileEntry("etc/passwd", []byte("old")), fileEntry("etc/issue", []byte("Debian"))}
	require.NoError(t, writeTar(base, baseFiles))
	require.NoError(t, base.Close())

	image, err := build(o)
	require.NoError(t, err)

	found := map[string]string{}
	root := tar.NewReader(mutate.Extract(image))
	for {
		header, err := root.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		content, _ := io.ReadAll(root)
		found[header.Name] = string(content)
	}
	require.Equal(t, "Debian", found["etc/issue"])
	require.Equal(t, passwdFile, found["etc/passwd"])
	require.Equal(t, "program", found["usr/bin/paddock"])
	require.Contains(t, found["etc/ssl/certs/ca-certificates.crt"], "\none.crt\ntwo.crt\n")
	config, err := image.ConfigFile()
	require.NoError(t, err)
	require.Contains(t, config.Config.Env, "A=b")
}

func TestAnImageNeedsRoots(t *testing.T) {
	o := setUpInputs(t)
	o.roots = filepath.Join(t.TempDir(), "none")
	require.ErrorContains(t, run(o), "has no CA roots")
}
