package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// runStep runs a script that must succeed, and returns the command's ID.
func runStep(t *testing.T, box *paddock.Sandbox, script string) string {
	t.Helper()
	result := run(t, box, paddock.CommandRequest{Script: "set -e; " + script})
	require.True(t, result.OK(), "%s\n%s", script, result.Stderr)
	return result.ID
}

func undo(t *testing.T, box *paddock.Sandbox, command string) *paddock.UndoResult {
	t.Helper()
	return must(box.Undo(t.Context(), paddock.UndoRequest{Command: command}))(t)
}

func requireRefusal(t *testing.T, box *paddock.Sandbox, command, text string) {
	t.Helper()
	_, err := box.Undo(t.Context(), paddock.UndoRequest{Command: command})
	requireCode(t, "conflict", err)
	require.ErrorContains(t, err, text)
}

// fingerprint describes everything below some paths that an undo must bring back.
func fingerprint(t *testing.T, box *paddock.Sandbox, paths string) string {
	t.Helper()
	return sh(t, box, fmt.Sprintf(`sudo find %[1]s -printf '%%p %%M %%U:%%G %%l' -not -type d -printf ' %%n %%T@' , `+
		`-printf '\n' | sort; sudo find %[1]s -type f -exec cksum {} + | sort`, paths))
}

// The server counts requests in memory, serves the file, and appends to its log all the time.
const countingServer = `
import http.server, itertools, os, threading, time
log = open("server.log", "a", buffering=1)
def tick():
    while True:
        print("tick", file=log)
        time.sleep(0.002)
threading.Thread(target=tick).start()
count = itertools.count(1)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        note = open("note").read() if os.path.exists("note") else "none"
        self.wfile.write(f"{next(count)} {note}".encode())
server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
print("listening", flush=True)
server.serve_forever()
`

const awaitLogLine = "size=$(wc -c < server.log); until [ $(wc -c < server.log) != $size ]; do :; done"

func TestUndoBringsBackADeletedFileUnderARunningServer(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	server := start(t, box, paddock.CommandRequest{Argv: []string{"python3", "-c", countingServer}, Background: true})
	awaitOutput(t, server, "listening")
	require.Equal(t, "1 none", sh(t, box, "curl -s 127.0.0.1:8000"))

	runStep(t, box, "echo precious > note")
	deletion := runStep(t, box, "rm note; "+awaitLogLine)
	runStep(t, box, "echo one > later")
	runStep(t, box, "echo two >> later")

	require.Equal(t, []string{"removed /home/user/note", "changed /home/user/server.log"},
		changes(t, box, paddock.ChangesRequest{Command: deletion}))
	result := undo(t, box, deletion)
	require.Equal(t, []paddock.UndoChange{{Path: "/home/user/note", Type: paddock.Added}}, result.Changes)
	require.Equal(t, []string{"/home/user/server.log"}, result.Kept)
	require.Equal(t, []string{server.ID}, result.Undone.Overlapped)
	require.Equal(t, "2 precious\none\ntwo", sh(t, box, "curl -s 127.0.0.1:8000; cat later"))
	sh(t, box, awaitLogLine)

	// A plain undo passes over the commands during which only the log grew, and over the server once it has stopped.
	undo(t, box, "")
	require.Equal(t, "one", sh(t, box, "cat later"))
	runStep(t, box, "touch last")
	require.NoError(t, server.Kill(t.Context()))
	must(server.Wait(t.Context()))(t)
	requireRefusal(t, box, server.ID, "cannot be told from those of steps that ran meanwhile")
	must(box.Undo(t.Context(), paddock.UndoRequest{Except: []string{"server.log"}}))(t)
	require.Equal(t, "later\nnote\nserver.log", sh(t, box, "ls"))
}

