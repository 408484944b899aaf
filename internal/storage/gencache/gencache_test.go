package gencache_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/gencache"
)

const fileSize = 64 << 10

var (
	ours      = gencache.Owner{Team: "team", Lineage: "lineage"}
	theirs    = gencache.Owner{Team: "other team", Lineage: "other lineage"}
	unlimited = gencache.Limits{Size: 1 << 40, Spare: 1 << 40}
)

// add caches a new generation for some owners, and returns the path of the guest's link to it.
func add(t *testing.T, cache *gencache.Cache, name string, owners ...gencache.Owner) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(file, bytes.Repeat([]byte{1}, fileSize), 0o400))
	for _, owner := range owners {
		require.NoError(t, cache.Add(owner, name, file))
	}
	return file
}

func trim(t *testing.T, cache *gencache.Cache, limits gencache.Limits) (freed int64, hasFiles bool) {
	t.Helper()
	freed, hasFiles, err := cache.Trim(limits)
	require.NoError(t, err)
	return freed, hasFiles
}

func TestAGenerationIsFoundOnlyByItsOwnerAndInItsBoot(t *testing.T) {
	root := t.TempDir()
	cache := gencache.New(root, "boot")
	original, err := os.Stat(add(t, cache, "a", ours))
	require.NoError(t, err)
	add(t, cache, "b", theirs)

	dir := t.TempDir()
	require.False(t, cache.Link(theirs, "a", dir))
	require.False(t, cache.Link(gencache.Owner{Team: theirs.Team, Lineage: ours.Lineage}, "a", dir))
	require.True(t, gencache.New(root, "boot").Link(ours, "a", dir))
	linked, err := os.Stat(filepath.Join(dir, "a"))
	require.NoError(t, err)
	require.True(t, os.SameFile(original, linked))

	require.NoError(t, cache.RemoveTeam(theirs.Team))
	require.Equal(t, []string{ours.Lineage}, cache.Lineages())
	require.NoError(t, cache.RemoveEarlierBoots())
	require.True(t, cache.Has(ours, "a"))
	rebooted := gencache.New(root, "next boot")
	require.False(t, rebooted.Has(ours, "a"))
	require.NoError(t, rebooted.RemoveEarlierBoots())
	require.NoDirExists(t, filepath.Join(root, "boot"))
}

func TestOnlyIdleGenerationsCountAgainstTheLimits(t *testing.T) {
	for name, test := range map[string]struct {
		limits gencache.Limits
		kept   int
	}{
		"no limit":     {limits: unlimited, kept: 4},
		"the size":     {limits: gencache.Limits{Size: 3 * fileSize, Spare: 1 << 40}, kept: 3},
		"a small disk": {limits: gencache.Limits{Size: 1 << 40, Spare: 4 * fileSize}, kept: 2},
		"a full disk":  {limits: gencache.Limits{Size: 1 << 40, Spare: -4 * fileSize}},
		"the age":      {limits: gencache.Limits{Size: 1 << 40, Spare: 1 << 40, IdleSince: time.Now().Add(time.Hour)}},
	} {
		cache := gencache.New(t.TempDir(), "boot")
		add(t, cache, "in use", ours)
		idle := []string{"a", "b", "c", "d"}
		for _, name := range idle {
			require.NoError(t, os.Remove(add(t, cache, name, ours)))
			time.Sleep(20 * time.Millisecond) // a file system's clock is coarse
		}

		freed, _ := trim(t, cache, test.limits)
		require.EqualValues(t, (len(idle)-test.kept)*fileSize, freed, name)
		require.True(t, cache.Has(ours, "in use"), name)
		for i, generation := range idle {
			require.Equal(t, i >= len(idle)-test.kept, cache.Has(ours, generation), "%s: %s", name, generation)
		}
	}
}

func TestATemplatesGenerationLeavesWithTheLineagesOwn(t *testing.T) {
	cache := gencache.New(t.TempDir(), "boot")
	template := add(t, cache, "template", ours, theirs)
	inUse := add(t, cache, "in use", ours)
	require.NoError(t, os.Remove(add(t, cache, "paused", theirs)))
	trim(t, cache, unlimited)
	require.True(t, cache.Has(theirs, "template"))

	trim(t, cache, gencache.Limits{})
	require.Equal(t, []string{ours.Lineage}, cache.Lineages())
	require.True(t, cache.Has(ours, "template"))

	require.NoError(t, os.Remove(template))
	require.NoError(t, os.Remove(inUse))
	_, hasFiles := trim(t, cache, gencache.Limits{})
	require.False(t, hasFiles)
	require.Empty(t, cache.Lineages())
}
