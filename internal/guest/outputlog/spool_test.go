package outputlog

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// readSize is not a divisor of blockSize, so that reads cross the ends of blocks.
const readSize = 50000

var noLimit = Cursor{math.MaxInt64, math.MaxInt64}

// fakeDisk is a Storage in memory, whose writes fail while broken is set.
type fakeDisk struct {
	data   []byte
	broken bool
}

func (d *fakeDisk) ReadAt(p []byte, offset int64) (int, error) { return copy(p, d.data[offset:]), nil }

func (d *fakeDisk) WriteAt(p []byte, offset int64) (int, error) {
	if d.broken {
		return 0, errors.New("broken")
	}
	return copy(d.data[offset:offset+int64(len(p))], p), nil
}

// newTestSpool takes its sizes in blocks.
func newTestSpool(total, perStream int) (*Spool, *fakeDisk) {
	storage := &fakeDisk{data: make([]byte, total*blockSize)}
	return NewSpool(storage, total*blockSize, perStream*blockSize), storage
}

func readAll(t *testing.T, r *Reader) (streams [2][]byte) {
	t.Helper()
	buffer := make([]byte, readSize)
	for {
		stream, n, err := r.Read(buffer, noLimit)
		require.NoError(t, err)
		if n == 0 {
			return streams
		}
		streams[stream] = append(streams[stream], buffer[:n]...)
	}
}

// modelLog is a log, with a plain copy of everything that has been written to it.
type modelLog struct {
	log     *Log
	written [2][]byte
}

// requireMatches reads the log from a random offset, and compares the result with what was written.
func (m *modelLog) requireMatches(t *testing.T, random *rand.Rand, buffer []byte) {
	t.Helper()
	start, end := m.log.Bounds()
	from := Cursor{start[Stdout] + random.Int64N(end[Stdout]-start[Stdout]+1), start[Stderr]}
	reader, err := m.log.Open(from)
	require.NoError(t, err)
	defer reader.Close()

	// This runs many thousands of times, so it compares in place instead of collecting the output.
	unread := [2][]byte{m.written[Stdout][from[Stdout]:], m.written[Stderr][from[Stderr]:]}
	for {
		stream, n, err := reader.Read(buffer, noLimit)
		require.NoError(t, err)
		if n == 0 {
			break
		}
		require.True(t, bytes.HasPrefix(unread[stream], buffer[:n]), "%s differs before %v", stream, reader.Cursor())
		unread[stream] = unread[stream][n:]
	}
	require.Zero(t, len(unread[Stdout])+len(unread[Stderr]), "some output was not read")
}

func TestReadsMatchWritesUnderRandomEviction(t *testing.T) {
	seeds := byte(30)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			source := rand.NewChaCha8([32]byte{seed})
			random := rand.New(source)
			spool, _ := newTestSpool(9, 4)
			buffer := make([]byte, readSize)
			var models [4]*modelLog
			for range 150 {
				i := random.IntN(len(models))
				stream := Stream(random.IntN(2))
				switch action := random.IntN(12); {
				case models[i] == nil:
					models[i] = &modelLog{log: spool.NewLog()}
				case action == 0:
					models[i].log.Remove()
					models[i] = nil
					continue
				case action == 1:
					models[i].log.Finish()
				default:
					data := make([]byte, random.IntN(1<<random.IntN(19)))
					_, _ = source.Read(data)
					require.NoError(t, models[i].log.Write(stream, data))
					models[i].written[stream] = append(models[i].written[stream], data...)
				}

				for _, model := range models {
					if model != nil {
						model.requireMatches(t, random, buffer)
					}
				}
			}
		})
	}
}

func TestWriterWaitsForItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spool, _ := newTestSpool(16, 8)
		log := spool.NewLog()
		reader, err := log.Open(Cursor{})
		require.NoError(t, err)
		go log.Write(Stdout, make([]byte, 40*blockSize))
		for total := 0; total < 40*blockSize; {
			synctest.Wait()
			start, _ := log.Bounds()
			inFlight := max(reader.Cursor()[Stdout]-2*blockSize, 0)
			require.LessOrEqual(t, start[Stdout], inFlight, "bytes that may be on their way to the client are kept too")
			_, n, err := reader.Read(make([]byte, blockSize), Cursor{math.MaxInt64, 0})
			require.NoError(t, err)
			require.Positive(t, n)
			total += n
		}
	})
}

func TestStalledReadersDoNotStopOtherCommands(t *testing.T) {
	spool, _ := newTestSpool(4, 4)
	stalled := spool.NewLog()
	reader, err := stalled.Open(Cursor{})
	require.NoError(t, err)
	require.NoError(t, stalled.Write(Stdout, make([]byte, 4*blockSize)))
	require.NoError(t, spool.NewLog().Write(Stdout, []byte("hello")))
	_, _, err = reader.Read(make([]byte, 1), Cursor{1, 1})
	require.True(t, errdefs.Is(err, errdefs.OutputExpired), "the reader must be told of the loss")
}

func TestFailedWriteLeavesAGap(t *testing.T) {
	spool, storage := newTestSpool(4, 4)
	log := spool.NewLog()
	storage.broken = true
	require.Error(t, log.Write(Stdout, []byte("lost")))
	storage.broken = false
	require.NoError(t, log.Write(Stdout, []byte("kept")))
	_, err := log.Open(Cursor{})
	require.True(t, errdefs.Is(err, errdefs.OutputExpired))
	reader, err := log.Open(Cursor{Oldest, Oldest})
	require.NoError(t, err)
	require.Equal(t, "kept", string(readAll(t, reader)[Stdout]))
}
