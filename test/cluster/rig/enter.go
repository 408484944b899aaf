// Package rig runs a real two-node Kubernetes for tests, in private namespaces and cgroups. It needs root.
//
// The hub is a network namespace with no route to the outside. It holds the Kubernetes control plane, the test process
// and a bridge to the nodes.
package rig

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Hub is the hub's address. A test listens on it for connections from pods.
const Hub = "10.77.0.1"

const (
	roleVariable = "RIG_ROLE"
	dirVariable  = "RIG_DIR"
)

//go:embed hub.sh
var hubScript string

// Enter re-executes the program inside a new hub, and returns only in that process. Call it first in TestMain.
func Enter() {
	var err error
	switch os.Getenv(roleVariable) {
	case "hub":
		return
	case "supervisor":
		err = supervise()
	default:
		err = startSupervisor()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot run a cluster:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// startSupervisor runs the cluster under a second process, which outlives this process so that it can always clean up.
// The supervisor sees its standard input close when this process exits.
func startSupervisor() error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root")
	}
	supervisor := exec.Command("/proc/self/exe", os.Args[1:]...) //nolint:noctx // closing the pipe stops it
	supervisor.Env = append(os.Environ(), roleVariable+"=supervisor")
	supervisor.Stdout = os.Stdout
	supervisor.Stderr = os.Stderr
	supervisor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := supervisor.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		<-interrupted()
		_ = alive.Close()
	}()
	return supervisor.Run()
}

func interrupted() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	return signals
}

// supervise runs the hub. When the hub's init process exits, it removes the files and cgroups, which the kernel leaves
// behind.
func supervise() (err error) {
	runtime.LockOSThread() // Pdeathsig fires when the starting thread exits.
	signals := interrupted()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	removeAbandoned()
	dir, lock, err := claimDir()
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() {
		if removeErr := removeDir(dir); removeErr != nil {
			err = removeErr
		}
	}()

	args := append([]string{"-c", hubScript, "hub", self}, os.Args[1:]...)
	hub := exec.Command("sh", args...) //nolint:noctx // it is killed below
	hub.Env = append(
		slices.DeleteFunc(os.Environ(), isProxyVariable),
		roleVariable+"=hub",
		dirVariable+"="+dir,
		"TMPDIR="+filepath.Join(dir, "tmp"),
	)
	hub.Stdout = os.Stdout
	hub.Stderr = os.Stderr
	hub.SysProcAttr = newNamespaces()
	hub.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := hub.Start(); err != nil {
		return fmt.Errorf("%w; it needs the right to make namespaces", err)
	}

	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = hub.Process.Kill()
	}()
	go func() {
		<-signals
		_ = hub.Process.Kill()
	}()
	pidErr := os.WriteFile(filepath.Join(dir, "pid"), []byte(strconv.Itoa(hub.Process.Pid)), 0o600)
	return errors.Join(pidErr, hub.Wait())
}

// newNamespaces makes a process the init of new namespaces, as if it ran on a separate machine.
func newNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS |
			syscall.CLONE_NEWIPC,
	}
}

func isProxyVariable(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasSuffix(strings.ToLower(name), "_proxy")
}
