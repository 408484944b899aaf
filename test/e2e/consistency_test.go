package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/workloads"
)

func requireRun(t *testing.T, box *paddock.Sandbox, req paddock.CommandRequest) {
	t.Helper()
	result := run(t, box, req)
	require.True(t, result.OK(), "%s%s", result.Stderr, result.Notice)
}

// startWriting starts the workloads, and returns when each has committed at least once.
func startWriting(t *testing.T, box *paddock.Sandbox, sets ...workloads.Set) {
	t.Helper()
	var writers []*paddock.Command
	for _, set := range sets {
		writers = append(writers, start(t, box, set.Write()))
	}
	for i, writer := range writers {
		await(t, "the first commits", func() bool {
			time.Sleep(100 * time.Millisecond) // Each poll takes CPU time from the writers in the guest.
			now, err := writer.Info(t.Context())
			require.NoError(t, err)
			require.Nil(t, now.ExitCode, "the writers have ended: %s", now.Stderr)
			return strings.Count(now.Stdout, "writing") == len(sets[i].Kinds)
		})
	}
}

// requireIntact returns how many commits each workload has had.
func requireIntact(t *testing.T, box *paddock.Sandbox, set workloads.Set) map[string]int {
	t.Helper()
	commits, err := workloads.Commits(run(t, box, set.Check()))
	require.NoError(t, err, set.Dir)
	return commits
}

// takeAutoSnapshot makes the server take an automatic snapshot, and returns its ID.
func takeAutoSnapshot(t *testing.T, box *paddock.Sandbox) string {
	t.Helper()
	changes(t, box, paddock.ChangesRequest{})
	return info(t, box).Head
}

func TestBusyDatabasesAndRepositoriesRecoverFromASnapshot(t *testing.T) {
	for _, kind := range []string{workloads.SQLiteJournal, workloads.Git} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
			box := createOn(t, s.Client, paddock.CreateRequest{})
			set := workloads.Set{Dir: "/home/user/work", Kinds: []string{kind}}
			requireRun(t, box, set.Create())
			if kind == workloads.Git {
				// The snapshot reads this file after the objects and before the branch, which leaves time for a commit in between.
				sh(t, box, "head -c30m /dev/urandom >work/git/.git/objects-filler")
			}
			commits := 0
			for epoch := int64(2); epoch <= 4; epoch++ {
				startWriting(t, box, set)
				saved := takeAutoSnapshot(t, box)
				killRunners(t, s)
				require.Equal(t, saved, awaitEpoch(t, box, epoch).Recovery.Snapshot)
				recovered := requireIntact(t, box, set)[kind]
				require.Greater(t, recovered, commits)
				commits = recovered
			}
		})
	}
}

// stampScript writes an increasing number to each of its arguments, given as FILE:OFFSET, in an endless loop. It
// creates the files first.
const stampScript = `import itertools, os, sys
places = [(os.open(name, os.O_RDWR | os.O_CREAT), int(offset)) for name, offset in (a.split(":") for a in sys.argv[1:])]
for fd, offset in places: os.pwrite(fd, os.urandom(offset + 10), 0)
for i in itertools.count():
    for fd, offset in places: os.pwrite(fd, b"%010d" % i, offset)
    if i == 0: print("stamping", flush=True)`

func startStamping(t *testing.T, box *paddock.Sandbox, places ...string) {
	t.Helper()
	argv := append([]string{"python3", "-c", stampScript}, places...)
	awaitOutput(t, start(t, box, paddock.CommandRequest{Argv: argv, Background: true}), "stamping")
}

// requireOneInstant checks that the stamps come from a single point in time. They must be listed in the order in which
// they are written, and the first few may be one round ahead.
func requireOneInstant(t *testing.T, stamps ...string) {
	t.Helper()
	var numbers []int
	for _, stamp := range stamps {
		number, err := strconv.Atoi(stamp)
		require.NoError(t, err)
		numbers = append(numbers, number)
	}
	require.IsNonIncreasing(t, numbers)
	require.LessOrEqual(t, numbers[0]-numbers[len(numbers)-1], 1, "the stamps are %v", numbers)
}

func TestASnapshotIsConsistentWithItsVolumes(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	req := mountRequest(newVolume(t, shared.Client, 0), false)
	req.Volumes = append(req.Volumes, paddock.Mount{Volume: newVolume(t, shared.Client, 0), Path: "/more"})
	box := createOn(t, shared.Client, req)
	startStamping(t, box, "a:0", "/data/f:0", "/more/f:0", "z:0", "/data/f:3000000", "z:3000000")
	const read = "for p in a:0 /data/f:0 /more/f:0 z:0 /data/f:3000000 z:3000000; do " +
		"dd if=${p%:*} bs=1 skip=${p#*:} count=10 status=none; echo; done"
	for _, id := range []string{
		takeAutoSnapshot(t, box),
		takeAutoSnapshot(t, box),
		snapshot(t, box, paddock.SnapshotRequest{FilesOnly: true}).ID,
	} {
		children, err := box.Fork(t.Context(), paddock.ForkRequest{Snapshot: id})
		require.NoError(t, err)
		requireOneInstant(t, strings.Fields(sh(t, children[0], read))...)
		require.NoError(t, children[0].Delete(t.Context()))
	}
}

