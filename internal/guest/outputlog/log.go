package outputlog

import (
	"fmt"
	"slices"
)

// Stream is one of a command's two outputs. It is also an index into a Cursor.
type Stream int

// The streams of a log.
const (
	Stdout Stream = iota
	Stderr
)

var allStreams = [...]Stream{Stdout, Stderr}

// String returns "stdout" or "stderr".
func (s Stream) String() string {
	if s == Stdout {
		return "stdout"
	}
	return "stderr"
}

// Cursor is a byte offset into each stream.
type Cursor [2]int64

// maxSwitches bounds the record of how the two streams interleave. Output from before that record is not lost, but is
// read one stream after the other.
const maxSwitches = 4096

// Log is the output of one command or cell. It is safe for concurrent use.
type Log struct {
	spool   *Spool
	streams [2]span
	// switches has the ends of both streams at each moment when writing switched from one stream to the other.
	switches    []Cursor
	lastWritten Stream
	readers     []*Reader
	finished    bool
	removed     bool
	// changed is closed and replaced at each write.
	changed chan struct{}
}

// span is the part of a stream that has not been evicted.
type span struct {
	start, end int64
	// blocks are the spool's blocks that hold the span, in order.
	blocks []int
}

// storageOffset returns where a byte of the span is in the spool's storage.
func (s *span) storageOffset(offset int64) int64 {
	block := s.blocks[offset/blockSize-s.start/blockSize]
	return int64(block)*blockSize + offset%blockSize
}

// firstBlockEnd returns the offset in the stream at which the data in the span's first block ends.
func (s *span) firstBlockEnd() int64 { return min((s.start/blockSize+1)*blockSize, s.end) }

// Write appends to a stream. If there is no room, it waits for slow readers. If the storage fails, the stream's output
// up to the end of p is lost, and readers get an OutputExpired error for it.
func (l *Log) Write(stream Stream, p []byte) error {
	spool := l.spool
	spool.mu.Lock()
	defer spool.mu.Unlock()

	span := &l.streams[stream]
	for len(p) > 0 && !l.removed {
		if len(span.blocks) == 0 || span.end%blockSize == 0 {
			block, ok := spool.allocate(l, stream)
			if !ok {
				spool.spaceAvailable.Wait()
				continue
			}
			span.blocks = append(span.blocks, block)
		}
		if stream != l.lastWritten {
			l.recordSwitch(stream)
		}

		n := min(len(p), int(blockSize-span.end%blockSize))
		if _, err := spool.storage.WriteAt(p[:n], span.storageOffset(span.end)); err != nil {
			// Readers must find a gap here, and not whatever the block held before.
			span.end += int64(len(p))
			l.evictAll(stream)
			l.notifyChanged()
			return fmt.Errorf("store output: %w", err)
		}
		span.end += int64(n)
		p = p[n:]
		l.notifyChanged()
	}
	return nil
}

func (l *Log) recordSwitch(to Stream) {
	if len(l.switches) == maxSwitches {
		l.switches = slices.Delete(l.switches, 0, maxSwitches/2)
	}
	l.switches = append(l.switches, l.ends())
	l.lastWritten = to
}

func (l *Log) ends() Cursor { return Cursor{l.streams[Stdout].end, l.streams[Stderr].end} }

func (l *Log) notifyChanged() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// Changed returns a channel that is closed at the next write.
func (l *Log) Changed() <-chan struct{} {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	return l.changed
}

// Bounds returns the offsets between which each stream can be read.
func (l *Log) Bounds() (start, end Cursor) {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	return Cursor{l.streams[Stdout].start, l.streams[Stderr].start}, l.ends()
}

// Finish records that the log's command has exited, which makes the log the first to be evicted when the spool is full.
// The log can still be written to.
func (l *Log) Finish() {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	l.finished = true
}

// InUse reports whether the log has an open reader.
func (l *Log) InUse() bool {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	return len(l.readers) > 0
}

// Remove frees the log's blocks. Later writes are discarded.
func (l *Log) Remove() {
	spool := l.spool
	spool.mu.Lock()
	defer spool.mu.Unlock()
	l.removed = true
	for _, stream := range allStreams {
		l.evictAll(stream)
	}
	spool.logs = slices.DeleteFunc(spool.logs, func(other *Log) bool { return other == l })
}

func (l *Log) hasReader(stream Stream) bool {
	return slices.ContainsFunc(l.readers, func(r *Reader) bool { return r.reads(stream) })
}

// canEvict reports whether every reader of the stream is at least margin bytes past the stream's first block.
func (l *Log) canEvict(stream Stream, margin int64) bool {
	threshold := l.streams[stream].firstBlockEnd() + margin
	return !slices.ContainsFunc(l.readers, func(r *Reader) bool {
		return r.reads(stream) && r.cursor[stream] < threshold
	})
}

// evictBlock discards the stream's first block, and returns the block for reuse.
func (l *Log) evictBlock(stream Stream) int {
	span := &l.streams[stream]
	block := span.blocks[0]
	span.start = span.firstBlockEnd()
	span.blocks = span.blocks[1:]
	return block
}

// evictAll discards the whole stream, and returns its blocks to the spool.
func (l *Log) evictAll(stream Stream) {
	span := &l.streams[stream]
	l.spool.storage.release(span.blocks)
	l.spool.free = append(l.spool.free, span.blocks...)
	span.start = span.end
	span.blocks = nil
	l.spool.spaceAvailable.Broadcast()
}
