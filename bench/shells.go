package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// fleetCooldown replaces cooldown after a sample of a hundred sandboxes.
const fleetCooldown = 2 * time.Second

// shells is a baseline of the smallest sandboxes that gVisor can run. Each is one shell with no network, cgroup or
// writable disk, and runs under gVisor without Paddock's patches.
type shells struct {
	program, dir string
	// closeInputs close the standard input of each running shell.
	closeInputs []func()
}

var echoLine = fmt.Sprintf("%s '%s'\n", strings.Join(echo[:2], " "), echo[2])

// bareShells checkpoints a shell that waits for input.
func (b *bench) bareShells(ctx context.Context) (*shells, error) {
	runsc, err := unpatchedRunsc()
	if err != nil {
		return nil, err
	}
	dir, err := b.bundle(ctx, []string{"sh"})
	if err != nil {
		return nil, err
	}
	s := &shells{program: runsc, dir: dir}
	_, done, err := firstOutput(s.runsc(ctx, 0, "run", "--detach", "--bundle="+dir, "bare"), echoLine)
	s.closeInputs = []func(){done}
	if err == nil {
		time.Sleep(cooldown) // Let the shell block on its input again.
		err = s.runsc(ctx, 0, "checkpoint", "--compression=none", "--image-path="+dir+"/image", "bare").Run()
	}
	return s, errors.Join(err, s.stop(ctx))
}

func (s *shells) runsc(ctx context.Context, i int, args ...string) *exec.Cmd {
	flags := []string{
		fmt.Sprint("--root=", s.dir, "/state/", i),
		"--network=none",
		"--ignore-cgroups",
		"--overlay2=none",
		"--gofer-network-namespace=new",
		"--host-settings=ignore",
		"--state-engine=graph",
	}
	return exec.CommandContext(ctx, s.program, slices.Concat(flags, args)...)
}

// restore starts n shells at once, and returns how long the last took to run the command.
func (s *shells) restore(ctx context.Context, n int) (time.Duration, error) {
	s.closeInputs = make([]func(), n)
	began := time.Now()
	outputs := make([]time.Duration, n)
	err := inParallel(n, func(i int) (err error) {
		waited := time.Since(began)
		cmd := s.runsc(ctx, i, "restore", "--detach", "--bundle="+s.dir, "--image-path="+s.dir+"/image", "bare")
		var took time.Duration
		took, s.closeInputs[i], err = firstOutput(cmd, echoLine)
		outputs[i] = waited + took
		return err
	})
	return slices.Max(outputs), err
}

func (s *shells) stop(ctx context.Context) error {
	return inParallel(len(s.closeInputs), func(i int) error {
		defer s.closeInputs[i]()
		return s.runsc(ctx, i, "delete", "--force", "bare").Run()
	})
}

// restoring returns a sample that measures restoring n shells at once.
func (s *shells) restoring(ctx context.Context, n int) sample {
	return func() (time.Duration, error) {
		time.Sleep(cooldown)
		took, err := s.restore(ctx, n)
		err = errors.Join(err, s.stop(ctx))
		if n > 1 {
			time.Sleep(fleetCooldown)
		}
		return took, err
	}
}
