package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The package test/lifecycle tries these promises over weeks of simulated time. Here they meet real sandboxes.

func TestTheWayBackOutlastsALongPause(t *testing.T) {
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
	changes(t, woken, paddock.ChangesRequest{}) // which takes the next snapshot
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
	time.Sleep(5 * time.Second) // so that the request's own delay does not carry it past the first snapshot
	sh(t, box, "touch new; sudo rm /etc/issue")
	snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	rewind(t, box, paddock.RewindRequest{Ago: paddock.Duration(time.Since(untouched))})
	require.Equal(t, "755", sh(t, box, "test ! -e new && test -e /etc/issue && stat -c %a /"))
	require.Empty(t, changes(t, box, paddock.ChangesRequest{}))
}
