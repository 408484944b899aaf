//go:build slow

// Package upgrade stores data with the released executable, and checks that the current executable can use it.
// `make test-upgrade` builds the release from its commit.
package upgrade

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/ops/selftest/mock"
	"github.com/paddock-run/paddock/test/harness"
)

const (
	secretValue   = "the-secret-value"
	variableValue = "the-variable-value"
	apiHost       = "api.mock.test"
)

// counter keeps a number in a process's memory, which only a checkpoint can bring back.
const counter = `mkfifo /tmp/ask /tmp/answer
n=0; while read -r _ </tmp/ask; do n=$((n + 1)); echo $n >/tmp/answer; done`

// home runs the CLI against one home, with whichever executable is installed at the moment.
type home struct {
	*harness.Server

	t *testing.T
}

func (h home) paddock(args ...string) string {
	h.t.Helper()
	return h.paddockWithInput("", args...)
}

func (h home) paddockWithInput(stdin string, args ...string) string {
	h.t.Helper()
	cmd := h.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	result := harness.Run(cmd)
	require.Zero(h.t, result.Status, "paddock %v: %s%s", args, result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

func (h home) sh(sandbox, script string) string {
	h.t.Helper()
	return h.paddock("exec", sandbox, "--", "bash", "-ec", script)
}

func (h home) write(name, content string) string {
	h.t.Helper()
	path := filepath.Join(h.Dir, name)
	require.NoError(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(h.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (h home) startCounter(sandbox string) {
	h.t.Helper()
	h.paddock("exec", sandbox, "--background", "--", "bash", "-c", counter)
	h.sh(sandbox, "until [ -p /tmp/answer ]; do sleep 0.02; done")
	require.Equal(h.t, "1", h.count(sandbox))
}

// count increments the counter and returns its value.
func (h home) count(sandbox string) string {
	h.t.Helper()
	return h.sh(sandbox, "timeout 100 sh -c 'echo >/tmp/ask; cat /tmp/answer'")
}

// stored holds what the release printed, to compare with what the current executable prints.
type stored struct {
	template, auditLog, auditCheckpoint string
	// rewindUndo is the snapshot that undoes the rewind of the sandbox "rewound".
	rewindUndo string
	// forkOrigin is the snapshot from which the sandbox "fork" began. Its parent is deleted.
	forkOrigin string
}

func TestDataFromTheReleaseSurvivesAnUpgrade(t *testing.T) {
	world, err := mock.Start()
	require.NoError(t, err)
	world.Mux.HandleFunc(apiHost+"/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+secretValue)
	})
	h := home{Server: harness.Home(t, "PADDOCK_POOL_SIZE=0"), t: t}
	require.NoError(t, h.Reach(world))
	current := h.Program
	h.Program = filepath.Join(harness.Root(), ".build", "release", "bin", "paddock")
	require.FileExists(t, h.Program, "run `make test-upgrade`")

	was := storeWithTheRelease(h)
	// A signal stops the server and leaves its sandboxes running, as a package upgrade does.
	require.NoError(t, h.Signal(syscall.SIGTERM))
	h.Program = current

	for name, check := range map[string]func(home, stored){
		"audit log":       checkAuditLog,
		"paused sandbox":  checkPausedSandbox,
		"running sandbox": checkRunningSandbox,
		"snapshots":       checkSnapshots,
		"history":         checkHistory,
		"template":        checkTemplate,
		"volume":          checkVolume,
	} {
		t.Run(name, func(t *testing.T) { check(home{Server: h.Server, t: t}, was) })
	}
	h.paddock("storage", "gc")
	h.paddock("storage", "check")
	h.paddock("audit", "verify")
}

func storeWithTheRelease(h home) stored {
	var was stored
	h.paddockWithInput(secretValue, "secret", "set", "TOKEN", "--scope", apiHost)

	dockerfile := h.write("app/Dockerfile", "FROM base\nENV GREETING=語\nRUN echo built >/home/user/note\n")
	h.paddock("template", "build", "app:v1", filepath.Dir(dockerfile))
	was.template = h.templateDigest("app")

	h.paddock("volume", "create", "data")
	h.paddock("volume", "cp", h.write("outside.txt", "from outside\n"), "data:")
	h.paddock("volume", "create", "mounted")

	h.paddock("create", "--name", "paused", "--template", "app:v1", "--env", "KEPT="+variableValue, "--secret", "TOKEN")
	h.startCounter("paused")
	h.sh("paused", "echo first >file; ln file hard; ln -s file soft; truncate -s 8m sparse; sudo rm /etc/issue")
	h.paddock("snapshot", "create", "paused", "--name", "checkpoint")
	h.paddock("snapshot", "create", "paused", "--name", "files", "--files-only")
	h.sh("paused", "echo second >file")
	require.Equal(h.t, "2", h.count("paused"))
	h.paddock("pause", "paused")

	h.paddock("create", "--name", "running", "--env", "KEPT="+variableValue, "--secret", "TOKEN",
		"--volume", "mounted:/mounted")
	h.startCounter("running")
	h.sh("running", "echo live >file; echo from inside >/mounted/inside.txt")
	require.Equal(h.t, "true", h.callAPI("running"))

	h.paddock("create", "--name", "rewound")
	h.sh("rewound", "echo past >file")
	past := h.paddock("snapshot", "create", "rewound", "--files-only")
	h.sh("rewound", "echo present >file")
	was.rewindUndo = h.paddock("rewind", "rewound", past)

	h.paddock("create", "--name", "parent")
	h.sh("parent", "echo inherited >file")
	fork := h.client().Sandbox(h.paddock("fork", "parent"))
	was.forkOrigin = h.rename(fork, "fork").Origin
	h.paddock("rm", "parent")
	h.sh("fork", "rm file")
	h.paddock("pause", "fork")

	was.auditCheckpoint = h.write("checkpoint.txt", h.paddock("audit", "checkpoint")+"\n")
	was.auditLog = h.paddock("audit", "ls", "running", "--json")
	return was
}

func (h home) callAPI(sandbox string) string {
	h.t.Helper()
	return h.sh(sandbox, `curl -sS -H "Authorization: Bearer $TOKEN" https://`+apiHost)
}