func TestUndoRestoresFilesExactly(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	runStep(t, box, `mkdir -p p/dir/sub; cd p; echo a > a; ln a b; ln a dir/c; echo f > f; ln -s f link; echo s > dir/sub/s
		truncate -s 64g sparse; git init -q repo; cp -r /etc/apt repo
		git -C repo add .; git -C repo -c user.name=n -c user.email=n@mock.test commit -qm first`)
	const paths = "p/ /etc/apt /etc/issue /usr/bin/yes -name sparse -prune -o"
	before := fingerprint(t, box, paths)

	for _, script := range []string{
		"rm -rf p/repo",
		"rm p/b",
		"echo more >> p/a",
		"rm p/a p/b; chmod 600 p/dir/c",
		"cp -p p/a p/new; mv p/new p/b",
		"rm -r p/dir p/f p/link; mkdir p/f; echo x > p/f/x; ln -s f p/dir; mkfifo p/link",
		"sudo chown -R 7:8 p; sudo chmod -R g+s p",
		"mv p/dir p/moved; rm p/b",
		"mv p/f p/link; touch p/dir/sub/s",
		"sudo rm -r /etc/apt /usr/bin/yes; sudo mkdir /etc/apt; echo x | sudo tee -a /etc/issue",
		"echo x >> p/sparse",
	} {
		step := runStep(t, box, script)
		after := fingerprint(t, box, paths)
		redo := undo(t, box, step).ID
		require.Equal(t, before, fingerprint(t, box, paths), script)
		again := undo(t, box, redo).ID
		require.Equal(t, after, fingerprint(t, box, paths), script)
		undo(t, box, again)
	}
	require.Equal(t, "68719476736 0", sh(t, box, "stat -c '%s %b' p/sparse"))
	require.Empty(t, sh(t, box, "git -C p/repo fsck && git -C p/repo status --short && ls -A / | sed -n /paddock-undo/p"))

	// What was built from an edit is out of date once the edit has been undone.
	edit := runStep(t, box, "echo edited > p/f")
	runStep(t, box, "cp p/f built; until [ built -nt p/f ]; do touch built; done")
	undo(t, box, edit)
	require.Equal(t, "f", sh(t, box, "[ p/f -nt built ] && cat p/f"))

	// A directory that is renamed back is still the working directory of the process in it.
	shell := start(t, box, paddock.CommandRequest{Script: "cd p/dir; echo in; read; cat sub/s; pwd -P", StdinOpen: true})
	awaitOutput(t, shell, "in")
	undo(t, box, runStep(t, box, "mv p/dir p/elsewhere"))
	require.NoError(t, shell.Stdin(t.Context()).Close())
	awaitOutput(t, shell, "in\ns\n/home/user/p/dir\n")
}

func TestUndoRefusesToOverwriteLaterWork(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	for i, c := range []struct{ step, later, refusal string }{
		{"echo 2 > d/f", "touch -r d/f t; echo 3 > d/f; touch -r t d/f", `/d/f" was changed`},
		{"echo 2 > d/f", "chmod 600 d/f", `/d/f" was changed`},
		{"echo 2 > d/f", "rm d/f", `/d/f" was deleted`},
		{"rm d/f", "echo 3 > d/f", `/d/f" was created`},
		{"mkdir -p n/m", "touch n/m/new", `/n/m/new" was created`},
		{"rm d/f", "rmdir d", `/d" is no longer a directory`},
		{"rm d/f", "mv d e; ln -s e d", `/d" is no longer a directory`},
		{"rm d/f", "sudo mount -t tmpfs none d", `/d/f" is hidden by a mount`},
	} {
		dir := fmt.Sprint("case", i)
		runStep(t, box, fmt.Sprintf("mkdir -p %[1]s/d; cd %[1]s; echo 1 > d/f; echo 1 > other", dir))
		step := runStep(t, box, "cd "+dir+"; rm other; "+c.step)
		runStep(t, box, "cd "+dir+"; "+c.later)
		before := fingerprint(t, box, dir)
		requireRefusal(t, box, step, `"/home/user/`+dir+c.refusal)
		require.Equal(t, before, fingerprint(t, box, dir), c)
	}

	step := runStep(t, box, "mkdir -p modules/a modules/b; touch modules/a/x modules/b/x")
	runStep(t, box, "touch modules/a/cache")
	must(box.Undo(t.Context(), paddock.UndoRequest{Command: step, Except: []string{"modules/a/cache"}}))(t)
	require.Equal(t, "modules\nmodules/a\nmodules/a/cache", sh(t, box, "find modules"))
	requireRefusal(t, box, step, "has already been undone")
	requireRefusal(t, box, runStep(t, box, "true"), "changed no file")
	requireCode(t, "command_not_found", errOf(box.Undo(t.Context(), paddock.UndoRequest{Command: "nonsense"})))

	// No snapshot has this process's write, and it would lose its later writes to a file that was replaced.
	runStep(t, box, "echo 1 > db; echo 1 > background")
	writer := start(t, box, paddock.CommandRequest{StdinOpen: true, Background: true,
		Script: "exec 3<> db; echo open; read; echo 3 > background; echo written; read"})
	awaitOutput(t, writer, "open")
	requireRefusal(t, box, writer.ID, "still running")
	requireRefusal(t, box, runStep(t, box, "echo 2 > db"), `"/home/user/db" is open for writing in`)
	step = runStep(t, box, "echo 2 > background")
	press(t, writer.Stdin(t.Context()), "\n")
	awaitOutput(t, writer, "written")
	requireRefusal(t, box, step, `"/home/user/background" was changed`)
}

