package cgroup

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// delegatedMark stops a second try in the process that the first has started.
const delegatedMark = "PADDOCK_CGROUP_DELEGATED"

var scopeArgs = []string{"systemd-run", "--user", "--scope", "--quiet", "--collect", "--property=Delegate=yes", "--"}

// CanDelegate reports whether systemd would give an ordinary user a cgroup v2 tree of their own.
func CanDelegate(ctx context.Context) bool {
	if os.Geteuid() == 0 || !Own().V2 || os.Getenv(delegatedMark) != "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, scopeArgs[0], slices.Concat(scopeArgs[1:], []string{"true"})...).Run() == nil
}

// Delegate replaces the process with itself in such a tree, if it has none and
// can have one. Otherwise it returns.
func Delegate(ctx context.Context) {
	if Parent().Has(Memory) || !CanDelegate(ctx) {
		return
	}
	program, lookErr := exec.LookPath(scopeArgs[0])
	self, selfErr := os.Executable()
	if lookErr == nil && selfErr == nil {
		_ = syscall.Exec(program, slices.Concat(scopeArgs, []string{self}, os.Args[1:]), append(os.Environ(), delegatedMark+"=1"))
	}
}
