package history

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

func TestATeamsArchivesHoldAtMostOneLargestTree(t *testing.T) {
	var archives openArchives
	admit := func(team, id string) (func(), error) {
		return archives.admit(&sandbox.Snapshot{ID: id, Team: team, Files: snapshot.MaxEntries})
	}
	first, err := admit("ours", "a")
	require.NoError(t, err)
	second, err := admit("ours", "a")
	require.NoError(t, err)
	_, err = admit("theirs", "c")
	require.NoError(t, err)

	first()
	_, err = admit("ours", "b")
	require.True(t, errdefs.Is(err, errdefs.LimitReached))
	second()
	_, err = admit("ours", "b")
	require.NoError(t, err)
}
