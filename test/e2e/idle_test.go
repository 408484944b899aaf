package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// listenerPrelude is the start of a Python program that listens on a port in a thread.
const listenerPrelude = `import socket, threading, time
s = socket.create_server(("", 8000)); threading.Thread(target=s.accept).start()
`

// idleCase describes what runs in a sandbox: a background script or a code cell.
type idleCase struct {
	script, cell string
	ephemeral    bool
}

func (c idleCase) create(t *testing.T) *paddock.Sandbox {
	t.Helper()
	box := createOn(t, shared.Client, paddock.CreateRequest{Ephemeral: c.ephemeral})
	if c.cell != "" {
		require.Nil(t, cell(t, box, paddock.CodeRequest{Language: "python", Code: c.cell}).Error)
	} else {
		startBackground(t, box, c.script)
	}
	return box
}

func python(program string) string { return "python3 -uc '" + program + "'" }

func TestWorkInProgressIsNeverIdle(t *testing.T) {
	const server = "python3 -m http.server 8000"
	timer := python("import select; select.select([], [], [], 690)")
	working := map[string]idleCase{
		"a detached job that writes": {script: "nohup sh -c 'while :; do date >>f; sleep 5; done' >/dev/null 2>&1 &"},
		"a detached job that sleeps": {script: "nohup sh -c 'sleep 690 && touch f' >/dev/null 2>&1 &", ephemeral: true},
		"a detached job on a timer":  {script: "setsid " + timer + " &"},
		"a job beside a server":      {script: server + " & " + timer},
		"a listener that prints": {
			script: python(listenerPrelude + "while True: print(1); threading.Event().wait(0.3)"),
		},
		"a listener that sleeps":      {script: python(listenerPrelude + "time.sleep(690)")},
		"a job that a cell has begun": {cell: "import subprocess; subprocess.Popen('sleep 690 && touch f', shell=True)"},
		"a listener that writes": {
			script:    python(listenerPrelude + `while True: open("f", "w").close(); threading.Event().wait(0.3)`),
			ephemeral: true,
		},
	}
	waiting := map[string]idleCase{
		"a detached server":       {script: "nohup " + server + " >log 2>&1 &"},
		"a server behind a shell": {script: "sh -c '" + server + "; true' 2>&1 | tee log"},
		"a server with a worker": {script: python(`import os, signal, socket
s = socket.create_server(("", 8000)); os.fork() or s.close(); signal.pause()`)},
		"a shell in a multiplexer": {script: "setsid " + python(`import os, pty, socket
s = socket.socket(socket.AF_UNIX); s.bind("/tmp/s"); s.listen()
pty.fork()[0] or os.execlp("bash", "-bash"); s.accept()`) + " &"},
		"a code context": {cell: "x = 1"},
	}
	boxes := map[string]*paddock.Sandbox{}
	const idle = 2 * paddock.Second
	for _, cases := range []map[string]idleCase{working, waiting} {
		for name, c := range cases {
			boxes[name] = c.create(t)
		}
	}
	for name := range working {
		require.NoError(t, errOf(boxes[name].Update(t.Context(), paddock.UpdateRequest{Idle: new(idle)})))
	}
	// The waiting sandboxes have twice the idle timeout. By the time they pause, a working sandbox that was wrongly
	// considered idle would have paused too.
	for name := range waiting {
		require.NoError(t, errOf(boxes[name].Update(t.Context(), paddock.UpdateRequest{Idle: new(2 * idle)})))
	}
	for name := range waiting {
		await(t, name+" to pause", func() bool { return info(t, boxes[name]).State == "paused" })
	}
	for name := range working {
		now, err := boxes[name].Info(t.Context())
		if assert.NoError(t, err, name) {
			assert.Equal(t, "running", now.State, name)
		}
	}
}
