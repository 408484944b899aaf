package builder_test

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// fixture builds Dockerfiles through the template service, on fake runners.
type fixture struct {
	*controltest.Plane

	t *testing.T
	// context has the files of the next build's context.
	context map[string]string
}

func newFixture(t *testing.T, options ...controltest.Option) *fixture {
	t.Helper()
	return &fixture{Plane: controltest.New(t, options...), t: t}
}

// archiveOf returns a tar archive of files that the user with ID 7 owns.
func archiveOf(t *testing.T, files map[string]string) string {
	t.Helper()
	var archive strings.Builder
	out := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: name, Mode: 0o644, Uid: 7, Size: int64(len(files[name])), ModTime: time.Now()}
		require.NoError(t, out.WriteHeader(header))
		_, err := io.WriteString(out, files[name])
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	return archive.String()
}

// try builds the template "app", and returns the build's log and its error.
func (f *fixture) try(req paddock.BuildRequest) (string, *errdefs.Error) {
	f.t.Helper()
	ctx := f.t.Context()
	req.Name = "app"
	if f.context != nil {
		upload, err := f.Templates.Upload(ctx, f.Caller, strings.NewReader(archiveOf(f.t, f.context)), -1)
		require.NoError(f.t, err)
		req.Context = upload
	}
	build, err := f.Templates.StartBuild(ctx, f.Caller, &req)
	require.NoError(f.t, err)

	var log []byte
	build, err = f.Templates.FollowBuild(ctx, f.Caller, build.ID, 0, func(part []byte) error {
		log = append(log, part...)
		return nil
	})
	require.NoError(f.t, err)
	return string(log), build.Error
}

func (f *fixture) build(dockerfile string) string {
	f.t.Helper()
	log, err := f.try(paddock.BuildRequest{Dockerfile: dockerfile})
	require.Nil(f.t, err, log)
	return log
}

func (f *fixture) manifest(ref string) *image.Manifest {
	f.t.Helper()
	manifest, err := f.Templates.Describe(f.t.Context(), f.Caller.Team, ref)
	require.NoError(f.t, err)
	return manifest
}

// files returns the content of each file under a directory of the built image, by relative path.
func (f *fixture) files(dir string) map[string]string {
	f.t.Helper()
	files := map[string]string{}
	err := f.Host.ReadImage(f.manifest("app").Image, func(root fs.FS) error {
		return fs.WalkDir(root, dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(root, name)
			files[strings.TrimPrefix(name, dir+"/")] = string(content)
			return err
		})
	})
	require.NoError(f.t, err)
	return files
}

func TestInstructionsSetTheManifest(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.build(`FROM base AS first
CMD ["inherited"]
FROM first
ARG WHO=world
ENV GREETING="hello $WHO"
LABEL a=b
WORKDIR src
USER root
SHELL ["bash", "-c"]
ENTRYPOINT serve now
HEALTHCHECK CMD ["probe"]`)

	manifest := f.manifest("app")
	require.Equal(t, "hello world", manifest.Env["GREETING"])
	require.NotContains(t, manifest.Env, "WHO")
	require.Equal(t, "/home/user/src", manifest.Cwd)
	require.Equal(t, "root", manifest.User)
	require.Equal(t, []string{"bash", "-c", "serve now"}, manifest.Entrypoint)
	require.Empty(t, manifest.Cmd, "ENTRYPOINT resets an inherited CMD")
	require.Equal(t, []string{"CMD", "probe"}, manifest.Health)
}

func TestRunTakesEveryFormOfCommand(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.build(`FROM base
WORKDIR /tmp/out
ARG WORD=argument
RUN echo -n $WORD > shell
RUN ["touch", "exec"]
RUN <<END
echo -n script > heredoc
END
RUN <<END
#!/bin/sh
whoami > shebang
END`)
	want := map[string]string{"shell": "argument", "exec": "", "heredoc": "script", "shebang": "user\n"}
	require.Equal(t, want, f.files("tmp/out"))
}

