package localserver

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// A log that grows beyond maxLogSize is renamed with oldLogSuffix, which replaces the previous old log.
	maxLogSize   = 8 << 20
	oldLogSuffix = ".old"

	logOpenFlags = os.O_WRONLY | os.O_CREATE | os.O_APPEND
)

// LogPath returns the log file of a server that the CLI has started in home.
func LogPath(home string) string { return filepath.Join(home, "server.log") }

// openLog creates the home directory if necessary, and opens the log for a new server.
func openLog(home string) (*os.File, error) {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}

	name := LogPath(home)
	if info, err := os.Stat(name); err == nil && info.Size() > maxLogSize {
		_ = os.Rename(name, name+oldLogSuffix) // a large log is no reason not to start
	}
	return os.OpenFile(name, logOpenFlags, 0o600)
}

// readLogFrom returns what a server has logged since offset, or "" if the log cannot be read.
func readLogFrom(home string, offset int64) string {
	content, _ := os.ReadFile(LogPath(home))
	logged := string(content[min(int(offset), len(content)):])
	return strings.TrimPrefix(strings.TrimSpace(logged), "paddock: ")
}

// RotateLog makes this process, a server, rotate its log as it grows. It does nothing unless the CLI started the
// server: the log of any other server is managed by systemd, Kubernetes or the like.
func RotateLog(home string) {
	name := LogPath(home)
	logInfo, logErr := os.Stat(name)
	stderrInfo, stderrErr := os.Stderr.Stat()
	if logErr == nil && stderrErr == nil && os.SameFile(logInfo, stderrInfo) {
		log.SetOutput(rotatingLog{name})
	}
}

// rotatingLog writes to stderr, which is the named file. Package log serializes the calls to Write.
type rotatingLog struct{ name string }

func (l rotatingLog) Write(line []byte) (int, error) {
	if size, err := os.Stderr.Seek(0, io.SeekEnd); err == nil && size > maxLogSize {
		_ = l.rotate() // on failure this line goes to the current file, and the next line tries again
	}
	return os.Stderr.Write(line)
}

// rotate redirects the standard streams themselves to a new file, so that a panic is logged there too.
func (l rotatingLog) rotate() error {
	if err := os.Rename(l.name, l.name+oldLogSuffix); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	next, err := os.OpenFile(l.name, logOpenFlags, 0o600)
	if err != nil {
		return err
	}
	defer next.Close()

	for _, stream := range []*os.File{os.Stderr, os.Stdout} {
		if err := unix.Dup3(int(next.Fd()), int(stream.Fd()), 0); err != nil {
			return fmt.Errorf("redirect %s: %w", stream.Name(), err)
		}
	}
	return nil
}
