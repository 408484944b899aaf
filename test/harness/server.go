// Package harness runs the real paddock executable in a temporary home, for tests and benchmarks. It also starts the
// services that they need: PostgreSQL, S3 and Vault.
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

// Root returns the root directory of the repository.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "paddock")); err == nil {
			break
		}
	}
	return dir
}

// Cache returns the user's Paddock cache, which `make base` fills.
func Cache() string {
	if cache := os.Getenv("PADDOCK_CACHE"); cache != "" {
		return cache
	}
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "paddock")
}

// TempDir creates a temporary directory. It defaults to /var/tmp, because /tmp is often not on a disk.
func TempDir() (string, error) {
	if os.Getenv("TMPDIR") != "" {
		return os.MkdirTemp("", "paddock-test-")
	}
	return os.MkdirTemp("/var/tmp", "paddock-test-")
}

// Server is a temporary Paddock home, and the server that may be running in it.
type Server struct {
	// Dir contains Home, and is the working directory of every command.
	Dir, Home, Cache string
	Program          string
	// Env is added to the environment of the server and of every command.
	Env []string
	// User is the user that the server and commands run as. Nil means the caller.
	User   *syscall.Credential
	Client *paddock.Client

	// remote is true if Client talks to a test cluster instead of a server in Home.
	remote bool
}

// program returns the executable under test. The default is the output of `make build`.
func program() string {
	if name := os.Getenv("PADDOCK_TEST_PROGRAM"); name != "" {
		return name
	}
	return filepath.Join(Root(), "bin", "paddock")
}

// inheritedEnv returns the variables that are passed on from the caller: the choice of isolation, so that one suite can
// test each kind, and the race detector's settings.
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

// Start starts the server through the CLI, as a user's first command does.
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

// Command returns a CLI command. Its environment is the caller's PATH, the home's locations and Env.
func (s *Server) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.Program, args...) //nolint:noctx // tests have their own timeout
	cmd.Dir = s.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.User}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "PADDOCK_HOME=" + s.Home, "PADDOCK_CACHE=" + s.Cache}
	cmd.Env = append(cmd.Env, s.Env...)
	return cmd
}

// Result is the output and exit status of a program.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a program and waits for it to exit. If the program cannot start, Status is -1 and Stderr says why.
func Run(cmd *exec.Cmd) Result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return Result{Stderr: err.Error(), Status: -1}
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// CLI runs a CLI command and waits for it to exit.
func (s *Server) CLI(args ...string) Result { return Run(s.Command(args...)) }

// PID returns the server's process ID, or 0 if no server is running.
func (s *Server) PID() int { return server.PID(s.Home) }

// Signal signals the server and waits for it to exit.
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

// AwaitPools waits until every warm pool is full.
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

// Runners lists the runners' directories.
func (s *Server) Runners() []string {
	dirs, _ := filepath.Glob(filepath.Join(s.Home, "runners", "*"))
	return dirs
}

// Log returns everything that the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.Home, "server.log"))
	return strings.TrimSpace(string(log))
}

// Close stops the server and its sandboxes, and removes the home. It fails if a runner is left behind.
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

// Await polls until done returns true. The deadline is generous, because it only exists to turn a hang into an error.
func Await(what string, done func() bool) error {
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("gave up waiting for " + what)
		}
	}
	return nil
}
