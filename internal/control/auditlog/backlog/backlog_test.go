package backlog

import (
	"errors"
	"fmt"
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

// openFull returns a backlog that has no room for an entry.
func openFull(t *testing.T, path string) *Backlog {
	t.Helper()
	b := open(t, path)
	b.used.entries = capacity
	return b
}

func TestACountSurvivesAFailedDeliveryAndARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backlog")
	b := openFull(t, path)
	b.Add(call("team", "first", 10))
	b.Add(call("team", "second", 10))
	b.Offer(call("team", "offered", 10))

	db := database{}
	failAfterCommit := func(entries []Entry) error {
		require.NoError(t, db.store(entries))
		return errUnavailable
	}
	require.ErrorIs(t, b.Deliver(failAfterCommit), errUnavailable)
	require.Equal(t, 2, db.accounted("team"))

	b.Add(call("team", "third", 10))
	require.NoError(t, open(t, path).Deliver(db.store))
	require.Equal(t, 3, db.accounted("team"))
	require.True(t, open(t, path).Empty())
}

func TestMadeUpKeysLeaveTalliesForKnownCallers(t *testing.T) {
	b := openFull(t, filepath.Join(t.TempDir(), "backlog"))
	for i := range tallySlots {
		entry := call("", fmt.Sprint("stranger", i), 10)
		entry.Credential.KeyHash = fmt.Sprintf("%064x", i)
		b.Add(entry)
	}
	b.Add(call("known", "known", 10))

	db := database{}
	require.NoError(t, b.Deliver(db.store))
	require.Equal(t, 1, db.accounted("known"))
	require.Equal(t, tallySlots-maxUnverifiedTallies, db.accounted(""))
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
