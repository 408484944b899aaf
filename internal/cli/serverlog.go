package cli

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// rotateServerLog bounds the log of a server that the CLI started. Any other server's log belongs to its supervisor.
func rotateServerLog(home string) {
	name := filepath.Join(home, serverLog)
	named, namedErr := os.Stat(name)
	current, currentErr := os.Stderr.Stat()
	if namedErr == nil && currentErr == nil && os.SameFile(named, current) {
		log.SetOutput(&rotatingLog{name: name, limit: maxLog, streams: []*os.File{os.Stderr, os.Stdout}})
	}
}

// rotatingLog writes to the first of its streams, and renames that file to NAME.old when it passes the limit.
// It then points the streams themselves at a new file, so that a panic goes there too. Package log serialises calls.
type rotatingLog struct {
	name    string
	limit   int64
	streams []*os.File
}

func (l *rotatingLog) Write(line []byte) (int, error) {
	out := l.streams[0]
	if size, err := out.Seek(0, io.SeekEnd); err == nil && size > l.limit {
		_ = l.rotate() // if it fails, the line goes to the present file, and the next line tries again
	}
	return out.Write(line)
}

func (l *rotatingLog) rotate() error {
	if err := os.Rename(l.name, l.name+".old"); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("set the log aside: %w", err)
	}
	next, err := os.OpenFile(l.name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("create a new log: %w", err)
	}
	defer next.Close()
	for _, stream := range l.streams {
		if err := unix.Dup3(int(next.Fd()), int(stream.Fd()), 0); err != nil {
			return fmt.Errorf("redirect %s: %w", stream.Name(), err)
		}
	}
	return nil
}
