package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The package test/lifecycle checks these guarantees over weeks of simulated time. These tests use real sandboxes.

func TestRewindTargetsSurviveALongPause(t *testing.T) {
	t.Parallel()
	const retention = 20 * time.Second
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=1s:"+retention.String())
	woken := createOn(t, s.Client, paddock.CreateRequest{})
	rewound := createOn(t, s.Client, paddock.CreateRequest{})
	empty := snapshot(t, rewound, paddock.SnapshotRequest{FilesOnly: true})
	for _, box := range []*paddock.Sandbox{woken, rewound} {
		sh(t, box, "echo precious >f")
		pause(t, box)
	}
	pausedAs := info(t, woken).Head
	time.Sleep(retention + time.Second)

	sh(t, woken, "rm f")
	changes(t, woken, paddock.ChangesRequest{}) // This takes the next snapshot.
	cli(t, s, "", "storage", "gc")
	rewind(t, woken, paddock.RewindRequest{Snapshot: pausedAs})
	require.Equal(t, "precious", sh(t, woken, "cat f"))

	undo := rewind(t, rewound, paddock.RewindRequest{Snapshot: empty.ID}).Undo
	rewind(t, rewound, paddock.RewindRequest{Snapshot: empty.ID})
	cli(t, s, "", "storage", "gc")
	rewind(t, rewound, paddock.RewindRequest{Snapshot: undo})
	require.Equal(t, "precious", sh(t, rewound, "cat f"))
}

func TestAForkRewindsToItsStartWithoutItsParent(t *testing.T) {
	t.Parallel()
	parent := newBox(t)
	sh(t, parent, "echo inherited >f")
	child := fork(t, parent, paddock.ForkRequest{})[0]
	require.NoError(t, parent.Delete(context.Background()))
	sh(t, child, "rm f")
	require.Equal(t, "inherited", cli(t, shared, "", "snapshot", "cat", child.Origin, "f"))
	rewind(t, child, paddock.RewindRequest{Snapshot: child.Origin})
	require.Equal(t, "inherited", sh(t, child, "cat f"))
}

func TestASandboxRewindsToBeforeItsFirstSnapshot(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	untouched := time.Now()
	// Leave a margin, so that the rewind's own latency cannot move its target past the first snapshot.
	time.Sleep(5 * time.Second)
	sh(t, box, "touch new; sudo rm /etc/issue")
	snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	rewind(t, box, paddock.RewindRequest{Ago: paddock.Duration(time.Since(untouched))})
	require.Equal(t, "755", sh(t, box, "test ! -e new && test -e /etc/issue && stat -c %a /"))
	require.Empty(t, changes(t, box, paddock.ChangesRequest{}))
}

// A restored process would write at its old file offset, over the data that was written after the snapshot.
func TestARewindLetsNoProcessOverwriteAVolumesLaterWrites(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	for name, c := range map[string]struct {
		open        string
		keepsMemory bool
	}{
		"a descriptor": {open: `f = open("/data/f", "r+")`},
		"a mapping": {open: `import ctypes, os
fd = os.open("/data/f", os.O_RDWR)
ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4), 3, 1, fd, ctypes.c_long(0))
os.close(fd)`},
		"a reader":     {open: `f = open("/data/f")`, keepsMemory: true},
		"an appender":  {open: `f = open("/data/f", "a")`, keepsMemory: true},
		"another file": {open: `f = open("/data/other", "w")`, keepsMemory: true},
	} {
		t.Run(name, func(t *testing.T) {
			box := createOn(t, shared.Client, mountRequest(newVolume(t, shared.Client, 0), false))
			sh(t, box, "echo old >/data/f")
			startBackground(t, box,
				"python3 - <<'END'\n"+c.open+"\nimport time\nopen('/tmp/ready', 'w').close()\ntime.sleep(600)\nEND")
			sh(t, box, "until [ -e /tmp/ready ]; do sleep 0.02; done")
			past := snapshot(t, box, paddock.SnapshotRequest{})
			sh(t, box, "echo new >>/data/f")

			rewound := rewind(t, box, paddock.RewindRequest{Snapshot: past.ID})
			require.Equal(t, c.keepsMemory, rewound.Memory)
			if !c.keepsMemory {
				require.Contains(t, rewound.Sandbox.Recovery.Lost, `"/data/f" open for writing`)
			}
			require.Equal(t, "old\nnew", sh(t, box, "cat /data/f"))
		})
	}
}
