package databasetest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func isPurged(t *testing.T, db *database.DB, snap *sandbox.Snapshot) bool {
	t.Helper()
	purged, err := db.PurgeSnapshots(t.Context(), []*sandbox.Snapshot{snap})
	require.NoError(t, err)
	return len(purged) > 0
}

func testTemplates(t *testing.T, db *database.DB) {
	ctx := t.Context()
	image := sampleSnapshot(sandbox.ImageSnapshotID("a", "image"), "", sandbox.ForImage)
	first := &database.Template{
		Team:      "a",
		Name:      "app",
		Digest:    "1",
		Tags:      []string{"latest", "v1"},
		CreatedAt: database.Now(),
		Manifest:  json.RawMessage(`{"a":1}`),
	}
	second := &database.Template{
		Team:      "a",
		Name:      "app",
		Digest:    "2",
		Tags:      []string{"latest"},
		CreatedAt: first.CreatedAt.Add(time.Second),
		Manifest:  first.Manifest,
	}
	require.ErrorIs(t, db.SaveTemplate(ctx, first, "image"), database.ErrNotFound)
	require.NoError(t, db.Commit(ctx, database.ChangeSet{
		Snapshot: image,
		Pins:     []database.Pin{{Owner: "expired", Snapshot: image.ID, Until: time.Now().Add(-time.Hour)}},
	}))
	require.NoError(t, db.SaveTemplate(ctx, first, "image"))
	require.NoError(t, db.SaveTemplate(ctx, second, "image"))
	first.Tags = []string{"v1"}
	for team, want := range map[string][]*database.Template{"a": {second, first}, "b": nil} {
		found, err := db.Templates(ctx, team, "app")
		require.NoError(t, err)
		require.Equal(t, want, found)
	}
	for _, version := range []*database.Template{first, second} {
		require.False(t, isPurged(t, db, image))
		require.NoError(t, db.DeleteTemplates(ctx, []*database.Template{version}))
	}
	require.True(t, isPurged(t, db, image))
}

func testBuilds(t *testing.T, db *database.DB) {
	ctx := t.Context()
	build := &database.Build{ID: "build", Team: "a", CreatedAt: database.Now()}
	require.NoError(t, db.SaveBuild(ctx, build, nil))
	active, err := db.ActiveBuilds(ctx)
	require.NoError(t, err)
	require.Equal(t, []*database.Build{build}, active)
	build.EndedAt = database.Now()
	build.Error = errdefs.New(errdefs.TemplateFailed, "why").WithHint("what next")
	require.NoError(t, db.SaveBuild(ctx, build, []byte{0, 255}))
	found, err := db.Builds(ctx, "a", database.Page{Limit: 9})
	require.NoError(t, err)
	require.Equal(t, []*database.Build{build}, found)
	log, err := db.BuildLog(ctx, build.ID)
	require.NoError(t, err)
	require.Equal(t, []byte{0, 255}, log)
	_, err = db.Build(ctx, "b", build.ID)
	require.ErrorIs(t, err, database.ErrNotFound)
}

func testVolumes(t *testing.T, db *database.DB) {
	ctx := t.Context()
	first := sampleSnapshot("first", "", sandbox.ForVolume)
	second := sampleSnapshot("second", "first", sandbox.ForVolume)
	v := &sandbox.Volume{
		ID:        "volume",
		Team:      "a",
		Name:      "data",
		Lineage:   first.Lineage,
		Size:      1 << 38,
		Head:      first.ID,
		CreatedAt: database.Now(),
	}
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: first, Volumes: []*sandbox.Volume{v}}))
	require.False(t, isPurged(t, db, first))
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Snapshot: second, AdvanceVolume: v}))
	require.True(t, isPurged(t, db, first))
	found, err := db.Volume(ctx, "a", "data")
	require.NoError(t, err)
	v.Head = second.ID
	require.Equal(t, v, found)

	mounting := func(id string, readOnly bool) *sandbox.Sandbox {
		box := Sample(id, "a", "")
		box.Mounts = []sandbox.Mount{{Volume: v.ID, Path: "/data", ReadOnly: readOnly}}
		return box
	}
	readers := []*sandbox.Sandbox{mounting("one", true), mounting("two", true)}
	writer := mounting("writer", false)
	require.NoError(t, db.Commit(ctx, database.ChangeSet{Insert: readers}))
	for _, box := range readers {
		require.ErrorIs(t, insertSandbox(ctx, db, writer, 9), database.ErrInUse)
		box.DeletedAt = database.Now()
		require.NoError(t, updateSandbox(ctx, db, box))
	}
	require.NoError(t, insertSandbox(ctx, db, writer, 9))
	require.ErrorIs(t, insertSandbox(ctx, db, mounting("late", true), 9), database.ErrInUse)
	require.ErrorIs(t, db.DeleteVolume(ctx, v), database.ErrInUse)
	writer.DeletedAt = database.Now()
	require.NoError(t, updateSandbox(ctx, db, writer))
	require.NoError(t, db.DeleteVolume(ctx, v))
	require.ErrorIs(t, insertSandbox(ctx, db, mounting("late", true), 9), database.ErrNoVolume)
	require.True(t, isPurged(t, db, second))
}
