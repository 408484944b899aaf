package e2e

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func usageOf(t *testing.T, box *paddock.Sandbox) *paddock.Usage {
	t.Helper()
	usage, err := box.Usage(t.Context())
	require.NoError(t, err)
	return usage
}

func awaitFailure(t *testing.T, box *paddock.Sandbox) (failure *paddock.Failure) {
	t.Helper()
	await(t, "the sandbox to fail", func() bool {
		info, err := box.Info(t.Context())
		require.NoError(t, err)
		failure = info.Failure
		return info.State == "failed"
	})
	return failure
}

func TestAMemoryHogDiesAndTheSandboxLives(t *testing.T) {
	runAsBothUsers(t, func(t *testing.T, s *harness.Server) {
		box := createOn(t, s.Client, paddock.CreateRequest{Memory: 512 * paddock.MiB})
		require.Equal(t, "512", sh(t, box, "free -m | awk '/Mem/ {print $2}'"))
		var loops []*paddock.Command
		for range int(box.CPUs) {
			loops = append(loops, start(t, box, paddock.CommandRequest{Script: "while :; do :; done", Background: true}))
		}
		for range 3 {
			hog := start(t, box, paddock.CommandRequest{Argv: []string{"python3", "-c", "x=b'z'*2**31"}})
			sh(t, box, "true")
			result, err := hog.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, 137, *result.ExitCode)
			require.True(t, result.OutOfMemory)
			require.Regexp(t, "python3 .* out of memory .* 512 MiB", result.Notice)
		}
		for _, loop := range loops {
			info, err := loop.Info(t.Context())
			require.NoError(t, err)
			require.Equal(t, "running", info.State, "only the hog is killed")
			require.NoError(t, loop.Kill(t.Context()))
		}
		require.Equal(t, "fits", sh(t, box, `python3 -c "x=b'z'*(400<<20); print('fits')"`))
	})
}

func TestOnlyTheMemoryHogDiesInAnIdleSandbox(t *testing.T) {
	t.Parallel()
	box := createOn(t, shared.Client, paddock.CreateRequest{Memory: 256 * paddock.MiB})
	result := run(t, box,
		paddock.CommandRequest{Argv: []string{"python3", "-c", "import time; time.sleep(3); x=b'z'*2**31"}})
	require.True(t, result.OutOfMemory)
	require.Nil(t, info(t, box).Recovery)
	sh(t, box, "true")
}

