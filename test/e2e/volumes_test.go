package e2e

import (
	"archive/tar"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func newVolume(t *testing.T, client *paddock.Client, size paddock.Size) (name string) {
	t.Helper()
	v, err := client.CreateVolume(t.Context(), paddock.VolumeRequest{Name: "v-" + rand.Text(), Size: size})
	require.NoError(t, err)
	return v.Name
}

func needsVolumes(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("under gVisor, only a server that runs as root can mount volumes")
	}
}

// mountRequest returns a request for a sandbox that mounts a volume at /data.
func mountRequest(volume string, readOnly bool) paddock.CreateRequest {
	return paddock.CreateRequest{Volumes: []paddock.Mount{{Volume: volume, Path: "/data", ReadOnly: readOnly}}}
}

func readVolumeFile(t *testing.T, client *paddock.Client, volume, path string) string {
	t.Helper()
	content, err := client.VolumeFiles(volume).Read(t.Context(), path)
	require.NoError(t, err)
	return string(content)
}

func TestAVolumeIsAFileSystem(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	volume := newVolume(t, shared.Client, 8<<20)
	box := createOn(t, shared.Client, mountRequest(volume, false))
	const inspect = `cd /data; stat -c '%A %h %U %s %n' d/a hard link sparse $'odd\xff'; stat -c %Y hard; ` +
		`cat link sparse | tr -d '\0'; ./run; ls many | wc -l`
	sh(t, box, `set -e; cd /data; mkdir d many; echo one >a; ln a hard; mv a d; ln -s d/a link
		chmod 640 hard; touch -d @1000000000 hard $'odd\xff'
		echo 'a long line' >sparse; truncate -s 2 sparse; truncate -s 1m sparse; echo end >>sparse
		cp /bin/echo run; sudo chown root sparse
		(cd many; touch $(seq 300); rm $(seq 100))
		rmdir d 2>&1 | grep -q 'not empty'; echo x | tee -a sparse 2>&1 | grep -q denied
		dd if=/dev/zero of=big bs=1M count=9 2>&1 | grep -q 'No space'; rm big
		python3 -c "
import mmap, os
f = open('gone', 'w+b'); os.remove('gone'); f.truncate(4); m = mmap.mmap(f.fileno(), 4)
m[:] = b'held'; m.flush(); assert f.read() == b'held'"`)
	want := sh(t, box, inspect)
	require.Equal(t, strings.Join([]string{
		"-rw-r----- 2 user 4 d/a",
		"-rw-r----- 2 user 4 hard",
		"lrwxrwxrwx 1 user 3 link",
		"-rw-r--r-- 1 root 1048580 sparse",
		"-rw-r--r-- 1 user 0 odd\xff",
		"1000000000",
		"one",
		"a end",
		"",
		"200",
	}, "\n"), want)
	require.NoError(t, box.Delete(t.Context()))

	// A copied volume has no working copy yet, so everything that it shows comes from the store.
	copied, err := shared.Client.CreateVolume(t.Context(), paddock.VolumeRequest{Name: "v-" + rand.Text(), From: volume})
	require.NoError(t, err)
	require.Equal(t, want, sh(t, createOn(t, shared.Client, mountRequest(copied.Name, false)), inspect))
}

func TestAVolumeHasOneWriterOrManyReaders(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	volume := newVolume(t, shared.Client, 0)
	refused := func(readOnly bool) {
		requireCode(t, "volume_in_use", errOf(shared.Client.Create(t.Context(), mountRequest(volume, readOnly))))
	}
	writer := createOn(t, shared.Client, mountRequest(volume, false))
	sh(t, writer, "echo kept >/data/f")
	refused(false)
	refused(true)
	requireCode(t, "volume_in_use", errOf(shared.Client.VolumeFiles(volume).Write(t.Context(), "f", nil)))
	require.Equal(t, "kept\n", readVolumeFile(t, shared.Client, volume, "f"))
	require.NoError(t, errOf(writer.Pause(t.Context())))
	refused(true)
	requireCode(t, "volume_in_use", shared.Client.DeleteVolume(t.Context(), volume))
	require.NoError(t, writer.Delete(t.Context()))

	for range 2 {
		// Root in the guest can clear the read-only flag, but the runner still refuses writes.
		require.Equal(t, "kept", sh(t, createOn(t, shared.Client, mountRequest(volume, true)),
			`sudo sh -c 'mount -o remount,bind,rw /data; for d in /data /dev/paddock/volumes/0; do echo x >$d/f; rm $d/f; `+
				`mkdir $d/new; done' 2>/dev/null; cat /data/*`))
	}
	refused(false)
	requireCode(t, "volume_not_found", errOf(newTeam(t).Create(t.Context(), mountRequest(volume, true))))
	requireCode(t, "volume_not_found", errOf(newTeam(t).VolumeFiles(volume).Read(t.Context(), "f")))
	requireCode(t, "invalid_request", errOf(shared.Client.Create(t.Context(),
		paddock.CreateRequest{Volumes: []paddock.Mount{{Volume: volume, Path: "/proc/x", ReadOnly: true}}})))
}