func TestVolumeVersionsAreConsistent(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	volume := newVolume(t, shared.Client, 0)
	box := createOn(t, shared.Client, mountRequest(volume, false))
	startStamping(t, box, "/data/f:0", "/data/f:4000000")
	for range 5 {
		content := readVolumeFile(t, shared.Client, volume, "f")
		requireOneInstant(t, content[:10], content[4000000:])
	}
}

func TestASnapshotIsConsistentDuringFileCalls(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	sh(t, box, "mkdir a m z; touch a/token; cd m; seq 1000 | xargs touch")
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for from, to := "a/token", "z/token"; ctx.Err() == nil; from, to = to, from {
			assert.NoError(t, errOf(box.Files.Move(t.Context(), from, to, false)))
		}
	}()
	defer func() {
		stop()
		<-stopped
	}()
	for range 6 {
		files := shared.Client.SnapshotFiles(takeAutoSnapshot(t, box))
		inFirst := errOf(files.Stat(t.Context(), "a/token")) == nil
		inLast := errOf(files.Stat(t.Context(), "z/token")) == nil
		require.NotEqual(t, inFirst, inLast, "the file must be in exactly one directory")
	}
}

// mmapScript creates and syncs a file. Then it executes each line of its input as Python, and echoes the line.
const mmapScript = `import ctypes, mmap, os, sys
name = sys.argv[1]; fd = os.open(name, os.O_RDWR | os.O_CREAT); os.write(fd, b"." * 9000); os.fsync(fd)
libc = ctypes.CDLL(None)
def protect(how): libc.mprotect(ctypes.byref(ctypes.c_char.from_buffer(m)), 9000, how)
for line in sys.stdin: exec(line); print(line)`

func TestASnapshotSeesAMappedWriteInEveryOrder(t *testing.T) {
	// Each step writes the next letter, starting at A. The snapshot that follows a step must have that step's letter.
	steps := []string{
		"os.pwrite(fd, b'A', 0)",
		"m = mmap.mmap(fd, 0); m[0] = ord('B'); m.flush(); m.close(); os.fsync(fd)",
		"m = mmap.mmap(fd, 0); m[0] = ord('C'); m.close()",
		"m = mmap.mmap(fd, 0); m[0] = ord('D')",
		"m[0] = ord('E')",
		"m[0] = ord('F'); protect(mmap.PROT_READ)",
		"protect(mmap.PROT_READ | mmap.PROT_WRITE); m[0] = ord('G'); protect(mmap.PROT_READ)",
		"protect(mmap.PROT_READ | mmap.PROT_WRITE); m[0] = ord('H'); m.close()",
		"os.fork() or (mmap.mmap(fd, 0).write(b'I'), os._exit(0)); os.wait()",
		"n = name + '2'; os.link(name, n); m = mmap.mmap(os.open(n, os.O_RDWR), 0); os.unlink(n); m[0] = ord('J')",
		"os.closerange(3, 99); m[0] = ord('K')",
	}
	try := func(t *testing.T, box *paddock.Sandbox, path string, saved func(snapshot string) string) {
		t.Helper()
		process := start(t, box, paddock.CommandRequest{StdinOpen: true, Argv: []string{"python3", "-uc", mmapScript, path}})
		input := process.Stdin(t.Context())
		for i, step := range steps {
			require.NoError(t, errOf(fmt.Fprintln(input, step)))
			awaitOutput(t, process, step+"\n")
			require.Equal(t, string(rune('A'+i)), saved(takeAutoSnapshot(t, box))[:1], step)
			takeAutoSnapshot(t, box) // The next step starts from a file that the server knows to be unchanged.
		}
	}
	t.Run("root", func(t *testing.T) {
		t.Parallel()
		try(t, newBox(t), "f", func(snapshot string) string {
			content, err := shared.Client.SnapshotFiles(snapshot).Read(t.Context(), "f")
			require.NoError(t, err)
			return string(content)
		})
	})
	t.Run("volume", func(t *testing.T) {
		needsVolumes(t)
		t.Parallel()
		volume := newVolume(t, shared.Client, 0)
		box := createOn(t, shared.Client, mountRequest(volume, false))
		try(t, box, "/data/f", func(string) string { return readVolumeFile(t, shared.Client, volume, "f") })
	})
}

