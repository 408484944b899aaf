package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// user runs the CLI with a working directory and a team that belong to one test.
type user struct {
	*harness.Server

	t *testing.T
}

func newUser(t *testing.T) user {
	t.Helper()
	client := newTeam(t, "read", "exec", "manage", "admin")
	s := harness.Home(t, "PADDOCK_URL="+client.Endpoint().URL, "PADDOCK_API_KEY="+client.Endpoint().APIKey)
	s.Client = client
	return user{s, t}
}

func (u user) ok(args ...string) string {
	u.t.Helper()
	result := u.CLI(args...)
	require.Zero(u.t, result.Status, "%v: %s", args, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

func (u user) fails(status int, says string, args ...string) {
	u.t.Helper()
	result := u.CLI(args...)
	require.Equal(u.t, status, result.Status, "%v: %s", args, result.Stderr)
	require.Contains(u.t, result.Stderr, says)
	require.Empty(u.t, result.Stdout)
}

func (u user) path(name string) string { return filepath.Join(u.Dir, name) }

func TestRun(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	writeLocal(t, u.path("data/in.txt"), "hello")
	writeLocal(t, u.path("elsewhere/tool.sh"),
		"mkdir out; tr a-z A-Z <data/in.txt | tee one.txt >out/two.txt; echo out; echo err >&2; exit 3")
	result := u.CLI("run", "--in", "data/", "--in", "elsewhere/tool.sh", "--out", "one.txt", "--out", "/home/user/out",
		"--", "sh", "tool.sh")
	require.Equal(t, harness.Result{Stdout: "out\n", Stderr: "err\n", Status: 3}, result)
	require.Equal(t, "HELLOHELLO", readLocal(t, u.path("one.txt"))+readLocal(t, u.path("out/two.txt")))

	data := make([]byte, 3<<20)
	_, _ = rand.Read(data)
	cat := u.Command("run", "-i", "cat")
	cat.Stdin = strings.NewReader(string(data))
	require.True(t, harness.Run(cat) == harness.Result{Stdout: string(data)}, "bytes pass untouched")

	u.fails(124, "timeout", "run", "--timeout", "0.2s", "--", "sleep", "600")
	u.fails(127, "no_such_tool_42", "run", "--", "no_such_tool_42")
	u.fails(125, `"missing.csv" does not exist on this machine`, "run", "--in", "missing.csv", "--", "true")
	u.fails(125, "does not exist in the sandbox", "run", "--out", "missing.md", "--", "true")
	u.fails(125, "would both be copied", "run", "--out", "a/x", "--out", "b/x", "--", "true")
	u.fails(125, "not a size", "run", "--memory", "lots", "--", "true")
	u.fails(125, "cannot be 0", "run", "--memory", "0", "--", "true")
	u.fails(125, "give a command", "run")
	u.fails(137, "out of memory", "run", "--memory", "128m", "--", "python3", "-c",
		"x = [b'z' * 2**20 for _ in range(4000)]")
	require.Equal(t, "[]", u.ok("ls", "--json"), "every run deleted its sandbox")

	id := u.ok("create", "--name", "mine")
	u.fails(125, "already named", "run", "--name", "mine", "--", "true")
	u.ok("rm", id)
}

func TestRunsThatRaceForANameNeverShareASandbox(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	results := make([]harness.Result, 4)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() { results[i] = u.CLI("run", "--name", "one", "--", "sh", "-c", "mkdir mine && sleep 1") })
	}
	all.Wait()
	require.Contains(t, results, harness.Result{})
	for _, result := range results {
		require.Contains(t, []int{0, 125}, result.Status, result.Stderr)
	}
}

func TestRunKeepsAResultThatItCannotSave(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	require.NoError(t, os.MkdirAll(u.path("report/taken"), 0o755))
	u.fails(125, "paddock cp", "run", "--out", "report", "--", "sh", "-c", "echo precious >report")
	id := u.ok("ls", "-q")
	require.Equal(t, "precious", u.ok("cp", id+":report", "-"))
	u.ok("rm", id)
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// This uses Python because bash spins forever if SIGINT arrives just as it starts to wait for a child.
	const awaiting = "import signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready'); " +
		"signal.sigwait([2]); "
	for script, status := range map[string]string{
		"exit(4)":                           "exit status 4",
		"print('ignored'); time.sleep(600)": "exit status 137",
	} {
		var out syncBuffer
		cmd := u.Command("run", "--", "python3", "-uc", awaiting+script)
		cmd.Stdout = &out
		require.NoError(t, cmd.Start())
		out.await(t, "ready")
		require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
		if strings.Contains(script, "ignored") {
			out.await(t, "ignored")
			require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
		}
		require.EqualError(t, cmd.Wait(), status)
	}

	cmd := u.Command("run", "--", "yes")
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.NoError(t, errOf(pipe.Read(make([]byte, 1))))
	require.NoError(t, pipe.Close())
	require.EqualError(t, cmd.Wait(), "exit status 141")
	require.Equal(t, "[]", u.ok("ls", "--json"))
}

