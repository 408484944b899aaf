package snapshots_test

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// addGeneration gives a guest a generation of random pages.
func addGeneration(t *testing.T, plane *controltest.Plane, id string, seed byte) (name string, content []byte) {
	t.Helper()
	content = make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	name, err := plane.Guest(id).AddGeneration(content)
	require.NoError(t, err)
	return name, content
}

func requireGeneration(t *testing.T, plane *controltest.Plane, id, name string, want []byte) fs.FileInfo {
	t.Helper()
	path := plane.Guest(id).GenerationPath(name)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, string(want) == string(content), "the generation has other content")
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info
}

func cachedGenerations(t *testing.T, plane *controltest.Plane) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(plane.Home, "generations", "*", "*", "*", "*"))
	require.NoError(t, err)
	for i, path := range paths {
		paths[i] = filepath.Base(path)
	}
	return paths
}

func pause(t *testing.T, plane *controltest.Plane, id string) {
	t.Helper()
	_, err := plane.Lifecycle.Pause(t.Context(), plane.Target(id))
	require.NoError(t, err)
}

func resume(t *testing.T, plane *controltest.Plane, id string) error {
	t.Helper()
	_, err := plane.Lifecycle.Resume(t.Context(), plane.Target(id), lifecycle.ResumeRequest{})
	return err
}

func collect(t *testing.T, plane *controltest.Plane) {
	t.Helper()
	_, err := plane.Snapshots.Collect(t.Context(), plane.Caller)
	require.NoError(t, err)
}

func TestALineageReadsAGenerationOnlyOnce(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	parent := plane.Create(lifecycle.Request{})
	name, content := addGeneration(t, plane, parent.ID, 1)
	child := fork(t, plane, parent.ID)
	first := takeSnapshot(t, plane, parent.ID, "first")
	require.Greater(t, first.Added, int64(len(content)))

	// If the generation were read again, the fork's checkpoint would get these zeros.
	require.NoError(t, os.WriteFile(plane.Guest(child.ID).GenerationPath(name), make([]byte, len(content)), 0o600))
	newName, newContent := addGeneration(t, plane, child.ID, 2)
	pause(t, plane, child.ID)
	require.NoError(t, plane.Lifecycle.Delete(t.Context(), plane.Caller, parent.ID))
	require.NoError(t, plane.Snapshots.Delete(t.Context(), plane.Caller, "first"))
	collect(t, plane)
	require.Empty(t, cachedGenerations(t, plane))

	report, err := plane.Snapshots.Check(t.Context(), plane.Caller, false)
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	require.NoError(t, resume(t, plane, child.ID))
	requireGeneration(t, plane, child.ID, name, content)
	requireGeneration(t, plane, child.ID, newName, newContent)
}

func TestAGenerationWhoseChunksAreLostIsStoredAgain(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	name, content := addGeneration(t, plane, box.ID, 1)
	takeSnapshot(t, plane, box.ID, "damaged")
	require.NoError(t, os.RemoveAll(filepath.Join(plane.Home, "store", "packs")))
	report, err := plane.Snapshots.Check(t.Context(), plane.Caller, true)
	require.NoError(t, err)
	require.NotEmpty(t, report.Problems)

	pause(t, plane, box.ID)
	plane.Snapshots.EmptyCache()
	require.NoError(t, resume(t, plane, box.ID))
	requireGeneration(t, plane, box.ID, name, content)
}

func TestRestoresShareOneCopyOfAGeneration(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	name, content := addGeneration(t, plane, box.ID, 1)
	original := requireGeneration(t, plane, box.ID, name, content)
	pause(t, plane, box.ID)
	plane.Restart()
	require.NoError(t, resume(t, plane, box.ID))
	require.True(t, os.SameFile(original, requireGeneration(t, plane, box.ID, name, content)))

	pause(t, plane, box.ID)
	collect(t, plane)
	require.Empty(t, cachedGenerations(t, plane))
	children, err := plane.Lifecycle.Fork(t.Context(), plane.Target(box.ID), lifecycle.ForkRequest{Count: 4})
	require.NoError(t, err)
	fetched := requireGeneration(t, plane, children[0].ID, name, content)
	for _, child := range children {
		require.True(t, os.SameFile(fetched, requireGeneration(t, plane, child.ID, name, content)))
	}
}

func TestAFetchThatFailsLeavesNothingInTheCache(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	name, content := addGeneration(t, plane, box.ID, 1)
	pause(t, plane, box.ID)
	collect(t, plane)
	packs, err := filepath.Glob(filepath.Join(plane.Home, "store", "packs", "*", "*"))
	require.NoError(t, err)
	require.Len(t, packs, 1)
	intact, err := os.ReadFile(packs[0])
	require.NoError(t, err)
	damaged := []byte(string(intact))
	damaged[len(damaged)/2] ^= 1

	require.NoError(t, os.WriteFile(packs[0], damaged, 0o600))
	err = resume(t, plane, box.ID)
	require.True(t, errdefs.Is(err, errdefs.SnapshotDamaged), err)
	require.Empty(t, cachedGenerations(t, plane))
	require.NoError(t, os.WriteFile(packs[0], intact, 0o600))
	require.NoError(t, resume(t, plane, box.ID))
	requireGeneration(t, plane, box.ID, name, content)
}

func TestScatteredPagesComeBackWithTheirHoles(t *testing.T) {
	t.Parallel()
	const page = 4096
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	content := make([]byte, 256*page+100)
	for offset := 0; offset < len(content); offset += 8 * page {
		content[offset+offset/page%90] = 1
	}
	name, err := plane.Guest(box.ID).AddGeneration(content)
	require.NoError(t, err)
	pause(t, plane, box.ID)
	collect(t, plane)
	require.NoError(t, resume(t, plane, box.ID))
	requireGeneration(t, plane, box.ID, name, content)
	used, err := diskspace.Used(plane.Guest(box.ID).GenerationPath(name))
	require.NoError(t, err)
	require.Less(t, used, int64(len(content)/4))
}

func TestDeletedDataLeavesTheCache(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	plane := controltest.New(t)
	parent := plane.Create(lifecycle.Request{})
	shared, _ := addGeneration(t, plane, parent.ID, 1)
	child := fork(t, plane, parent.ID)
	own, _ := addGeneration(t, plane, child.ID, 2)
	pause(t, plane, parent.ID)
	pause(t, plane, child.ID)
	require.ElementsMatch(t, []string{shared, own}, cachedGenerations(t, plane))

	require.NoError(t, plane.Lifecycle.Delete(ctx, plane.Caller, child.ID))
	require.Equal(t, []string{shared}, cachedGenerations(t, plane))
	require.NoError(t, plane.Lifecycle.Delete(ctx, plane.Caller, parent.ID))
	require.Empty(t, cachedGenerations(t, plane))
}

func TestARevokedKeyOrAShutdownLeavesNoPlaintext(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	addGeneration(t, plane, box.ID, 1)
	plane.Lifecycle.StopTeam(t.Context(), plane.Caller.Team, errdefs.New(errdefs.KeyUnavailable, "revoked"))
	require.Empty(t, cachedGenerations(t, plane))

	require.NoError(t, resume(t, plane, box.ID))
	require.Len(t, cachedGenerations(t, plane), 1)
	_, _, err := plane.Lifecycle.Shutdown(t.Context(), plane.Caller, false)
	require.NoError(t, err)
	require.Empty(t, cachedGenerations(t, plane))
}
