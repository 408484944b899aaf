package snapshots_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

func TestABurstOfSnapshotsIsMergedWithoutACollection(t *testing.T) {
	const burst = 130
	s := serviceForSaves(t)
	lineage := ids.New(ids.Volume)
	parent := ""
	for i := range int64(burst) {
		snap := &sandbox.Snapshot{ID: ids.New(ids.Snapshot), Team: "team", Lineage: lineage, Parent: parent}
		write := func(out *layerstream.Writer, _ []*snapshotpb.Entry) error {
			return out.Entry(layerstream.Entry, &snapshotpb.Entry{Mode: syscall.S_IFDIR, Modified: i})
		}
		require.NoError(t, s.StoreTree(t.Context(), snap, database.ChangeSet{}, write))
		parent = snap.ID
	}

	require.Eventually(t, func() bool {
		totals, err := s.DB.StorageTotals(t.Context(), "team")
		return err == nil && totals.Packs <= 2
	}, time.Minute, 10*time.Millisecond)
}
