package rig

import (
	"archive/tar"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

// Busybox is an image that every node has. Its default command sleeps, so it is also the pause image of each pod.
const Busybox = "localhost/busybox:1"

func busybox(t *testing.T) (archive string) {
	t.Helper()
	found, _ := filepath.Glob(unpacked("bin/busybox"))
	merged, _ := filepath.Glob(unpacked("usr/bin/busybox"))
	found = append(found, merged...)
	require.NotEmpty(t, found, "`make cluster-tools` installs busybox")
	program, err := os.ReadFile(found[0])
	require.NoError(t, err)
	members := []harness.Member{harness.File("bin/busybox", string(program))}
	for applet := range strings.FieldsSeq("sh sleep cat wget httpd") {
		link := tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}
		members = append(members, harness.Member{Header: link})
	}
	layer := harness.Tar(t, members...)
	image := harness.Image(t, v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sleep", "365d"}}, layer)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	config.OS = "linux"
	config.Architecture = runtime.GOARCH
	image, err = mutate.ConfigFile(image, config)
	require.NoError(t, err)

	archive = filepath.Join(t.TempDir(), "busybox.tar")
	require.NoError(t, tarball.WriteToFile(archive, name.MustParseReference(Busybox), image))
	return archive
}

// Import loads an archive of images on each node that is running.
func (c *Cluster) Import(t *testing.T, archive string) {
	t.Helper()
	var group sync.WaitGroup
	results := make([]harness.Result, len(c.Nodes))
	for i, n := range c.Nodes {
		if n.initProcess != nil {
			group.Go(func() { results[i] = harness.Run(n.ctr("images", "import", archive)) })
		}
	}
	group.Wait()
	for _, result := range results {
		require.Zero(t, result.Status, result.Stderr)
	}
}

// Tag gives an image a second name on every node, so that a test can upgrade to it.
func (c *Cluster) Tag(t *testing.T, image, other string) {
	t.Helper()
	for _, n := range c.Nodes {
		output(t, n.ctr("images", "tag", "--force", image, other))
	}
}
