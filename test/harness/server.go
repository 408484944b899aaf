// Package harness runs the real executable for tests and benchmarks, with a home of its own.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Root is the checkout.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "paddock")); err == nil {
			break
		}
	}
	return dir
}

// Cache is the user's own, which `make base` has filled.
func Cache() string {
	if cache := os.Getenv("PADDOCK_CACHE"); cache != "" {
		return cache
	}
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "paddock")
}

// TempDir makes a folder on a disk, which /tmp often is not.
func TempDir() (string, error) {
	if os.Getenv("TMPDIR") != "" {
		return os.MkdirTemp("", "paddock-test-")
	}
	return os.MkdirTemp("/var/tmp", "paddock-test-")
}

// Server is a home, and the server that may be running in it.
type Server struct {
	// Dir holds the home, and is the folder that commands run in.
	Dir, Home, Cache string
	Program          string
	// Env is added to the environment of the server and of every command.
	Env []string
	// User is who they run as, if not the caller.
	User   *syscall.Credential
	Client *paddock.Client

	// remote is set if the server is a cluster's, and not this home's.
	remote bool
}

// program is the executable under test: the one that `make build` writes, unless the caller names another.
func program() string {
	if name := os.Getenv("PADDOCK_TEST_PROGRAM"); name != "" {
		return name
	}
	return filepath.Join(Root(), "bin", "paddock")
}

// inheritedEnv passes on the caller's choice of isolation, so that one suite tests each, and the race detector's settings.
func inheritedEnv() []string {
	prefixes := []string{"PADDOCK_DEFAULT_ISOLATION=", "PADDOCK_MICROVM_", "GORACE="}
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// New makes a home. It does not start the server.
func New(env ...string) (*Server, error) {
	dir, err := TempDir()
	s := &Server{
		Dir:     dir,
		Home:    filepath.Join(dir, "home"),
		Cache:   Cache(),
		Program: program(),
		Env:     append(inheritedEnv(), env...),
	}
	if _, statErr := os.Stat(s.Program); statErr != nil {
		err = fmt.Errorf("%w; run `make build base` first", statErr)
	}
	return s, err
}

// Start has the CLI start the server, as it does for a user.
func (s *Server) Start() error {
	if result := s.CLI("env"); result.Status != 0 {
		return errors.New(result.Stderr)
	}
	if s.Client != nil {
		return nil
	}
	var err error
	s.Client, err = paddock.NewClient(paddock.Options{Home: s.Home})
	return err
}

// Command is the CLI, with nothing of the caller's environment but its path.
func (s *Server) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.Program, args...) //nolint:noctx // tests have their own timeout
	cmd.Dir = s.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.User}
	cmd.Env = append(
		[]string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "PADDOCK_HOME=" + s.Home, "PADDOCK_CACHE=" + s.Cache},
		s.Env...)
	return cmd
}

// Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a program to its end.
func Run(cmd *exec.Cmd) Result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{Stderr: err.Error(), Status: -1}
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// CLI runs the CLI to its end.
func (s *Server) CLI(args ...string) Result { return Run(s.Command(args...)) }

// PID is the server's process, or 0.
func (s *Server) PID() int { return server.PID(s.Home) }

// Signal signals the server, and waits for it to end.
func (s *Server) Signal(signal syscall.Signal) error {
	pid := s.PID()
	if pid == 0 {
		return errors.New("no server is running")
	}
	if err := syscall.Kill(pid, signal); err != nil {
		return err
	}
	return Await("the server to end", func() bool { return s.PID() != pid })
}

// AwaitPools returns when every pool is full.
func (s *Server) AwaitPools(ctx context.Context) error {
	return Await("the pools to fill", func() bool {
		info, err := s.Client.Server(ctx)
		if err != nil {
			return false
		}
		for _, pool := range info.Pools {
			if pool.Ready != pool.Size {
				return false
			}
		}
		return true
	})
}

// Runners lists the runners that have a folder.
func (s *Server) Runners() []string {
	dirs, _ := filepath.Glob(filepath.Join(s.Home, "runners", "*"))
	return dirs
}

// Log is what the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.Home, "server.log"))
	return strings.TrimSpace(string(log))
}

// Close shuts the home down and removes it.
func (s *Server) Close() error {
	if s.remote {
		return os.RemoveAll(s.Dir)
	}
	if result := s.CLI("shutdown", "--force"); result.Status != 0 {
		return fmt.Errorf("shutdown: %s", result.Stderr)
	}
	if left := s.Runners(); len(left) > 0 {
		return fmt.Errorf("shutdown left %v", left)
	}
	return os.RemoveAll(s.Dir)
}

// Await polls until done. Its deadline only turns a hang into an error.
func Await(what string, done func() bool) error {
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("gave up waiting for " + what)
		}
	}
	return nil
}
