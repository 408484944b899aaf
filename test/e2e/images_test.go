package e2e

import (
	"archive/tar"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// distrolessImage returns an image with one static program, a numeric user, and a second layer that deletes files from
// the first.
func distrolessImage(t *testing.T) v1.Image {
	t.Helper()
	program, err := goClient()
	require.NoError(t, err)
	lower := harness.Tar(t,
		harness.File("app/client", string(program)),
		harness.File("app/kept", "first"),
		harness.File("app/removed", "x"),
		harness.File("cache/old", "x"))
	upper := harness.Tar(t,
		harness.File("app/.wh.removed", ""),
		harness.File("cache/.wh..wh..opq", ""),
		harness.File("cache/new", "y"))
	return harness.Image(t, v1.Config{User: "65532", WorkingDir: "/app", Env: []string{"PATH=/app"}}, lower, upper)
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

// pushToRegistry pushes an image to a new registry on loopback, whose login is me:dummy.
func pushToRegistry(t *testing.T, image v1.Image) name.Reference {
	t.Helper()
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "me:dummy" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	ref, err := name.ParseReference(strings.TrimPrefix(server.URL, "http://") + "/team/app:v1")
	require.NoError(t, err)
	require.NoError(t, remote.Write(ref, image, remote.WithAuth(&authn.Basic{Username: "me", Password: "dummy"})))
	return ref
}

func TestImagesComeFromARegistryALayoutOrATar(t *testing.T) {
	t.Parallel()
	image := distrolessImage(t)
	ref := pushToRegistry(t, image)
	address := ref.Context().RegistryStr()

	require.Contains(t, shared.CLI("template", "build", "app", "--image", ref.String()).Stderr, "--private-range",
		"loopback is closed to pulls as to sandboxes")
	s := newWorldServer(t, "PADDOCK_PRIVATE_RANGE=127.0.0.1/32")
	s.Env = append(s.Env, "DOCKER_CONFIG="+s.Dir)
	require.Contains(t, s.CLI("template", "build", "app", "--image", ref.String()).Stderr, "docker login")
	writeLocal(t, filepath.Join(s.Dir, "config.json"),
		fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte("me:dummy"))))
	pulled := cli(t, s, "", "template", "build", "app", "--image", ref.String())
	requireDistroless(t, s.Client, "app")

	dir, err := layout.Write(filepath.Join(s.Dir, "layout"), empty.Index)
	require.NoError(t, err)
	require.NoError(t, dir.AppendImage(image))
	require.Equal(t, pulled, cli(t, s, "", "template", "build", "app", "layout"))
	require.Equal(t, pulled, cli(t, s, "", "template", "build", "app", harness.Saved(t, s.Dir, image)))

	// Move the template to a server that has never seen it.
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
		`"a/../../outside"`: harness.Tar(t, harness.File("a/../../outside", "x")),
		"out of the root": harness.Tar(t, harness.Member{
			Header: tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../../master.key"},
		}),
		"--max-template-size": harness.Tar(t, harness.File("zeros", strings.Repeat("\x00", 9<<20))),
	} {
		result := s.CLI("template", "build", "bad", harness.Saved(t, s.Dir, harness.Image(t, v1.Config{}, layer)))
		require.Equal(t, 1, result.Status)
		require.Contains(t, result.Stderr, reason)
	}
	requireCode(t, "template_not_found", errOf(s.Client.Template(t.Context(), "bad")))

	// A symbolic link resolves inside the image, as it would in the guest.
	through := harness.Tar(t, harness.Member{Header: tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: s.Dir}},
		harness.File("link/outside", "x"))
	cli(t, s, "", "template", "build", "linked", harness.Saved(t, s.Dir, harness.Image(t, v1.Config{}, through)))
	require.NoError(t,
		errOf(createOn(t, s.Client, paddock.CreateRequest{Template: "linked"}).Files.Stat(t.Context(), outside)))
	require.NoFileExists(t, outside)
}

// openRegistry is a registry that the shared server can pull from without a login.
type openRegistry struct {
	t    *testing.T
	host string
	// local is the address through which the test pushes.
	local string
	// manifestGets counts the requests that Docker Hub would count as pulls.
	manifestGets atomic.Int32
}

func newOpenRegistry(t *testing.T) *openRegistry {
	t.Helper()
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(inner)
	t.Cleanup(server.Close)
	r := &openRegistry{t: t, local: strings.TrimPrefix(server.URL, "http://")}
	r.host = serve(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet && strings.Contains(req.URL.Path, "/manifests/") {
			r.manifestGets.Add(1)
		}
		inner.ServeHTTP(w, req)
	})
	return r
}

// push returns the name by which the server pulls the image.
func (r *openRegistry) push(repositoryAndTag string, image v1.Image) string {
	r.t.Helper()
	require.NoError(r.t, remote.Write(must(name.ParseReference(r.local+"/"+repositoryAndTag))(r.t), image))
	return r.host + "/" + repositoryAndTag
}

func TestAnImageIsPulledAgainOnlyIfItsTagHasMoved(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	r := newOpenRegistry(t)
	versionOf := func(content string) v1.Image {
		return harness.Image(t, v1.Config{}, harness.Tar(t, harness.File("version", content)))
	}
	image := r.push("app:v", versionOf("1"))
	first, _ := u.build("app", "--image", image)
	again, _ := u.build("app", "--image", image)
	require.Equal(t, first, again)
	require.EqualValues(t, 1, r.manifestGets.Load())

	r.push("app:v", versionOf("2"))
	moved, _ := u.build("app", "--image", image)
	require.NotEqual(t, first, moved)
}
