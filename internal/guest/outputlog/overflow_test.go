package outputlog

import (
	"math"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// shortDisk stores nothing past its room, and writes a part of what crosses that.
type shortDisk struct {
	memory

	room int64
}

func (d *shortDisk) WriteAt(p []byte, offset int64) (int, error) {
	fits := min(max(d.room-offset, 0), int64(len(p)))
	n, _ := d.memory.WriteAt(p[:fits], offset)
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestAFullDiskLosesNoOutputAndTakesLittleMemory(t *testing.T) {
	const blocks = 4 * maxOverflow
	for _, room := range []int64{0, 1000, 3*blockSize + 4096} {
		disk := &shortDisk{memory: memory{data: make([]byte, blocks*blockSize)}, room: room}
		s := New(disk, blocks*blockSize, blocks*blockSize)
		log := s.NewLog()
		reader, err := log.Open(Cursor{})
		require.NoError(t, err)
		source := rand.NewChaCha8([32]byte{})
		piece := make([]byte, 50_001)
		for round := range 3 * maxOverflow {
			if round == 2*maxOverflow {
				disk.room = math.MaxInt64
			}
			_, _ = source.Read(piece)
			require.NoError(t, log.Write(Stdout, piece))
			require.Equal(t, piece, readAll(t, reader)[Stdout])
			require.LessOrEqual(t, len(s.storage.memory), maxOverflow)
		}
		require.Empty(t, s.storage.memory, "the blocks move to the disk once it has room")
		start, end := log.Kept()
		require.Greater(t, end[Stdout]-start[Stdout], int64(maxOverflow*blockSize))
	}
}
