package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func info(t *testing.T, box *paddock.Sandbox) *paddock.SandboxInfo {
	t.Helper()
	info, err := box.Info(t.Context())
	require.NoError(t, err)
	return info
}

func awaitState(t *testing.T, box *paddock.Sandbox, state string) {
	t.Helper()
	await(t, "the state "+state, func() bool { return info(t, box).State == state })
}

func pause(t *testing.T, box *paddock.Sandbox) {
	t.Helper()
	paused, err := box.Pause(t.Context())
	require.NoError(t, err)
	require.Equal(t, "paused", paused.State)
}

func startBackground(t *testing.T, box *paddock.Sandbox, script string) *paddock.Command {
	t.Helper()
	return start(t, box, paddock.CommandRequest{Script: script, Background: true})
}

// counterScript is a process whose state shows whether memory was preserved. It holds a counter, some random memory and
// a deleted file, and answers requests through a pipe.
const counterScript = `import hashlib, os, sys
number, ballast, gone = 0, os.urandom(int(sys.argv[1])), open("/tmp/gone", "w+")
os.unlink("/tmp/gone"); gone.write("kept"); gone.flush(); os.mkfifo("/tmp/answer"); os.mkfifo("/tmp/ask")
while True:
    with open("/tmp/ask") as f: number += int(f.read())
    gone.seek(0)
    with open("/tmp/answer", "w") as f:
        print(number, os.getpid(), gone.read(), hashlib.sha1(ballast).hexdigest(), file=f)`

// startCounter starts counterScript with size bytes of random memory. It returns the process's fingerprint, which
// follows the counter in every answer and never changes.
func startCounter(t *testing.T, box *paddock.Sandbox, size int) string {
	t.Helper()
	start(t, box, paddock.CommandRequest{
		Argv:       []string{"python3", "-c", counterScript, strconv.Itoa(size)},
		Background: true,
	})
	sh(t, box, "until [ -p /tmp/ask ]; do sleep 0.02; done")
	return strings.TrimPrefix(addToCounter(t, box, 0), "0")
}

// addToCounter adds n to the counter that startCounter started, and returns the new value followed by the fingerprint.
func addToCounter(t *testing.T, box *paddock.Sandbox, n int) string {
	t.Helper()
	return sh(t, box, fmt.Sprintf("timeout 100 sh -c 'echo %d >/tmp/ask; cat /tmp/answer'", n))
}

func TestAPausedSandboxUsesOnlyStorage(t *testing.T) {
	t.Parallel()
	for _, ordinary := range []bool{false, true} {
		s := harness.Home(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_MAX_SANDBOXES=1")
		if ordinary {
			require.NoError(t, s.DropRoot())
		}
		require.NoError(t, s.Start())
		box := createOn(t, s.Client, paddock.CreateRequest{Name: "box"})
		fingerprint := startCounter(t, box, 1<<20)
		sh(t, box, "yes in-plain-text | head -1000 >note")
		cli(t, s, "", "pause", "box")
		cli(t, s, "", "pause", "box")
		require.Empty(t, s.Runners())
		require.Empty(t, harness.Processes("paddock-runner\x00"+s.Home))
		for _, name := range filesWith(t, s.Home, "in-plain-text") {
			require.Contains(t, name, filepath.Join(s.Home, "generations"), "only the checkpoint cache is not encrypted")
		}
		cli(t, s, "", "storage", "gc")
		require.Empty(t, filesWith(t, s.Home, "in-plain-text"))
		require.Contains(t, cli(t, s, "", "show", "box"), "paused")

		other := createOn(t, s.Client, paddock.CreateRequest{})
		requireCode(t, "host_full", errOf(box.Resume(t.Context(), paddock.ResumeRequest{})))
		require.Len(t, s.Runners(), 1)
		require.NoError(t, other.Delete(t.Context()))
		require.Equal(t, "1"+fingerprint, addToCounter(t, box, 1), "a call wakes it")

		require.JSONEq(t, `{"stopped":1,"paused":1}`, cli(t, s, "", "shutdown", "--json"))
		require.Empty(t, harness.Processes(s.Home))
		require.Empty(t, filesWith(t, s.Home, "in-plain-text"))
		require.NoError(t, s.Start())
		require.Equal(t, "paused", info(t, box).State)
		connected, err := s.Client.Connect(t.Context(), "box")
		require.NoError(t, err)
		require.Equal(t, []string{"running", "2" + fingerprint}, []string{connected.State, addToCounter(t, box, 1)})
		require.Nil(t, info(t, box).Recovery)
	}
}

// filesWith lists the files in a server's home that contain a text. It skips the pinned templates and runtimes.
func filesWith(t *testing.T, home, text string) (found []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(home, func(name string, entry os.DirEntry, err error) error {
		if err != nil || entry.Name() == "pins" {
			return filepath.SkipDir
		}
		if !entry.Type().IsRegular() || strings.Contains(name, "paddock.db") {
			// The audit log records the commands.
			return nil
		}
		if fileHas(name, text) {
			found = append(found, name)
		}
		return nil
	}))
	return found
}

