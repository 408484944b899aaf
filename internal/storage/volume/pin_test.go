package volume_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

func TestAPinKeepsItsInstantWhateverTheWriterDoes(t *testing.T) {
	for seed := range uint64(4) {
		r := rand.New(rand.NewPCG(seed, 1))
		root := t.TempDir()
		c, o := fresh(t)
		work := func() {
			for range 100 {
				act(t, r, c, root)
			}
			require.NoError(t, c.DropOrphans())
			require.NoError(t, c.ReclaimSpace())
		}
		for round := range 6 {
			work()
			atSnapshot := onDisk(t, root)
			serial, err := c.PinSnapshot()
			require.NoError(t, err)
			work()
			atRead := onDisk(t, root)
			reader, err := volume.PinAndOpen(o)
			require.NoError(t, err)
			work()
			if round%2 == 1 { // the sandbox dies, and comes back with another runner
				c.Close()
				c = open(t, o)
				work()
			}
			require.Equal(t, atRead, contents(t, reader, "", map[string]string{}))
			reader.Close()
			snapshot, err := volume.OpenSnapshot(o)
			require.NoError(t, err)
			require.Equal(t, serial, snapshot.Serial())
			require.Equal(t, atSnapshot, contents(t, snapshot, "", map[string]string{}))
			snapshot.Close()
			require.NoError(t, c.UnpinSnapshot())
			require.Equal(t, onDisk(t, root), contents(t, c, "", map[string]string{}))
		}
		left, err := os.ReadDir(filepath.Join(o.Dir, "pins"))
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func overwrite(t *testing.T, c *volume.WorkingCopy, name, content string) {
	t.Helper()
	_, err := c.Do(&volumepb.Call{Op: volumepb.Op_OP_WRITE, Inode: find(c, name), Data: []byte(content)})
	require.NoError(t, err)
}

func TestAHeldCopyReachesAnotherHostAtOneInstant(t *testing.T) {
	c, o := fresh(t)
	put(t, c, "f", "old")
	held, err := volume.PinForReading(o.Dir)
	require.NoError(t, err)
	overwrite(t, c, "f", "newer")
	var stream bytes.Buffer
	require.NoError(t, dirstream.Send(&stream, o.Dir, nil))
	require.NoError(t, held.Close())

	mirror := options(t)
	require.NoError(t, dirstream.Receive(&stream, mirror.Dir, 1<<20))
	arrived, err := volume.OpenPinned(mirror)
	require.NoError(t, err)
	defer arrived.Close()
	require.Equal(t, map[string]string{"f": "1 old"}, contents(t, arrived, "", map[string]string{}))
	require.True(t, arrived.Overwritten())
}

func TestAPinThatCannotBeKeptFailsItsReaderAndNotTheWriter(t *testing.T) {
	c, o := fresh(t)
	put(t, c, "f", "old")
	reader, err := volume.PinAndOpen(o)
	require.NoError(t, err)
	defer reader.Close()
	pages := filepath.Join(o.Dir, "pins", "reader", "pages")
	require.NoError(t, os.Remove(pages))
	require.NoError(t, os.Symlink("/dev/full", pages))

	overwrite(t, c, "f", "new")
	require.Equal(t, map[string]string{"f": "1 new"}, contents(t, c, "", map[string]string{}))
	_, err = reader.Do(&volumepb.Call{Op: volumepb.Op_OP_READ, Inode: find(reader, "f"), Size: new(int64(3))})
	require.ErrorContains(t, err, "could not be kept")
}

func TestTheWriterRemovesThePinOfAReaderThatDied(t *testing.T) {
	c, o := fresh(t)
	put(t, c, "f", "old")
	held, err := volume.PinForReading(o.Dir)
	require.NoError(t, err)
	pin := filepath.Join(o.Dir, "pins", "reader")
	aside := filepath.Join(o.Dir, "aside")
	require.NoError(t, os.Rename(pin, aside))
	require.NoError(t, held.Close())
	require.NoError(t, os.Rename(aside, pin))

	overwrite(t, c, "f", "new")
	require.NoError(t, c.ReclaimSpace())
	require.NoDirExists(t, pin)
}
