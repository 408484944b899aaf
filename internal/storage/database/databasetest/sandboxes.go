package databasetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func testRoundTrip(t *testing.T, db *database.DB) {
	box := addSandbox(t, db, "a", "name")
	rules, err := netpolicy.ParseAll("", []string{"GET a.example/x/*"})
	require.NoError(t, err)
	box.Network = sandbox.Network{
		Rules:    []netpolicy.Entry{{Deny: true, Rule: rules[0]}},
		Grants:   []sandbox.Grant{{Secret: "s", Variable: "v", Placeholder: "p"}},
		Ceilings: []netpolicy.Ceiling{{Owner: "k", Rules: []netpolicy.Rule{}}},
		Budget:   netpolicy.Budget{Connections: 1, Names: 2, Rate: 3, Bandwidth: 4},
	}
	box.Ports = []sandbox.Port{{Number: 80, Public: true, Nonce: "n"}}
	box.Git = sandbox.Repository{URL: "u", Ref: "r"}
	box.Claimed = true
	box.Network.Headers = []sandbox.Header{{Host: rules[0], Name: "n", Ciphertext: []byte{0, 255}, Secrets: []string{"s"}}}
	box.Renewal = &sandbox.Renewal{Term: 1, Manual: true, FilesOnly: true, Retention: 2, EndedAt: box.CreatedAt}
	box.Ingress = &sandbox.Ingress{Public: true, Host: "h", TLS: []uint16{443}}
	box.IDVariable = "v"
	require.NoError(t, updateSandbox(t.Context(), db, box))
	found, err := db.Sandbox(t.Context(), "a", box.ID)
	require.NoError(t, err)
	require.Equal(t, box, found)

	box.Name = "other"
	box.State = sandbox.Failed
	box.Failure = nil
	box.ExpiresAt = time.Time{}
	box.Epoch = 3
	require.NoError(t, updateSandbox(t.Context(), db, box))
	found, err = db.SandboxByName(t.Context(), "a", "other")
	require.NoError(t, err)
	require.Equal(t, box, found)
}

func testNamesAndTeams(t *testing.T, db *database.DB) {
	ctx := t.Context()
	first := addSandbox(t, db, "a", "name")
	addSandbox(t, db, "b", "name")
	addSandbox(t, db, "a", "")
	addSandbox(t, db, "a", "")
	require.ErrorIs(t, insertSandbox(ctx, db, Sample("new", "a", "name"), 100), database.ErrExists)
	require.ErrorIs(t, insertSandbox(ctx, db, Sample(first.ID, "a", "new"), 100), database.ErrExists)
	_, err := db.Sandbox(ctx, "b", first.ID)
	require.ErrorIs(t, err, database.ErrNotFound)
	_, err = db.SandboxByName(ctx, "a", "")
	require.ErrorIs(t, err, database.ErrNotFound)
	require.ErrorIs(t, db.DeleteTeam(ctx, "a"), database.ErrInUse)

	first.DeletedAt = database.Now()
	require.NoError(t, updateSandbox(ctx, db, first))
	addSandbox(t, db, "a", "name")
	require.NoError(t, db.Prune(ctx, first.DeletedAt))
	_, err = db.Sandbox(ctx, "a", first.ID)
	require.NoError(t, err, "the tombstone is not old enough to go")
	require.NoError(t, db.Prune(ctx, first.DeletedAt.Add(time.Second)))
	_, err = db.Sandbox(ctx, "a", first.ID)
	require.ErrorIs(t, err, database.ErrNotFound)
}

func testStaleWrites(t *testing.T, db *database.DB) {
	box := addSandbox(t, db, "a", "")
	require.Equal(t, 1, race(t, database.ErrStale, func(int) error { return updateSandbox(t.Context(), db, new(*box)) }))
}

func testLiveLimit(t *testing.T, db *database.DB) {
	require.Equal(t, 3, race(t, database.ErrTooManySandboxes, func(i int) error {
		return insertSandbox(t.Context(), db, Sample(fmt.Sprint(i), "a", ""), 3)
	}))
	live, err := db.LiveSandboxes(t.Context())
	require.NoError(t, err)
	require.Len(t, live, 3)
	live[0].State = sandbox.Failed
	require.NoError(t, updateSandbox(t.Context(), db, live[0]))
	require.NoError(t, insertSandbox(t.Context(), db, Sample("next", "b", ""), 3))
}

func testSandboxLists(t *testing.T, db *database.DB) {
	for i := range 5 { // They all have the same creation time.
		box := Sample(fmt.Sprint(i), "a", "")
		box.Labels = map[string]string{"odd": fmt.Sprint(i%2 == 1), "all": "%"}
		box.ExpiresAt = box.ExpiresAt.Add(-time.Duration(i) * time.Second)
		require.NoError(t, insertSandbox(t.Context(), db, box, 100))
	}
	addSandbox(t, db, "b", "")
	ids := func(filter database.SandboxFilter) (ids string) {
		for page := (database.Page{Limit: 2}); ; {
			boxes, err := db.Sandboxes(t.Context(), "a", filter, page)
			require.NoError(t, err)
			if len(boxes) == 0 {
				return ids
			}
			for _, box := range boxes {
				ids += box.ID
				page.AfterTime = box.CreatedAt
				page.AfterID = box.ID
			}
		}
	}
	require.Equal(t, "01234", ids(database.SandboxFilter{State: sandbox.Running}))
	require.Equal(t, "43210", ids(database.SandboxFilter{NewestFirst: true, Since: Sample("", "", "").CreatedAt}))
	require.Equal(t, "01234", ids(database.SandboxFilter{Since: Sample("", "", "").CreatedAt}))
	require.Empty(t, ids(database.SandboxFilter{Since: database.Now()}))
	require.Equal(t, "13", ids(database.SandboxFilter{Labels: map[string]string{"odd": "true", "all": "%"}}))
	require.Empty(t, ids(database.SandboxFilter{Labels: map[string]string{"odd": "%"}}))
	require.Empty(t, ids(database.SandboxFilter{State: sandbox.Failed}))
	require.Equal(t, "31", ids(database.SandboxFilter{Search: "ODD=t bas =%", NewestFirst: true}))
	require.Empty(t, ids(database.SandboxFilter{Search: "odd=%"}))
	require.Equal(t, "2", ids(database.SandboxFilter{Lineage: "2"}))
	soonest, err := db.ExpiringSandboxes(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, "4", soonest[0].ID)

	soonest[0].Labels["odd"] = "true"
	require.NoError(t, updateSandbox(t.Context(), db, soonest[0]))
	require.Equal(t, "431", ids(database.SandboxFilter{
		Labels:      map[string]string{"odd": "true"},
		Search:      "odd=true",
		State:       sandbox.Running,
		NewestFirst: true,
	}))
	require.Equal(t, "02", ids(database.SandboxFilter{Labels: map[string]string{"odd": "false"}}))
}
