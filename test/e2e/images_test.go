package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

type member struct {
	tar.Header

	content string
}

func file(name, content string) member { return member{tar.Header{Name: name, Mode: 0o755}, content} }

func tarOf(t *testing.T, members ...member) []byte {
	t.Helper()
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, m := range members {
		m.Size = int64(len(m.content))
		require.NoError(t, out.WriteHeader(&m.Header))
		require.NoError(t, errOf(io.WriteString(out, m.content)))
	}
	require.NoError(t, out.Close())
	return archive.Bytes()
}

func imageOf(t *testing.T, config v1.Config, layers ...[]byte) v1.Image {
	t.Helper()
	image, err := mutate.Config(empty.Image, config)
	require.NoError(t, err)
	for _, content := range layers {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
		require.NoError(t, err)
		image, err = mutate.AppendLayers(image, layer)
		require.NoError(t, err)
	}
	return image
}

func saved(t *testing.T, dir string, image v1.Image) string {
	t.Helper()
	path := filepath.Join(dir, "image.tar")
	require.NoError(t, tarball.WriteToFile(path, name.MustParseReference("made:here"), image))
	return path
}

// distroless has one static program, a user that is only a number, and a second layer that removes from the first.
func distroless(t *testing.T) v1.Image {
	t.Helper()
	program, err := goClient()
	require.NoError(t, err)
	return imageOf(t, v1.Config{User: "65532", WorkingDir: "/app", Env: []string{"PATH=/app"}},
		tarOf(t, file("app/client", string(program)), file("app/kept", "first"), file("app/removed", "x"), file("cache/old", "x")),
		tarOf(t, file("app/.wh.removed", ""), file("cache/.wh..wh..opq", ""), file("cache/new", "y")))
}

func requireDistroless(t *testing.T, client *paddock.Client, template string) {
	t.Helper()
	host := serve(greetAndEcho)
	box := createOn(t, client, paddock.CreateRequest{Template: template, Allow: []string{host}})
	var names []string
	for _, dir := range []string{"/app", "/cache"} {
		entries, err := box.Files.List(t.Context(), dir, 1)
		require.NoError(t, err)
		for _, e := range entries {
			names = append(names, e.Path)
		}
	}
	require.Equal(t, []string{"/app/client", "/app/kept", "/cache/new"}, names)
	fetched := run(t, box, paddock.CommandRequest{Argv: []string{"client", "websocket", "wss://" + host}})
	require.Contains(t, fetched.Stdout, "welcome", fetched.Stderr)
	require.Equal(t, "KernelUnavailable", cell(t, box, paddock.CodeRequest{Language: "bash"}).Error.Name)
}

func TestImagesComeFromARegistryALayoutOrATar(t *testing.T) {
	t.Parallel()
	inner, image := registry.New(registry.Logger(log.New(io.Discard, "", 0))), distroless(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "me:dummy" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, r)
	}))
	defer server.Close()
	address := strings.TrimPrefix(server.URL, "http://")
	ref, err := name.ParseReference(address + "/team/app:v1")
	require.NoError(t, err)
	require.NoError(t, remote.Write(ref, image, remote.WithAuth(&authn.Basic{Username: "me", Password: "dummy"})))

	require.Contains(t, shared.CLI("template", "build", "app", "--image", ref.String()).Stderr, "--private-range", "loopback is closed to pulls as to sandboxes")
	s := newWorldServer(t, "PADDOCK_PRIVATE_RANGE=127.0.0.1/32")
	s.Env = append(s.Env, "DOCKER_CONFIG="+s.Dir)
	require.Contains(t, s.CLI("template", "build", "app", "--image", ref.String()).Stderr, "docker login")
	writeLocal(t, filepath.Join(s.Dir, "config.json"), fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte("me:dummy"))))
	pulled := cli(t, s, "", "template", "build", "app", "--image", ref.String())
	requireDistroless(t, s.Client, "app")

	dir, err := layout.Write(filepath.Join(s.Dir, "layout"), empty.Index)
	require.NoError(t, err)
	require.NoError(t, dir.AppendImage(image))
	require.Equal(t, pulled, cli(t, s, "", "template", "build", "app", "layout"))
	require.Equal(t, pulled, cli(t, s, "", "template", "build", "app", saved(t, s.Dir, image)))

	// To a host that has never seen it.
	cli(t, s, "", "template", "export", "app", "app.tar")
	u := newUser(t)
	require.Equal(t, pulled, strings.TrimSpace(u.ok("template", "import", filepath.Join(s.Dir, "app.tar"))))
	requireDistroless(t, u.Client, "app")
	requireCode(t, "template_not_found", errOf(newTeam(t).Create(t.Context(), paddock.CreateRequest{Template: "app"})))
}

func TestHostileLayersAreRefused(t *testing.T) {
	t.Parallel()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_MAX_TEMPLATE_SIZE=8m")
	require.NoError(t, s.Start())
	outside := filepath.Join(s.Dir, "outside")
	for reason, layer := range map[string][]byte{
		`"a/../../outside"`:   tarOf(t, file("a/../../outside", "x")),
		"out of the root":     tarOf(t, member{Header: tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../../master.key"}}),
		"--max-template-size": tarOf(t, file("zeros", strings.Repeat("\x00", 9<<20))),
	} {
		result := s.CLI("template", "build", "bad", saved(t, s.Dir, imageOf(t, v1.Config{}, layer)))
		require.Equal(t, 1, result.Status)
		require.Contains(t, result.Stderr, reason)
	}
	requireCode(t, "template_not_found", errOf(s.Client.Template(t.Context(), "bad")))

	// A link leads where it would in the guest.
	through := tarOf(t, member{Header: tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: s.Dir}}, file("link/outside", "x"))
	cli(t, s, "", "template", "build", "linked", saved(t, s.Dir, imageOf(t, v1.Config{}, through)))
	require.NoError(t, errOf(createOn(t, s.Client, paddock.CreateRequest{Template: "linked"}).Files.Stat(t.Context(), outside)))
	require.NoFileExists(t, outside)
}
