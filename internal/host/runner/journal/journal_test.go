package journal

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
)

func TestAFullJournalRefusesUntilItIsTaken(t *testing.T) {
	dir := t.TempDir()
	event := &audit.Event{Target: strings.Repeat("x", 4000)}
	j, err := Create(dir, 3*SegmentSize)
	require.NoError(t, err)
	written := 0
	for j.Append(event) == nil {
		written++
	}
	require.ErrorIs(t, j.Append(event), ErrFull)

	var salvaged, taken []byte
	whole, err := Salvage(os.DirFS(dir), func(b Batch) error { salvaged = append(salvaged, b.Lines...); return nil })
	require.NoError(t, err)
	require.False(t, whole, "a runner that ended now would take the count of its lost events with it")
	for {
		batch, err := j.Next(t.Context(), int64(len(taken)), false)
		require.NoError(t, err)
		taken = append(taken, batch.Lines...)
		if len(batch.Lines) == 0 {
			break
		}
		require.EqualValues(t, len(taken), batch.End)
	}
	require.Equal(t, written, bytes.Count(salvaged, []byte("\n")))
	require.Equal(t, salvaged, taken[:len(salvaged)])
	require.Regexp(t, `^[^\n]*"audit.gap"[^\n]*"count":2,[^\n]*\n$`, string(taken[len(salvaged):]))
	left, _ := filepath.Glob(filepath.Join(dir, Dir, "0*"))
	require.Empty(t, left)
	require.NoError(t, j.Append(event))
	whole, err = Salvage(os.DirFS(dir), func(Batch) error { return nil })
	require.NoError(t, err)
	require.True(t, whole)
}

func TestAJournalFromAnEarlierBootMayNotBeWhole(t *testing.T) {
	dir := t.TempDir()
	_, err := Create(dir, SegmentSize)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, Dir, bootFile), []byte("another"), 0o600))
	whole, err := Salvage(os.DirFS(dir), nil)
	require.NoError(t, err)
	require.False(t, whole)
}