func TestMemoryThatKillingCannotFreeFailsTheSandbox(t *testing.T) {
	runAsBothUsers(t, func(t *testing.T, s *harness.Server) {
		box := createOn(t, s.Client, paddock.CreateRequest{Memory: 64 * paddock.MiB})
		sh(t, box, "sudo mount -t tmpfs -o size=8g,mode=1777 ram /mnt")
		// The guest agent writes this file itself, so the watchdog has no process to kill.
		_, err := box.Files.WriteFrom(t.Context(), "/mnt/fill", io.LimitReader(zeros{}, 2<<30), 0)
		require.Error(t, err)
		require.Equal(t, "out_of_memory", awaitFailure(t, box).Reason)
		requireCode(t, "sandbox_failed", errOf(box.Run(t.Context(), paddock.CommandRequest{Script: "true"})))
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestDiskLimit(t *testing.T) {
	t.Parallel()
	box := createOn(t, shared.Client, paddock.CreateRequest{Disk: 32 * paddock.MiB})
	write(t, box.Files, "kept", "old")
	big := make([]byte, 40<<20)
	requireCode(t, "disk_full", errOf(box.Files.Write(t.Context(), "kept", big)))
	requireCode(t, "disk_full",
		errOf(box.Files.WriteFrom(t.Context(), "kept", struct{ io.Reader }{bytes.NewReader(big)}, 0)))
	require.Equal(t, "kept old", sh(t, box, "echo $(ls) $(cat kept)"))

	result := run(t, box, paddock.CommandRequest{Script: "cat /dev/zero >/tmp/fill", User: "root"})
	require.Contains(t, result.Stderr, "No space left on device")
	require.InDelta(t, float64(32*paddock.MiB), float64(usageOf(t, box).Disk), float64(paddock.MiB))
	require.Equal(t, "100000", sh(t, box, "seq 100000")[588888:], "commands have output on a full disk")
	sh(t, box, "sudo rm /tmp/fill")
	write(t, box.Files, "again", "x")
}

func TestFilesDoNotCountAsMemory(t *testing.T) {
	runAsBothUsers(t, func(t *testing.T, s *harness.Server) {
		box := createOn(t, s.Client, paddock.CreateRequest{Memory: 64 * paddock.MiB})
		sh(t, box, "head -c 800M /dev/zero >big")
		usage := usageOf(t, box)
		require.GreaterOrEqual(t, usage.Disk, 800*paddock.MiB)
		require.Less(t, usage.Memory, 64*paddock.MiB)
	})
}

func TestProcessLimit(t *testing.T) {
	runAsBothUsers(t, func(t *testing.T, s *harness.Server) {
		box := createOn(t, s.Client, paddock.CreateRequest{Processes: 40})
		command := start(t, box, paddock.CommandRequest{Background: true, Argv: []string{"python3", "-uc", `
import os, time
n = 1
try:
    while True:
        if os.fork() == 0: time.sleep(600)
        n += 1
except OSError: print("stopped at", n)
time.sleep(600)`}})
		awaitOutput(t, command, "stopped at 40\n")
		require.Equal(t, 40, usageOf(t, box).Processes)
		requireCode(t, "limit_reached", errOf(box.Run(t.Context(), paddock.CommandRequest{Argv: []string{"true"}})))
		require.NoError(t, command.Kill(t.Context()))

		bomb := run(t, box, paddock.CommandRequest{
			Script:  "f() { f | f & }; f 2>/dev/null; read -t 60 <> <(:)",
			Timeout: 2 * paddock.Second,
		})
		require.NoError(t, box.Command(bomb.ID).Kill(t.Context()))
		await(t, "the bomb to be cleared", func() bool { return usageOf(t, box).Processes == 0 })
		sh(t, box, "true")
	})
}

func TestCPULimit(t *testing.T) {
	runAsBothUsers(t, func(t *testing.T, s *harness.Server) {
		box := createOn(t, s.Client, paddock.CreateRequest{CPUs: 0.5})
		limit := map[string]float64{"cgroup_v1": 0.5, "cgroup_v2": 0.5, "pod": 0.5, "cpu_affinity": 1}[box.Enforcement.CPU]
		for range 3 {
			start(t, box, paddock.CommandRequest{Script: "while :; do :; done", Background: true})
		}
		// This is an upper bound on CPU time, so a slow machine cannot make the test fail.
		began := time.Now()
		before := usageOf(t, box).CPUTime
		var used paddock.Duration
		await(t, "two seconds of CPU time", func() bool {
			used = usageOf(t, box).CPUTime - before
			return used > 2*paddock.Second
		})
		require.Less(t, float64(used)/float64(time.Since(began)), limit*1.2)
	})
}

func TestEnforcementIsReported(t *testing.T) {
	t.Parallel()
	runAsBothUsers(t, func(t *testing.T, s *harness.Server) {
		e := createOn(t, s.Client, paddock.CreateRequest{}).Enforcement
		doctor := s.CLI("doctor")
		require.Zero(t, doctor.Status, doctor.Stdout)
		require.Contains(t, doctor.Stdout, "a guest booted")
		if s.User != nil {
			require.Equal(t, paddock.Enforcement{
				CPU:       "cpu_affinity",
				Memory:    "polling",
				Processes: "polling",
				Disk:      "file_system_size",
				Output:    "file_system_size",
			}, e)
		}
		if strings.HasPrefix(e.Memory, "cgroup") {
			require.Regexp(t, `ok +memory +limited by a cgroup`, doctor.Stdout)
		} else {
			require.Regexp(t, `warn +memory +limited by polling.*\n +fix: `, doctor.Stdout)
		}
	})
}

func TestAFullHostRefusesNewSandboxes(t *testing.T) {
	t.Parallel()
	refused := func(s *harness.Server, cause string) {
		res := callOn(t, s.Client.Endpoint(), "POST /v1/sandboxes", `{"name": "extra"}`)
		require.Equal(t, http.StatusTooManyRequests, res.StatusCode)
		require.Equal(t, "5", res.Header.Get("Retry-After"))
		require.Equal(t, "host_full", res.problem(t).Code)
		require.Contains(t, res.problem(t).Detail, cause)
		requireCode(t, "sandbox_not_found", errOf(s.Client.Connect(t.Context(), "extra")))
	}
	refused(newServer(t, "PADDOCK_RESERVE=100t"), "reserve")

	s := newServer(t, "PADDOCK_MAX_SANDBOXES=1")
	first := createOn(t, s.Client, paddock.CreateRequest{Name: "first"})
	refused(s, "limit")
	require.Equal(t, first.ID, createOn(t, s.Client, paddock.CreateRequest{Name: "first"}).ID)
	require.NoError(t, first.Delete(t.Context()))
	createOn(t, s.Client, paddock.CreateRequest{})
}

func TestNoNetwork(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	var reached atomic.Bool
	go func() {
		_, err := listener.Accept()
		reached.Store(err == nil)
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	box := newBox(t)
	// Each attempt must be refused. A packet that was silently dropped would show up as a timeout.
	require.Equal(t, strings.Join([]string{
		"tcp 127.0.0.1 ECONNREFUSED",
		"udp 127.0.0.1 ECONNREFUSED",
		"tcp 192.0.2.1 ECONNREFUSED",
		"udp 192.0.2.1 ECONNREFUSED",
		"tcp 203.0.113.7 ECONNREFUSED",
		"udp 203.0.113.7 ECONNREFUSED",
		"tcp 2001:db8::1 ENETUNREACH",
		"udp 2001:db8::1 ENETUNREACH",
		"no name",
		"loopback works",
	}, "\n"), sh(t, box, `#!/usr/bin/python3
import errno, socket
for host in "127.0.0.1", "192.0.2.1", "203.0.113.7", "2001:db8::1":
    for name, kind in ("tcp", socket.SOCK_STREAM), ("udp", socket.SOCK_DGRAM):
        s = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
        s.settimeout(30)
        try:
            s.connect((host, `+port+`)); s.send(b"x"); s.recv(1)
        except OSError as e:
            print(name, host, errno.errorcode.get(e.errno, e))
try: socket.getaddrinfo("mock.test", 80)
except socket.gaierror: print("no name")
server = socket.create_server(("localhost", 0))
socket.create_connection(server.getsockname()); print("loopback works")`))
	require.False(t, reached.Load())
}

func TestIsolation(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	other := newBox(t)
	write(t, other.Files, "/tmp/others", "x")
	require.Contains(t, sh(t, box, "dmesg"),
		map[string]string{"gvisor": "gVisor", "microvm": "Linux version"}[box.Isolation])
	sh(t, box, "sudo test ! -e "+shared.Home+" && test ! -e /tmp/others && ! sudo grep -qs pdk_ /proc/[0-9]*/environ")
	require.NotEqual(t, sh(t, box, "head -c16 /dev/urandom | base64"), sh(t, other, "head -c16 /dev/urandom | base64"))
	require.Equal(t, box.ID, sh(t, box, "hostname"))

	// The guest agent runs any command as root, so it must not answer the guest's own processes.
	result := run(t, box, paddock.CommandRequest{
		Script: `curl -sS -H 'Content-Type: application/json' -d {} 192.0.2.2:1/paddock.guest.v1.AgentService/Hello`,
	})
	require.Contains(t, []int{52, 55, 56}, *result.ExitCode, result.Stdout+result.Stderr)

	run(t, box, paddock.CommandRequest{User: "root", Script: `
		for _ in {1..20}; do
			for s in HUP INT TERM KILL STOP USR1 USR2 ALRM XCPU XFSZ VTALRM IO PWR {35..64}; do kill -s $s 1; done
		done
		kill -KILL -1`})
	require.Regexp(t, `^SigIgn:\s+0+$`, sh(t, box, "exec grep SigIgn /proc/self/status"))
	require.Nil(t, info(t, box).Recovery)
}
