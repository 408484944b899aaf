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
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/paddock-run/paddock/internal/bundle"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/test/harness"
)

// bundle writes runc's default bundle for argv, with the base template's own sh.
func (b *bench) bundle(ctx context.Context, name string, argv []string) (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("the baselines need root")
	}
	dir := filepath.Join(b.dir, name)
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
	spec.Process.Terminal, spec.Process.Args = false, argv
	content, err = json.Marshal(spec)
	return dir, errors.Join(err, os.WriteFile(config, content, 0o644))
}

func copyShell(rootfs string) error {
	base, err := harness.Base()
	if err != nil {
		return err
	}
	return template.Cache{Dir: harness.Cache()}.ReadImage(base.Image, func(image fs.FS) error {
		for _, pattern := range []string{"bin/sh", "lib/*/libc.so.6", "lib*/ld-linux-*"} {
			names, _ := fs.Glob(image, pattern)
			for _, name := range names {
				content, err := fs.ReadFile(image, name)
				target := filepath.Join(rootfs, name)
				if err := errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, content, 0o755)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// firstOutput times cmd from its start until it, or what it left running, prints hi.
// The input stays open until done is called.
func firstOutput(cmd *exec.Cmd, input string) (took time.Duration, done func(), err error) {
	stdin, feed, inErr := os.Pipe()
	output, stdout, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return 0, func() {}, err
	}
	done = func() { _, _ = feed.Close(), output.Close() }
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stdout
	_, _ = feed.WriteString(input)
	time.Sleep(settle)
	began := time.Now()
	err = errors.Join(cmd.Start(), stdin.Close(), stdout.Close())
	line, _ := bufio.NewReader(output).ReadString('\n')
	took = time.Since(began)
	if err := errors.Join(err, cmd.Wait()); err != nil || line != "hi\n" {
		return 0, done, errors.Join(err, fmt.Errorf("the output was %q", line))
	}
	return took, done, nil
}

func (b *bench) runcRun(ctx context.Context) (sample, error) {
	dir, err := b.bundle(ctx, "runc", echo)
	return func() (time.Duration, error) {
		took, done, err := firstOutput(exec.CommandContext(ctx, "runc", "--root", dir+"/state", "run", "--bundle", dir, ident.New(ident.Runner)), "")
		done()
		return took, err
	}, err
}

// runscRestore restores the least that gVisor can run: one shell, with no
// network, cgroup or writable disk. The shell then runs the same command.
func (b *bench) runscRestore(ctx context.Context) (sample, error) {
	runtime, unpackErr := bundle.Unpack(harness.Cache())
	dir, err := b.bundle(ctx, "runsc", []string{"sh"})
	if err := errors.Join(unpackErr, err); err != nil {
		return nil, err
	}
	flags := []string{"--root=" + dir + "/state", "--network=none", "--ignore-cgroups", "--overlay2=none", "--gofer-network-namespace=new", "--host-settings=ignore"}
	runsc := func(args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, runtime.Runsc, slices.Concat(flags, args, []string{"bare"})...)
	}
	input := fmt.Sprintf("%s '%s'\n", strings.Join(echo[:2], " "), echo[2])
	_, done, err := firstOutput(runsc("run", "--detach", "--bundle="+dir), input)
	defer done()
	if err == nil {
		time.Sleep(settle) // for the shell to wait for input again
		err = runsc("checkpoint", "--compression=none", "--image-path="+dir+"/image").Run()
	}
	return func() (time.Duration, error) {
		took, done, err := firstOutput(runsc("restore", "--detach", "--bundle="+dir, "--image-path="+dir+"/image"), input)
		defer done()
		return took, errors.Join(err, runsc("delete", "--force").Run())
	}, errors.Join(err, runsc("delete", "--force").Run())
}
