package templates_test

import (
	"bytes"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type fixture struct {
	*controltest.Plane

	t *testing.T
}

func newFixture(t *testing.T, options ...controltest.Option) *fixture {
	t.Helper()
	return &fixture{Plane: controltest.New(t, options...), t: t}
}

func (f *fixture) start(req paddock.BuildRequest) string {
	f.t.Helper()
	build, err := f.Templates.StartBuild(f.t.Context(), f.Caller, &req)
	require.NoError(f.t, err)
	return build.ID
}

func (f *fixture) await(buildID string) *database.Build {
	f.t.Helper()
	build, err := f.Templates.GetBuild(f.t.Context(), f.Caller, buildID, true)
	require.NoError(f.t, err)
	return build
}

// build runs a build that must succeed, and returns the new version.
func (f *fixture) build(req paddock.BuildRequest) templates.Status {
	f.t.Helper()
	build := f.await(f.start(req))
	require.Nil(f.t, build.Error)
	status := f.get(build.Template)
	require.Equal(f.t, build.Digest, status.Manifest.Digest())
	return status
}

// buildWord builds a template that has a word in the file /tmp/word.
func (f *fixture) buildWord(name, word string) templates.Status {
	f.t.Helper()
	return f.build(paddock.BuildRequest{Name: name, Dockerfile: "FROM base\nRUN echo -n " + word + " > /tmp/word"})
}

func (f *fixture) wordIn(ref string) string {
	f.t.Helper()
	return f.Run(f.Create(lifecycle.Request{Template: ref}).ID, "cat /tmp/word")
}

func (f *fixture) get(ref string) templates.Status {
	f.t.Helper()
	status, err := f.Templates.Get(f.t.Context(), f.Caller, ref)
	require.NoError(f.t, err)
	return status
}

func (f *fixture) getErr(ref string) error {
	_, err := f.Templates.Get(f.t.Context(), f.Caller, ref)
	return err
}

func (f *fixture) names() []string {
	f.t.Helper()
	statuses, err := f.Templates.List(f.t.Context(), f.Caller)
	require.NoError(f.t, err)
	var names []string
	for _, status := range statuses {
		names = append(names, status.Manifest.Name)
	}
	return names
}

func (f *fixture) imagePath(status templates.Status) string {
	return f.Templates.Builder.Images.ImagePath(status.Manifest.Image)
}

func requireCode(t *testing.T, code errdefs.Code, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, errdefs.From(err).Code, err.Error())
}

func TestAVersionIsFoundByTagOrDigest(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.buildWord("app", "one")
	_, err := f.Templates.Tag(t.Context(), f.Caller, "app", "stable")
	require.NoError(t, err)
	f.buildWord("app", "two")

	require.Equal(t, "two", f.wordIn("app"))
	require.Equal(t, "one", f.wordIn("app:stable"))
	require.Equal(t, "one", f.wordIn("app@"+first.Manifest.Digest()[:12]))
	require.Equal(t, []string{"base", "browser", "code", "app", "app"}, f.names())

	for _, ref := range []string{"", "app:", "app:absent", "app@" + first.Manifest.Digest()[:11], "base:old"} {
		requireCode(t, errdefs.TemplateNotFound, f.getErr(ref))
	}
	require.Contains(t, errdefs.From(f.getErr("app:absent")).Hint, "app:stable")
	require.Contains(t, errdefs.From(f.getErr("absent")).Hint, "base, browser, code;")

	stranger := &apikey.Key{Team: "another", Scopes: f.Caller.Scopes}
	_, err = f.Templates.Get(t.Context(), stranger, "app")
	requireCode(t, errdefs.TemplateNotFound, err)
}

func TestATeamsTemplateShadowsABuiltInWhichCannotBeChanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	requireCode(t, errdefs.Conflict, f.Templates.Delete(t.Context(), f.Caller, "code"))
	_, err := f.Templates.Tag(t.Context(), f.Caller, "code", "mine")
	requireCode(t, errdefs.Conflict, err)

	f.buildWord("code", "mine")
	require.Equal(t, "mine", f.wordIn("code"))
	require.NoError(t, f.Templates.Delete(t.Context(), f.Caller, "code"))
	require.Zero(t, f.get("code").CreatedAt)
}

