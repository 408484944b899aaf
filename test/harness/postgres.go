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

// PostgresOptions may be empty.
type PostgresOptions struct {
	// Listen is an address of this machine, with or without a port. By default it is loopback, on a free port.
	Listen string
	// Settings are the server's, such as "fsync=off".
	Settings []string
}

// PostgresServer is a real one, in a folder of its own.
type PostgresServer struct {
	// Address is its host and port.
	Address string

	dir, bin  string
	settings  []string
	process   *exec.Cmd
	ended     chan struct{}
	databases atomic.Int64
}

// Postgres starts a server on loopback that lasts as long as a test. It syncs nothing, since no test crashes the machine.
func Postgres(t *testing.T) *PostgresServer {
	t.Helper()
	p, err := NewPostgres(PostgresOptions{Settings: []string{"fsync=off"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

// NewPostgres starts a server, which its caller must close.
func NewPostgres(o PostgresOptions) (*PostgresServer, error) {
	program, err := filepath.EvalSymlinks(filepath.Join(Root(), ".build", "tools", "postgres"))
	if err != nil {
		return nil, fmt.Errorf("%w; `make .build/tools/postgres` installs it", err)
	}
	p := &PostgresServer{bin: filepath.Dir(program), settings: o.Settings}
	if p.Address, err = withPort(cmp.Or(o.Listen, "127.0.0.1")); err != nil {
		return nil, err
	}
	if p.dir, err = TempDir(); err != nil {
		return nil, err
	}
	if err = p.initialise(); err == nil {
		err = p.Start()
	}
	if err == nil {
		err = p.administer(`CREATE ROLE paddock LOGIN PASSWORD '` + PostgresPassword + `'`)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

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

func (p *PostgresServer) initialise() error {
	password := filepath.Join(p.dir, "password")
	err := os.WriteFile(password, []byte(PostgresPassword), 0o644)
	if os.Geteuid() == 0 {
		err = errors.Join(err, os.Chown(p.dir, nobody, nobody))
		// The checkout may be in a folder that only root can enter.
		if err == nil && p.Command("postgres", "--version").Run() != nil {
			err = p.bringPrograms()
		}
	}
	if err != nil {
		return err
	}
	// A language's order of text, as most databases have, shows up any query that depends on it.
	out, err := p.Command("initdb", "--pgdata=data", "--username=postgres", "--pwfile="+password, "--auth=scram-sha-256", "--no-sync",
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US").
		CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	return os.WriteFile(filepath.Join(p.dir, "data", "pg_hba.conf"), []byte("host all all all scram-sha-256\n"), 0o600)
}

func (p *PostgresServer) bringPrograms() error {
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
		} else if target, err := os.Readlink(name); err == nil {
			return os.Symlink(target, copied)
		}
		return share(name, copied)
	})
}

// Command runs one of PostgreSQL's programs, such as psql or pg_dump. The server refuses to run as root.
func (p *PostgresServer) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...) //nolint:noctx // its caller ends it
	cmd.Dir = p.dir
	cmd.Env = []string{"HOME=" + p.dir, "TZ=GMT"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// Start returns when the server answers. It keeps its address, and what it had stored before a Stop.
func (p *PostgresServer) Start() error {
	host, port, _ := net.SplitHostPort(p.Address)
	args := []string{
		"-D",
		"data",
		"-h",
		host,
		"-p",
		port,
		"-k",
		"",
		"-c",
		"dynamic_shared_memory_type=mmap",
		"-c",
		"max_connections=200",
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
	ended := make(chan struct{})
	process.Stdout = log
	process.Stderr = log
	if err := process.Start(); err != nil {
		return err
	}
	p.process = process
	p.ended = ended
	go func() {
		_ = process.Wait()
		close(ended)
	}()
	_ = Await("PostgreSQL", func() bool {
		err = p.administer(`SELECT 1`)
		select {
		case <-ended:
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

// Log is all that the server has said.
func (p *PostgresServer) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(log)
}

func (p *PostgresServer) url(user, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, PostgresPassword, p.Address, database)
}

// SuperuserURL is for what a database's owner may not do.
func (p *PostgresServer) SuperuserURL() string { return p.url("postgres", "postgres") }

func (p *PostgresServer) administer(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.SuperuserURL())
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// NewDatabase makes an empty one, and returns a URL for its owner, who is no superuser.
func (p *PostgresServer) NewDatabase() (string, error) {
	name := fmt.Sprint("paddock", p.databases.Add(1))
	return p.url("paddock", name), p.administer(`CREATE DATABASE ` + name + ` OWNER paddock`)
}

// Database is NewDatabase for a test.
func (p *PostgresServer) Database(t *testing.T) string {
	t.Helper()
	url, err := p.NewDatabase()
	require.NoError(t, err)
	return url
}

// Stop ends the server as a crash would. It is harmless on one that has stopped.
func (p *PostgresServer) Stop() {
	if p.process != nil {
		_ = p.Thaw()
		_ = p.process.Process.Signal(syscall.SIGQUIT)
		<-p.ended
		p.process = nil
	}
}

// Freeze stops every process of the server, so that connections stay open and nothing answers.
func (p *PostgresServer) Freeze() error { return p.signal(syscall.SIGSTOP) }

// Thaw lets them go on.
func (p *PostgresServer) Thaw() error { return p.signal(syscall.SIGCONT) }

// signal finds the server's children by their parent, since each leads a process group of its own.
func (p *PostgresServer) signal(signal syscall.Signal) error {
	if err := p.process.Process.Signal(signal); err != nil {
		return err
	}
	parent := p.process.Process.Pid
	if signal == syscall.SIGSTOP { // so that it starts no more
		if err := Await(
			"PostgreSQL to freeze",
			func() bool { return strings.HasPrefix(Status(parent, "State"), "T") },
		); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 0 && Status(pid, "PPid") == strconv.Itoa(parent) {
			_ = syscall.Kill(pid, signal) // it may just have ended
		}
	}
	return err
}

// Close stops the server and deletes its data.
func (p *PostgresServer) Close() error {
	p.Stop()
	return os.RemoveAll(p.dir)
}
