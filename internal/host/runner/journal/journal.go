// Package journal keeps a runner's audit events on disk until the server has collected them. The runner writes the
// journal and serves it. If the runner dies, the server reads what is left with Salvage.
//
// An event is written before the traffic that it describes is allowed, so it survives a crash of either process. It is
// not synced, which would cost each request milliseconds. After a crash of the host, Salvage therefore reports that
// events may be missing.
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

// Dir is the name of the journal's directory within a runner's directory. It contains a bootFile, and segments of JSON
// lines. Each segment is named by the position of its first byte in the journal as a whole.
const Dir = "journal"

const (
	// SegmentSize is the size at which a segment is closed, and so roughly the most that Next returns.
	SegmentSize = 256 << 10

	// bootFile holds the ID of the host's boot during which the segments were written.
	bootFile = "boot"
	// lostFile is the name of bootFile while there are lost events that no gap event has counted yet. If the runner
	// dies in that state, Salvage finds no bootFile and reports a gap. A rename works even on a full disk.
	lostFile = "lost"
)

// ErrFull means that the journal has reached its size limit, because the server has not been collecting events.
var ErrFull = errors.New("too many events are waiting for the server")

// Batch holds consecutive whole lines of the journal. A line's position identifies it, so a reader can recognize a
// line that it receives twice.
type Batch struct {
	Lines []byte
	// End is the position just after the last line.
	End int64
}

// Journal is a live runner's journal. It is safe for concurrent use.
type Journal struct {
	dir   string
	limit int64

	mu sync.Mutex
	// segmentStarts holds the position of each segment, oldest first.
	segmentStarts []int64
	// end is the position of the next line.
	end int64
	// openSegment is the last segment, or nil if the next line starts a new segment.
	openSegment *os.File
	// lost counts the events that could not be written, and that no gap event has reported yet.
	lost int
	// appended is closed at the next successful write. It is nil if nobody is waiting for that.
	appended chan struct{}
}

// bootID identifies the host's current boot. It is empty if the kernel does not say.
func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return id
}

// Create creates an empty journal in a runner's directory. The journal accepts no events while it holds limit bytes.
func Create(runnerDir string, limit int64) (*Journal, error) {
	dir := filepath.Join(runnerDir, Dir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, bootFile), bootID(), 0o600); err != nil {
		return nil, err
	}
	return &Journal{dir: dir, limit: limit}, nil
}

func segmentName(start int64) string { return fmt.Sprintf("%016d", start) }

func (j *Journal) segmentPath(start int64) string { return filepath.Join(j.dir, segmentName(start)) }

// Append writes either all of the events or none. Events that cannot be written are counted in a gap event, as soon as
// that can be written.
func (j *Journal) Append(events ...*audit.Event) error {
	j.mu.Lock()
	defer j.mu.Unlock()

	if err := j.writeGapEvent(); err != nil {
		return errors.Join(err, j.countLost(len(events)))
	}
	if err := j.write(events...); err != nil {
		return errors.Join(err, j.countLost(len(events)))
	}
	return nil
}

func (j *Journal) countLost(count int) error {
	isFirstLoss := j.lost == 0
	j.lost += count
	if isFirstLoss {
		return j.rename(bootFile, lostFile)
	}
	return nil
}

func (j *Journal) rename(from, to string) error {
	return os.Rename(filepath.Join(j.dir, from), filepath.Join(j.dir, to))
}

// writeGapEvent reports the lost events, if there are any.
func (j *Journal) writeGapEvent() error {
	if j.lost == 0 {
		return nil
	}
	details := audit.Details{
		"reason": "its runner could not write them, and let nothing new out meanwhile",
		"count":  j.lost,
	}
	if err := j.write(&audit.Event{Time: time.Now(), Type: audit.Gap, Details: details}); err != nil {
		return err
	}

	j.lost = 0
	_ = j.rename(lostFile, bootFile) // If this fails, the audit log at worst gets one gap event too many.
	return nil
}

func (j *Journal) write(events ...*audit.Event) error {
	var lines bytes.Buffer
	for _, event := range events {
		event.Version = audit.FormatVersion
		if err := json.NewEncoder(&lines).Encode(event); err != nil {
			return fmt.Errorf("encode an audit event: %w", err)
		}
	}

	if len(j.segmentStarts) > 0 && j.end-j.segmentStarts[0] >= j.limit {
		return ErrFull
	}
	if err := j.writeLines(lines.Bytes()); err != nil {
		return err
	}

	if j.appended != nil {
		close(j.appended)
		j.appended = nil
	}
	return nil
}

func (j *Journal) writeLines(lines []byte) error {
	if j.openSegment == nil {
		file, err := os.OpenFile(j.segmentPath(j.end), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		j.openSegment = file
		j.segmentStarts = append(j.segmentStarts, j.end)
	}

	segmentStart := j.segmentStarts[len(j.segmentStarts)-1]
	offset := j.end - segmentStart
	if _, err := j.openSegment.WriteAt(lines, offset); err != nil {
		return errors.Join(err, j.openSegment.Truncate(offset)) // Leave no partial line behind.
	}
	j.end += int64(len(lines))

	if j.end-segmentStart >= SegmentSize {
		j.closeSegment()
	}
	return nil
}

func (j *Journal) closeSegment() {
	_ = j.openSegment.Close() // Every write has been checked already.
	j.openSegment = nil
}

// Next returns a batch of the lines from a position on. The position acknowledges all lines before it, whose segments
// are deleted. If there are no further lines, Next returns an empty batch or, if wait is set, blocks until there are.
func (j *Journal) Next(ctx context.Context, from int64, wait bool) (Batch, error) {
	for {
		batch, appended := j.tryNext(from)
		if appended == nil || !wait {
			return batch, nil
		}

		select {
		case <-appended:
		case <-ctx.Done():
			return Batch{}, ctx.Err()
		}
	}
}

// tryNext returns either a batch, or a channel that is closed when there is more to read.
func (j *Journal) tryNext(from int64) (Batch, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()

	for len(j.segmentStarts) > 0 {
		if from < j.oldestSegmentEnd() {
			return j.readOldestSegment(from), nil
		}
		j.deleteOldestSegment()
	}

	// The journal is empty, so there may now be room to report lost events.
	if j.lost > 0 && j.writeGapEvent() == nil {
		return j.readOldestSegment(0), nil
	}
	if j.appended == nil {
		j.appended = make(chan struct{})
	}
	return Batch{}, j.appended
}

func (j *Journal) oldestSegmentEnd() int64 {
	if len(j.segmentStarts) > 1 {
		return j.segmentStarts[1]
	}
	return j.end
}

func (j *Journal) deleteOldestSegment() {
	if len(j.segmentStarts) == 1 && j.openSegment != nil {
		j.closeSegment()
	}
	// If the file remains, Salvage may return its lines again, which the reader then ignores.
	_ = os.Remove(j.segmentPath(j.segmentStarts[0]))
	j.segmentStarts = j.segmentStarts[1:]
}

// readOldestSegment returns the part of the oldest segment that is not before from. Bytes that cannot be read are left
// as zeros, which the server reports as a gap.
func (j *Journal) readOldestSegment(from int64) Batch {
	start := j.segmentStarts[0]
	from = max(from, start)
	end := j.oldestSegmentEnd()

	batch := Batch{Lines: make([]byte, end-from), End: end}
	file, err := os.Open(j.segmentPath(start))
	if err != nil {
		return batch
	}
	defer file.Close()
	_, _ = file.ReadAt(batch.Lines, from-start)
	return batch
}
