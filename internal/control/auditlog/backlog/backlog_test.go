package backlog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
)

var errUnavailable = errors.New("the database is unavailable")

func open(t *testing.T, path string) *Backlog {
	t.Helper()
	b, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

func call(team, key string, size int) Entry {
	event := &audit.Event{Time: time.Now(), Team: team, Type: audit.APIRequest, Target: strings.Repeat("x", size)}
	return Entry{Event: event, DedupKey: key}
}

// database keeps the first entry for each DedupKey, as the real one does.
type database map[string]Entry

func (d database) store(entries []Entry) error {
	for _, entry := range entries {
		if _, stored := d[entry.DedupKey]; !stored {
			d[entry.DedupKey] = entry
		}
	}
	return nil
}

// accounted is how many of a team's events are stored or counted in a gap event.
func (d database) accounted(team string) int {
	total := 0
	for _, entry := range d {
		if entry.Event.Team == team && entry.Credential == (audit.Credential{}) {
			total += int(weight(entry.Event))
		}
	}
	return total
}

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

func TestContentStaysOutOfTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backlog")
	b := open(t, path)
	entry := call("team", "key", 10)
	entry.Event.Content = audit.Content{"stdout": "private output"}
	b.Add(entry)
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NotContains(t, string(stored), "private output")

	afterRestart := database{}
	require.NoError(t, open(t, path).Deliver(afterRestart.store))
	require.True(t, afterRestart["key"].HadContent)
	require.Empty(t, afterRestart["key"].Event.Content)

	fromMemory := database{}
	require.NoError(t, b.Deliver(fromMemory.store))
	require.Equal(t, entry.Event.Content, fromMemory["key"].Event.Content)
}

func TestAnEntryThatWasCutShortLeavesAGap(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backlog")
	b := open(t, path)
	b.Add(call("team", "whole", 10))
	b.Add(call("team", "cut", 10))
	b.file.write(entriesStart+b.used.entries-20, make([]byte, 20))

	open(t, path).Add(call("team", "later", 10))
	db := database{}
	require.NoError(t, open(t, path).Deliver(db.store))
	require.Contains(t, db, "whole")
	require.Contains(t, db, "later")
	require.Len(t, db, 3)
	require.Equal(t, 1, db.accounted(""))
}

func TestOnlyACrashOfTheHostLeavesAGap(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backlog")
	open(t, path)
	afterKill := open(t, path)
	require.True(t, afterKill.Empty())
	require.NoError(t, afterKill.Close())
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, header, string(beforeZero(stored)), "a file that was closed names no boot")

	require.NoError(t, os.WriteFile(path, []byte(header+"an earlier boot"), 0o600))
	db := database{}
	require.NoError(t, open(t, path).Deliver(db.store))
	require.Equal(t, 1, db.accounted(""))
}

func TestAFileOfALaterReleaseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backlog")
	require.NoError(t, os.WriteFile(path, []byte("paddock audit backlog 2\n"), 0o600))
	_, err := Open(path)
	require.ErrorContains(t, err, "later release")
}
