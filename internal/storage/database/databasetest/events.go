package databasetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func testAuditLog(t *testing.T, db *database.DB) {
	ctx := t.Context()
	event := func(team string, i int) *audit.Event {
		e := audit.New(ctx, team, []audit.Type{
			audit.NetLookup,
			audit.NetRefusal,
		}[i%2], "'", nil).WithSandbox(fmt.Sprint("box", i%3))
		e.DedupKey = fmt.Sprint(team, i)
		return e
	}
	require.Equal(t, 10, race(t, database.ErrStale, func(i int) error {
		return db.AppendEvents(ctx, event("a", i), event("b", i), event("a", i+1))
	}))
	require.ErrorIs(t, db.InsertTeam(ctx, &apikey.Team{ID: "a"}, event("a", 99)), database.ErrExists,
		"a write that fails leaves no event")

	all, err := db.Events(ctx, "a", database.EventFilter{}, 99)
	require.NoError(t, err)
	size, hashes, err := db.AuditTree(ctx, "a")
	require.NoError(t, err)
	require.Equal(t, []int{11, 11}, []int{len(all), int(size)}, "each event is stored once")
	root, err := tlog.TreeHash(size, hashes)
	require.NoError(t, err)
	for i, e := range all {
		proof, err := tlog.ProveRecord(size, int64(i), hashes)
		require.NoError(t, err)
		require.NoError(t, tlog.CheckRecord(proof, size, root, e.Sequence-1, tlog.RecordHash(e.Leaf)))
	}
	for want, filter := range map[int]database.EventFilter{
		4: {Sandbox: "box0"},
		2: {Sandbox: "box0", Types: []audit.Type{audit.NetLookup}},
		3: {After: 2, Through: 5},
		0: {Actor: "' OR ''='"},
	} {
		found, err := db.Events(ctx, "a", filter, 99)
		require.NoError(t, err)
		require.Len(t, found, want, "%+v", filter)
	}
}

func testEventSearch(t *testing.T, db *database.DB) {
	ctx := t.Context()
	texts := []string{"100%", "1000", "A_b", "axb", `c\d`, "it's", `say "語"`}
	for _, text := range texts {
		require.NoError(t, db.AppendEvents(ctx,
			audit.New(ctx, "a", audit.NetRefusal, text,
				audit.Details{"k": "v"}), audit.New(ctx, "b", audit.NetRefusal, "", audit.Details{"k": text})))
	}
	sequences := func(team string, filter database.EventFilter) (all string) {
		found, err := db.Events(ctx, team, filter, 99)
		require.NoError(t, err)
		for _, e := range found {
			all += fmt.Sprint(e.Sequence)
		}
		return all
	}
	for search, want := range map[string]string{
		" ":       "1234567",
		"100":     "12",
		"%":       "1",
		"a_B":     "3",
		"b x":     "4",
		`\`:       "5",
		`c\d`:     "5",
		"'":       "6",
		`"`:       "7",
		`"語" say`: "7",
		"1%0":     "",
		"refusal": "",
	} {
		require.Equal(t, want, sequences("a", database.EventFilter{Search: search}), "%s in the target", search)
		require.Equal(t, want, sequences("b", database.EventFilter{Search: search}), "%s in the details", search)
	}
	require.Equal(t, "32", sequences("a", database.EventFilter{After: 1, Before: 4, NewestFirst: true}))
}

func testEventCounts(t *testing.T, db *database.DB) {
	ctx := t.Context()
	since := database.Now()
	for i, after := range []time.Duration{
		time.Minute,
		0,
		time.Minute - time.Microsecond,
		3 * time.Minute,
		-time.Microsecond,
		time.Second,
	} {
		for _, team := range []string{"a", "b"} {
			e := audit.New(ctx, team, audit.CommandEnd, "", nil).WithSandbox("box")
			e.Time = since.Add(after)
			e.Outcome = audit.OK
			if i == 5 {
				e.Outcome = audit.Failed
			}
			require.NoError(t, db.AppendEvents(ctx, e))
		}
	}
	first, last, err := db.EventSpan(ctx, "a", database.EventFilter{Since: since})
	require.NoError(t, err)
	require.Equal(t, []time.Time{since, since.Add(3 * time.Minute)}, []time.Time{first, last})
	first, last, err = db.EventSpan(ctx, "a", database.EventFilter{Sandbox: "other"})
	require.NoError(t, err)
	require.Equal(t, []time.Time{{}, {}}, []time.Time{first, last})

	counts, err := db.CountEvents(ctx, "a", database.EventFilter{
		Sandbox: "box",
		Since:   since,
		Until:   since.Add(3 * time.Minute),
	}, time.Minute)
	require.NoError(t, err)
	const kind = string(audit.CommandEnd)
	require.Equal(t, []*database.EventCount{
		{Type: kind, Outcome: audit.Failed, Count: 1},
		{Type: kind, Outcome: audit.OK, Count: 2},
		{Bucket: 1, Type: kind, Outcome: audit.OK, Count: 1},
	}, counts)
}

func testSecrets(t *testing.T, db *database.DB) {
	ctx := t.Context()
	secret := database.Secret{
		ID:         "id",
		Team:       "a",
		Name:       "name",
		Header:     "h",
		Ciphertext: []byte{0, 255},
		Version:    1,
		CreatedAt:  database.Now(),
		UpdatedAt:  database.Now(),
	}
	require.Equal(t, 1, race(t, database.ErrExists, func(int) error { return db.SaveSecret(ctx, new(secret)) }))
	secret.Version = 2
	secret.Ciphertext = []byte{1}
	secret.SecretDetails = database.SecretDetails{Labels: map[string]string{"k": "語"}, Guarded: true}
	require.Equal(t, 1, race(t, database.ErrStale, func(int) error { return db.SaveSecret(ctx, new(secret)) }))
	found, err := db.Secret(ctx, "a", "name")
	require.NoError(t, err)
	require.Equal(t, &secret, found)
	_, err = db.Secret(ctx, "b", "id")
	require.ErrorIs(t, err, database.ErrNotFound)
}
