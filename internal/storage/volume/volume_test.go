package volume_test

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

func TestWorkingCopyBehavesLikeLinux(t *testing.T) {
	t.Parallel()
	for seed := range uint64(scaled(4, 1)) {
		linux := newOracle(t, seed, 0)
		c, options := newVolume(t)
		for range scaled(10, 4) {
			branch := newOptions(t)
			atBranch := linux.list()
			require.NoError(t, c.Branch(branch.Dir))
			linux.run(c, 150)
			require.Equal(t, atBranch, listVolume(t, open(t, branch)), "writes do not reach a branch")

			require.NoError(t, c.DropOrphans())
			require.NoError(t, c.ReclaimSpace())
			c.Close()
			c = open(t, options)
			require.Equal(t, linux.list(), listVolume(t, c))
		}
	}
}

func TestJournalTruncatedAnywhereOpensAtAnEarlierState(t *testing.T) {
	t.Parallel()
	c, options := newVolume(t)
	put(t, c, "f", "old")
	beforeReplacing, err := volume.StatJournal(options.Dir)
	require.NoError(t, err)
	put(t, c, "f", "the new")
	c.Close()

	path := filepath.Join(options.Dir, "journal")
	journal, err := os.ReadFile(path)
	require.NoError(t, err)
	seen := map[string]bool{}
	for length := int(beforeReplacing.Size()); length <= len(journal); length += scaled(1, 7) {
		require.NoError(t, os.WriteFile(path, journal[:length], 0o600))
		c = open(t, options)
		seen[listVolume(t, c)["f"]] = true
		c.Close()
	}
	require.Equal(t, map[string]bool{"1 old": true, "1 the new": true}, seen)
}

func TestDiskUsageLevelsOff(t *testing.T) {
	t.Parallel()
	c, options := newVolume(t)
	put(t, c, "f", "read slowly")
	reader, err := volume.Peek(options)
	require.NoError(t, err)

	// Either way, the journal outgrows its limit. A long symbolic link gets it there in far fewer steps.
	for range scaled(4000, 50) {
		put(t, c, "f", "x")
	}
	for range scaled(0, 120) {
		require.NoError(t, c.Put("f", volume.File{Target: strings.Repeat("x", 4000)}))
	}
	put(t, c, "f", "x")

	require.NoError(t, c.ReclaimSpace())
	require.Equal(t, listing{"f": "1 read slowly"}, listVolume(t, reader), "a reader keeps removed content alive")
	reader.Close()
	require.NoError(t, c.ReclaimSpace())

	contentFiles, err := os.ReadDir(filepath.Join(options.Dir, "data"))
	require.NoError(t, err)
	require.Len(t, contentFiles, 1)
	journal, err := volume.StatJournal(options.Dir)
	require.NoError(t, err)
	require.Less(t, journal.Size(), int64(1100<<10))
}

func TestOneWriterOrManyReaders(t *testing.T) {
	t.Parallel()
	writer, options := newVolume(t)
	options.ReadOnly = true
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err := volume.Open(expired, options)
	require.ErrorIs(t, err, volume.ErrBusy)

	writer.Close()
	open(t, options)
	secondReader := open(t, options)
	_, err = secondReader.Do(&volumepb.Call{Op: volumepb.Op_OP_SET, Inode: volume.RootInode})
	require.ErrorIs(t, err, syscall.EROFS)
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// arbitraryCall returns a call that mixes valid and invalid values in every field.
func arbitraryCall(random *rand.Rand, inodes []uint32) *volumepb.Call {
	ops := []volumepb.Op{
		volumepb.Op_OP_UNSPECIFIED, volumepb.Op_OP_LOOKUP, volumepb.Op_OP_SET, volumepb.Op_OP_CREATE,
		volumepb.Op_OP_CREATE, volumepb.Op_OP_LINK, volumepb.Op_OP_UNLINK, volumepb.Op_OP_RMDIR,
		volumepb.Op_OP_RENAME, volumepb.Op_OP_RENAME, volumepb.Op_OP_LIST, volumepb.Op_OP_READ,
		volumepb.Op_OP_WRITE, volumepb.Op_OP_RELEASE, volumepb.Op_OP_USAGE, 99,
	}
	names := []string{"", ".", "..", "a", "b", "c", "a/b", "\x00", strings.Repeat("n", 256)}
	numbers := []int64{math.MinInt64, -1, 0, 1, 4096, 1 << 20, math.MaxInt64}
	return &volumepb.Call{
		Op:       pick(random, ops),
		Volume:   random.Uint32N(20) / 19, // one call in 20 is for a volume that does not exist
		Inode:    pick(random, inodes),
		ToFolder: pick(random, inodes),
		Name:     []byte(pick(random, names)),
		ToName:   []byte(pick(random, names)),
		Flags:    random.Uint32N(4),
		Mode:     new(random.Uint32N(16) << 12), // any file type
		Size:     new(pick(random, numbers)),
		Offset:   pick(random, numbers),
		Data:     []byte("data"),
	}
}

// A microVM's guest can send any call at all.
func TestArbitraryCallsLeaveAWorkingCopyConsistent(t *testing.T) {
	t.Parallel()
	options := newOptions(t)
	options.Size = 1 << 20
	require.NoError(t, volume.CheckOut(options, 0, layerstream.Pipe(volume.WriteEmptyTree)))
	c := open(t, options)
	volumes := volume.Set{c}

	// The calls are aimed at an invalid inode, the root, and the ten inodes that replies have named most recently.
	random := rand.New(rand.NewPCG(1, 2))
	inodes := []uint32{0, volume.RootInode}
	for range scaled(30_000, 6000) {
		inode := volumes.Handle(arbitraryCall(random, inodes)).GetInode().GetNumber()
		if inode <= volume.RootInode {
			continue
		}
		if len(inodes) == 12 {
			inodes = slices.Delete(inodes, 2, 3)
		}
		inodes = append(inodes, inode)
	}

	want := listVolume(t, c)
	require.NotEmpty(t, want)
	require.NoError(t, c.Scan(t.Context(), layerstream.NewWriter(io.Discard), nil))
	usage := volumes.Handle(&volumepb.Call{Op: volumepb.Op_OP_USAGE, Inode: volume.RootInode}).GetUsage()
	require.LessOrEqual(t, usage.GetUsed(), options.Size)
	c.Close()
	require.Equal(t, want, listVolume(t, open(t, options)))
}
