package outputlog

import (
	"math"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// smallDisk fails with ENOSPC beyond its capacity. A write that crosses the capacity is stored in part.
type smallDisk struct {
	fakeDisk

	capacity int64
}

func (d *smallDisk) WriteAt(p []byte, offset int64) (int, error) {
	fits := min(max(d.capacity-offset, 0), int64(len(p)))
	n, _ := d.fakeDisk.WriteAt(p[:fits], offset)
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestFullDiskLosesNoOutputAndUsesBoundedMemory(t *testing.T) {
	const blocks = 4 * maxOverflowBlocks
	for _, capacity := range []int64{0, 1000, 3*blockSize + 4096} {
		disk := &smallDisk{fakeDisk: fakeDisk{data: make([]byte, blocks*blockSize)}, capacity: capacity}
		spool := NewSpool(disk, blocks*blockSize, blocks*blockSize)
		log := spool.NewLog()
		reader, err := log.Open(Cursor{})
		require.NoError(t, err)

		source := rand.NewChaCha8([32]byte{})
		piece := make([]byte, 50_001)
		for round := range 3 * maxOverflowBlocks {
			if round == 2*maxOverflowBlocks {
				disk.capacity = math.MaxInt64
			}
			_, _ = source.Read(piece)
			require.NoError(t, log.Write(Stdout, piece))
			require.Equal(t, piece, readAll(t, reader)[Stdout])
			require.LessOrEqual(t, len(spool.storage.memory), maxOverflowBlocks)
		}
		require.Empty(t, spool.storage.memory, "the blocks move to the disk once it has room")
		start, end := log.Bounds()
		require.Greater(t, end[Stdout]-start[Stdout], int64(maxOverflowBlocks*blockSize))
	}
}
