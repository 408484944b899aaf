//go:build slow

package e2e

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

//go:embed testdata/liar.py
var fakeAgentScript string

// peakMemory returns a process's peak resident memory since the last call, not counting mapped files.
func peakMemory(t *testing.T, pid int) paddock.Size {
	t.Helper()
	most := harness.Kilobytes(pid, "VmHWM") - harness.Kilobytes(pid, "RssFile")
	require.NoError(t, os.WriteFile(fmt.Sprint("/proc/", pid, "/clear_refs"), []byte("5"), 0))
	return paddock.Size(most)
}

// newBoxWithFakeAgent returns a sandbox, and its runner's PID, after replacing the guest agent with a fake that
// misbehaves as how says.
func newBoxWithFakeAgent(t *testing.T, s *harness.Server, how string) (box *paddock.Sandbox, runner int) {
	t.Helper()
	others := s.Runners()
	box = must(s.Client.Create(t.Context(), paddock.CreateRequest{}))(t)
	own := slices.DeleteFunc(s.Runners(), func(dir string) bool { return slices.Contains(others, dir) })
	begun := start(t, box, paddock.CommandRequest{
		Argv:       []string{"python3", "-uc", fakeAgentScript, how},
		User:       "root",
		Background: true,
	})
	awaitOutput(t, begun, "ready")
	write(t, box.Files, "/tmp/go", "")
	await(t, "the fake agent to take over", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		info, err := begun.Info(ctx)
		return err != nil || info.ID == ""
	})
	return box, harness.Processes("paddock-runner\x00" + own[0])[0]
}

// guestCalls has every kind of call that reaches a guest. A call marked with * stays open until the caller cancels it.
var guestCalls = []string{
	`POST /commands {"script":"true","timeout":1}`,
	`GET /commands`,
	`GET /commands/c`,
	`POST /commands/c/signal {}`,
	`GET /processes`,
	`GET /usage`,
	`POST /code {"code":"1"} *`,
	`GET /code/c`,
	`GET /contexts`,
	`GET /files/list?path=.`,
	`GET /files/stat?path=a`,
	`POST /watches?path=.`,
	`POST /tools/list_files {}`,
	`GET /commands/c/events *`,
	`GET /commands/c/output *`,
	`GET /code/c/events *`,
	`GET /files?path=a *`,
	`PUT /files?path=a text *`,
	`GET /files/archive?path=. *`,
	`GET /watches/w/events *`,
	`PUT /commands/c/stdin text *`,
}

// callGuest makes a call in the format of guestCalls. Unless it is marked with *, the call must finish by itself.
func callGuest(t *testing.T, s *harness.Server, box *paddock.Sandbox, call string) {
	call, open := strings.CutSuffix(call, " *")
	parts := append(strings.Fields(call), "")
	timeout := 8 * time.Minute
	if open {
		timeout = time.Second
	}
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	req := request(t, s.Client.Endpoint(), parts[0]+" /v1/sandboxes/"+box.ID+parts[1], strings.NewReader(parts[2]))
	res, err := http.DefaultClient.Do(req.WithContext(ctx))
	if err == nil {
		_, err = io.Copy(io.Discard, res.Body)
		_ = res.Body.Close()
	}
	assert.True(t, open || err == nil, "%s: %v", call, err)
}

