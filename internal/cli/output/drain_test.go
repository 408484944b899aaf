package output

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestAProgramOutlivesItsReaderUntilItsResultsExist(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		exist := false
		d := &drain{out: failingWriter{syscall.EPIPE}, hasResults: func() bool { return exist }}
		write := func() error {
			_, err := d.Write([]byte("line\n"))
			return err
		}
		for range 100 {
			require.NoError(t, write())
			time.Sleep(time.Minute)
		}
		require.NoError(t, write())
		exist = true
		require.NoError(t, write(), "the results may still be being written")
		time.Sleep(drainTime)
		require.ErrorIs(t, write(), syscall.EPIPE)
	})
}

func TestAFloodEndsEvenWithNoResults(t *testing.T) {
	d := &drain{out: failingWriter{syscall.EPIPE}, hasResults: func() bool { return false }}
	chunk := make([]byte, 1<<20)
	var err error
	for range (floodBytes + drainBytes) / len(chunk) {
		_, err = d.Write(chunk)
	}
	require.ErrorIs(t, err, syscall.EPIPE)
}

func TestAFullDiskIsNotTakenForAClosedPipe(t *testing.T) {
	_, err := (&drain{out: failingWriter{syscall.ENOSPC}}).Write([]byte("line\n"))
	require.ErrorIs(t, err, syscall.ENOSPC)
}
