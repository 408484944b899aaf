//go:build slow

package upgrade

import (
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (h home) client() *paddock.Client {
	h.t.Helper()
	require.NoError(h.t, h.Start())
	return h.Client
}

func (h home) rename(box *paddock.Sandbox, name string) *paddock.SandboxInfo {
	h.t.Helper()
	info, err := box.Update(h.t.Context(), paddock.UpdateRequest{Name: &name})
	require.NoError(h.t, err)
	return info
}

func (h home) info(sandbox string) *paddock.SandboxInfo {
	h.t.Helper()
	info, err := h.client().Sandbox(sandbox).Info(h.t.Context())
	require.NoError(h.t, err)
	return info
}

func (h home) templateDigest(name string) string {
	h.t.Helper()
	found, err := h.client().Template(h.t.Context(), name+":v1")
	require.NoError(h.t, err)
	require.NotEmpty(h.t, found.Digest)
	return found.Digest
}

func checkAuditLog(h home, was stored) {
	var before, after []paddock.AuditEvent
	require.NoError(h.t, json.Unmarshal([]byte(was.auditLog), &before))
	require.NoError(h.t, json.Unmarshal([]byte(h.paddock("audit", "ls", "running", "--json")), &after))
	require.True(h.t, slices.ContainsFunc(before, func(e paddock.AuditEvent) bool { return e.Type == "net.request" }))
	require.Subset(h.t, after, before)

	exported := h.write("log.jsonl", h.paddock("audit", "export")+"\n")
	h.paddock("audit", "verify", exported, "--key", filepath.Join(h.Home, "audit.pub"), "--checkpoint",
		was.auditCheckpoint)
}

func checkPausedSandbox(h home, _ stored) {
	require.Equal(h.t, "paused", h.info("paused").State)
	require.Equal(h.t, "3", h.count("paused"), "its processes go on")
	contents := h.sh("paused", "echo $(cat file hard note) $GREETING $KEPT")
	require.Equal(h.t, "second second built 語 "+variableValue, contents)
	require.Equal(h.t, "true", h.callAPI("paused"))
	require.Nil(h.t, h.info("paused").Recovery)
}

// The sandbox still has the release's runner and guest agent, so each step checks that the new server can drive them.
func checkRunningSandbox(h home, _ stored) {
	require.Equal(h.t, "2", h.count("running"))
	require.EqualValues(h.t, 1, h.info("running").Epoch, "it has not been restarted")
	require.Equal(h.t, "true", h.callAPI("running"))
	require.Contains(h.t, h.paddock("changes", "running"), "/home/user/file")

	snapshot := h.paddock("snapshot", "create", "running")
	fork := h.paddock("fork", "running")
	require.Equal(h.t, "3", h.count(fork))
	h.sh("running", "rm file")
	h.paddock("pause", "running")
	h.paddock("rewind", "running", snapshot)
	require.Equal(h.t, "3", h.count("running"))
	require.Equal(h.t, "live from inside "+variableValue, h.sh("running", "echo $(cat file /mounted/inside.txt) $KEPT"))
}

func checkSnapshots(h home, _ stored) {
	const describe = `test ! -e /etc/issue; echo $(cat soft) $(stat -c %h hard) $(stat -c %s sparse) $KEPT`
	const description = "first 2 8388608 " + variableValue
	withMemory := h.paddock("create", "--from", "checkpoint")
	require.Equal(h.t, "2", h.count(withMemory))
	require.Equal(h.t, description, h.sh(withMemory, describe))
	require.Equal(h.t, description, h.sh(h.paddock("create", "--from", "files"), describe))
	require.Equal(h.t, "first", h.paddock("snapshot", "cat", "files", "file"))
}

func checkHistory(h home, was stored) {
	h.paddock("storage", "gc")
	require.Equal(h.t, "past", h.sh("rewound", "cat file"))
	h.paddock("rewind", "rewound", "--ago", "1ms")
	require.Equal(h.t, "past", h.sh("rewound", "cat file"), "the release's rewind is part of its history")
	h.paddock("rewind", "rewound", was.rewindUndo)
	require.Equal(h.t, "present", h.sh("rewound", "cat file"))

	require.Equal(h.t, "inherited", h.paddock("snapshot", "cat", was.forkOrigin, "file"))
	h.paddock("rewind", "fork", was.forkOrigin)
	require.Equal(h.t, "inherited", h.sh("fork", "cat file"))
}

func checkTemplate(h home, was stored) {
	require.Equal(h.t, was.template, h.templateDigest("app"))
	require.Equal(h.t, "built 語", h.paddock("run", "--template", "app:v1", "--", "bash", "-c", "echo $(<note) $GREETING"))
}

func checkVolume(h home, _ stored) {
	require.Equal(h.t, "from outside", h.paddock("run", "--volume", "data:/data", "--", "cat", "/data/outside.txt"))
	require.Equal(h.t, "from inside", h.paddock("volume", "cp", "mounted:inside.txt", "-"))
}