func TestEverydayCLICommands(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	writeLocal(t, u.path("vars.env"),
		"\ufeff# saved on Windows\r\nexport A=\"two words\"\r\nB=pa$$word # note\r\nC=file\r\n")
	writeLocal(t, u.path("win.sh"), "\ufeffif true; then\r\n  echo \"$A|$B|$C\"\r\nfi\r\n")
	id := u.ok("create", "--name", "work", "--memory", "512m", "--disk", "1.5GiB", "--ttl", "2d", "--label", "job=a",
		"--env-file", "vars.env", "--env", "C=flag")
	require.Regexp(t, "^[a-z0-9]{20}$", id)
	again := u.CLI("create", "--name", "work")
	require.Equal(t, id+"\n", again.Stdout)
	require.Contains(t, again.Stderr, `already named "work"`)
	require.Equal(t, "two words|pa$$word|flag", u.ok("exec", "work", "--script", "win.sh"))
	require.Regexp(t, id+` +work +running +base +\d+ +512 MiB .* in 48h +job=a`, u.ok("ls", "--label", "job=a"))
	require.Empty(t, u.ok("ls", "-q", "--label", "job=b"))
	u.ok("extend", "work", "1d")
	require.Regexp(t, `(?s)Memory +[\d.]+ MiB of 512 MiB.*Disk .* of 1.5 GiB.*in 3d`, u.ok("show", "work"))
	require.Equal(t, "root /tmp 1",
		u.ok("exec", "work", "--user", "root", "--cwd", "/tmp", "--env", "X=1", "--", "sh", "-c", "echo $USER $PWD $X"))

	job := u.ok("exec", "work", "--background", "--", "sh", "-c", "printf 'begun\\n'; sleep 600 # \x1b[2J")
	await(t, "the log", func() bool { return u.ok("logs", "work", job) == "begun" })
	require.Regexp(t, job+` .* running .*\\x1b\[2J`, u.ok("ps", "work"))
	require.Contains(t, u.ok("ps", "work", "--processes"), "sleep 600")
	u.ok("kill", "work", job)
	require.Equal(t, "begun", u.ok("logs", "work", job, "-f"))
	require.Contains(t, u.ok("ps", "work"), "exit 137")

	writeLocal(t, u.path("src/a.txt"), "a")
	other := u.ok("create")
	for _, args := range [][]string{
		{"src", "work:"}, {"src/.", "work:flat"}, {"src/a.txt", "work:/tmp/b.txt"}, {"src/a.txt", "work:new/"},
		{"work:src", other + ":copied"}, {other + ":copied", "back"}, {other + ":copied", "back"}, {"work:/tmp/b.txt", "."},
	} {
		u.ok(append([]string{"cp"}, args...)...)
	}
	require.Equal(t, "aaa", u.ok("exec", "work", "--", "cat", "src/a.txt", "flat/a.txt", "new/a.txt"))
	require.Equal(t, "aaa",
		readLocal(t, u.path("back/a.txt"))+readLocal(t, u.path("back/copied/a.txt"))+readLocal(t, u.path("b.txt")))
	u.ok("files", "mkdir", "work", "d", "--mode", "700")
	u.ok("files", "mv", "work", "new/a.txt", "d/z")
	u.ok("files", "chmod", "work", "600", "d/z")
	u.ok("files", "rm", "work", "-r", "src", "flat", "new")
	require.Regexp(t, `(?s)0600 +user +user +1 .*/home/user/d/z$`, u.ok("files", "ls", "work", "d"))

	for _, args := range [][]string{
		{"ls"},
		{"show", "work"},
		{"ps", "work"},
		{"logs", "work", job},
		{"exec", "work", "true"},
		{"extend", "work", "1s"},
		{"cp", "src", "work:"},
		{"files", "stat", "work", "."},
		{"key", "ls"},
		{"key", "create"},
		{"key", "whoami"},
		{"template", "ls"},
		{"env"},
		{"version"},
		{"rm", other},
	} {
		require.True(t, json.Valid([]byte(u.ok(append([]string{"--json"}, args...)...))), args)
	}
	u.fails(1, `"code": "sandbox_not_found"`, "--json", "show", "nope")
	u.fails(1, `no sandbox "nope"`, "rm", "nope", "work")
	require.Empty(t, u.ok("ls", "-q"), "rm goes on past a failure")
	u.fails(125, "paddock ls", "exec", "work", "--", "true")
	u.fails(125, "put -- before", "exec", "work", "ls", "-l")
	u.fails(2, `unknown command "craete" (did you mean "create"?)`, "craete")
	u.fails(2, "not a duration", "extend", "work", "soon")
	u.fails(2, "ID:PATH", "cp", "a", "b")
	u.fails(1, "line 2 is not NAME=VALUE", "create", "--env-file", writeLocal(t, u.path("bad.env"), "A=1\nsecret\n"))
	require.Contains(t, u.ok("completion", "bash"), "paddock")
}

