package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// bareWorker is a process that forks a bare guest on request. It is a process of its own so that it can run as the
// server's user: an ordinary user can only run gVisor from a user namespace.
type bareWorker struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

// bareWorkerVariable makes the benchmark's executable a bareWorker. Its value is a bareConfig in JSON.
const bareWorkerVariable = "BENCH_BARE_WORKER"

// startBareWorker starts a worker whose guest is like the given sandbox.
func startBareWorker(ctx context.Context, s *harness.Server, like *paddock.Sandbox) (*bareWorker, error) {
	uid, gid := os.Geteuid(), os.Getegid()
	if s.User != nil {
		uid, gid = int(s.User.Uid), int(s.User.Gid)
	}
	runsc, err := unpatchedRunsc()
	if err != nil {
		return nil, err
	}
	// The server's user may be unable to reach the repository.
	programs := filepath.Join(s.Dir, "unpatched")
	if err := os.CopyFS(programs, os.DirFS(filepath.Dir(runsc))); err != nil {
		return nil, err
	}
	config, err := json.Marshal(bareConfig{
		Like:     like.SandboxInfo,
		Runsc:    filepath.Join(programs, filepath.Base(runsc)),
		Dir:      s.Dir,
		Rootless: uid != 0,
	})
	if err != nil {
		return nil, err
	}

	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Dir = s.Dir
	cmd.Env = []string{bareWorkerVariable + "=" + string(config), "PADDOCK_CACHE=" + s.Cache}
	cmd.Stderr = os.Stderr
	// The worker stops its guests when its input ends, which it could not do if it were killed or interrupted.
	cmd.Cancel = nil
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if uid != 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Setpgid:     true,
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: gid, Size: 1}},
			Credential:  &syscall.Credential{NoSetGroups: true},
		}
	}
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the baseline: %w", err)
	}
	return &bareWorker{cmd: cmd, requests: requests, replies: bufio.NewReader(replies)}, nil
}

// fork is a sample that measures a checkpoint, a restore and the restored guest's first output.
func (w *bareWorker) fork() (took time.Duration, err error) {
	if _, err := fmt.Fprintln(w.requests); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanln(w.replies, &took)
	return took, err
}

func (w *bareWorker) close() error { return errors.Join(w.requests.Close(), w.cmd.Wait()) }

// runBareWorker is the worker's main function. It answers each line of its input with the nanoseconds of one fork.
func runBareWorker(ctx context.Context, encoded string) (err error) {
	var config bareConfig
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return err
	}
	twin, err := bootBare(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, twin.close()) }()

	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		took, err := twin.forking(ctx)()
		if err != nil {
			return err
		}
		fmt.Println(took.Nanoseconds())
	}
	return nil
}