func TestAVolumeThroughPauseForkAndRewind(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	volume := newVolume(t, shared.Client, 0)
	require.NoError(t, errOf(shared.Client.VolumeFiles(volume).Write(t.Context(), "old", []byte("before\n"))))
	box := createOn(t, shared.Client, mountRequest(volume, false))
	// The process holds a mapping that it never flushes, and an unlinked file.
	eval(t, box, "python", `import mmap, os
mapped = open("/data/mapped", "w+b"); mapped.truncate(3); m = mmap.mmap(mapped.fileno(), 3); m[:] = b"one"
gone = open("/data/gone", "w+"); os.remove("/data/gone"); gone.write("held"); gone.flush()`)
	const held = "gone.seek(0); print(gone.read(), m[:].decode())"
	snap, err := box.Snapshot(t.Context(), paddock.SnapshotRequest{})
	require.NoError(t, err)
	require.NoError(t, errOf(box.Pause(t.Context())))
	require.Equal(t, "one", readVolumeFile(t, shared.Client, volume, "mapped"))
	require.NoError(t, errOf(shared.Client.VolumeFiles(volume).Write(t.Context(), "old", []byte("outside\n"))))
	require.Equal(t, "held one", eval(t, box, "python", held))
	require.Equal(t, "outside", sh(t, box, "cat /data/old"))

	children, err := box.Fork(t.Context(), paddock.ForkRequest{})
	require.NoError(t, err)
	child := children[0]
	branch := children[0].Volumes[0].Volume
	require.Equal(t, "held two", eval(t, child, "python", `m[:] = b"two"; m.flush(); `+held))
	sh(t, box, "echo parent >>/data/old")
	require.Equal(t, "outside\nparent\none", sh(t, box, "cat /data/old /data/mapped"))
	require.Equal(t, "outside\ntwo", sh(t, child, "cat /data/old /data/mapped"))
	require.Equal(t, []string{"changed /data/mapped"}, changes(t, child, paddock.ChangesRequest{Path: "/data"}))
	require.Equal(t, []string{"added /data/mapped", "changed /data/old"},
		changes(t, box, paddock.ChangesRequest{Path: "/data"}))
	require.Equal(t, []string{"changed /data/old"}, changes(t, box, paddock.ChangesRequest{From: snap.ID, Path: "/data"}))
	require.NoError(t, child.Delete(t.Context()))
	requireCode(t, "volume_not_found", errOf(shared.Client.Volume(t.Context(), branch)))
	require.NoDirExists(t, filepath.Join(shared.Home, "volumes", branch))

	rewound, err := box.Rewind(t.Context(), paddock.RewindRequest{Snapshot: snap.ID})
	require.NoError(t, err)
	require.Equal(t, []string{"/data"}, rewound.Volumes)
	require.True(t, rewound.Memory)
	require.Equal(t, "outside\nparent", sh(t, box, "cat /data/old"))
	requireCode(t, "invalid_request", errOf(shared.Client.Create(t.Context(), paddock.CreateRequest{From: snap.ID})))
}

func TestARewindWhoseOpenFileIsGoneFallsBackOnItsFiles(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	box := createOn(t, shared.Client, mountRequest(newVolume(t, shared.Client, 0), false))
	eval(t, box, "python", `f = open("/data/f", "w")`)
	snap, err := box.Snapshot(t.Context(), paddock.SnapshotRequest{})
	require.NoError(t, err)
	sh(t, box, "rm /data/f; touch /data/g")
	rewound, err := box.Rewind(t.Context(), paddock.RewindRequest{Snapshot: snap.ID})
	require.NoError(t, err)
	require.False(t, rewound.Memory)
	require.Contains(t, rewound.Sandbox.Recovery.Lost, "volume")
	require.Equal(t, "g", sh(t, box, "ls /data"))
}