func TestAGuestIsThawedWhenTheServerDiesInASnapshot(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=off")
	box := createOn(t, s.Client, paddock.CreateRequest{})
	// Each checkpoint must copy this memory again, which keeps the guest frozen for a while.
	const script = `print("started", flush=True)
while True: memory = b"x" * (1 << 28)`
	awaitOutput(t, startBackground(t, box, python(script)), "started")
	frozen := func() bool {
		checkpoints, _ := filepath.Glob(filepath.Join(s.Home, "captures", "*", "checkpoint"))
		return len(checkpoints) > 0
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			_, _ = box.Snapshot(ctx, paddock.SnapshotRequest{}) // The last call fails when the server is killed.
		}
	}()
	await(t, "the freeze", frozen)
	require.NoError(t, s.Signal(syscall.SIGKILL))
	stop()
	<-stopped
	require.NoError(t, s.Start())
	require.Equal(t, "thawed", sh(t, box, "touch f; echo thawed"))
	require.Equal(t, int64(1), info(t, box).Epoch)
}

func TestAFreezeDoesNotWaitForAParentInVfork(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	// The child blocks on a FIFO before it runs its program, so its parent stays in vfork.
	const script = `set -e; cage=/sys/fs/cgroup/cage; mkdir $cage; mkfifo fifo
		sh -c "echo \$\$ >$cage/cgroup.procs; exec python3 -c \"import os
os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'fifo', os.O_RDONLY, 0)])\"" &
		until [ $(wc -l <$cage/cgroup.procs) = 2 ]; do sleep 0.05; done; echo 1 >$cage/cgroup.freeze`
	requireRun(t, box, paddock.CommandRequest{Script: script, User: "root"})
	await(t, "the cgroup to freeze", func() bool {
		return strings.Contains(sh(t, box, "cat /sys/fs/cgroup/cage/cgroup.events"), "frozen 1")
	})
}

// churnScript makes an endless, repeatable series of random changes to a tree. An argument limits the number of
// changes. Before each change, the script writes that change's number to the file "step".
const churnScript = `import itertools, mmap, os, random, sys, time
os.chdir(os.path.expanduser("~")); os.mkdir("t"); random.seed(1)
dirs = [f"t/{a}/{b}" for a in range(6) for b in range(6)]
for d in dirs:
    os.makedirs(d)
    for f in range(4): open(f"{d}/{f}", "w").write("." * 10)
step, held = os.open("step", os.O_WRONLY | os.O_CREAT), [os.open(f"{d}/0", os.O_RDWR) for d in dirs[::5]]
def mapped(i): m = mmap.mmap(random.choice(held), 10); m[:] = b"%010d" % i; m.close()
for i in range(int(sys.argv[1])) if sys.argv[1:] else itertools.count():
    os.pwrite(step, b"%010d" % i, 0)
    a, b = (f"{random.choice(dirs)}/{random.randrange(1, 6)}" for _ in "ab")
    try: random.choice([
        lambda: os.close(os.open(a, os.O_CREAT)), lambda: os.link(a, b), lambda: os.rename(a, b), lambda: os.unlink(a),
        lambda: os.chmod(a, 0o600 + i % 64), lambda: os.truncate(a, i % 99), lambda: mapped(i), lambda: mapped(i)])()
    except OSError: pass
    if not sys.argv[1:]: time.sleep(0.005)`

func TestASnapshotsLastPassFindsEveryKindOfChange(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	start(t, box, paddock.CommandRequest{Argv: []string{"python3", "-c", churnScript}, Background: true})
	sh(t, box, "until [ -s step ]; do sleep 0.05; done")
	var snapshots []string
	for range 3 {
		sh(t, box, "head -c3m /dev/urandom >z") // The tree changes while the snapshot reads this last file.
		snapshots = append(snapshots, takeAutoSnapshot(t, box))
	}
	sh(t, box, "pkill python3")
	const describe = "find t -type f -printf '%p %m %n %s\\n' | sort; cat t/*/*/0; rm -r t"
	for _, id := range snapshots {
		restored := createOn(t, shared.Client, paddock.CreateRequest{From: id})
		step, err := strconv.Atoi(sh(t, restored, "cat step"))
		require.NoError(t, err)
		saved := sh(t, restored, describe)
		var possible []string
		for _, steps := range []int{step, step + 1} {
			requireRun(t, restored, paddock.CommandRequest{Argv: []string{"python3", "-c", churnScript, strconv.Itoa(steps)}})
			possible = append(possible, sh(t, restored, describe))
		}
		require.Contains(t, possible, saved)
	}
}
