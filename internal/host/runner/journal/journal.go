// Package journal keeps a runner's events on its disk until control has taken
// them. An event is written before the thing that it describes is allowed, so it
// survives the death of either process. It is not synced, which would cost each
// request milliseconds; after a crash of the host, Salvage says that some may be lost.
package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Dir is the journal's folder within a runner's. It holds segments of JSON
// lines, each named by the position of its first byte, and a bootFile.
const Dir = "journal"

const (
	// SegmentSize is about the most that Next returns.
	SegmentSize = 256 << 10
	// bootFile says during which boot of the host the segments were written.
	bootFile = "boot"
	// incompleteFile is the name of the bootFile while there are lost events that no gap event counts yet. If the
	// runner ends then, Salvage finds no bootFile and reports a gap. A rename needs no space on a full disk.
	incompleteFile = "lost"
)

// ErrFull means that control has not taken events for too long.
var ErrFull = errors.New("too many events are waiting for the server")

// Batch is some whole lines of the journal. The position of a line is its identity.
type Batch struct {
	Lines []byte
	// End is the position after the last.
	End int64
}

// Journal is the writer's side.
type Journal struct {
	dir   string
	limit int64

	mu sync.Mutex
	// starts has the position of each segment, and end that of the next entry.
	starts []int64
	end    int64
	// file is the last segment, if it takes more.
	file *os.File
	// lost counts the events that could not be written, and have no gap event yet.
	lost int
	// grown closes at the next append.
	grown chan struct{}
}

func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return id
}

// Create makes the journal of a runner's folder, which holds up to limit bytes.
func Create(runnerDir string, limit int64) (*Journal, error) {
	j := &Journal{dir: filepath.Join(runnerDir, Dir), limit: limit}
	if err := os.Mkdir(j.dir, 0o700); err != nil {
		return nil, err
	}
	return j, os.WriteFile(filepath.Join(j.dir, bootFile), bootID(), 0o600)
}

func segmentName(start int64) string { return fmt.Sprintf("%016d", start) }

func (j *Journal) segment(start int64) string { return filepath.Join(j.dir, segmentName(start)) }

// Append writes all of the events or none. Those that it cannot write leave a gap event, once that can be written.
func (j *Journal) Append(events ...*audit.Event) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	err := j.admitLoss()
	if err == nil {
		err = j.write(events...)
	}
	if err == nil {
		return nil
	}
	if j.lost == 0 {
		err = errors.Join(err, j.rename(bootFile, incompleteFile))
	}
	j.lost += len(events)
	return err
}

func (j *Journal) rename(from, to string) error {
	return os.Rename(filepath.Join(j.dir, from), filepath.Join(j.dir, to))
}

func (j *Journal) admitLoss() error {
	if j.lost == 0 {
		return nil
	}
	err := j.write(&audit.Event{
		Time: time.Now(), Type: audit.Gap, Details: audit.Details{"reason": "its runner could not write them, and let nothing new out meanwhile", "count": j.lost},
	})
	if err == nil {
		j.lost = 0
		_ = j.rename(incompleteFile, bootFile) // if it fails, the log gets one gap event too many
	}
	return err
}

func (j *Journal) write(events ...*audit.Event) error {
	var lines bytes.Buffer
	for _, event := range events {
		event.Version = audit.FormatVersion
		if err := json.NewEncoder(&lines).Encode(event); err != nil {
			return err
		}
	}
	if len(j.starts) > 0 && j.end-j.starts[0] >= j.limit {
		return ErrFull
	}
	if j.file == nil {
		file, err := os.OpenFile(j.segment(j.end), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		j.file = file
		j.starts = append(j.starts, j.end)
	}
	size := j.end - j.starts[len(j.starts)-1]
	if _, err := j.file.WriteAt(lines.Bytes(), size); err != nil {
		return errors.Join(err, j.file.Truncate(size))
	}
	j.end += int64(lines.Len())
	if size+int64(lines.Len()) >= SegmentSize {
		j.closeSegment()
	}
	if j.grown != nil {
		close(j.grown)
		j.grown = nil
	}
	return nil
}

func (j *Journal) closeSegment() {
	_ = j.file.Close() // every write has been checked
	j.file = nil
}

// Next drops what lies before a position, and returns some of what follows.
// With wait, it returns only once there is something.
func (j *Journal) Next(ctx context.Context, from int64, wait bool) (Batch, error) {
	for {
		batch, grown := j.next(from)
		if grown == nil || !wait {
			return batch, nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return batch, ctx.Err()
		}
	}
}

func (j *Journal) next(from int64) (batch Batch, grown <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for len(j.starts) > 0 {
		start := j.starts[0]
		end := j.end
		if len(j.starts) > 1 {
			end = j.starts[1]
		}
		if from < end {
			return j.read(start, max(from, start), end), nil
		}
		if len(j.starts) == 1 && j.file != nil {
			j.closeSegment()
		}
		_ = os.Remove(j.segment(start)) // if it stays, Salvage offers it again and it is ignored
		j.starts = j.starts[1:]
	}
	if j.lost > 0 && j.admitLoss() == nil {
		return j.read(j.starts[0], j.starts[0], j.end), nil
	}
	if j.grown == nil {
		j.grown = make(chan struct{})
	}
	return batch, j.grown
}

// read returns zeros for what has been lost, which the reader reports as a gap.
func (j *Journal) read(start, from, end int64) Batch {
	batch := Batch{Lines: make([]byte, end-from), End: end}
	if f, err := os.Open(j.segment(start)); err == nil {
		_, _ = f.ReadAt(batch.Lines, from-start)
		_ = f.Close()
	}
	return batch
}
