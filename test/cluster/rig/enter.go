// Package rig runs a real Kubernetes of two nodes, in namespaces and cgroups of its own. It needs root.
//
// The hub is a network with no way out. It has the control plane and the test itself, and a bridge to the nodes.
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

// Hub is the address on which a test listens for pods.
const Hub = "10.77.0.1"

const (
	roleVariable = "RIG_ROLE"
	dirVariable  = "RIG_DIR"
)

//go:embed hub.sh
var hubScript string

// Enter runs the program again in a new hub, and returns only there. Call it first in TestMain.
func Enter() {
	var err error
	switch os.Getenv(roleVariable) {
	case "hub":
		return
	case "keeper":
		err = keep()
	default:
		err = startKeeper()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "cannot run a cluster:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// startKeeper leaves the cluster to a process that outlives this one, and learns of its end from a pipe.
func startKeeper() error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root")
	}
	keeper := exec.Command("/proc/self/exe", os.Args[1:]...) //nolint:noctx // the pipe ends it
	keeper.Env = append(os.Environ(), roleVariable+"=keeper")
	keeper.Stdout = os.Stdout
	keeper.Stderr = os.Stderr
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := keeper.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		<-interrupted()
		_ = alive.Close()
	}()
	return keeper.Run()
}

func interrupted() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	return signals
}

// keep runs the hub, and clears away what the kernel does not when the hub's first process ends.
func keep() (err error) {
	runtime.LockOSThread() // Pdeathsig follows the thread
	signals := interrupted()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	sweep()
	dir, lock, err := claimFolder()
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() {
		if left := removeFolder(dir); left != nil {
			err = left
		}
	}()

	hub := exec.Command(
		"sh",
		append([]string{"-c", hubScript, "hub", self}, os.Args[1:]...)...) //nolint:noctx // it is killed below
	hub.Env = append(
		slices.DeleteFunc(os.Environ(), namesProxy),
		roleVariable+"=hub",
		dirVariable+"="+dir,
		"TMPDIR="+filepath.Join(dir, "tmp"),
	)
	hub.Stdout = os.Stdout
	hub.Stderr = os.Stderr
	hub.SysProcAttr = apart()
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
	return errors.Join(os.WriteFile(filepath.Join(dir, "pid"), []byte(strconv.Itoa(hub.Process.Pid)), 0o600), hub.Wait())
}

// apart makes a process the first of a machine of its own.
func apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
}

func namesProxy(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasSuffix(strings.ToLower(name), "_proxy")
}
