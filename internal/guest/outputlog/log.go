package outputlog

import "slices"

// Stream is one of a command's two outputs.
type Stream int

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

var streams = [...]Stream{Stdout, Stderr}

// Cursor is an offset into each stream.
type Cursor [2]int64

// maxTurns bounds the record of how the streams interleave. Older output is
// still all there, one stream after the other.
const maxTurns = 4096

// Log is the output of one command.
type Log struct {
	spool   *Spool
	streams [2]span
	// turns has the ends of the streams each time the writing changed sides.
	turns    []Cursor
	last     Stream
	readers  []*Reader
	finished bool
	removed  bool
	changed  chan struct{}
}

// span is the kept part of a stream.
type span struct {
	start, end int64
	blocks     []int
}

// position is where a kept offset lies in the storage.
func (s *span) position(offset int64) int64 {
	return int64(s.blocks[offset/blockSize-s.start/blockSize])*blockSize + offset%blockSize
}

// Write appends to a stream, waiting for slow readers if it must.
func (l *Log) Write(stream Stream, p []byte) error {
	s := l.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	span := &l.streams[stream]
	for len(p) > 0 && !l.removed {
		if len(span.blocks) == 0 || span.end%blockSize == 0 {
			block, ok := s.allocate(l, stream)
			if !ok {
				s.room.Wait()
				continue
			}
			span.blocks = append(span.blocks, block)
		}
		n := min(len(p), int(blockSize-span.end%blockSize))
		_, err := s.storage.WriteAt(p[:n], span.position(span.end))
		if stream != l.last {
			l.turn(stream)
		}
		span.end += int64(n)
		p = p[n:]
		if err != nil {
			// Readers must meet a gap here, not whatever the block held before.
			span.end += int64(len(p))
			l.empty(stream)
			l.notify()
			return err
		}
		l.notify()
	}
	return nil
}

func (l *Log) turn(to Stream) {
	if len(l.turns) == maxTurns {
		l.turns = slices.Delete(l.turns, 0, maxTurns/2)
	}
	l.turns = append(l.turns, l.ends())
	l.last = to
}

func (l *Log) ends() Cursor { return Cursor{l.streams[Stdout].end, l.streams[Stderr].end} }

func (l *Log) notify() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// Changed returns a channel that closes at the next write.
func (l *Log) Changed() <-chan struct{} {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	return l.changed
}

// Kept returns the offsets between which the streams can be read.
func (l *Log) Kept() (start, end Cursor) {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	return Cursor{l.streams[Stdout].start, l.streams[Stderr].start}, l.ends()
}

// Finish marks the log as the first to lose output when the spool is full.
func (l *Log) Finish() {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	l.finished = true
}

// InUse reports whether the log has a reader.
func (l *Log) InUse() bool {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	return len(l.readers) > 0
}

// Remove frees the log. Later writes are discarded.
func (l *Log) Remove() {
	s := l.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	l.removed = true
	for _, stream := range streams {
		l.empty(stream)
	}
	s.logs = slices.DeleteFunc(s.logs, func(other *Log) bool { return other == l })
}

func (l *Log) empty(stream Stream) {
	span := &l.streams[stream]
	l.spool.storage.release(span.blocks)
	l.spool.free = append(l.spool.free, span.blocks...)
	span.start = span.end
	span.blocks = nil
	l.spool.room.Broadcast()
}

// droppable reports whether every reader is at least margin past the stream's first block.
func (l *Log) droppable(stream Stream, margin int64) bool {
	span := &l.streams[stream]
	end := min((span.start/blockSize+1)*blockSize, span.end)
	return !slices.ContainsFunc(l.readers, func(r *Reader) bool {
		return r.wants(stream) && r.cursor[stream] < end+margin
	})
}

func (l *Log) drop(stream Stream) int {
	span := &l.streams[stream]
	block := span.blocks[0]
	span.start = min((span.start/blockSize+1)*blockSize, span.end)
	span.blocks = span.blocks[1:]
	return block
}
