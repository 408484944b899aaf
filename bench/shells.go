package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/test/harness"
)

// afterCrowd is settle for a hundred sandboxes.
const afterCrowd = 2 * time.Second

// shells are the least that gVisor can run: each one shell, with no network, cgroup or writable disk.
// They run under the very programs that Paddock's sandboxes do.
type shells struct {
	program, dir string
	// inputs close those of the shells that run.
	inputs []func()
}

var echoLine = fmt.Sprintf("%s '%s'\n", strings.Join(echo[:2], " "), echo[2])

// bareShells checkpoints a shell that waits for input.
func (b *bench) bareShells(ctx context.Context) (*shells, error) {
	runtime, unpackErr := bundle.Unpack(harness.Cache())
	dir, err := b.bundle(ctx, []string{"sh"})
	if err := errors.Join(unpackErr, err); err != nil {
		return nil, err
	}
	s := &shells{program: runtime.Runsc, dir: dir}
	_, done, err := firstOutput(s.runsc(ctx, 0, "run", "--detach", "--bundle="+dir, "bare"), echoLine)
	s.inputs = []func(){done}
	if err == nil {
		time.Sleep(settle) // for the shell to wait for input again
		err = s.runsc(ctx, 0, "checkpoint", "--compression=none", "--image-path="+dir+"/image", "bare").Run()
	}
	return s, errors.Join(err, s.stop(ctx))
}

func (s *shells) runsc(ctx context.Context, i int, args ...string) *exec.Cmd {
	flags := []string{
		fmt.Sprint(
			"--root=",
			s.dir,
			"/state/",
			i,
		),
		"--network=none",
		"--ignore-cgroups",
		"--overlay2=none",
		"--gofer-network-namespace=new",
		"--host-settings=ignore",
		"--state-engine=wire",
	}
	return exec.CommandContext(ctx, s.program, slices.Concat(flags, args)...)
}

// restore starts n shells at once, and returns how long the last took to run the command.
func (s *shells) restore(ctx context.Context, n int) (time.Duration, error) {
	s.inputs = make([]func(), n)
	began := time.Now()
	outputs := make([]time.Duration, n)
	err := each(n, func(i int) (err error) {
		waited := time.Since(began)
		outputs[i], s.inputs[i], err = firstOutput(
			s.runsc(ctx, i, "restore", "--detach", "--bundle="+s.dir, "--image-path="+s.dir+"/image", "bare"),
			echoLine,
		)
		outputs[i] += waited
		return err
	})
	return slices.Max(outputs), err
}

func (s *shells) stop(ctx context.Context) error {
	return each(len(s.inputs), func(i int) error {
		defer s.inputs[i]()
		return s.runsc(ctx, i, "delete", "--force", "bare").Run()
	})
}

func (s *shells) restoring(ctx context.Context, n int) sample {
	return func() (time.Duration, error) {
		time.Sleep(settle)
		took, err := s.restore(ctx, n)
		err = errors.Join(err, s.stop(ctx))
		if n > 1 {
			time.Sleep(afterCrowd)
		}
		return took, err
	}
}
