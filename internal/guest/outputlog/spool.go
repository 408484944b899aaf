// Package outputlog keeps commands' output as logs that are read by offset. All
// logs share one file of a fixed size, in blocks, and the oldest output makes
// way for the newest. Output that a reader has yet to see is not dropped: its
// writer waits, as it would on a pipe.
package outputlog

import (
	"io"
	"slices"
	"sync"
)

const blockSize = 64 << 10

// Storage is the file behind a spool.
type Storage interface {
	io.ReaderAt
	io.WriterAt
}

// Spool hands out blocks to logs.
type Spool struct {
	storage *overflow
	// blocks is the size of the storage, and perStream the share of one stream.
	blocks, perStream int

	mu sync.Mutex
	// room is signalled when a block may have become free to drop.
	room sync.Cond
	used int
	free []int
	logs []*Log // oldest first
}

// New returns a spool that keeps total bytes, and perStream of any one stream.
func New(storage Storage, total, perStream int) *Spool {
	s := &Spool{blocks: total / blockSize, perStream: perStream / blockSize}
	s.storage = &overflow{disk: storage, memory: map[int][]byte{}}
	s.room.L = &s.mu
	return s
}

// NewLog returns an empty log.
func (s *Spool) NewLog() *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &Log{spool: s, changed: make(chan struct{})}
	s.logs = append(s.logs, l)
	return l
}

// allocate finds a block for a stream, or reports false if its writer must wait.
func (s *Spool) allocate(l *Log, stream Stream) (int, bool) {
	own := len(l.streams[stream].blocks)
	switch {
	case own >= s.perStream:
		// A reader's last bytes may still be on their way to its client, which
		// would ask for them again if the connection broke.
		if !l.droppable(stream, int64(s.perStream/4)*blockSize) {
			return 0, false
		}
		return l.drop(stream), true
	case s.storage.full(): // take a block that is in use
	case len(s.free) > 0:
		block := s.free[len(s.free)-1]
		s.free = s.free[:len(s.free)-1]
		return block, true
	case s.used < s.blocks:
		s.used++
		return s.used - 1, true
	}
	if victim, from := s.victim(true); victim != nil {
		return victim.drop(from), true
	}
	if own > 0 && slices.ContainsFunc(l.readers, func(r *Reader) bool { return r.wants(stream) }) {
		return 0, false // its own reader will make room
	}
	// Stalled readers hold everything. They lose output, and are told so, rather
	// than stop every other command.
	victim, from := s.victim(false)
	return victim.drop(from), true
}

// victim chooses the stream that loses a block: the oldest of a finished log,
// or else the largest.
func (s *Spool) victim(spareUnread bool) (*Log, Stream) {
	var best *Log
	var from Stream
	for _, l := range s.logs {
		for _, stream := range streams {
			size := len(l.streams[stream].blocks)
			if size == 0 || spareUnread && !l.droppable(stream, 0) {
				continue
			}
			if l.finished {
				return l, stream
			}
			if best == nil || size > len(best.streams[from].blocks) {
				best = l
				from = stream
			}
		}
	}
	return best, from
}
