//go:build !unit

package backlog

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests fill the backlog with megabytes of JSON, which is slow under the race detector.

func TestEveryEventIsDeliveredOnceOrCounted(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		path := filepath.Join(t.TempDir(), "backlog")
		b := open(t, path)
		db := database{}
		added := map[string]int{}
		addSome := func(most int) {
			for range random.IntN(most) {
				team := fmt.Sprint("team", random.IntN(3))
				added[team]++
				b.Add(call(team, fmt.Sprint(team, "-", added[team]), random.IntN(40<<10)))
			}
		}
		// A write fails outright, fails after its commit, or works. Calls go on meanwhile.
		unreliable := func(entries []Entry) error {
			addSome(3)
			outcome := random.IntN(3)
			if outcome > 0 {
				require.NoError(t, db.store(entries))
			}
			if outcome < 2 {
				return errUnavailable
			}
			return nil
		}
		for range 20 {
			addSome(200)
			if random.IntN(4) == 0 {
				b = open(t, path) // The previous server was killed, and never closed the file.
			}
			if err := b.Deliver(unreliable); err != nil {
				require.ErrorIs(t, err, errUnavailable)
			}
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.EqualValues(t, fileSize, info.Size())
		}
		require.NoError(t, b.Deliver(db.store))
		require.True(t, open(t, path).Empty())
		require.Less(t, len(db), added["team0"]+added["team1"]+added["team2"], "seed %d never filled the backlog", seed)
		for team, count := range added {
			require.Equal(t, count, db.accounted(team), "seed %d, %s", seed, team)
		}
	}
}

func TestMadeUpKeysDoNotCrowdOutKnownCallers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backlog")
	b := open(t, path)
	const strangers = 2000
	for i := range strangers {
		entry := call("", fmt.Sprint("stranger", i), 4<<10)
		entry.Credential.KeyHash = fmt.Sprintf("%064x", i)
		b.Add(entry)
	}
	for i := range 1000 {
		b.Add(call("known", fmt.Sprint("known", i), 4<<10))
	}
	db := database{}
	require.NoError(t, open(t, path).Deliver(db.store))
	require.Contains(t, db, "known400")
	require.Equal(t, 1000, db.accounted("known"))
	total := 0
	for _, entry := range db {
		total += int(weight(entry.Event))
	}
	require.Equal(t, strangers+1000, total)
	require.Positive(t, db.accounted(""), "the keys that got no tally of their own are counted together")
}
