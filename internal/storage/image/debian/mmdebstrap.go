package debian

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	// unpackArgs skip a check that guards against package scripts, since extracting runs none.
	unpackArgs  = []string{"--mode=chrootless", "--variant=extract", "--skip=check/chrootless", "--skip=cleanup/apt"}
	extractArgs = slices.Concat(unpackArgs, []string{"--include=?essential", "--include=apt", "--include=mawk"})
)

func installArgs(packages []string) []string {
	args := []string{"--mode=unshare", "--variant=apt", "--include=" + strings.Join(packages, ",")}
	if os.Geteuid() == 0 {
		args[0] = "--mode=root"
	}
	for line := range strings.Lines(DpkgConfig) {
		args = append(args, "--dpkgopt="+strings.TrimSpace(line))
	}
	return args
}

func (s Source) bootstrap(ctx context.Context, args []string, report func(string, float64), consume func(io.Reader) error) error {
	args = slices.Clone(args)
	for line := range strings.Lines(AptConfig(ctx)) {
		args = append(args, "--aptopt="+strings.TrimSpace(line))
	}
	args = append(args, "--format=tar", "--verbose", Suite, "-")
	if s.Mirror != "" {
		args = append(args, s.Mirror)
	}
	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, "mmdebstrap", args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = 30 * time.Second
	// As Ctrl-C would, so that it unmounts and removes its folder.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	tar, stdout := io.Pipe()
	log, stderr := io.Pipe()
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	var err error
	go func() {
		err = cmd.Run()
		_ = stderr.Close()
	}()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if tail := followLog(log, report); err != nil {
			stdout.CloseWithError(fmt.Errorf("mmdebstrap: %w%s", err, tail))
		}
		_ = stdout.Close()
	}()
	defer func() {
		cancel()
		_ = tar.Close()
		<-done
	}()
	return consume(tar)
}

// followLog reports progress until the log ends, and returns its last lines.
func followLog(log io.Reader, report func(string, float64)) string {
	var tail []string
	var total, steps int
	remaining := false
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		line := lines.Text()
		tail = append(tail[max(len(tail)-7, 0):], "\n"+line)
		var upgraded, installed int
		switch n, _ := fmt.Sscanf(line, "%d upgraded, %d newly installed", &upgraded, &installed); {
		case n == 2:
			total = upgraded + installed
			steps = 0
		case strings.HasPrefix(line, "I: extracting archives"):
			report("Unpacking Debian", 8)
		case strings.HasPrefix(line, "I: installing essential"):
			report("Installing Debian", 12)
		case strings.HasPrefix(line, "I: installing remaining"):
			remaining = true
			report("Fetching packages", 20)
		case remaining && (strings.HasPrefix(line, "Unpacking ") || strings.HasPrefix(line, "Setting up ")):
			steps++
			report("Installing packages", 25+75*min(float64(steps)/float64(2*max(total, 1)), 1))
		}
	}
	_, _ = io.Copy(io.Discard, log) // after a line too long to scan
	return strings.Join(tail, "")
}
