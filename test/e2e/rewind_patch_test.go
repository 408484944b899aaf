package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// makeLargeTree makes enough files for a rewind to write only those that differ.
const makeLargeTree = `python3 -c '
import os
for d in range(12):
    os.makedirs(f"/tree/{d}/sub")
    for f in range(100): open(f"/tree/{d}/sub/{f}", "w").write(f"{d} {f}")
os.link("/tree/9/sub/0", "/tree/9/linked"), os.symlink("sub/0", "/tree/0/link"), os.mkfifo("/tree/0/pipe")
os.setxattr("/tree/1/sub/1", "user.note", b"kept")
'; truncate -s 1G /tree/sparse; rm -r /usr/share/base-files; mkdir /usr/share/base-files`

// changeLargeTree changes the sandbox's own files and the template's in every way.
const changeLargeTree = `cd /tree; echo more >>1/sub/1; chmod 600 1/sub/2; chown 1:1 1/sub/3; touch 1/sub/4 new
rm -r 2 0/link 0/pipe sparse; echo file >2; mv 3 moved; rm 4/sub/0; mkdir -p 4/sub/0/deep; ln 5/sub/0 5/linked
echo changed >/etc/debian_version; rm -r /etc/skel /etc/issue; touch /usr/share/base-files/new /dev/shm/left`

// describeLargeTree prints a hash of the files' contents and metadata.
const describeLargeTree = `dirs="/tree /etc/skel /etc/issue /etc/debian_version /usr/share/base-files"
(find $dirs -type d -printf '%p %m %U %G %T@\n' -o -printf '%p %y %m %U %G %n %s %T@ %l\n' | sort
find $dirs -type f -size -9 | sort | xargs cat; du -k /tree/sparse
python3 -c 'import os; print(os.getxattr("/tree/1/sub/1", "user.note"))') | sha256sum`

func TestARewindToFilesWritesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	box := createOn(t, shared.Client, paddock.CreateRequest{})
	asRoot := func(script string) string {
		t.Helper()
		result := run(t, box, paddock.CommandRequest{Script: "set -e; " + script, User: "root"})
		require.Equal(t, new(0), result.ExitCode, result.Stderr)
		return result.Stdout
	}
	// A file that is written again gets a new time of its last status change.
	const stampUntouched = "stat -c %z /tree/7/sub/7"
	asRoot(makeLargeTree)
	want := asRoot(describeLargeTree)
	stamp := asRoot(stampUntouched)
	target := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	rewind := func() {
		t.Helper()
		rewound, err := box.Rewind(t.Context(), paddock.RewindRequest{Snapshot: target.ID})
		require.NoError(t, err)
		require.Equal(t, target.ID, rewound.Snapshot)
		require.False(t, rewound.Memory)
		require.Equal(t, want, asRoot(describeLargeTree))
		require.Empty(t, asRoot("pgrep -x sleep || ls /dev/shm"))
	}

	for _, paused := range []bool{false, true} {
		asRoot(changeLargeTree)
		sleeper := startBackground(t, box, "trap 'touch /tmp/trapped' TERM HUP; sleep 600")
		if paused {
			pause(t, box)
		}
		rewind()
		require.Equal(t, stamp, asRoot("test ! -e /tmp/trapped; "+stampUntouched))
		requireCode(t, "command_not_found", sleeper.Kill(t.Context()))
	}

	// The snapshots that follow are whole.
	asRoot("echo later >/tmp/later")
	next := snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true})
	copied := createOn(t, shared.Client, paddock.CreateRequest{From: next.ID})
	require.Equal(t, want, run(t, copied, paddock.CommandRequest{Script: describeLargeTree, User: "root"}).Stdout)

	// A patch cannot restore one name of a linked file, so every file is written.
	asRoot("rm /tree/9/linked")
	rewind()
	require.NotEqual(t, stamp, asRoot(stampUntouched))
}
