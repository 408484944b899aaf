package cgroup

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

const (
	// delegatedEnv is set in the process that Delegate executes, so that the process does not try again.
	delegatedEnv = "PADDOCK_CGROUP_DELEGATED"
	probeTimeout = 5 * time.Second
)

// scopeCommand runs the command that follows it in a new systemd scope with a delegated cgroup.
var scopeCommand = []string{"systemd-run", "--user", "--scope", "--quiet", "--collect", "--property=Delegate=yes", "--"}

// CanDelegate reports whether the caller is an ordinary user to whom systemd would delegate a cgroup v2 subtree.
func CanDelegate(ctx context.Context) bool {
	if os.Geteuid() == 0 || !Current().V2 || os.Getenv(delegatedEnv) != "" {
		return false
	}

	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	args := slices.Concat(scopeCommand[1:], []string{"true"})
	return exec.CommandContext(ctx, scopeCommand[0], args...).Run() == nil
}

// Delegate re-executes the calling program in a cgroup subtree that systemd delegates to it. Delegate returns only if
// the program can already create cgroups, or cannot get such a subtree.
func Delegate(ctx context.Context) {
	if Parent().Has(Memory) || !CanDelegate(ctx) {
		return
	}
	systemdRun, err := exec.LookPath(scopeCommand[0])
	if err != nil {
		return
	}
	self, err := os.Executable()
	if err != nil {
		return
	}

	args := slices.Concat(scopeCommand, []string{self}, os.Args[1:])
	_ = syscall.Exec(systemdRun, args, append(os.Environ(), delegatedEnv+"=1"))
}
