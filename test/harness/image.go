package harness

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"archive/tar"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
)

// Member is an entry in the tar archive of an image layer.
type Member struct {
	tar.Header

	Content string
}

// File returns a regular file that anyone may execute.
func File(name, content string) Member { return Member{tar.Header{Name: name, Mode: 0o755}, content} }

// Tar returns an image layer that holds the members.
func Tar(t *testing.T, members ...Member) []byte {
	t.Helper()
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, m := range members {
		m.Size = int64(len(m.Content))
		require.NoError(t, out.WriteHeader(&m.Header))
		_, err := io.WriteString(out, m.Content)
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	return archive.Bytes()
}

// Image returns an OCI image with the given configuration and layers.
func Image(t *testing.T, config v1.Config, layers ...[]byte) v1.Image {
	t.Helper()
	image, err := mutate.Config(empty.Image, config)
	require.NoError(t, err)
	for _, content := range layers {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(content)), nil
		})
		require.NoError(t, err)
		image, err = mutate.AppendLayers(image, layer)
		require.NoError(t, err)
	}
	return image
}

// Saved writes an image into dir as `docker save` does, and returns the file's path.
func Saved(t *testing.T, dir string, image v1.Image) string {
	t.Helper()
	path := filepath.Join(dir, "image.tar")
	require.NoError(t, tarball.WriteToFile(path, name.MustParseReference("made:here"), image))
	return path
}

var libraryPattern = regexp.MustCompile(`(/\S+) \(0x`)

// Shell returns a small image with the host's bash and a few other tools. A build on it is nearly instant, while a
// build on the base template takes many seconds.
func Shell(t *testing.T) v1.Image {
	t.Helper()
	members := []Member{File("etc/passwd", "root:x:0:0::/root:/bin/bash\n"), File("etc/group", "root:x:0:\n")}
	added := map[string]bool{}
	add := func(name, source string) {
		content, err := os.ReadFile(source)
		require.NoError(t, err)
		if !added[name] {
			members = append(members, File(strings.TrimPrefix(name, "/"), string(content)))
			added[name] = true
		}
	}
	for tool := range strings.FieldsSeq("sh bash cat chmod chown cp grep id ls mkdir sleep stat") {
		program, err := exec.LookPath(tool)
		require.NoError(t, err)
		add("/bin/"+tool, program)
		ldd := Run(exec.CommandContext(t.Context(), "ldd", program))
		for _, library := range libraryPattern.FindAllStringSubmatch(ldd.Stdout, -1) {
			add(library[1], library[1])
		}
	}
	return Image(t, v1.Config{Env: []string{"PATH=/bin"}}, Tar(t, members...))
}