func TestAnAliasAppliesOnlyToAnUnknownName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, controltest.WithConfig(func(config *control.Config) {
		config.Aliases = map[string]string{"python": "code", "node:latest": "code", "browser": "code", "ruby": "absent"}
	}))
	for ref, want := range map[string]string{"python:latest": "code", "node": "code", "browser": "browser"} {
		require.Equal(t, want, f.get(ref).Manifest.Name)
	}
	requireCode(t, errdefs.Invalid, f.getErr("ruby"))
}

func TestDeleteRemovesATagThenItsVersion(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx := t.Context()
	version := f.buildWord("app:a", "one")
	byDigest := "app@" + version.Manifest.Digest()
	_, err := f.Templates.Tag(ctx, f.Caller, "app:a", "not valid")
	requireCode(t, errdefs.Invalid, err)
	_, err = f.Templates.Tag(ctx, f.Caller, "app:a", "b")
	require.NoError(t, err)
	box := f.Create(lifecycle.Request{Template: "app:a"})

	require.NoError(t, f.Templates.Delete(ctx, f.Caller, "app:a"))
	require.Equal(t, []string{"b"}, f.get(byDigest).Tags)
	require.NoError(t, f.Templates.Delete(ctx, f.Caller, "app:b"))
	requireCode(t, errdefs.TemplateNotFound, f.getErr(byDigest))
	requireCode(t, errdefs.TemplateNotFound, f.Templates.Delete(ctx, f.Caller, "app"))

	_, err = f.Lifecycle.PauseFiles(ctx, f.Target(box.ID))
	require.NoError(t, err)
	require.Equal(t, "one", f.Run(box.ID, "cat /tmp/word"), "a sandbox outlives its template")
}

func TestTheLocalImageIsOnlyACache(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	version := f.buildWord("app", "one")
	f.Templates.PurgeTeam(t.Context(), f.Caller.Team)
	require.NoFileExists(t, f.imagePath(version))

	require.NoError(t, f.Templates.FetchImage(version.Manifest.Image))
	require.FileExists(t, f.imagePath(version))
	require.ErrorIs(t, f.Templates.FetchImage("unknown"), fs.ErrNotExist)

	require.NoError(t, f.Templates.Delete(t.Context(), f.Caller, "app"))
	require.NoFileExists(t, f.imagePath(version))
}

func TestSettingsOverrideWhatIsInherited(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	settings := paddock.TemplateSettings{Env: map[string]string{"LANG": "de"}, Start: "true", Memory: 512 << 20}
	manifest := f.build(paddock.BuildRequest{Name: "app", Image: "browser", TemplateSettings: settings}).Manifest
	require.Equal(t, "de", manifest.Env["LANG"])
	require.Contains(t, manifest.Env, "PATH")
	require.Empty(t, manifest.Ready, "it tested the old start command")
	require.Empty(t, manifest.Description)
	require.EqualValues(t, 512<<20, manifest.Resources.Memory)
	require.Equal(t, "C.UTF-8", f.get("browser").Manifest.Env["LANG"])

	manifest = f.build(paddock.BuildRequest{
		Name:             "app",
		Dockerfile:       "FROM base\nENTRYPOINT [\"echo\"]\nCMD [\"a b\"]\nHEALTHCHECK CMD true",
		TemplateSettings: paddock.TemplateSettings{UseCmd: true},
	}).Manifest
	require.Equal(t, "'echo' 'a b'", manifest.Start)
	require.Equal(t, "true", manifest.Ready)
}

func TestAnExportedTemplateCanBeImported(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	original := f.buildWord("app", "one")
	var archive bytes.Buffer
	require.NoError(t, f.Templates.Export(t.Context(), f.Caller, "app", &archive))
	require.NoError(t, f.Templates.Delete(t.Context(), f.Caller, "app"))

	upload, err := f.Templates.Upload(t.Context(), f.Caller, &archive, -1)
	require.NoError(t, err)
	imported := f.build(paddock.BuildRequest{Archive: upload})
	require.Equal(t, "one", f.wordIn("app"))
	imported.Manifest.Image = original.Manifest.Image
	require.Equal(t, original.Manifest, imported.Manifest)
}

func TestATemplateIsMadeFromASandbox(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	box := f.Create(lifecycle.Request{})
	f.Run(box.ID, "echo -n live > /tmp/word")
	f.build(paddock.BuildRequest{Name: "app", Sandbox: box.ID})
	require.Equal(t, "live", f.wordIn("app"))
}
