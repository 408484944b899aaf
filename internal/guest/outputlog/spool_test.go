package outputlog

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

type memory struct {
	data   []byte
	broken bool
}

func (m *memory) ReadAt(p []byte, offset int64) (int, error) { return copy(p, m.data[offset:]), nil }

func (m *memory) WriteAt(p []byte, offset int64) (int, error) {
	if m.broken {
		return 0, errors.New("broken")
	}
	return copy(m.data[offset:offset+int64(len(p))], p), nil
}

func newSpool(total, perStream int) (*Spool, *memory) {
	storage := &memory{data: make([]byte, total*blockSize)}
	return New(storage, total*blockSize, perStream*blockSize), storage
}

func readAll(t *testing.T, r *Reader) (streams [2][]byte) {
	t.Helper()
	buffer := make([]byte, 50000)
	for {
		stream, n, err := r.Read(buffer, Cursor{math.MaxInt64, math.MaxInt64})
		require.NoError(t, err)
		if n == 0 {
			return streams
		}
		streams[stream] = append(streams[stream], buffer[:n]...)
	}
}

func TestWhatIsKeptIsWhatWasWritten(t *testing.T) {
	for seed := range byte(30) {
		source := rand.NewChaCha8([32]byte{seed})
		random := rand.New(source)
		s, _ := newSpool(9, 4)
		logs := make([]*Log, 4)
		model := make([][2][]byte, 4)
		for range 150 {
			i := random.IntN(len(logs))
			stream := Stream(random.IntN(2))
			switch action := random.IntN(12); {
			case logs[i] == nil:
				logs[i] = s.NewLog()
				model[i] = [2][]byte{}
			case action == 0:
				logs[i].Remove()
				logs[i] = nil
				continue
			case action == 1:
				logs[i].Finish()
			default:
				data := make([]byte, random.IntN(1<<random.IntN(19)))
				_, _ = source.Read(data)
				require.NoError(t, logs[i].Write(stream, data))
				model[i][stream] = append(model[i][stream], data...)
			}
			for j, log := range logs {
				if log == nil {
					continue
				}
				start, end := log.Kept()
				from := Cursor{start[0] + random.Int64N(end[0]-start[0]+1), start[1]}
				reader, err := log.Open(from)
				require.NoError(t, err)
				for stream, got := range readAll(t, reader) {
					require.True(t, bytes.Equal(model[j][stream][from[stream]:], got), "seed %d", seed)
				}
				reader.Close()
			}
		}
	}
}

func TestAWriterWaitsForItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSpool(16, 8)
		log := s.NewLog()
		reader, err := log.Open(Cursor{})
		require.NoError(t, err)
		go log.Write(Stdout, make([]byte, 40*blockSize))
		for total := 0; total < 40*blockSize; {
			synctest.Wait()
			start, _ := log.Kept()
			require.LessOrEqual(t, start[Stdout], max(reader.Cursor()[Stdout]-2*blockSize, 0), "bytes in flight are kept too")
			_, n, err := reader.Read(make([]byte, blockSize), Cursor{math.MaxInt64, 0})
			require.NoError(t, err)
			require.Positive(t, n)
			total += n
		}
	})
}

func TestStalledReadersDoNotStopOtherCommands(t *testing.T) {
	s, _ := newSpool(4, 4)
	stalled := s.NewLog()
	reader, err := stalled.Open(Cursor{})
	require.NoError(t, err)
	require.NoError(t, stalled.Write(Stdout, make([]byte, 4*blockSize)))
	require.NoError(t, s.NewLog().Write(Stdout, []byte("hello")))
	_, _, err = reader.Read(make([]byte, 1), Cursor{1, 1})
	require.True(t, errdefs.Is(err, errdefs.OutputExpired), "the loss is not silent")
}

func TestAFailedWriteIsAGap(t *testing.T) {
	s, storage := newSpool(4, 4)
	log := s.NewLog()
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