func TestAStepIsCachedUntilItOrAnEarlierStepChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const dockerfile = "FROM base\nRUN echo 1 > /tmp/first\nCOPY a /tmp/\nRUN cat /tmp/first /tmp/a > /tmp/last"
	f.context = map[string]string{"a": "x", "unused": "x"}
	require.Zero(t, strings.Count(f.build(dockerfile), "Cached"))

	f.context["unused"] = "y"
	require.Equal(t, 3, strings.Count(f.build(dockerfile), "Cached"))

	f.context["a"] = "y"
	require.Equal(t, 1, strings.Count(f.build(dockerfile), "Cached"))
	require.Equal(t, "1\ny", f.files("tmp")["last"])

	log, err := f.try(paddock.BuildRequest{Dockerfile: dockerfile, NoCache: true})
	require.Nil(t, err)
	require.NotContains(t, log, "Cached")
}

// A change to these keys would empty every team's step cache on an upgrade.
func TestStepCacheKeysAreStable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.context = map[string]string{"a": "x"}
	f.build("FROM base\nENV PATH=/bin\nWORKDIR /w\nCOPY --chmod=600 a b\nRUN --mount=type=cache,target=/w/c,uid=1 true")

	fingerprint := sha256.Sum256([]byte(`"a" "" 100644 1 ""` + "\nx"))
	previous := f.Caller.Team + f.manifest("base").Image
	for _, inputs := range []string{
		`["mkdir","/w","user"]`,
		fmt.Sprintf(`["copy","%x","/w/b",false,"","600",null]`, fingerprint),
		`["run",["/bin/sh","-c","true"],"","user","/w",{"LANG":"C.UTF-8","PATH":"/bin"},false,` +
			`{"Path":"/w/c","Cache":"/w/c","ReadOnly":false,"Size":0,"Mode":null,"UID":1,"GID":null}]`,
	} {
		step, err := f.DB.PinnedSnapshot(t.Context(), fmt.Sprintf("step %x", sha256.Sum256([]byte(previous+inputs))))
		require.NoError(t, err, inputs)
		previous = step.ID
	}
}

func TestCopyPlacesFilesAsDockerDoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.context = map[string]string{"a.txt": "a", "b.txt": "b", "dir/c": "c", "dir/sub/d": "d", "dir/skip.log": "log"}
	f.build(`FROM base
WORKDIR /out
COPY a.txt renamed
COPY *.txt glob/
COPY --exclude=*.log dir tree
COPY dir/sub tree/sub
COPY b.txt tree
COPY <<END note
inline
END`)
	require.Equal(t, map[string]string{
		"renamed":    "a",
		"glob/a.txt": "a",
		"glob/b.txt": "b",
		"tree/c":     "c",
		"tree/sub/d": "d",
		"tree/b.txt": "b",
		"note":       "inline\n",
	}, f.files("out"))
}

func TestCopyWithParentsKeepsPathsAndIsCachedByWhatItCopies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.context = map[string]string{"top.json": "t", "p/a/x.json": "a", "p/b/deep/x.json": "b", "p/a/code": "1"}
	const dockerfile = `FROM base
COPY --parents p/*/x.json top.json /out/one/
COPY --parents **/x.json /out/any/
COPY --parents ./p/./b /out/pivot/`
	f.build(dockerfile)
	require.Equal(t, map[string]string{
		"one/p/a/x.json":      "a",
		"one/top.json":        "t",
		"any/p/a/x.json":      "a",
		"any/p/b/deep/x.json": "b",
		"pivot/b/deep/x.json": "b",
	}, f.files("out"))

	f.context["p/a/code"] = "2"
	require.Equal(t, 3, strings.Count(f.build(dockerfile), "Cached"))
	f.context["p/b/deep/x.json"] = "changed"
	require.Equal(t, 1, strings.Count(f.build(dockerfile), "Cached"))
}

func TestCopySetsOwnersAndModes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.context = map[string]string{"a": "a"}
	f.build(`FROM base AS made
RUN touch /tmp/users
FROM base
COPY a /out/plain
COPY --chown=user:root --chmod=700 a /out/given
COPY --from=made /tmp/users /out/kept`)

	box := f.Create(lifecycle.Request{Template: "app"})
	snap, err := f.Lifecycle.Snapshot(t.Context(), f.Target(box.ID), lifecycle.SnapshotRequest{FilesOnly: true})
	require.NoError(t, err)
	entries, _, err := f.History.List(t.Context(), history.Target{Caller: f.Caller, Ref: snap.ID, Path: "/out"}, 1, 0, 9)
	require.NoError(t, err)
	var listing []string
	for _, e := range entries {
		listing = append(listing, fmt.Sprintf("%s %s:%s %o", e.GetPath(), e.GetOwner(), e.GetGroup(), e.GetMode()))
	}
	require.Equal(t, []string{"/out/given user:root 700", "/out/kept user:user 644", "/out/plain root:root 644"}, listing)
}

