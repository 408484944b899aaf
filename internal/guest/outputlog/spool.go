// Package outputlog stores the output of commands and cells as logs that clients read by offset, so that a client can
// resume after a disconnect. It runs in the guest agent.
//
// All logs share one file of a fixed size, the spool, which is divided into blocks. When the spool is full, old output
// is evicted to make room. Output that a reader has not read yet is normally not evicted: its writer waits instead, as
// it would on a pipe.
package outputlog

import (
	"io"
	"sync"
)

const blockSize = 64 << 10

// Storage is the file behind a Spool.
type Storage interface {
	io.ReaderAt
	io.WriterAt
}

// Spool allocates the blocks of its storage to logs.
type Spool struct {
	totalBlocks        int
	maxBlocksPerStream int

	// mu guards the fields below, and all fields of the spool's logs and readers.
	mu      sync.Mutex
	storage *overflowStorage
	// spaceAvailable is signaled whenever a block may have become free or evictable.
	spaceAvailable sync.Cond
	// nextUnused is the first block that has never been allocated.
	nextUnused int
	// free has the blocks that logs have returned.
	free []int
	// logs is in order of creation.
	logs []*Log
}

// NewSpool returns a spool that keeps up to total bytes in storage, and up to perStream bytes of any one stream.
func NewSpool(storage Storage, total, perStream int) *Spool {
	s := &Spool{
		totalBlocks:        total / blockSize,
		maxBlocksPerStream: perStream / blockSize,
		storage:            &overflowStorage{disk: storage, memory: map[int][]byte{}},
	}
	s.spaceAvailable.L = &s.mu
	return s
}

// NewLog returns an empty log. The caller must Remove it when it is no longer needed.
func (s *Spool) NewLog() *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := &Log{spool: s, changed: make(chan struct{})}
	s.logs = append(s.logs, log)
	return log
}

// allocate returns a block for a stream, or reports false if the stream's writer must wait for a reader.
func (s *Spool) allocate(log *Log, stream Stream) (block int, ok bool) {
	owned := len(log.streams[stream].blocks)
	if owned >= s.maxBlocksPerStream {
		// What a reader has just read may still be on its way to the client, which will ask for it again if the
		// connection breaks. So a margin behind each reader is kept too.
		margin := int64(s.maxBlocksPerStream/4) * blockSize
		if !log.canEvict(stream, margin) {
			return 0, false
		}
		return log.evictBlock(stream), true
	}

	if block, ok := s.takeFreeBlock(); ok {
		return block, true
	}
	if victim, victimStream := s.chooseVictim(true); victim != nil {
		return victim.evictBlock(victimStream), true
	}
	if owned > 0 && log.hasReader(stream) {
		return 0, false // The stream's own reader will make one of its blocks evictable.
	}

	// Stalled readers are holding every block. It is better that they lose output, and get an error that says so, than
	// that every other command is blocked.
	victim, victimStream := s.chooseVictim(false)
	return victim.evictBlock(victimStream), true
}

// takeFreeBlock returns a block that no log is using. It returns none if there is nowhere to store another block.
func (s *Spool) takeFreeBlock() (block int, ok bool) {
	if s.storage.isFull() {
		return 0, false
	}
	if last := len(s.free) - 1; last >= 0 {
		block = s.free[last]
		s.free = s.free[:last]
		return block, true
	}
	if s.nextUnused < s.totalBlocks {
		block = s.nextUnused
		s.nextUnused++
		return block, true
	}
	return 0, false
}

// chooseVictim chooses the stream to evict a block from: a stream of the oldest finished log, or else the largest
// stream. With keepUnread, it passes over streams whose first block a reader still needs. It returns nil if no stream
// qualifies.
func (s *Spool) chooseVictim(keepUnread bool) (*Log, Stream) {
	var (
		largest       *Log
		largestStream Stream
		largestSize   int
	)
	for _, log := range s.logs {
		for _, stream := range allStreams {
			size := len(log.streams[stream].blocks)
			if size == 0 || (keepUnread && !log.canEvict(stream, 0)) {
				continue
			}
			if log.finished {
				return log, stream
			}
			if size > largestSize {
				largest = log
				largestStream = stream
				largestSize = size
			}
		}
	}
	return largest, largestStream
}