func TestLookingAtARepositoryNeitherBlocksNorUsesUpAnUndo(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	const commit = "git -c user.name=n -c user.email=n@mock.test commit -qam "
	runStep(t, box, "git init -q repo; cd repo; echo 1 > a; echo 1 > b; git add .; "+commit+"first")
	second := runStep(t, box, "cd repo; echo 2 > a; "+commit+"second")
	runStep(t, box, "touch -d yesterday repo/b")
	look := runStep(t, box, "git -C repo status")
	require.Equal(t, []string{"changed /home/user/repo/.git/index"},
		changes(t, box, paddock.ChangesRequest{Command: look}))

	requireRefusal(t, box, look, "changed no file")
	redo := undo(t, box, second).ID
	require.Equal(t, "first\n1", sh(t, box, "cd repo; git status --short; git log --format=%s; cat a"))
	runStep(t, box, "cd repo; git update-index --chmod=+x b")
	requireRefusal(t, box, redo, `/.git/index" was changed`)
}

func TestUndoOnAFullDiskChangesNothing(t *testing.T) {
	t.Parallel()
	box := createOn(t, shared.Client, paddock.CreateRequest{Disk: 64 * paddock.MiB})
	runStep(t, box, "echo 1 > a; head -c 30m /dev/urandom > big")
	before := fingerprint(t, box, "a big")
	step := runStep(t, box, "rm a big")
	runStep(t, box, "yes | head -c 40m > filler")

	requireCode(t, "disk_full", errOf(box.Undo(t.Context(), paddock.UndoRequest{Command: step})))
	require.Equal(t, "filler", sh(t, box, "ls; ls -A / | sed -n /paddock-undo/p"))
	runStep(t, box, "rm filler")
	undo(t, box, step)
	require.Equal(t, before, fingerprint(t, box, "a big"))
}

func TestUndoWalksBackThroughRetriesPausesAndForks(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	requireRefusal(t, box, "", "no step left to undo")
	write(t, box.Files, "f", "1")
	for _, script := range []string{"echo 2 > f", "echo 3 > f", "echo 4 > f", "rm $(mktemp)"} {
		runStep(t, box, script)
	}

	var first, retry paddock.UndoResult
	for _, result := range []*paddock.UndoResult{&first, &retry} {
		res := call(t, "POST /v1/sandboxes/"+box.ID+"/undo", "{}", "Idempotency-Key", "undo "+box.ID)
		require.Equal(t, http.StatusOK, res.StatusCode, res.body)
		res.decode(t, result)
	}
	require.Equal(t, first, retry)
	require.Equal(t, "3", sh(t, box, "cat f"))

	must(box.Pause(t.Context()))(t)
	child := must(box.Fork(t.Context(), paddock.ForkRequest{}))(t)[0]
	defer func() { require.NoError(t, child.Delete(t.Context())) }()
	undo(t, child, first.ID)
	undo(t, box, "")
	require.Equal(t, []string{"2", "4"}, []string{sh(t, box, "cat f"), sh(t, child, "cat f")})

	// A guest that starts from files alone has other inodes and change times.
	must(box.Pause(t.Context()))(t)
	must(box.Resume(t.Context(), paddock.ResumeRequest{FilesOnly: true}))(t)
	undo(t, box, "")
	require.Equal(t, "1", sh(t, box, "cat f"))
	require.Equal(t, "file", undo(t, box, "").Undone.Kind)
	require.Empty(t, sh(t, box, "ls"))

	ephemeral := createOn(t, shared.Client, paddock.CreateRequest{Ephemeral: true})
	requireRefusal(t, ephemeral, runStep(t, ephemeral, "touch f"), "ephemeral")
}

func TestUndoLeavesVolumesAndSaysSo(t *testing.T) {
	needsVolumes(t)
	t.Parallel()
	box := createOn(t, shared.Client, mountRequest(newVolume(t, shared.Client, 0), false))
	runStep(t, box, "touch f /data/f")
	require.Equal(t, []string{"/data"}, undo(t, box, "").Volumes)
	require.Equal(t, "f", sh(t, box, "ls; ls /data"))
}

