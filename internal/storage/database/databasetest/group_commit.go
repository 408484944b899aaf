package databasetest

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// testGroupCommit has so many concurrent callers that writes which fail share transactions with writes which succeed.
func testGroupCommit(t *testing.T, db *database.DB) {
	const callers, names = 64, 48
	ctx := t.Context()
	var errs [callers]error
	var writes sync.WaitGroup
	for i := range callers {
		writes.Go(func() {
			box := Sample(fmt.Sprint(i), "a", fmt.Sprint("name", i%names))
			e := audit.New(ctx, "a", audit.SandboxCreate, box.ID, nil)
			e.Sandbox = box.ID
			errs[i] = db.Commit(ctx, database.ChangeSet{Insert: []*sandbox.Sandbox{box}, Events: []*audit.Event{e}})
		})
	}
	writes.Wait()
	for i, failure := range errs {
		_, missing := db.Sandbox(ctx, "a", fmt.Sprint(i))
		events, err := db.Events(ctx, "a", database.EventFilter{Sandbox: fmt.Sprint(i)}, callers)
		require.NoError(t, err)
		if failure == nil {
			require.NoError(t, missing)
			require.Len(t, events, 1)
		} else {
			require.ErrorIs(t, failure, database.ErrExists)
			require.ErrorIs(t, missing, database.ErrNotFound)
			require.Empty(t, events)
		}
	}
	size, _, err := db.AuditTree(ctx, "a")
	require.NoError(t, err)
	require.EqualValues(t, names, size)
}