func TestToolsWorkOnAVolumeAndItOutlivesItsRunner(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	s := newWorldServer(t)
	backend, _ := newGitServer(t, "o", "")
	host := serve(backend)
	volume := newVolume(t, s.Client, 0)
	marker := rand.Text()
	req := mountRequest(volume, false)
	req.Allow = []string{host}
	box := createOn(t, s.Client, req)
	sh(t, box, `set -e; cd /data; git clone -q https://`+host+`/o/demo.git; mkdir `+marker+`; echo `+marker+` >`+marker+`/f
		mkdir dep app; echo '{"name": "dep", "version": "1.0.0", "bin": "i.js"}' >dep/package.json
		printf '#!/usr/bin/env node\nconsole.log("ran")' >dep/i.js
		cd app; echo '{}' >package.json; npm install --offline --no-audit ./$(npm pack --silent ../dep)`)
	// The writer in this checkpoint will be older than the database, so recovery must not restore it.
	eval(t, box, "python", `import sqlite3
db = sqlite3.connect("/data/db", isolation_level=None)
db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (n)")`)
	require.NoError(t, errOf(box.Snapshot(t.Context(), paddock.SnapshotRequest{})))
	writer, err := box.StartCode(t.Context(), paddock.CodeRequest{
		Code: "for n in range(1, 10**9): db.execute('INSERT INTO t VALUES (?)', [n]); print(n, flush=True)",
	})
	require.NoError(t, err)
	var printed string
	_, _ = writer.Follow(t.Context(), func(out paddock.CellOutput) error {
		printed += out.Stdout
		if strings.Count(printed, "\n") >= 200 {
			return io.EOF
		}
		return nil
	})
	killRunners(t, s)
	require.False(t, awaitEpoch(t, box, 2).Recovery.Memory)
	committed := strings.Fields(printed)[strings.Count(printed, "\n")-1]
	require.Equal(t, "('ok',) (1, 1)\nv2\nran", sh(t, box, `cd /data; python3 -c "
import sqlite3; db = sqlite3.connect('db')
print(db.execute('PRAGMA integrity_check').fetchone(),
      db.execute('SELECT count(*) >= `+committed+`, count(*) = max(n) FROM t').fetchone())"
		git -C demo fsck --no-progress --no-dangling && cat demo/file && app/node_modules/.bin/dep`))
	requireNowhere(t, filepath.Join(s.Home, "volumes"), marker)

	// No call asks for this write to be stored, and the host then loses the working copy.
	before, err := s.Client.Volume(t.Context(), volume)
	require.NoError(t, err)
	sh(t, box, "truncate -s 0 /data/demo/file; yes | head -c 30000000 >/data/last")
	await(t, "the write to be stored", func() bool {
		v, err := s.Client.Volume(t.Context(), volume)
		return err == nil && v.Used >= before.Used+29_000_000
	})
	require.NoError(t, box.Delete(t.Context()))
	require.NoError(t, os.RemoveAll(filepath.Join(s.Home, "volumes")))
	require.Equal(t, "30000000 /data/last", sh(t, createOn(t, s.Client, mountRequest(volume, true)), "wc -c /data/last"))
	requireStorageIntact(t, s.Client)
}

func TestAVolumeIsUsableWithoutASandbox(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	u := newUser(t)
	u.ok("volume", "create", "data", "--size", "1m")
	writeLocal(t, filepath.Join(u.Dir, "tree", "sub", "語 b.txt"), "text")
	require.NoError(t, os.Symlink("sub/語 b.txt", filepath.Join(u.Dir, "tree", "link")))
	u.ok("volume", "cp", "tree", "data:")
	require.Contains(t, u.ok("volume", "ls", "data:tree"), "/tree/link -> sub/語 b.txt")
	u.ok("volume", "cp", "data:tree", "back")
	require.Equal(t, "text", readLocal(t, filepath.Join(u.Dir, "back", "link")))
	require.Equal(t, "text", u.ok("run", "--volume", "data:/in/here:ro", "--", "cat", "/in/here/tree/link"))

	files := u.Client.VolumeFiles("data")
	requireCode(t, "disk_full",
		errOf(files.WriteFrom(t.Context(), "tree/sub/語 b.txt", io.LimitReader(rand.Reader, 2<<20), 0)))
	require.Equal(t, "text", readVolumeFile(t, u.Client, "data", "tree/link"), "a write that fails changes nothing")
	u.ok("volume", "resize", "data", "4m")
	require.NoError(t, errOf(files.WriteFrom(t.Context(), "big", io.LimitReader(rand.Reader, 2<<20), 0)))
	requireCode(t, "file_exists", errOf(files.Move(t.Context(), "big", "tree/link", false)))
	requireCode(t, "conflict", files.Remove(t.Context(), "tree"))
	escape := string(harness.Tar(t, harness.Member{Header: tar.Header{Name: "../x"}}))
	require.Equal(t, "invalid_request",
		callOn(t, u.Client.Endpoint(), "PUT /v1/volumes/data/files/archive?path=in", escape).problem(t).Code)
	u.ok("volume", "rm", "-r", "data:tree")
	requireCode(t, "file_not_found", errOf(files.Stat(t.Context(), "tree")))

	u.ok("volume", "rm", "data")
	require.Contains(t, u.CLI("volume", "ls", "data").Stderr, "there is no volume")
	require.Contains(t, u.CLI("create", "--volume", "./here:/data").Stderr, "host directories cannot be mounted")
	require.NotEmpty(t, events(t, u.Client, "", "volume.write"))
}

func TestARootlessServerExplainsWhyItHasNoVolumes(t *testing.T) {
	t.Parallel()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	require.NoError(t, s.DropRoot())
	require.NoError(t, s.Start())
	_, err := s.Client.Create(t.Context(), mountRequest(newVolume(t, s.Client, 0), false))
	require.ErrorContains(t, err, "run the server as root")
}