func fileHas(name, text string) bool {
	f, _ := os.Open(name)
	defer f.Close()
	// A sandbox's disk is mostly holes.
	const step = 1 << 20
	block := make([]byte, step+len(text))
	for at, err := f.Seek(0, unix.SEEK_DATA); err == nil; at, err = f.Seek(at+step, unix.SEEK_DATA) {
		if n, _ := f.ReadAt(block, at); bytes.Contains(block[:n], []byte(text)) {
			return true
		}
	}
	return false
}

func TestPausesByCallAndByLifetimeLoseNothing(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	ticker := startBackground(t, box, "i=0; while :; do i=$((i+1)); echo $i >>ticks; sleep 0.05; done")
	for n := 1; n <= 5; n++ {
		sh(t, box, fmt.Sprintf("echo %d >>log", n))
		if n%2 == 0 {
			pause(t, box)
		} else {
			require.NoError(t,
				errOf(box.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Duration(time.Millisecond))})))
			awaitState(t, box, "paused")
		}
		require.NoError(t, errOf(box.Resume(t.Context(), paddock.ResumeRequest{})))
		require.Equal(t, sh(t, box, fmt.Sprint("seq ", n)), sh(t, box, "cat log"))
	}
	sh(t, box, fmt.Sprintf("kill -0 %d; n=$(wc -l <ticks); until [ $(wc -l <ticks) -gt $n ]; do sleep 0.05; done; "+
		"cp ticks seen; seq $(wc -l <seen) | cmp - seen", ticker.PID))

	// The command's exit is recorded even though no client is waiting for it.
	sh(t, box, fmt.Sprint("kill ", ticker.PID))
	await(t, "the end of the command", func() bool {
		return strings.Contains(strings.Join(summarize(events(t, shared.Client, box.ID, "command.end")), "\n"), ">>ticks")
	})
}

func TestAPauseClosesStreamsAndKeepsTheCommand(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	cat := start(t, box, paddock.CommandRequest{Argv: []string{"cat"}, StdinOpen: true})
	sent := ""
	for range 10 {
		var out syncBuffer
		ended := make(chan error, 1)
		go func() {
			ended <- errOf(cat.Stream(t.Context(), paddock.StreamOptions{Stdout: &out, StdoutOffset: int64(len(sent))}))
		}()
		text := strings.Repeat("0123456789abcde\n", 4096) + "tail\n"
		require.NoError(t, errOf(io.WriteString(cat.Stdin(t.Context()), text)))
		out.await(t, "tail\n")
		pause(t, box)
		requireCode(t, "sandbox_paused", <-ended)
		require.Equal(t, text, out.String())
		require.Equal(t, "paused", info(t, box).State, "the stream did not wake it")
		sent += text
	}
}

func TestAResumeSetsTheNextLifetime(t *testing.T) {
	t.Parallel()
	box := createOn(t, shared.Client, paddock.CreateRequest{TTL: paddock.Second})
	awaitState(t, box, "paused")
	require.Nil(t, info(t, box).ExpiresAt)
	resumed, err := box.Resume(t.Context(), paddock.ResumeRequest{TTL: new(paddock.Hour)})
	require.NoError(t, err)
	require.WithinDuration(t, time.Now().Add(time.Hour), *resumed.ExpiresAt, 5*time.Minute)
	for range 30 {
		require.Equal(t, "running", info(t, box).State)
		time.Sleep(50 * time.Millisecond)
	}
	pause(t, box)
	doomed := createOn(t, shared.Client, paddock.CreateRequest{OnExpire: "delete"})
	pause(t, doomed)
	require.NoError(t,
		errOf(doomed.Update(t.Context(), paddock.UpdateRequest{TTL: new(paddock.Duration(time.Millisecond))})))
	await(t, "its deletion", func() bool {
		return paddock.ErrorCode(errOf(doomed.Info(t.Context()))) == "sandbox_not_found"
	})
}

