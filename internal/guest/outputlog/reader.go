package outputlog

import (
	"fmt"
	"slices"
	"sort"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Special offsets in the Cursor that is passed to Open.
const (
	// Oldest starts at the oldest byte that has not been evicted.
	Oldest = -1
	// Skip leaves the stream out.
	Skip = -2
)

// Reader reads a log from a cursor onward. While it is open, it protects the output that it has not read from eviction.
type Reader struct {
	log    *Log
	cursor Cursor
}

// Open returns a reader that starts at the cursor. The caller must close it.
func (l *Log) Open(from Cursor) (*Reader, error) {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()

	r := &Reader{log: l, cursor: from}
	for _, stream := range allStreams {
		if from[stream] == Oldest {
			r.cursor[stream] = l.streams[stream].start
		}
	}
	if err := r.validateCursor(); err != nil {
		return nil, err
	}
	l.readers = append(l.readers, r)
	return r, nil
}

func (r *Reader) reads(stream Stream) bool { return r.cursor[stream] != Skip }

func (r *Reader) validateCursor() error {
	for _, stream := range allStreams {
		if !r.reads(stream) {
			continue
		}
		span := &r.log.streams[stream]
		offset := r.cursor[stream]
		if offset < span.start {
			return errdefs.New(errdefs.OutputExpired, "%s before offset %d is no longer kept", stream, span.start).
				WithHint("read from that offset, or redirect large output to a file")
		}
		if offset > span.end {
			return errdefs.New(errdefs.Invalid, "offset %d is past the end of %s, which has %d bytes", offset, stream, span.end).
				WithHint("use an offset from this command's output")
		}
	}
	return nil
}

// Cursor returns where the next Read starts. The offset of a skipped stream is Skip.
func (r *Reader) Cursor() Cursor { return r.cursor }

// Changed returns a channel that is closed at the next write. Call it before Read, so that no write can be missed
// between a Read that finds nothing and the wait.
func (r *Reader) Changed() <-chan struct{} { return r.log.Changed() }

// Read reads the next bytes before limit from one of the streams, and returns which stream that was. Successive calls
// interleave the streams in the order in which they were written. Read never waits: n is 0 if there is nothing to read.
func (r *Reader) Read(p []byte, limit Cursor) (stream Stream, n int, err error) {
	spool := r.log.spool
	spool.mu.Lock()
	defer spool.mu.Unlock()
	if err := r.validateCursor(); err != nil {
		return 0, 0, err
	}
	stream, end, ok := r.nextRun(limit)
	if !ok {
		return 0, 0, nil
	}

	span := &r.log.streams[stream]
	for r.cursor[stream] < end && n < len(p) {
		offset := r.cursor[stream]
		size := min(end-offset, blockSize-offset%blockSize, int64(len(p)-n))
		if _, err := spool.storage.ReadAt(p[n:n+int(size)], span.storageOffset(offset)); err != nil {
			return 0, 0, fmt.Errorf("read stored output: %w", err)
		}
		n += int(size)
		r.cursor[stream] += size
	}
	spool.spaceAvailable.Broadcast()
	return stream, n, nil
}

// nextRun finds the earliest unread output that was written to one stream with nothing from the other in between.
func (r *Reader) nextRun(limit Cursor) (stream Stream, end int64, ok bool) {
	if r.reads(Stdout) && r.reads(Stderr) {
		switches := r.log.switches
		i := sort.Search(len(switches), func(i int) bool {
			_, _, ok := r.unreadBefore(switches[i], limit)
			return ok
		})
		if i < len(switches) {
			return r.unreadBefore(switches[i], limit)
		}
	}
	return r.unreadBefore(r.log.ends(), limit)
}

// unreadBefore finds a stream that has unread output before both cursors, and returns where that output ends.
func (r *Reader) unreadBefore(ends, limit Cursor) (stream Stream, end int64, ok bool) {
	for _, stream := range allStreams {
		end := min(ends[stream], limit[stream])
		if r.reads(stream) && r.cursor[stream] < end {
			return stream, end, true
		}
	}
	return 0, 0, false
}

// Close lets the output that the reader has not read be evicted. It is safe to call more than once.
func (r *Reader) Close() {
	log := r.log
	log.spool.mu.Lock()
	defer log.spool.mu.Unlock()
	log.readers = slices.DeleteFunc(log.readers, func(other *Reader) bool { return other == r })
	log.spool.spaceAvailable.Broadcast()
}