func TestSlowAHostileGuestAgentHarmsOnlyItself(t *testing.T) {
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	neighbour := createOn(t, s.Client, paddock.CreateRequest{})
	sh(t, neighbour, "true")
	before := harness.Descriptors(s.PID())

	// Calls that last until the server's timeout run alongside the other cases.
	var slowCalls sync.WaitGroup
	for _, how := range []string{
		"stalled", "dripping", "huge", "endless", "endless headers", "endless preludes", "endless error", "not HTTP",
		"malformed", "empty", "swarm",
	} {
		box, runner := newBoxWithFakeAgent(t, s, how)
		calls := &sync.WaitGroup{}
		if how == "stalled" || how == "dripping" {
			calls = &slowCalls
		}
		for _, call := range guestCalls {
			calls.Go(func() { callGuest(t, s, box, call) })
		}
		if calls != &slowCalls {
			calls.Wait()
		}
		slowCalls.Go(func() {
			time.Sleep(time.Second) // A call that started later would also have to wait for these steps.
			for _, step := range []string{`POST /snapshots {}`, `POST /pause {}`, `POST /fork {}`} {
				callGuest(t, s, box, step)
			}
			assert.Less(t, peakMemory(t, runner), 256*paddock.MiB, "the runner of a guest whose replies are %s", how)
		})
		require.Equal(t, "fine", sh(t, neighbour, "echo fine"))
		most := peakMemory(t, s.PID())
		assert.Less(t, most, paddock.GiB, "the server, when replies are %s", how)
	}
	slowCalls.Wait()
	// A fake reply can be good enough for a fork to succeed, so there may be more sandboxes than the test created.
	for _, box := range must(s.Client.List(t.Context(), paddock.ListFilter{}))(t) {
		if box.ID != neighbour.ID {
			t.Log("deleting", box.ID, box.State, box.Parent)
			require.NoError(t, s.Client.Sandbox(box.ID).Delete(t.Context()))
		}
	}
	http.DefaultClient.CloseIdleConnections()
	await(t, "the server to close its connections", func() bool { return harness.Descriptors(s.PID()) <= before+10 })
	require.Len(t, s.Runners(), 1)
	require.NotContains(t, s.Log(), "panic")
}

// floods are scripts that run until they are stopped. Each prints "on" once it is under way or has reached its limit.
var floods = map[string]string{
	"a fork bomb":  `echo on; f() { f | f & }; f 2>/dev/null; read -t 600 <> <(:)`,
	"a memory hog": `while :; do python3 -c "x=b'z'*2**31"; echo on; done`,
	"output":       `echo on; yes & yes >&2`,
	"a full disk":  `while :; do cat /dev/zero >fill; echo on; done 2>/dev/null`,
	"connections": `#!/usr/bin/python3 -u
import os, socket
held = []
while True:
    for host in os.environ["ALLOWED"], "refused.mock.test":
        try:
            held.append(socket.create_connection((host, 80), 1))
            held[-1].send(b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host.encode())
        except OSError:
            pass
    if len(held) >= 500:
        print("on")
        del held[:50]`,
}

func TestSlowAFloodInOneSandboxLeavesItsNeighbourAndTheServerAlone(t *testing.T) {
	s := newWorldServer(t)
	host := serve(hello)
	neighbour := createOn(t, s.Client, paddock.CreateRequest{Allow: []string{host}})
	// serves keeps the neighbour working for a while, and returns the server's peak memory in that time.
	serves := func(t *testing.T) paddock.Size {
		t.Helper()
		for began, i := time.Now(), 0; i < 5 || time.Since(began) < 3*time.Second; i++ {
			write(t, neighbour.Files, "n", fmt.Sprint(i))
			require.Equal(t, fmt.Sprint(i, "hello"), sh(t, neighbour, "cat n; curl -sS https://"+host))
		}
		return peakMemory(t, s.PID())
	}
	quiet := serves(t)
	for name, script := range floods {
		t.Run(name, func(t *testing.T) {
			noisy := createOn(t, s.Client, paddock.CreateRequest{
				Memory:    256 * paddock.MiB,
				Disk:      256 * paddock.MiB,
				Processes: 256,
				Allow:     []string{"http://" + host},
				Env:       map[string]string{"ALLOWED": host},
			})
			flood := start(t, noisy, paddock.CommandRequest{Script: script})
			on := make(chan struct{})
			begun := sync.OnceFunc(func() { close(on) })
			go func() {
				defer begun()
				_, _ = flood.Stream(t.Context(), paddock.StreamOptions{Stdout: onWrite(begun), Stderr: io.Discard})
			}()
			<-on
			for range 2 {
				require.Less(t, serves(t), quiet+48*paddock.MiB)
			}
			require.Equal(t, "running", must(flood.Info(t.Context()))(t).State)
		})
	}
}

type onWrite func()

func (fn onWrite) Write(p []byte) (int, error) {
	fn()
	return len(p), nil
}
