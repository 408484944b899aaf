package volume_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

func TestPinsPreserveTheirStateWhateverTheWriterDoes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(scaled(4, 1)) {
		linux := newOracle(t, seed, 1)
		c, options := newVolume(t)
		work := func() {
			linux.run(c, 100)
			require.NoError(t, c.DropOrphans())
			require.NoError(t, c.ReclaimSpace())
		}

		for round := range scaled(6, 2) {
			work()
			atSnapshot := linux.list()
			serial, err := c.PinSnapshot()
			require.NoError(t, err)
			work()
			atRead := linux.list()
			reader, err := volume.PinAndOpen(options)
			require.NoError(t, err)
			work()
			if round%2 == 1 { // the sandbox dies, and restarts with a new runner
				c.Close()
				c = open(t, options)
				work()
			}

			require.Equal(t, atRead, listVolume(t, reader))
			reader.Close()
			snapshot, err := volume.OpenSnapshot(options)
			require.NoError(t, err)
			require.Equal(t, serial, snapshot.Serial())
			require.Equal(t, atSnapshot, listVolume(t, snapshot))
			snapshot.Close()
			require.NoError(t, c.UnpinSnapshot())
			require.Equal(t, linux.list(), listVolume(t, c))
		}

		pins, err := os.ReadDir(filepath.Join(options.Dir, "pins"))
		require.NoError(t, err)
		require.Empty(t, pins)
	}
}

// overwrite writes to the start of an existing file. Unlike put, it keeps the file's inode.
func overwrite(t *testing.T, c *volume.WorkingCopy, name, content string) {
	t.Helper()
	_, err := c.Do(&volumepb.Call{Op: volumepb.Op_OP_WRITE, Inode: inodeAt(c, name), Data: []byte(content)})
	require.NoError(t, err)
}

func TestPinnedStateSurvivesACopyToAnotherHost(t *testing.T) {
	t.Parallel()
	c, options := newVolume(t)
	put(t, c, "f", "old")
	pin, err := volume.PinForReading(options.Dir)
	require.NoError(t, err)
	overwrite(t, c, "f", "newer")
	var stream bytes.Buffer
	require.NoError(t, dirstream.Send(&stream, options.Dir, nil))
	require.NoError(t, pin.Close())

	otherHost := newOptions(t)
	require.NoError(t, dirstream.Receive(&stream, otherHost.Dir, 1<<20))
	received, err := volume.OpenPinned(otherHost)
	require.NoError(t, err)
	defer received.Close()
	require.Equal(t, listing{"f": "1 old"}, listVolume(t, received))
	require.True(t, received.Overwritten())
}

func TestFullDiskFailsThePinsReaderAndNotTheWriter(t *testing.T) {
	t.Parallel()
	c, options := newVolume(t)
	put(t, c, "f", "old")
	reader, err := volume.PinAndOpen(options)
	require.NoError(t, err)
	defer reader.Close()
	pages := filepath.Join(options.Dir, "pins", "reader", "pages")
	require.NoError(t, os.Remove(pages))
	require.NoError(t, os.Symlink("/dev/full", pages))

	overwrite(t, c, "f", "new")
	require.Equal(t, listing{"f": "1 new"}, listVolume(t, c))
	_, err = reader.Do(&volumepb.Call{Op: volumepb.Op_OP_READ, Inode: inodeAt(reader, "f"), Size: new(int64(3))})
	require.ErrorContains(t, err, "could not be preserved")
}

func TestWriterRemovesThePinOfADeadReader(t *testing.T) {
	t.Parallel()
	c, options := newVolume(t)
	put(t, c, "f", "old")

	// Hiding the pin from Close leaves it on disk without its lock, as a reader's death would.
	pin, err := volume.PinForReading(options.Dir)
	require.NoError(t, err)
	pinDir := filepath.Join(options.Dir, "pins", "reader")
	hidden := filepath.Join(options.Dir, "hidden")
	require.NoError(t, os.Rename(pinDir, hidden))
	require.NoError(t, pin.Close())
	require.NoError(t, os.Rename(hidden, pinDir))

	overwrite(t, c, "f", "new")
	require.NoError(t, c.ReclaimSpace())
	require.NoDirExists(t, pinDir)
}