func TestAnIdleSandboxPausesAndABusyOneDoesNot(t *testing.T) {
	s := newWorldServer(t)
	host := serve(endlessStream(make(chan struct{}, 1)))
	setIdle := func(box *paddock.Sandbox) {
		require.NoError(t, errOf(box.Update(t.Context(), paddock.UpdateRequest{Idle: new(2 * paddock.Second)})))
	}
	awake := map[string]*paddock.Sandbox{}
	for why, script := range map[string]string{
		"a live command": "sleep 600",
		"a busy process": "setsid sh -c 'while :; do :; done' >/dev/null 2>&1 &",
		"a connection":   "setsid curl -sN https://" + host + " >got 2>&1 & until [ -s got ]; do sleep 0.05; done",
	} {
		awake[why] = createOn(t, s.Client, paddock.CreateRequest{Allow: []string{host}})
		command := startBackground(t, awake[why], script)
		if why != "a live command" {
			require.NoError(t, errOf(command.Wait(t.Context())))
		}
	}
	server := createOn(t, s.Client, paddock.CreateRequest{})
	startBackground(t, server, "echo served >page; exec python3 -m http.server 8000")
	sh(t, server, "until curl -s localhost:8000; do sleep 0.05; done")
	port, err := server.OpenPort(t.Context(), paddock.PortRequest{Port: 8000})
	require.NoError(t, err)
	for _, box := range awake {
		setIdle(box)
	}
	ephemeral := createOn(t, s.Client, paddock.CreateRequest{Ephemeral: true})
	requireCode(t, "conflict", errOf(ephemeral.Pause(t.Context())))
	setIdle(ephemeral)
	setIdle(server)

	for range 2 {
		await(t, "the idle one to pause", func() bool {
			require.NoError(t, errOf(server.Usage(t.Context()))) // Reading the usage does not count as activity.
			return info(t, server).State == "paused"
		})
		res := visitOn(t, s, port.URL, "GET /page", "Paddock-Token", port.Token)
		require.Equal(t, []any{http.StatusOK, "served\n"}, []any{res.StatusCode, res.body})
	}
	for why, box := range awake {
		require.Equal(t, []any{"running", int64(1)}, []any{info(t, box).State, info(t, box).Epoch}, why)
	}
	await(t, "the ephemeral one to go", func() bool {
		return paddock.ErrorCode(errOf(ephemeral.Info(t.Context()))) == "sandbox_not_found"
	})
}

func TestARestoredSandboxHasTheCurrentTimeAndNewRandomness(t *testing.T) {
	t.Parallel()
	host := serve(hello)
	box := newBoxAllowing(t, host)
	snap := snapshot(t, box, paddock.SnapshotRequest{})
	time.Sleep(3 * time.Second)
	seen := map[string]bool{}
	for range 3 {
		restored := createOn(t, shared.Client, paddock.CreateRequest{From: snap.ID, Allow: []string{host}})
		before := time.Now()
		words := strings.Fields(sh(t, restored, "date +%s%N; head -c16 /dev/urandom | base64; curl -sS https://"+host))
		nanos, _ := strconv.ParseInt(words[0], 10, 64)
		require.WithinRange(t, time.Unix(0, nanos), before.Add(-time.Second), time.Now().Add(time.Second))
		require.Equal(t, "hello", words[2])
		seen[words[1]] = true
	}
	require.Len(t, seen, 3)
}

func TestTerminalsWatchesAndLoopbackSurviveAPause(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	shell := start(t, box, paddock.CommandRequest{
		Argv:     []string{"bash"},
		Terminal: &paddock.TerminalSize{Cols: 80, Rows: 24},
	})
	keys := shell.Stdin(t.Context())
	startBackground(t, box, `exec node -e "require('net').createServer(c => c.pipe(c)).listen(7000)"`)
	const connect = "until exec 3<>/dev/tcp/127.0.0.1/7000; do sleep 0.1; done; kept=$((6*7)); echo ready$kept\n"
	require.NoError(t, errOf(io.WriteString(keys, connect)))
	awaitOutput(t, shell, "ready42")
	watch, err := box.Files.Watch(t.Context(), ".", false)
	require.NoError(t, err)
	pause(t, box)
	require.NoError(t, errOf(io.WriteString(keys, "echo again$kept >&3; head -1 <&3 | tee seen\n")))
	awaitOutput(t, shell, "again42")
	require.ErrorIs(t, watch.Follow(t.Context(), 0, func(c paddock.FileChange) error {
		require.Equal(t, "/home/user/seen", c.Path)
		return io.EOF
	}), io.EOF)
}
