package journal

import (
	"archive/zip"
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
)

func newJournal(t *testing.T, limit int64) (journal *Journal, runnerDir string) {
	t.Helper()
	runnerDir = t.TempDir()
	journal, err := Create(runnerDir, limit)
	require.NoError(t, err)
	return journal, runnerDir
}

func salvageAll(t *testing.T, runnerDir fs.FS) (lines []byte, complete bool) {
	t.Helper()
	complete, err := Salvage(runnerDir, func(batch Batch) error {
		lines = append(lines, batch.Lines...)
		return nil
	})
	require.NoError(t, err)
	return lines, complete
}

// collectAll reads and acknowledges the whole journal, as the server does.
func collectAll(t *testing.T, journal *Journal) []byte {
	t.Helper()
	var lines []byte
	for {
		batch, err := journal.Next(t.Context(), int64(len(lines)), false)
		require.NoError(t, err)
		if len(batch.Lines) == 0 {
			return lines
		}
		lines = append(lines, batch.Lines...)
		require.EqualValues(t, len(lines), batch.End)
	}
}

func TestFullJournalRefusesEventsUntilItIsCollected(t *testing.T) {
	journal, dir := newJournal(t, 3*SegmentSize)
	event := &audit.Event{Target: strings.Repeat("x", 4000)}
	written := 0
	for journal.Append(event) == nil {
		written++
	}
	require.ErrorIs(t, journal.Append(event), ErrFull)

	salvaged, complete := salvageAll(t, os.DirFS(dir))
	require.False(t, complete, "if the runner died now, its count of lost events would die with it")
	require.Equal(t, written, bytes.Count(salvaged, []byte("\n")))

	collected := collectAll(t, journal)
	require.Equal(t, salvaged, collected[:len(salvaged)])
	require.Regexp(t, `^[^\n]*"audit.gap"[^\n]*"count":2,[^\n]*\n$`, string(collected[len(salvaged):]))
	segments, err := filepath.Glob(filepath.Join(dir, Dir, "0*"))
	require.NoError(t, err)
	require.Empty(t, segments)

	require.NoError(t, journal.Append(event))
	_, complete = salvageAll(t, os.DirFS(dir))
	require.True(t, complete)
}

func TestJournalFromAnEarlierBootMayBeIncomplete(t *testing.T) {
	_, dir := newJournal(t, SegmentSize)
	require.NoError(t, os.WriteFile(filepath.Join(dir, Dir, bootFile), []byte("another"), 0o600))

	_, complete := salvageAll(t, os.DirFS(dir))
	require.False(t, complete)
}

func TestUnacknowledgedEventsAreReturnedAgain(t *testing.T) {
	journal, _ := newJournal(t, SegmentSize)
	require.NoError(t, journal.Append(&audit.Event{Target: "first"}))
	first, err := journal.Next(t.Context(), 0, false)
	require.NoError(t, err)
	require.NoError(t, journal.Append(&audit.Event{Target: "second"}))

	both, err := journal.Next(t.Context(), 0, false)
	require.NoError(t, err)
	second, err := journal.Next(t.Context(), first.End, false)
	require.NoError(t, err)
	require.Contains(t, string(second.Lines), "second")
	require.Equal(t, string(first.Lines)+string(second.Lines), string(both.Lines))
}

func TestNextWaitsForAnEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		journal, _ := newJournal(t, SegmentSize)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := journal.Next(ctx, 0, true)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Minute, func() { _ = journal.Append(&audit.Event{Target: "late"}) })
		batch, err := journal.Next(t.Context(), 0, true)
		require.NoError(t, err)
		require.Contains(t, string(batch.Lines), "late")
	})
}

func TestArchiveSalvagesLikeTheDirectory(t *testing.T) {
	journal, dir := newJournal(t, SegmentSize)
	require.NoError(t, journal.Append(&audit.Event{Target: "event"}))
	want, _ := salvageAll(t, os.DirFS(dir))

	salvageArchive := func() ([]byte, bool) {
		var buffer bytes.Buffer
		require.NoError(t, WriteArchive(&buffer, os.DirFS(dir)))
		archive, err := zip.NewReader(bytes.NewReader(buffer.Bytes()), int64(buffer.Len()))
		require.NoError(t, err)
		return salvageAll(t, archive)
	}
	lines, complete := salvageArchive()
	require.Equal(t, want, lines)
	require.True(t, complete)

	require.NoError(t, os.Remove(filepath.Join(dir, Dir, bootFile)))
	lines, complete = salvageArchive()
	require.Equal(t, want, lines)
	require.False(t, complete)
}