func TestOnlyTheStagesThatTheTargetNeedsAreBuilt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const dockerfile = `FROM base
RUN echo -n made > /tmp/a
FROM base AS broken
RUN false
FROM scratch AS small
COPY --from=0 /tmp/a /out/
FROM broken`
	log, err := f.try(paddock.BuildRequest{Dockerfile: dockerfile, Target: "small"})
	require.Nil(t, err, log)
	require.Equal(t, map[string]string{"out/a": "made"}, f.files("."))

	_, err = f.try(paddock.BuildRequest{Dockerfile: dockerfile})
	require.Regexp(t, "^line 4, RUN: .*status 1$", err.Message)
	_, err = f.try(paddock.BuildRequest{Dockerfile: dockerfile, Target: "absent"})
	require.Equal(t, "choose from: broken, small", err.Hint)
}

func TestAddUnpacksLocalArchivesButNotDownloads(t *testing.T) {
	t.Parallel()
	archive := archiveOf(t, map[string]string{"inner": "x"})
	f := newFixture(t, controltest.WithWeb(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/a.tar" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, archive)
	})))
	f.context = map[string]string{"a.tar": archive, "plain": "text"}
	add := func(instructions string) *errdefs.Error {
		_, err := f.try(paddock.BuildRequest{Dockerfile: "FROM base\n" + instructions, Allow: []string{"files.example"}})
		return err
	}

	require.Nil(t, add(fmt.Sprintf(`ADD a.tar plain /out/local/
ADD --checksum=sha256:%x https://files.example/a.tar /out/remote/
ADD --unpack=true https://files.example/a.tar /out/unpacked/`, sha256.Sum256([]byte(archive)))))
	want := map[string]string{"local/inner": "x", "local/plain": "text", "remote/a.tar": archive, "unpacked/inner": "x"}
	require.Equal(t, want, f.files("out"))

	require.Contains(t, add("ADD --checksum=sha256:00 https://files.example/a.tar /").Message, "checksum is sha256:")
	require.Contains(t, add("ADD https://files.example/absent /").Message, "status 404")
}

func TestAFailedInstructionIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.context = map[string]string{"a": "", "b": "", "dir/etc": ""}
	for instruction, want := range map[string]string{
		"RUN echo no luck >&2; exit 3":                "status 3:\nno luck",
		"RUN --mount=type=tmpfs,dst=/ pwd":            "target is missing, or is /",
		"COPY absent /":                               `"absent" is not among the files`,
		"COPY a b /single":                            "several files cannot be copied",
		"COPY dir /":                                  "a file cannot replace",
		"COPY --chown=nobody a /":                     `no user or group "nobody"`,
		"COPY --chmod=${X:-q} a /":                    "--chmod=q is not a mode",
		"COPY --parents absent /":                     `"absent" is not among the files`,
		"RUN --mount=src=*,dst=/m pwd":                `"*" is not among the files`,
		"RUN --mount=type=secret,id=a-b,required pwd": `requires the secret "a-b"`,
		"ADD --checksum=sha256:00 a /":                "--checksum",
		"WORKDIR /etc/passwd":                         `"/etc/passwd" is not a`,
	} {
		_, err := f.try(paddock.BuildRequest{Dockerfile: "FROM base\n" + instruction})
		require.NotNil(t, err, instruction)
		require.Regexp(t, "^line 2, "+strings.Fields(instruction)[0], err.Message)
		require.Contains(t, err.Message, want)
	}

	runners, err := f.Host.List(t.Context())
	require.NoError(t, err)
	require.Empty(t, runners)
}

func TestAnImageOverTheSizeLimitIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, controltest.WithConfig(func(config *control.Config) { config.MaxTemplateSize = 1024 }))
	_, err := f.try(paddock.BuildRequest{Dockerfile: "FROM base\nRUN touch /tmp/a"})
	require.Equal(t, errdefs.TooLarge, err.Code)
}