func TestRewindBeforeACommandSaysWhichProcessesEnd(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	box := createOn(t, u.Client, paddock.CreateRequest{})
	runStep(t, box, "echo 1 > f")
	checkpoint := snapshot(t, box, paddock.SnapshotRequest{})
	runStep(t, box, "echo 2 > f")
	mistake := runStep(t, box, "echo 3 > f")
	runStep(t, box, "touch later")
	require.False(t, must(box.PreviewRewind(t.Context(), paddock.RewindRequest{Before: mistake}))(t).EndsProcesses)
	require.Regexp(t, mistake+` +command .* echo 3 > f\n`, u.ok("steps", box.ID))
	require.Contains(t, u.ok("changes", box.ID, "--command", mistake, "--diff"), "-2\n+3")

	awaitOutput(t, startBackground(t, box, "echo up; exec sleep 600"), "up")
	require.Regexp(t, `started after the snapshot.\n +\d+ +sleep 600`, u.ok("rewind", box.ID, checkpoint.ID, "--dry-run"))
	answer := func(typed string) string {
		cmd := u.Command("rewind", box.ID, "--before", mistake)
		terminal := must(pty.Start(cmd))(t)
		defer terminal.Close()
		var screen syncBuffer
		copied := make(chan struct{})
		go func() {
			defer close(copied)
			_, _ = terminal.WriteTo(&screen) // A terminal ends with an error.
		}()
		screen.await(t, "Rewind? [y/N]")
		press(t, terminal, typed)
		_ = cmd.Wait()
		<-copied
		return screen.String()
	}
	require.Regexp(t, `(?s)ends every process.* sleep 600.*was not rewound`, answer("\n"))
	require.Equal(t, "3\n1", sh(t, box, "cat f; pgrep -cx sleep"))
	require.Contains(t, answer("y\n"), "Rewound to")
	require.Equal(t, "f\n2\n0", sh(t, box, "ls; cat f; pgrep -cx sleep || true"))

	// What the rewind abandoned is not the last command any more, and a retry of a rewind still succeeds.
	steps := must(box.Steps(t.Context()))(t)
	require.Contains(t, steps[0].Text, "echo 2 > f")
	for range 2 {
		res := callOn(t, u.Client.Endpoint(), "POST /v1/sandboxes/"+box.ID+"/rewind",
			fmt.Sprintf(`{"before": %q}`, steps[0].ID), "Idempotency-Key", "rewind "+box.ID)
		require.Equal(t, http.StatusOK, res.StatusCode, res.body)
	}
	require.Equal(t, "1", sh(t, box, "cat f"))

	name := "try" + box.ID
	u.ok("fork", box.ID, "--name", name)
	u.ok("fork", box.ID, "--name", name, "-n", "2")
	u.ok("rm", name, name+"-1", name+"-2")
}

func TestAModelUndoesItsOwnSteps(t *testing.T) {
	t.Parallel()
	author := newBox(t)
	runStep(t, author, "echo secret > private")
	theirs := runStep(t, author, "rm private")
	origin := snapshot(t, author, paddock.SnapshotRequest{FilesOnly: true})
	m := toolUser{t, createOn(t, shared.Client, paddock.CreateRequest{From: origin.ID})}
	require.Contains(t, m.ok("list_steps", nil), "No step")
	require.Contains(t, m.fails("undo", nil), "no step left")
	require.Contains(t, m.fails("undo", toolArgs{"step": theirs}), "has no step")
	require.Contains(t, m.fails("list_changes", toolArgs{"step": theirs}), "No step")

	m.ok("write_file", toolArgs{"path": "f", "content": "one\n"})
	m.ok("run_command", toolArgs{"command": "echo two > f"})
	edit := m.submatch(`^(\w+) command: echo two > f\n\w+ file: `, m.ok("list_steps", nil))
	require.Contains(t, m.ok("list_changes", toolArgs{"step": edit, "diffs": true}), "-one\n+two")
	redo := m.submatch(`(?s)M /home/user/f\n.* undo "(\w+)"`, m.ok("undo", nil))
	require.Equal(t, "one", strings.TrimSpace(m.ok("read_file", toolArgs{"path": "f"})))
	m.ok("write_file", toolArgs{"path": "f", "content": "three\n"})
	require.Contains(t, m.fails("undo", toolArgs{"step": redo}), `"/home/user/f" was changed`)

	m.ok("run_command", toolArgs{"command": "sleep 600", "background": true})
	require.Contains(t, m.fails("rewind", toolArgs{"snapshot": origin.ID}), "would end every process")
	m.ok("rewind", toolArgs{"snapshot": origin.ID, "end_processes": true})
}
