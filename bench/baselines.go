package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/test/harness"
)

// bundle writes runc's default OCI bundle for argv and returns its directory. The root file system holds sh and true
// from the base template.
func (b *bench) bundle(ctx context.Context, argv []string) (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("the baselines need root")
	}

	dir := filepath.Join(b.dir, ids.New(ids.Runner))
	if err := copyShell(filepath.Join(dir, "rootfs")); err != nil {
		return "", err
	}
	if out, err := exec.CommandContext(ctx, "runc", "spec", "--bundle", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("runc spec: %w: %s", err, out)
	}

	config := filepath.Join(dir, "config.json")
	var spec specs.Spec
	content, err := os.ReadFile(config)
	if err := errors.Join(err, json.Unmarshal(content, &spec)); err != nil {
		return "", err
	}

	spec.Process.Terminal = false
	spec.Process.Args = argv
	content, err = json.Marshal(spec)
	return dir, errors.Join(err, os.WriteFile(config, content, 0o644))
}

// copyShell copies sh, true and the libraries that they need from the base template into rootfs.
func copyShell(rootfs string) error {
	base, err := harness.Base()
	if err != nil {
		return err
	}
	return image.Cache{Dir: harness.Cache()}.ReadImage(base.Image, func(image fs.FS) error {
		for _, pattern := range []string{"bin/sh", "bin/true", "lib/*/libc.so.6", "lib*/ld-linux-*"} {
			names, _ := fs.Glob(image, pattern)
			for _, name := range names {
				content, err := fs.ReadFile(image, name)
				if err != nil {
					return err
				}
				target := filepath.Join(rootfs, name)
				if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
					return err
				}
				if err := os.WriteFile(target, content, 0o755); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// firstOutput measures the time from starting cmd until cmd, or a process that it left running, prints "hi". Standard
// input stays open until the caller calls done.
func firstOutput(cmd *exec.Cmd, input string) (took time.Duration, done func(), err error) {
	stdin, feed, inErr := os.Pipe()
	output, stdout, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return 0, func() {}, err
	}
	done = func() {
		_ = feed.Close()
		_ = output.Close()
	}
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = stdout
	_, _ = feed.WriteString(input)

	began := time.Now()
	err = errors.Join(cmd.Start(), stdin.Close(), stdout.Close())
	line, _ := bufio.NewReader(output).ReadString('\n')
	took = time.Since(began)

	if err := errors.Join(err, cmd.Wait()); err != nil || line != "hi\n" {
		return 0, done, errors.Join(err, fmt.Errorf("the output was %q", line))
	}
	return took, done, nil
}

// timeToOutput returns a sample that measures how long a new command takes to print "hi".
func timeToOutput(cmd func() *exec.Cmd) sample {
	return func() (time.Duration, error) {
		time.Sleep(cooldown)
		took, done, err := firstOutput(cmd(), "")
		done()
		return took, err
	}
}

// runc returns a function that builds the command to run argv in a new runc container.
func (b *bench) runc(ctx context.Context, argv []string) (func() *exec.Cmd, error) {
	dir, err := b.bundle(ctx, argv)
	return func() *exec.Cmd {
		return exec.CommandContext(ctx, "runc", "--root", dir+"/state", "run", "--bundle", dir, ids.New(ids.Runner))
	}, err
}
