//go:build slow

package web

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// populate gives a server 1,000 paused sandboxes, and gives the sandbox named "busy" 100,000 audit events. It writes
// them directly to the database, because creating them through the API would take many minutes.
func populate(t *testing.T, s *harness.Server) {
	t.Helper()
	ctx := t.Context()
	busy, err := s.Client.Create(ctx, paddock.CreateRequest{Name: "busy"})
	require.NoError(t, err)
	require.Zero(t, s.CLI("shutdown").Status)

	db, err := database.OpenSQLite(ctx, filepath.Join(s.Home, "paddock.db"))
	require.NoError(t, err)
	_, err = keyring.Load(ctx, db, filepath.Join(s.Home, "master.key")) // records hold encrypted variables
	require.NoError(t, err)
	model, err := db.SandboxInAnyTeam(ctx, busy.ID)
	require.NoError(t, err)
	var changes database.ChangeSet
	for i := 1; i < 1000; i++ {
		box := *model
		box.ID = ids.New(ids.Sandbox)
		box.Name = fmt.Sprintf("box-%03d", i)
		box.Labels = map[string]string{"shard": fmt.Sprint(i % 10)}
		box.Lineage = box.ID
		box.CreatedAt = model.CreatedAt.Add(time.Duration(i) * time.Microsecond)
		changes.Insert = append(changes.Insert, &box)
	}
	require.NoError(t, db.Commit(ctx, changes))

	events := make([]*audit.Event, 100_000)
	began := time.Now().Add(-3 * time.Hour)
	for i := range events {
		kind := []audit.Type{audit.CommandStart, audit.FileWrite, audit.NetRequest, audit.SecretUse}[i%4]
		target := fmt.Sprintf("step-%06d", i)
		if kind == audit.NetRequest || kind == audit.SecretUse {
			target = fmt.Sprintf("GET https://host-%d.test/%s", i%50, target)
		}
		events[i] = audit.New(ctx, model.Team, kind, target, audit.Details{"secret": "TOKEN"}).WithSandbox(model.ID)
		events[i].Time = began.Add(time.Duration(i) * 100 * time.Millisecond)
	}
	for batch := range slices.Chunk(events, 5000) {
		require.NoError(t, db.AppendEvents(ctx, batch...))
	}
	require.NoError(t, db.Close())
	require.NoError(t, s.Start())
}