func TestShell(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	box := createOn(t, u.Client, paddock.CreateRequest{})
	cmd := u.Command("shell", box.ID)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 91})
	require.NoError(t, err)
	defer terminal.Close()
	var screen syncBuffer
	go io.Copy(&screen, terminal)
	screen.await(t, "user@"+box.ID)
	const awaitResize = "stty size; until [ \"$(stty size)\" = '41 101' ]; do sleep 0.05; done; echo re''sized\r"
	require.NoError(t, errOf(terminal.WriteString(awaitResize)))
	screen.await(t, "31 91")
	require.NoError(t, pty.Setsize(terminal, &pty.Winsize{Rows: 41, Cols: 101}))
	screen.await(t, "resized")
	require.NoError(t, errOf(terminal.WriteString("exit 3\r")))
	require.EqualError(t, cmd.Wait(), "exit status 3")
}

func TestTheLocalServer(t *testing.T) {
	t.Parallel()
	// The path is too long for a socket address, and has characters that are special in a URL or a mount option.
	u := user{harness.Home(t), t}
	u.Home = filepath.Join(u.Dir, strings.Repeat("deep ", 30), "a?b#c,d%é")
	var first sync.WaitGroup
	for range 5 {
		first.Go(func() { assert.Equal(t, harness.Result{Stdout: "hi\n"}, u.CLI("run", "--", "echo", "hi")) })
	}
	first.Wait()
	require.Equal(t, 1, strings.Count(u.Log(), "INFO serving"), "they share one server")
	u.fails(1, "another server is running", "serve")

	before := u.ok("env")
	own := regexp.MustCompile(`^export PADDOCK_URL=http://(127.0.0.1:\d+)\nexport PADDOCK_API_KEY=pdk_(\w{40})\n`)
	require.Regexp(t, own, before)
	found := own.FindStringSubmatch(before)
	require.Equal(t, found[0]+fmt.Sprintf(`export E2B_API_KEY=e2b_%[2]s
export E2B_API_URL=http://%[1]s
export E2B_SANDBOX_URL=http://%[1]s
export E2B_VOLUME_API_URL=http://%[1]s
export E2B_DOMAIN=%[1]s`, found[1], found[2]), before)
	u.ok("create", "--name", "kept")
	u.ok("shutdown")
	require.Empty(t, harness.Processes(u.Home))
	u.ok("shutdown")
	require.Equal(t, before, u.ok("env"), "the address and the key stay the same")
	require.Contains(t, u.ok("show", "kept"), "paused")

	user{harness.Home(t, "PADDOCK_URL=http://127.0.0.1:1"), t}.fails(1, "PADDOCK_API_KEY is not", "ls")
	user{harness.Home(t, "PADDOCK_API_KEY=pdk_1"), t}.fails(1, "PADDOCK_URL is not", "ls")
	user{harness.Home(t, "PADDOCK_POOL_SIZE=few"), t}.fails(1, `PADDOCK_POOL_SIZE: "few"`, "ls")
}

func TestSettingsFile(t *testing.T) {
	t.Parallel()
	maxSandboxes := func(env ...string) int {
		s := harness.Home(t, env...)
		writeLocal(t, filepath.Join(s.Home, "config.yaml"),
			"\ufeff# tuned\r\nmax_sandboxes: 7\r\nreserve: 1.5 MiB\r\nlisten:\r\n")
		require.NoError(t, s.Start())
		info, err := s.Client.Server(t.Context())
		require.NoError(t, err)
		return info.MaxSandboxes
	}
	require.Equal(t, 7, maxSandboxes())
	require.Equal(t, 8, maxSandboxes("PADDOCK_MAX_SANDBOXES=8"))
	u := user{harness.Home(t), t}
	u.fails(1, "line 2: pol-size is not a setting", "serve", "--config",
		writeLocal(t, u.path("c.yaml"), "pool-max: 1\npol-size: 2\n"))
	u.fails(1, "does not exist", "serve", "--config", "missing.yaml")
}
