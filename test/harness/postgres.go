package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// PostgresPassword is the made-up password in the URL of every database.
const PostgresPassword = "not-a-real-password"

// PostgresOptions configures NewPostgres. The zero value is valid.
type PostgresOptions struct {
	// Listen is an address of this machine, with or without a port. By default it is loopback, on a free port.
	Listen string
	// Settings are PostgreSQL configuration parameters, such as "fsync=off".
	Settings []string
}

// PostgresServer is a real PostgreSQL server with a temporary data directory.
type PostgresServer struct {
	// Address is the server's host and port.
	Address string

	dir, bin  string
	settings  []string
	process   *exec.Cmd
	exited    chan struct{}
	databases atomic.Int64
}

// Postgres starts a server on loopback and closes it when the test finishes. fsync is off, because no test crashes the
// machine.
func Postgres(t *testing.T) *PostgresServer {
	t.Helper()
	p, err := NewPostgres(PostgresOptions{Settings: []string{"fsync=off"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

// NewPostgres starts a server, which its caller must close.
func NewPostgres(options PostgresOptions) (*PostgresServer, error) {
	program, err := filepath.EvalSymlinks(filepath.Join(Root(), ".build", "tools", "postgres"))
	if err != nil {
		return nil, fmt.Errorf("%w; `make .build/tools/postgres` installs it", err)
	}
	p := &PostgresServer{bin: filepath.Dir(program), settings: options.Settings}
	if p.Address, err = withPort(cmp.Or(options.Listen, "127.0.0.1")); err != nil {
		return nil, err
	}
	if p.dir, err = TempDir(); err != nil {
		return nil, err
	}

	if err = p.initialize(); err == nil {
		err = p.Start()
	}
	if err == nil {
		err = p.execAsSuperuser(`CREATE ROLE paddock LOGIN PASSWORD '` + PostgresPassword + `'`)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// withPort adds a free port to an address that has no port.
func withPort(address string) (string, error) {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address, nil
	}
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "tcp", net.JoinHostPort(address, "0"))
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (p *PostgresServer) initialize() error {
	password := filepath.Join(p.dir, "password")
	err := os.WriteFile(password, []byte(PostgresPassword), 0o644)
	if os.Geteuid() == 0 {
		err = errors.Join(err, os.Chown(p.dir, nobody, nobody))
		// The checkout may be in a directory that only root can enter.
		if err == nil && p.Command("postgres", "--version").Run() != nil {
			err = p.copyPrograms()
		}
	}
	if err != nil {
		return err
	}
	// Most real databases sort text by a language's rules. Doing the same here exposes queries that assume byte order.
	initdb := p.Command("initdb", "--pgdata=data", "--username=postgres", "--pwfile="+password,
		"--auth=scram-sha-256", "--no-sync", "--encoding=UTF8",
		"--locale=C", "--locale-provider=icu", "--icu-locale=en-US")
	out, err := initdb.CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	return os.WriteFile(filepath.Join(p.dir, "data", "pg_hba.conf"), []byte("host all all all scram-sha-256\n"), 0o600)
}

// copyPrograms copies the PostgreSQL installation into the server's directory, where an unprivileged user can run it.
func (p *PostgresServer) copyPrograms() error {
	from := filepath.Dir(p.bin)
	to := filepath.Join(p.dir, "programs")
	p.bin = filepath.Join(to, "bin")
	return filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		copied := to + strings.TrimPrefix(name, from)
		if entry.IsDir() {
			return os.MkdirAll(copied, 0o755)
		}
		if target, err := os.Readlink(name); err == nil {
			return os.Symlink(target, copied)
		}
		return linkOrCopy(name, copied)
	})
}

// Command returns a command for one of PostgreSQL's programs, such as psql or pg_dump. If the caller is root, the
// command runs as nobody, because PostgreSQL refuses to run as root.
func (p *PostgresServer) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...) //nolint:noctx // the caller stops it
	cmd.Dir = p.dir
	cmd.Env = []string{"HOME=" + p.dir, "TZ=GMT"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// Start starts the server and waits until it answers. After a Stop, the server has the same address and data.
func (p *PostgresServer) Start() error {
	host, port, _ := net.SplitHostPort(p.Address)
	args := []string{
		"-D", "data", "-h", host, "-p", port, "-k", "",
		"-c", "dynamic_shared_memory_type=mmap",
		"-c", "max_connections=200",
	}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()

	process := p.Command("postgres", args...)
	exited := make(chan struct{})
	process.Stdout = log
	process.Stderr = log
	if err := process.Start(); err != nil {
		return err
	}
	p.process = process
	p.exited = exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()

	_ = Await("PostgreSQL", func() bool {
		err = p.execAsSuperuser(`SELECT 1`)
		select {
		case <-exited:
			return true
		default:
			return err == nil
		}
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL did not start: %w: %s", err, p.Log())
	}
	return nil
}

// Log returns everything that the server has logged.
func (p *PostgresServer) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(log)
}

func (p *PostgresServer) url(user, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, PostgresPassword, p.Address, database)
}

// SuperuserURL returns a URL for statements that a database's owner may not run.
func (p *PostgresServer) SuperuserURL() string { return p.url("postgres", "postgres") }

func (p *PostgresServer) execAsSuperuser(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.SuperuserURL())
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// NewDatabase creates an empty database and returns a URL that connects as its owner, who is not a superuser.
func (p *PostgresServer) NewDatabase() (string, error) {
	name := fmt.Sprint("paddock", p.databases.Add(1))
	return p.url("paddock", name), p.execAsSuperuser(`CREATE DATABASE ` + name + ` OWNER paddock`)
}

// Database is NewDatabase for a test.
func (p *PostgresServer) Database(t *testing.T) string {
	t.Helper()
	url, err := p.NewDatabase()
	require.NoError(t, err)
	return url
}

// Stop stops the server as a crash would. It does nothing if the server is already stopped.
func (p *PostgresServer) Stop() {
	if p.process != nil {
		_ = p.Thaw()
		_ = p.process.Process.Signal(syscall.SIGQUIT)
		<-p.exited
		p.process = nil
	}
}

// Freeze stops every process of the server, so that connections stay open and nothing answers.
func (p *PostgresServer) Freeze() error { return p.signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *PostgresServer) Thaw() error { return p.signal(syscall.SIGCONT) }

// signal signals the server and its children. It finds the children by parent ID, because each child leads its own
// process group.
func (p *PostgresServer) signal(signal syscall.Signal) error {
	if err := p.process.Process.Signal(signal); err != nil {
		return err
	}
	parent := p.process.Process.Pid
	if signal == syscall.SIGSTOP {
		// Once the parent has stopped, it cannot start a child that the loop below would miss.
		stopped := func() bool { return strings.HasPrefix(Status(parent, "State"), "T") }
		if err := Await("PostgreSQL to freeze", stopped); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 0 && Status(pid, "PPid") == strconv.Itoa(parent) {
			_ = syscall.Kill(pid, signal) // The child may have just exited.
		}
	}
	return err
}

// Close stops the server and deletes its data.
func (p *PostgresServer) Close() error {
	p.Stop()
	return os.RemoveAll(p.dir)
}
