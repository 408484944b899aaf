package history

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/snapshot"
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
	require.True(t, fault.Is(err, fault.LimitReached))
	second()
	_, err = admit("ours", "b")
	require.NoError(t, err)
}
